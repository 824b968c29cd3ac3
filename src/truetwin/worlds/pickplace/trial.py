"""One closed-loop attempt at a pick and place, and its ladder."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, STATE
from truetwin.robots.poses import from_vectors, tilt_of, to_vectors
from truetwin.tasks.scene.acceptance import TOPPLED_DEG, Acceptance
from truetwin.tasks.scene.disturbances import Disturbance, Disturber
from truetwin.tasks.scene.execution import ArmSimulation, Rollout, execute
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.worlds.grading.agent import Agent, AgentError
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder

_LIMITS = Acceptance()
_RUNGS = {
    "lifts": {"lift_shortfall_m": 0.0},
    "places": {
        "placement_xy_m": _LIMITS.placement_xy_m,
        "placement_height_m": _LIMITS.placement_height_m,
        "placement_tilt_deg": TOPPLED_DEG,
    },
    "lets_go": {"withdrawal_shortfall_m": 0.0},
}
_WITHDRAWN_M = 0.015  # how far beyond the object the fingertips must be
_HELD_S = 0.5  # how long a finished task must stay so
_DISTURBANCES = 2  # in an episode with pushes
_PATIENCE = 2.0  # the time limit, in demonstrations' lengths


def ladder(pushes: bool) -> Ladder:
    """Return the rungs, and the share that must pass them all."""
    return Ladder(_RUNGS, "lets_go", 0.7 if pushes else 0.85)


@dataclass(frozen=True, eq=False)
class PickPlaceTrial:
    """An arm before a layout. The policy sees and commands it in the units of its dataset."""

    scene: Tabletop
    bench: ArmSimulation
    gains: Floats  # of the servos, which scale a push
    arrangement: Arrangement
    targets: Floats  # (objects, 4, 4)
    usual_s: float  # how long a demonstration takes
    to_state: Callable[[Floats], Floats]
    to_command: Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Replay:
    """What a report needs to show a trial."""

    qpos: Floats
    arrangement: Arrangement
    targets: Floats


def run_trial(
    trial: PickPlaceTrial, agent: Agent, seed: int, pushes: bool
) -> tuple[EpisodeOutcome, Replay]:
    """Run until the task is done and stays done, or the time is up."""
    scene, bench, rng = trial.scene, trial.bench, np.random.default_rng([seed, 1])
    usual = round(trial.usual_s / scene.period_s)
    # One in each part of the time in which a demonstration works on its object.
    edges = np.linspace(0.1 * usual, 0.8 * usual, _DISTURBANCES + 1)
    starts = rng.uniform(edges[:-1], edges[1:]).astype(int).tolist() if pushes else []
    due = {start: Disturbance.draw(rng, scene.period_s) for start in starts}
    disturber, judge = Disturber(bench, scene.gripper, trial.gains), _Judge(trial)

    def commands() -> Iterator[Floats]:
        agent.begin(None)
        done, targets = 0, to_vectors(trial.targets).ravel()
        for frame in range(round(_PATIENCE * usual)):
            objects = bench.data.qpos[scene.object_qpos]
            done = done + 1 if judge.is_done(objects) else 0
            if done * scene.period_s >= _HELD_S or not np.abs(bench.data.qpos).max() < 1e3:
                return
            if frame in due:
                disturber.begin(due[frame])
            objects[:, 3:] *= np.where(objects[:, 3:4] < 0, -1, 1)
            seen = {STATE: trial.to_state(bench.reading), ENVIRONMENT: np.append(objects, targets)}
            action = np.asarray(agent.step(seen), dtype=float)
            if action.shape != bench.reading.shape or not np.isfinite(action).all():
                raise AgentError(f"its action is not {len(bench.reading)} finite numbers")
            yield disturber.deliver(trial.to_command(action))

    failure: str | None
    try:
        rollout = execute(bench, commands())
    except AgentError as error:
        rollout, failure = Rollout(bench.reading[None], bench.data.qpos[None]), str(error)
    else:
        failure = None if rollout.stable else "the simulation diverged"
    metrics = {}
    if failure is None:
        metrics = judge.metrics(rollout.qpos[-1, scene.object_qpos])
        metrics["time_s"] = (len(rollout.qpos) - 1) * scene.period_s
    return EpisodeOutcome(seed, metrics, failure), Replay(
        rollout.qpos, trial.arrangement, trial.targets
    )


class _Judge:
    """Reads the true state. With several objects, each metric is the worst one's."""

    def __init__(self, trial: PickPlaceTrial) -> None:
        self._trial, self._highest_m = trial, trial.arrangement.objects[:, 2, 3].copy()
        self._radii_m = np.array(
            [np.linalg.norm(outline, axis=1).max() for outline in trial.scene.outlines_m]
        )

    def is_done(self, objects: Floats) -> bool:
        self._highest_m = np.maximum(self._highest_m, objects[:, 2])
        if np.abs(objects[:, :2] - self._trial.targets[:, :2, 3]).max() > _LIMITS.placement_xy_m:
            return False
        metrics = self.metrics(objects)
        return all(metrics[key] <= most for rung in _RUNGS.values() for key, most in rung.items())

    def metrics(self, objects: Floats) -> dict[str, float]:
        trial, gripper = self._trial, self._trial.scene.gripper
        tool_m = gripper.poses(trial.bench.data.qpos[None, gripper.robot.qpos_ids])[0, :3, 3]
        missed_m = objects[:, :3] - trial.targets[:, :3, 3]
        lifted_m = self._highest_m - trial.arrangement.objects[:, 2, 3]
        away_m = np.linalg.norm(objects[:, :3] - tool_m, axis=1) - self._radii_m
        return {
            "lift_shortfall_m": max(_LIMITS.lift_m - float(lifted_m.min()), 0.0),
            "placement_xy_m": float(np.linalg.norm(missed_m[:, :2], axis=1).max()),
            "placement_height_m": float(np.abs(missed_m[:, 2]).max()),
            "placement_tilt_deg": math.degrees(max(map(tilt_of, from_vectors(objects)))),
            "withdrawal_shortfall_m": max(_WITHDRAWN_M - float(away_m.min()), 0.0),
        }
