"""Run an agent in a world over many seeds."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.core.workers.pool import Pool
from truetwin.errors import GradeError
from truetwin.worlds.grading.agent import Agent, Candidate
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.grading.options import GradeOptions

PUBLIC_SEEDS = 2**20
"""Seeds below this are for tuning. Held-out ones lie above it."""

_TRACES = 5  # A trace is large, and a report shows only a few.


class GradedWorld(Protocol):
    """One scenario of a world, whose episodes are judged on a ladder."""

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, Any]:
        """Return an episode's outcome, and a trace of it for a report."""


def choose_seeds(count: int, public: bool, seed: int) -> list[int]:
    """Return public seeds that count up from `seed`, or held-out ones that are drawn with it."""
    if not public:
        drawn = np.random.default_rng([seed, PUBLIC_SEEDS]).integers(PUBLIC_SEEDS, 2**32, 2 * count)
        return list(dict.fromkeys(drawn.tolist()))[:count]
    if seed + count > PUBLIC_SEEDS:
        raise GradeError(f"Public seeds end at {PUBLIC_SEEDS:,}. Lower --seed.")
    return list(range(seed, seed + count))


def run_seeds(
    world: GradedWorld, candidate: Candidate, options: GradeOptions, progress: Progress
) -> Grade:
    """Share the seeds among one agent a worker. Only the worst traces are kept."""
    ladder, seeds = world.ladder, choose_seeds(options.seeds, options.public, options.seed)
    workers = 1 if candidate.local else options.workers or None
    make_job = partial(_Episodes, world, candidate.new_agent)
    outcomes: list[EpisodeOutcome] = []
    timings: list[Floats] = []
    worst: list[tuple[EpisodeOutcome, Any]] = []
    with Pool(make_job, workers, options.cluster, most=len(seeds)) as pool:
        for outcome, trace, step_seconds in pool.map(seeds):
            outcomes.append(outcome)
            timings.append(step_seconds)
            worst.append((outcome, trace))
            worst.sort(key=lambda run: (ladder.badness(run[0]), run[0].seed), reverse=True)
            del worst[_TRACES:]
            progress("Running the seeds", len(outcomes) / len(seeds))
    seconds = np.concatenate(timings)
    p99 = float(np.quantile(seconds, 0.99)) if len(seconds) else None
    return Grade(ladder, outcomes, worst, p99)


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
