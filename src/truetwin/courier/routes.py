"""Shortest routes, and the planner that follows them."""

import numpy as np

from truetwin.core.arrays import Bools, Ints
from truetwin.courier.rules import CELLS, MOVES, NEIGHBOURS, SIDE, States, legal_actions

UNREACHABLE = CELLS

# A set of cells is one 64-bit word, so a step of the search is four shifts.
_NOT_FIRST_COLUMN = np.uint64(0xFEFE_FEFE_FEFE_FEFE)


def distances(walls: Bools, cells: Ints) -> Ints:
    """Return (n, 64): the moves between each map's given cell and all others, or UNREACHABLE."""
    packed = np.packbits(~walls, axis=1, bitorder="little")
    free = np.ascontiguousarray(packed).view("<u8")[:, 0]
    reached = np.uint64(1) << cells.astype(np.uint64)
    steps = np.zeros(walls.shape, np.uint8)
    while True:
        bits = np.unpackbits((~reached).astype("<u8").view(np.uint8), bitorder="little")
        missed = bits.reshape(walls.shape)
        sideways = (reached << 1) & _NOT_FIRST_COLUMN | (reached & _NOT_FIRST_COLUMN) >> 1
        grown = reached | free & (reached << SIDE | reached >> SIDE | sideways)
        if (grown == reached).all():
            return np.where(missed, np.int16(UNREACHABLE), steps)
        steps += missed
        reached = grown


def connected(walls: Bools) -> Bools:
    """Return whether each map's free cells can all reach each other."""
    reachable = distances(walls, walls.argmin(axis=1)) < UNREACHABLE
    return np.asarray((reachable | walls).all(axis=1))


def shortest_delivery(states: States) -> Ints:
    """Return the fewest actions that deliver, with the pickup and the dropoff."""
    each, away = np.arange(len(states)), distances(states.walls, states.target)
    steps: Ints = away[each, states.courier] + away[each, states.destination_cell]
    return steps + 2 - states.carrying


def plan(states: States) -> Ints:
    """Return the expert's actions: the lowest-numbered on a shortest delivery."""
    away = distances(states.walls, states.target)
    ahead = np.take_along_axis(away, NEIGHBOURS[states.courier], axis=1)
    best = legal_actions(states)
    best[:, :MOVES] &= ahead < away[np.arange(len(states)), states.courier, None]
    actions: Ints = best.argmax(axis=1)
    return actions
