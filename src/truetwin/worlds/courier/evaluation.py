"""Play a policy on all of a split's episodes at once, and score it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.courier.routes import shortest_delivery
from truetwin.courier.rules import (
    DROPOFF,
    MOST_STEPS,
    States,
    advance,
    choose,
    legal_actions,
    observe,
)
from truetwin.worlds.courier.scenarios import Scenarios
from truetwin.worlds.grading.ladder import wilson

Player = Callable[[States], Ints]


@dataclass(frozen=True, eq=False)
class Played:
    """How n episodes went."""

    scenarios: Scenarios
    delivered: Bools  # (n,)
    picked_up: Bools  # (n,)
    steps: Ints  # (n,) used
    cells: Ints  # (n, 96): where the courier stood at each of those steps

    @property
    def efficiency(self) -> Floats:
        """Each episode's shortest steps over those used, or 0 for a failure."""
        return self.delivered * shortest_delivery(self.scenarios.starts) / self.steps

    @property
    def scores(self) -> Floats:
        """Each episode's score, of 100."""
        return 90.0 * self.delivered + 10 * self.efficiency

    @property
    def score(self) -> float:
        """The split's score, of 100."""
        return float(self.scores.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Its 95% interval: Wilson's, which is a little wide for scores between the extremes."""
        low, high = wilson(self.score / 100, len(self.steps))
        return 100 * low, 100 * high

    @property
    def families(self) -> dict[str, "Played"]:
        """The episodes on each family of maps."""
        names = self.scenarios.families
        return {str(name): self._take(names == name) for name in np.unique(names)}

    def _take(self, chosen: Bools) -> "Played":
        outcomes = {name: own[chosen] for name, own in vars(self).items() if name != "scenarios"}
        return Played(self.scenarios.take(chosen), **outcomes)


def observing(network: Callable[[Floats], Floats]) -> Player:
    """Return the player for a network, which sees the observations and nothing else."""
    return lambda states: choose(network(observe(states)), legal_actions(states))


def play(player: Player, scenarios: Scenarios) -> Played:
    """Run every episode to its delivery, or to the limit."""
    states, count = scenarios.starts, len(scenarios.starts)
    delivered, picked_up = np.zeros((2, count), bool)
    steps, cells = np.zeros(count, int), np.zeros((count, MOST_STEPS), np.int8)
    running = np.arange(count)
    for step in range(MOST_STEPS):
        cells[running, step], steps[running] = states.courier, step + 1
        actions = player(states)
        states = advance(states, actions, scenarios.stalls[running, step])
        done = actions == DROPOFF
        delivered[running], picked_up[running] = done, states.carrying
        states, running = states.take(~done), running[~done]
        if not len(running):
            break
    return Played(scenarios, delivered, picked_up, steps, cells)
