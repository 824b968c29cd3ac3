"""Run an agent in a world over many seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.core.workers.pool import Pool
from truetwin.worlds.grading.ladder import EpisodeOutcome, Grade, Ladder
from truetwin.worlds.grading.worker import Agent

_TRACES = 5


class GradedWorld(Protocol):
    """A task that can be graded."""

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, Any]:
        """Return an episode's outcome, and a trace of it for a report."""


@dataclass(frozen=True, eq=False)
class Trials:
    """A grade, and what else the run saw."""

    grade: Grade
    worst: Sequence[tuple[EpisodeOutcome, Any]]  # with their traces
    step_seconds_p99: float | None


def run_seeds(
    world: GradedWorld,
    new_agent: Callable[[], Agent],
    seeds: Sequence[int],
    workers: int | None,
    cluster: str | None,
    progress: Progress,
) -> Trials:
    """Share the seeds among one agent a worker. Only the worst traces are kept."""
    ladder = world.ladder
    outcomes: list[EpisodeOutcome] = []
    timings: list[Floats] = []
    worst: list[tuple[EpisodeOutcome, Any]] = []
    with Pool(partial(_Episodes, world, new_agent), workers, cluster, most=len(seeds)) as pool:
        for outcome, trace, step_seconds in pool.map(seeds):
            outcomes.append(outcome)
            timings.append(step_seconds)
            worst.append((outcome, trace))
            worst.sort(key=lambda run: (ladder.badness(run[0]), run[0].seed), reverse=True)
            del worst[_TRACES:]
            progress("Running the seeds", len(outcomes) / len(seeds))
    seconds = np.concatenate(timings)
    p99 = float(np.quantile(seconds, 0.99)) if len(seconds) else None
    return Trials(Grade(ladder, outcomes), worst, p99)


class _Episodes:
    """A pool's job: a seed's outcome, its trace, and the time that each of its steps took."""

    def __init__(self, world: GradedWorld, new_agent: Callable[[], Agent]) -> None:
        self._world, self._agent = world, new_agent()

    def __call__(self, seed: int) -> tuple[EpisodeOutcome, Any, Floats]:
        self._agent.step_seconds.clear()
        outcome, trace = self._world.run(seed, self._agent)
        return outcome, trace, np.array(self._agent.step_seconds)

    def close(self) -> None:
        self._agent.close()
