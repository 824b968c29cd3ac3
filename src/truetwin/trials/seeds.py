"""Run an agent in a world over many seeds."""

import itertools
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from truetwin.progress import Progress
from truetwin.trials.ladder import Grade, Ladder, Outcome
from truetwin.trials.threads import Threads, available_cores
from truetwin.trials.worker import Agent

_TRACES = 5


class World(Protocol):
    """A task that can be graded."""

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""

    def run(self, seed: int, agent: Agent) -> tuple[Outcome, Any]:
        """Return an episode's outcome, and a trace of it for a report."""


@dataclass(frozen=True, eq=False)
class Trials:
    """A grade, and what else the run saw."""

    grade: Grade
    worst: Sequence[tuple[Outcome, Any]]  # with their traces
    step_seconds_p99: float | None


def run_seeds(
    world: World,
    new_agent: Callable[[], Agent],
    seeds: Sequence[int],
    workers: int | None,
    progress: Progress,
) -> Trials:
    """Share the seeds among one agent a worker. Only the worst traces are kept."""
    ladder = world.ladder
    agents = [new_agent() for _ in range(min(workers or available_cores(), len(seeds)))]
    idle: queue.SimpleQueue[Agent] = queue.SimpleQueue()
    worst: dict[Agent, list[tuple[Outcome, Any]]] = {agent: [] for agent in agents}
    finished = itertools.count(1)
    for agent in agents:
        idle.put(agent)

    def ranked(runs: list[tuple[Outcome, Any]]) -> list[tuple[Outcome, Any]]:
        return sorted(runs, key=lambda run: (ladder.badness(run[0]), run[0].seed))[::-1][:_TRACES]

    def run(seed: int) -> Outcome:
        agent = idle.get()
        try:
            outcome, trace = world.run(seed, agent)
            worst[agent] = ranked([*worst[agent], (outcome, trace)])
        finally:
            idle.put(agent)
        progress("Running the seeds", next(finished) / len(seeds))
        return outcome

    with Threads(len(agents)) as threads:
        try:
            outcomes = threads.map(run, seeds)
        finally:  # before the threads are waited for, since one may be waiting on a hung agent
            for agent in agents:
                agent.close()
    seconds = np.concatenate([agent.step_seconds for agent in agents])
    p99 = float(np.quantile(seconds, 0.99)) if len(seconds) else None
    return Trials(Grade(ladder, outcomes), ranked([r for own in worst.values() for r in own]), p99)
