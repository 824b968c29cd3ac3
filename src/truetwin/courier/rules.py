"""The courier's states, what it may do in them, and what it observes.

A cell is numbered `8 * row + column`. Everything is batched over episodes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints

# The task prescribes these.
SIDE = 8
CELLS = SIDE**2
WALLS = 8
DEPOTS = 6
MOST_STEPS = 96
ACTIONS = ("south", "north", "east", "west", "pickup", "dropoff")
MOVES = 4  # the first actions
PICKUP = ACTIONS.index("pickup")
DROPOFF = ACTIONS.index("dropoff")
STRIDES = (SIDE, -SIDE, 1, -1)  # what each move adds to a cell's number
OBSERVED = 397
SIZES = (OBSERVED, 48, 32, len(ACTIONS))  # the prescribed network

# Where an observation has what a learner needs.
WALL_GRID = slice(0, CELLS)
COURIER_GRID = slice(2 * CELLS, 3 * CELLS)
TARGET = slice(389, 391)
OFFSET = slice(391, 393)  # from the courier to the target
BLOCKED = slice(393, 397)

PLACES: Ints = np.stack(np.divmod(np.arange(CELLS), SIDE), axis=1)
"""(64, 2): each cell's row and column."""

_BEYOND = PLACES[:, None] + np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
ON_BOARD: Bools = ((_BEYOND >= 0) & (_BEYOND < SIDE)).all(axis=2)
"""(64, 4): whether a move stays on the board."""

NEIGHBOURS: Ints = np.arange(CELLS)[:, None] + ON_BOARD * np.array(STRIDES)
"""(64, 4): where a move leads, or the cell itself at the edge."""


@dataclass(frozen=True, eq=False)
class States:
    """The state of each of n episodes."""

    walls: Bools  # (n, 64)
    depots: Ints  # (n, 6) cells, in the order of their numbers
    package: Ints  # (n,) a depot's number
    destination: Ints  # (n,) a depot's number
    courier: Ints  # (n,) a cell
    carrying: Bools  # (n,)

    def __len__(self) -> int:
        return len(self.courier)

    def take(self, chosen: Ints | Bools) -> Self:
        """Return some of the episodes."""
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})

    @property
    def package_cell(self) -> Ints:
        """Where the package is picked up."""
        return self.depots[np.arange(len(self)), self.package]

    @property
    def destination_cell(self) -> Ints:
        """Where it is dropped off."""
        return self.depots[np.arange(len(self)), self.destination]

    @property
    def target(self) -> Ints:
        """The package's cell, and once it is carried, the destination's."""
        return np.where(self.carrying, self.destination_cell, self.package_cell)


def legal_actions(states: States) -> Bools:
    """Return the (n, 6) action masks."""
    cell, arrived = states.courier, states.courier == states.target
    moves = ON_BOARD[cell] & ~np.take_along_axis(states.walls, NEIGHBOURS[cell], axis=1)
    return np.column_stack([moves, arrived & ~states.carrying, arrived & states.carrying])


def advance(states: States, actions: Ints, stalled: Bools | bool = False) -> States:
    """Play legal actions. A dropoff changes nothing here, for it ends the episode."""
    moves = (actions < MOVES) & ~np.asarray(stalled)
    courier = np.where(moves, NEIGHBOURS[states.courier, actions % MOVES], states.courier)
    return replace(states, courier=courier, carrying=states.carrying | (actions == PICKUP))


def observe(states: States) -> Floats:
    """Return the (n, 397) observations."""
    each, carrying = np.arange(len(states)), states.carrying
    grid = np.zeros((len(states), 6, CELLS), np.float32)
    grid[:, 0] = states.walls
    grid[each[:, None], 1, states.depots] = 1
    grid[each, 2, states.courier] = 1
    grid[each, 3, states.package_cell] = ~carrying
    grid[each, 4, states.destination_cell] = 1
    grid[:, 5] = carrying[:, None]
    here, there = PLACES[states.courier], PLACES[states.target]
    columns: list[Floats | Bools] = [
        grid.reshape(len(states), 6 * CELLS),
        here / (SIDE - 1),
        np.where(carrying, DEPOTS, states.package) / DEPOTS,
        states.destination / (DEPOTS - 1),
        carrying,
        there / (SIDE - 1),
        (there - here) / (SIDE - 1),
        ~legal_actions(states)[:, :MOVES],
    ]
    return np.column_stack(columns).astype(np.float32)


def choose(logits: Floats, legal: Bools) -> Ints:
    """Return the legal action with the highest logit. Ties go to the lowest number."""
    actions: Ints = np.where(legal, logits, -np.inf).argmax(axis=-1)
    return actions


def symmetries(walls: Bools) -> Bools:
    """Return (n, 8, 64): each map in its four rotations, and their mirror images."""
    cells = np.arange(CELLS).reshape(SIDE, SIDE)
    orders = [np.rot90(grid, turns).ravel() for grid in (cells, cells.T) for turns in range(4)]
    return walls[:, np.array(orders)]
