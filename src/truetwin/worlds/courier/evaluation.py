"""Play a policy on all of a split's episodes at once, and score it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
from truetwin.worlds.grading.grade import wilson
from truetwin.worlds.grading.suite import Rows

Player = Callable[[States], Ints]


@dataclass(frozen=True, eq=False)
class Played:
    """How n episodes went."""

    scenarios: Scenarios
    delivered: Bools  # (n,)
    picked_up: Bools  # (n,)
    steps: Ints  # (n,) used
    cells: Ints  # (n, 96): where the courier stood at each of those steps

    passed = True  # There is no gate.

    @property
    def success(self) -> float:
        """The share of episodes that deliver."""
        return float(self.delivered.mean())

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

    def verdict(self, split: str) -> str:
        """Give the score."""
        return f"Score: {self.score:.1f} of 100, on {len(self.steps):,} {split} episodes."

    def tables(self) -> list[Rows]:
        """Return one table: all the episodes, and each family of maps if there are several."""
        rows = [["maps", "episodes", "score", "95% interval", "delivered", "efficiency"]]
        families = self.families
        for name, part in ({"all": self} | families if len(families) > 1 else families).items():
            low, high = part.interval
            scores = f"{part.score:.1f}", f"{low:.1f} to {high:.1f}"
            shares = f"{part.success:.1%}", f"{part.efficiency.mean():.1%}"
            rows.append([name, f"{len(part.steps):,}", *scores, *shares])
        return [rows]

    def failures(self) -> list[str]:
        """Say nothing: only its map explains a failure."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        return {
            "score": self.score,
            "interval": self.interval,
            "success_rate": self.success,
            "efficiency": float(self.efficiency.mean()),
            "episodes": len(self.steps),
            "families": {family: part.score for family, part in self.families.items()},
            "failed": np.flatnonzero(~self.delivered).tolist(),
        }

    def _take(self, chosen: Bools) -> "Played":
        outcomes = {name: each[chosen] for name, each in vars(self).items() if name != "scenarios"}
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
