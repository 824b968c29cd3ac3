"""Send a demonstration's recorded commands to the twin in its scene, and judge what happens."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.scene.acceptance import Violation
from truetwin.tasks.scene.execution import Rollout, TwinBench, execute
from truetwin.tasks.scene.projection import Projector
from truetwin.tasks.scene.referee import Referee
from truetwin.tasks.scene.scenery import (
    base_spot,
    build_scene,
    mount_pose,
    receptacle_pose,
    resting_pose,
    spot_pose,
)
from truetwin.tasks.scene.tabletop import LEVEL_M, Arrangement, Tabletop
from truetwin.tasks.skills.library import skill_of
from truetwin.tasks.skills.skill import outcome
from truetwin.tasks.task import Demonstration, Move, TaskSpec
from truetwin.twin.twin import Twin

_ENOUGH = 0.8  # the share of episodes that must succeed
NOT_BORNE_OUT = (
    "So this scene is not yet like the real one, and episodes or grades from it may mislead."
    " Measure the object and the table's height, and correct them in the task."
)

_SETTLE_S = 0.3  # after the last command, so that an object that was just let go has landed
_LONGEST_PERIOD_S = 0.1  # Rarer commands are repeated, so that a transport has samples to judge.
_HELD_M = 0.001  # Fingers this near an object on both sides hold it.


@dataclass(frozen=True, eq=False)
class Replayed:
    """One episode in the twin. Its samples are a command apart, from the first reading on."""

    episode: str
    fault: Violation | None  # the first thing that went wrong
    time_s: Floats  # (samples,) on the log's clock
    rollout: Rollout
    arrangement: Arrangement
    moves: Sequence[dict[str, float]]  # what was measured of each


def arrangement_of(shown: Demonstration, scene: Tabletop) -> Arrangement:
    """Return the scene as a demonstration found it."""
    table_m, firsts = shown.table_m, {move.object: move.pick for move in shown.moves[::-1]}
    firsts |= {
        m.onto: base_spot(m, scene, table_m) for m in shown.moves if m.onto and m.onto not in firsts
    }
    objects, mounts, spots = scene.parked(table_m), {}, []
    for name, spot in firsts.items():
        item = scene.item_named(name)
        objects[item] = resting_pose(spot, item, scene)
        if scene.items[item].joint:
            mounts[item] = mount_pose(spot, item, scene)
        else:
            spots.append(spot)
    spots += [m.place for m in shown.moves if skill_of(m, scene).has_own_place and not m.onto]
    raised = [s for s in spots if not s.receptacle and s.support_height_m > table_m + LEVEL_M]
    return Arrangement(
        table_m,
        [spot_pose(spot, spot.support_height_m) for spot in raised],
        objects,
        {s.receptacle.name: receptacle_pose(s, scene) for s in spots[::-1] if s.receptacle},
        mounts,
    )


class SceneReplayer:
    """A task's scene, stepped at the rate of its logs' commands. `poses` are as in `Tabletop`."""

    def __init__(
        self,
        task: TaskSpec,
        twin: Twin,
        gripper: Gripper,
        sceneries: Mapping[str, Robot],
        period_s: float,
        poses: Floats,
    ) -> None:
        self.scene = build_scene(task, gripper, sceneries, period_s, poses)
        self._twin, self._referee = twin, Referee(self.scene, task.acceptance, 1)
        self.names = [item.name for item in self.scene.items]
        self._projectors = [Projector(self.scene, item) for item in range(len(self.names))]

    def run(self, seen: Seen, shown: Demonstration, frames: slice = slice(None)) -> Replayed:
        """Replay an episode from its first reading, open loop. A trial may take only `frames`."""
        scene, logged_s = self.scene, seen.episode.time_s[frames]
        count = math.ceil((logged_s[-1] + _SETTLE_S - logged_s[0]) / scene.period_s)
        time_s = logged_s[0] + scene.period_s * np.arange(count + 1)
        # Read in the middle of each period, so that a stamp's jitter skips no command.
        commands = seen.episode.command_at(time_s[:-1] + scene.period_s / 2)
        arrangement = arrangement_of(shown, scene)
        rollout = execute(TwinBench(scene, self._twin, arrangement, seen.path[frames][0]), commands)
        if not rollout.stable:
            fault = Violation("unstable", "the simulation diverged")
            return Replayed(shown.episode, fault, time_s, rollout, arrangement, [])

        def sample_of(frame: int) -> int:
            at_s = np.interp(frame, seen.episode.frame_numbers, seen.episode.time_s)
            return int(np.abs(time_s - at_s).argmin())

        verdicts = []
        for k, move in enumerate(shown.moves):
            # An object must stay where it was put until the end, or until it is picked again.
            again = [m.frames.approach for m in shown.moves[k + 1 :] if m.object == move.object]
            carry = range(sample_of(move.at.transport), sample_of(move.at.lower) + 1)
            last = sample_of(again[0]) if again else count
            real = np.interp(time_s[carry], seen.episode.time_s, seen.opening)
            verdicts.append(self._judge(move, rollout, arrangement, carry, last, real))
        faults = [fault for _, fault in verdicts if fault]
        measured = [metrics for metrics, _ in verdicts]
        return Replayed(
            shown.episode, faults[0] if faults else None, time_s, rollout, arrangement, measured
        )

    def _judge(
        self,
        move: Move,
        rollout: Rollout,
        arrangement: Arrangement,
        carry: range,
        last: int,
        real_opening: Floats,
    ) -> tuple[dict[str, float], Violation | None]:
        """The logs do not show how the object sat in the fingers, so only the outcome counts."""
        scene, name, gripper = self.scene, move.object, self.scene.gripper
        item, skill, objects = scene.item_named(name), skill_of(move, scene), rollout.objects(scene)
        target, first = resting_pose(move.place, item, scene), arrangement.objects.copy()
        first[item] = resting_pose(move.pick, item, scene)
        if skill.has_own_place and move.frames.release is None:  # The log ends on its way down.
            target[2, 3] = objects[last, item, 2, 3]
        if move.onto:  # Its base may have been put there since the start.
            base = scene.item_named(move.onto)
            first[base, :3, 3] = objects[carry[0], base, :3, 3]
        goal, tool = (
            skill.goal(move, target, arrangement, scene),
            gripper.poses(rollout.links(scene)[[last]]),
        )
        metrics, faults = outcome(self._referee, goal, first, objects[last], tool[0], last)
        opening = gripper.opening(rollout.readings[carry] + self._twin.zeros)
        metrics["held_width_m"] = float(gripper.gap_m(np.median(opening)))
        metrics["real_held_width_m"] = float(gripper.gap_m(np.median(real_opening)))
        gaps_m = [self._projectors[item].gap_m(rollout.qpos[k]) * skill.lifts for k in carry]
        if min(gaps_m) > _HELD_M:
            return metrics, Violation("grasp", f"the fingers do not hold {name}", carry[0])
        if min(gaps_m[len(gaps_m) * 3 // 4 :]) > _HELD_M:
            lost = carry[int(np.flatnonzero(np.array(gaps_m) <= _HELD_M)[-1])]
            return metrics, Violation("slip", f"{name} falls out of the fingers", lost)
        return metrics, faults[0] if faults else None


def command_period_s(everything: Sequence[Seen]) -> float:
    """Return the usual time between two commands, or an even part of it."""
    steps_s = np.concatenate([np.diff(seen.episode.command_time_s) for seen in everything])
    usual_s = np.quantile(steps_s, 0.5, method="lower")
    # The mean, since stamps are rounded; but not of the pauses, in which nothing was sent.
    period_s = float(steps_s[np.abs(steps_s - usual_s) <= usual_s / 2].mean())
    return period_s / math.ceil(period_s / _LONGEST_PERIOD_S - 1e-3)


def bear_out(replays: Sequence[Replayed]) -> bool:
    """Tell whether enough episodes succeed for their scene to be like the real one."""
    return sum(own.fault is None for own in replays) >= _ENOUGH * len(replays)
