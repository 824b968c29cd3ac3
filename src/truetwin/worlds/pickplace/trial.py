"""One closed-loop attempt at a pick and place, and its ladder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, STATE
from truetwin.tasks.scene.acceptance import Acceptance
from truetwin.tasks.scene.disturbances import Disturbance, Disturber
from truetwin.tasks.scene.execution import ArmSimulation, Rollout, execute
from truetwin.tasks.scene.referee import METRICS, Goal, Referee, limits_of
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.worlds.grading.agent import Agent, AgentError
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder

_LIMITS = Acceptance()
_RUNGS = {rung: most for rung, most in limits_of(_LIMITS).items() if rung != "stays"}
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
    goals: Sequence[Goal]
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
    disturber, referee = Disturber(bench, scene.gripper, trial.gains), Referee(scene, _LIMITS, 1)
    referee.begin(0, trial.arrangement.objects, trial.goals)
    look = referee.judging(bench.data.qpos[None], bench.data.xpos[None], bench.data.xmat[None])

    def judge() -> dict[str, float]:
        mujoco.mj_kinematics(bench.model, bench.data)
        look()
        return dict(zip(METRICS, referee.metrics[0].tolist(), strict=True))

    def commands() -> Iterator[Floats]:
        agent.begin(None)
        for frame in range(round(_PATIENCE * usual)):
            if not np.abs(bench.data.qpos).max() < 1e3 or not judge()["stay_shortfall_s"]:
                return
            if frame in due:
                disturber.begin(due[frame])
            seen = {
                STATE: trial.to_state(bench.reading),
                ENVIRONMENT: referee.poses[0].astype(float),
            }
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
        last = judge()
        metrics = {name: last[name] for rung in _RUNGS.values() for name in rung}
        metrics["time_s"] = (len(rollout.qpos) - 1) * scene.period_s
    targets = np.array([goal.target for goal in trial.goals])
    return EpisodeOutcome(seed, metrics, failure), Replay(rollout.qpos, trial.arrangement, targets)
