"""A first scene from the gripper's heights alone: one table, and stands where they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.robots.collision.shapes import outline, solid_geoms
from truetwin.robots.kinematics import full_qpos
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.scene.shapes import CONTAINERS
from truetwin.tasks.scene.tabletop import STAND_MARGIN_M
from truetwin.tasks.task import Demonstration, Object, Receptacle

BITE_M = 0.006  # of an object that must lie between the fingers, to hold it
STEP_M = 0.012  # A smaller difference between two supports is the operator's, or the arm's.

_PRESSED_M = 0.006  # The arm's readings may lie this deep in a table, since it bends.
_TALLEST_GRASP_M = 0.05  # Any object may be gripped this high,
_TALLEST_GRASP = 3.0  # and a wide one this many widths high.
_TALLEST_GUESS_M = 0.035  # Without a measured table, a higher grasp is taken to be from a stand.

Shown = Sequence[tuple[Seen, Demonstration]]


def fingertips_m(shown: Shown) -> Floats:
    """Return (episodes, spots): the height of the gripper's lowest point."""
    return np.array(
        [
            [
                s.support_height_m + m.fingertip_height_m
                for m in raw.moves
                for s in (m.pick, m.place)
            ]
            for _, raw in shown
        ]
    )


def floor_m(everything: Sequence[Seen]) -> float:
    """Return the highest that a table can be. A few episodes may have pressed on it."""
    return float(np.quantile([_lowest_m(seen) for seen in everything], 0.1, method="lower"))


def check_table(
    shown: Shown, objects: Mapping[str, Object], table_m: float, as_logged: Shown
) -> None:
    """Refuse a measured table that the logs contradict, even with other zeros than `as_logged`."""
    start = f"--table-height {table_m:g} contradicts the logs"
    likely_m = first_draft(as_logged, objects, None).table_m
    advice = f"Leave it out, or give it in metres from the arm's base; they suggest {likely_m:.3f}."
    if table_m - np.median([_lowest_m(seen) for seen, _ in shown]) > _PRESSED_M:
        deep_mm = 1000 * (table_m - np.median([_lowest_m(seen) for seen, _ in as_logged]))
        raise TaskError(
            f"{start}: the arm goes {deep_mm:.0f} mm below it, which is more than wrong zeros"
            f" would explain. {advice}"
        )
    widest_m = max(thing.width_m or 0 for thing in objects.values())
    above_m = np.median(fingertips_m(shown), axis=0).min() - table_m
    if above_m > max(_TALLEST_GRASP_M, _TALLEST_GRASP * widest_m):
        above_m = np.median(fingertips_m(as_logged), axis=0).min() - table_m
        raise TaskError(
            f"{start}: the fingers close and open at least {1000 * above_m:.0f} mm above it, on"
            f" something {1000 * widest_m:.0f} mm wide. {advice}"
        )


def first_draft(
    shown: Shown, objects: Mapping[str, Object], table_m: float | None, stands: bool = False
) -> SceneDraft:
    """Return the scene with the fewest stands, and boxes that are tall enough to be gripped.

    On a table that is given, each object stands at its lowest spot, unless `stands` are allowed.
    """
    moves, tips_m = shown[0][1].moves, fingertips_m(shown)
    # An object may be dropped from higher up, but it cannot be put down lower than its support.
    steps_m = np.quantile(tips_m[:, 1::2] - tips_m[:, ::2], 0.2, axis=0, method="lower")
    steps_m[np.abs(steps_m) < STEP_M] = 0
    # Where a log ends before the release, the object may still be in the air.
    steps_m[
        [all(raw.moves[k].frames.release is None for _, raw in shown) for k in range(len(moves))]
    ] = 0
    rises_m, owners = np.zeros(2 * len(moves)), np.repeat([move.object for move in moves], 2)
    now_m: dict[str, float] = {}
    for k, move in enumerate(moves):
        rises_m[2 * k : 2 * k + 2] = now_m.get(move.object, 0.0) + np.array([0, steps_m[k]])
        now_m[move.object] = rises_m[2 * k + 1]
    firsts = {move.object: 2 * k for k, move in reversed(list(enumerate(moves)))}
    lowest_m = {}  # the support of each object's lowest spot, if it is gripped as is usual
    for name, spot in firsts.items():
        rises_m[owners == name] -= rises_m[owners == name].min()
        usual_m = moves[spot // 2].fingertip_height_m
        lowest_m[name] = float(np.median(tips_m[:, spot]) - rises_m[spot] - usual_m)

    stands = stands or table_m is None
    if table_m is None:
        table_m = min(floor_m([seen for seen, _ in shown]), *lowest_m.values())
    heights_m, things = table_m + rises_m, dict(objects)
    for name, spot in firsts.items():
        if lowest_m[name] - table_m > _TALLEST_GUESS_M and stands:
            heights_m[owners == name] += lowest_m[name] - table_m
        gripped_m = np.quantile(tips_m[:, spot], 0.8, method="higher") - heights_m[spot] + BITE_M
        height_m = round(max(objects[name].height_m or 0, float(gripped_m)), 4)
        things[name] = objects[name].model_copy(update={"height_m": height_m})
    levels = tuple(Level(float(height_m)) for height_m in heights_m)
    return with_stands(SceneDraft(table_m, things, levels), shown[0][1])


def with_stands(draft: SceneDraft, pattern: Demonstration) -> SceneDraft:
    """Stack what is stacked, and put a stand under each other raised spot that has nothing there.

    Stands from before are made anew, since they are sized for their objects.
    """
    things = {
        name: thing
        for name, thing in draft.receptacles.items()
        if name in draft.filmed or thing.shape in CONTAINERS
    }
    levels, lying, objects = list(draft.levels), dict[str, Level](), dict(draft.objects)
    for k, move in enumerate(pattern.moves):
        for spot in (2 * k, 2 * k + 1):
            rise_m = round(levels[spot].height_m - draft.table_m, 4)
            if spot % 2 == 0 and move.object in lying:
                levels[spot] = lying[move.object]
            elif spot % 2 and move.onto and move.onto not in lying:
                height = {"height_m": max(rise_m, BITE_M)}
                objects[move.onto] = objects[move.onto].model_copy(update=height)
                levels[spot] = Level(draft.table_m + height["height_m"])
            elif spot % 2 and move.place == move.pick:  # It is not put down.
                levels[spot] = levels[spot - 1]
            elif spot % 2 and move.onto:
                below_m = draft.objects[move.onto].height_m or 0
                levels[spot] = Level(lying[move.onto].height_m + below_m)
            elif rise_m < 0.001 - 1e-9:
                levels[spot] = Level(draft.table_m)
            elif levels[spot].receptacle not in things:
                count = sum(own.startswith("stand") for own in things)
                name = f"stand_{count + 1}" if count else "stand"
                sides_m = np.resize(draft.objects[move.object].size_m[:-1], 2) + 2 * STAND_MARGIN_M
                width_m, length_m = sides_m.round(4).tolist()
                things[name] = Receptacle(width_m=width_m, length_m=length_m, height_m=rise_m)
                levels[spot] = Level(draft.table_m + rise_m, name)
        lying[move.object] = levels[2 * k + 1]
    return replace(draft, objects=objects, levels=tuple(levels), receptacles=things)


def _lowest_m(seen: Seen) -> float:
    """Return the height of the lowest point that any moving part of the arm reached."""
    robot = seen.gripper.robot
    model, data = robot.model, mujoco.MjData(robot.model)
    solid = solid_geoms(model, np.flatnonzero(model.body_weldid).tolist())
    heights_m = []
    for data.qpos[:] in full_qpos(robot, seen.path[[0, int(seen.lowest_m.argmin()), -1]]):
        mujoco.mj_kinematics(model, data)
        heights_m.append(outline(model, data, solid)[:, 2].min())
    return float(min(heights_m))
