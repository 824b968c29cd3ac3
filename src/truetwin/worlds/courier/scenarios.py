"""The episodes of a split: a map, a delivery, a start and a schedule of stalls for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from truetwin.core.arrays import Bools
from truetwin.courier.routes import plan
from truetwin.courier.rules import DEPOTS, MOST_STEPS, States, advance
from truetwin.worlds.courier.maps import Random, draw_map


class Stream(IntEnum):
    """Each use of a seed has a random stream of its own, so no two of them share maps."""

    DEMONSTRATIONS = 101
    VALIDATION = 102
    PUBLIC = 103
    HELD_OUT = 104


@dataclass(frozen=True)
class Split:
    """What a split's episodes are drawn from."""

    families: tuple[str, ...]
    stall_chances: tuple[float, ...]
    perturbed: bool  # whether the start lies off the expert's route from the nominal one


SPLITS = {
    "live": Split(("scattered",), (0.0, 0.05), perturbed=False),
    "final": Split(("barrier", "room-like"), (0.1, 0.2), perturbed=True),
}


@dataclass(frozen=True, eq=False)
class Scenarios:
    """All that decides n episodes, but for the policy."""

    families: NDArray[np.str_]  # (n,)
    starts: States
    stalls: Bools  # (n, 96): whether a move at that step is wasted

    def take(self, chosen: Bools) -> "Scenarios":
        """Return some of the episodes."""
        return Scenarios(self.families[chosen], self.starts.take(chosen), self.stalls[chosen])


def draw_scenarios(split: Split, count: int, rng: Random) -> Scenarios:
    """Draw episodes, in which the families take turns."""
    first = rng.integers(len(split.families))
    families = tuple(split.families[(first + k) % len(split.families)] for k in range(count))
    starts = nominal_starts(families, rng)
    if split.perturbed:
        allowed = ~starts.walls & ~_expert_route(starts)
        starts = replace(starts, courier=(allowed * (1 + rng.random(allowed.shape))).argmax(axis=1))
    chance = rng.choice(split.stall_chances, count)
    return Scenarios(np.array(families), starts, rng.random((count, MOST_STEPS)) < chance[:, None])


def nominal_starts(families: Sequence[str], rng: Random) -> States:
    """Draw a map of each family, with depots, a delivery and a start that is no depot."""
    walls = np.array([draw_map(family, rng) for family in families])
    free = np.argsort(walls + rng.random(walls.shape), axis=1)
    package = rng.integers(DEPOTS, size=len(walls))
    destination = (package + rng.integers(1, DEPOTS, len(walls))) % DEPOTS
    empty = np.zeros(len(walls), bool)
    return States(walls, free[:, :DEPOTS], package, destination, free[:, DEPOTS], empty)


def _expert_route(states: States) -> Bools:
    visited = np.zeros_like(states.walls)
    while True:
        visited[np.arange(len(states)), states.courier] = True
        if (states.carrying & (states.courier == states.target)).all():
            return visited
        states = advance(states, plan(states))
