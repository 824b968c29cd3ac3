"""Send a demonstration's recorded commands to the twin in its scene, and judge what happens."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import inverse, tilt_of, upright
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.scene.acceptance import TOPPLED_DEG, Violation
from truetwin.tasks.scene.execution import Rollout, TwinBench, execute
from truetwin.tasks.scene.projection import Projector
from truetwin.tasks.scene.scenery import build_scene, receptacle_pose, spot_pose
from truetwin.tasks.scene.shapes import CONTAINERS
from truetwin.tasks.scene.tabletop import LEVEL_M, PARKED_M, Arrangement, Tabletop
from truetwin.tasks.task import Demonstration, Move, Spot, TaskSpec
from truetwin.twin.twin import Twin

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
    names, table_m = [item.name for item in scene.items], shown.table_m
    objects = np.array(
        [upright([PARKED_M + k, 0, table_m + scene.rest_height_m(k)], 0) for k in range(len(names))]
    )
    firsts = {move.object: move.pick for move in shown.moves[::-1]}
    for name, spot in firsts.items():
        objects[names.index(name)] = resting_pose(spot, names.index(name), scene)
    spots = [*firsts.values(), *(move.place for move in shown.moves if not move.onto)]
    raised = [s for s in spots if not s.receptacle and s.support_height_m > table_m + LEVEL_M]
    return Arrangement(
        table_m,
        [spot_pose(spot, spot.support_height_m) for spot in raised],
        objects,
        {s.receptacle.name: receptacle_pose(s, scene) for s in spots[::-1] if s.receptacle},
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
        self._twin, self._limits = twin, task.acceptance
        self.scene = build_scene(task, gripper, sceneries, period_s, poses)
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
            carry = range(sample_of(move.frames.transport), sample_of(move.frames.lower) + 1)
            last = sample_of(again[0]) if again else count
            real = np.interp(time_s[carry], seen.episode.time_s, seen.opening)
            verdicts.append(self._judge(move, rollout, carry, last, real))
        faults = [fault for _, fault in verdicts if fault]
        measured = [metrics for metrics, _ in verdicts]
        return Replayed(
            shown.episode, faults[0] if faults else None, time_s, rollout, arrangement, measured
        )

    def _judge(
        self, move: Move, rollout: Rollout, carry: range, last: int, real_opening: Floats
    ) -> tuple[dict[str, float], Violation | None]:
        """The logs do not show how the object sat in the fingers, so only the outcome counts."""
        scene, item, gripper = self.scene, self.names.index(move.object), self.scene.gripper
        ended, target = rollout.objects(scene)[last, item], resting_pose(move.place, item, scene)
        opening = gripper.opening(rollout.readings[carry] + self._twin.zeros)
        metrics = {
            "placement_xy_m": math.dist(ended[:2, 3], target[:2, 3]),
            "placement_height_m": float(ended[2, 3] - target[2, 3]),
            "placement_tilt_deg": math.degrees(tilt_of(ended)),
            "held_width_m": float(gripper.gap_m(np.median(opening))),
            "real_held_width_m": float(gripper.gap_m(np.median(real_opening))),
        }
        name, limits = move.object, self._limits
        aside_mm, above_mm = 1000 * metrics["placement_xy_m"], 1000 * metrics["placement_height_m"]
        gaps_m = [self._projectors[item].gap_m(rollout.qpos[k]) for k in carry]
        if min(gaps_m) > _HELD_M:
            return metrics, Violation("grasp", f"the fingers do not hold {name}", carry[0])
        if min(gaps_m[len(gaps_m) * 3 // 4 :]) > _HELD_M:
            lost = carry[int(np.flatnonzero(np.array(gaps_m) <= _HELD_M)[-1])]
            return metrics, Violation("slip", f"{name} falls out of the fingers", lost)
        if move.place.receptacle:
            shape = scene.receptacles[move.place.receptacle.name]
            if shape.kind in CONTAINERS:  # Anywhere inside will do, any way up.
                at_m = (inverse(receptacle_pose(move.place, scene)) @ ended)[:3, 3]
                out = np.linalg.norm(
                    at_m[:2] / shape.half_m[:2], np.inf if shape.kind == "bin" else 2
                )
                is_in = out < 1 and at_m[2] < shape.half_m[2] + scene.rest_height_m(item)
                detail = f"{name} ends outside {move.place.receptacle.name}"
                return metrics, None if is_in else Violation("placement", detail, last)
        if metrics["placement_xy_m"] > limits.placement_xy_m:
            return metrics, Violation("placement", f"{name} ends {aside_mm:.0f} mm aside", last)
        if metrics["placement_tilt_deg"] > TOPPLED_DEG:
            return metrics, Violation("toppled", f"{name} falls over", last)
        if abs(metrics["placement_height_m"]) > limits.placement_height_m:
            detail = f"{name} ends {above_mm:+.0f} mm from its support"
            return metrics, Violation("placement", detail, last)
        return metrics, None


def command_period_s(everything: Sequence[Seen]) -> float:
    """Return the usual time between two commands, or an even part of it."""
    steps_s = np.concatenate([np.diff(seen.episode.command_time_s) for seen in everything])
    usual_s = np.quantile(steps_s, 0.5, method="lower")
    # The mean, since stamps are rounded; but not of the pauses, in which nothing was sent.
    period_s = float(steps_s[np.abs(steps_s - usual_s) <= usual_s / 2].mean())
    return period_s / math.ceil(period_s / _LONGEST_PERIOD_S - 1e-3)


def resting_pose(spot: Spot, item: int, scene: Tabletop) -> Floats:
    """Return the pose of an object that stands at a spot."""
    return spot_pose(spot, spot.support_height_m + scene.rest_height_m(item))
