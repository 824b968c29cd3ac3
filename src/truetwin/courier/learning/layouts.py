"""Maps that the courier's learner makes for itself, knowing nothing of the evaluation's."""

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.courier.routes import connected
from truetwin.courier.rules import CELLS, MOVES, NEIGHBOURS, WALLS

_LONGEST = 7
_JOINED = 0.5  # the chance that a segment starts where the last one ended


def random_layouts(count: int, rng: np.random.Generator) -> Bools:
    """Return up to `count` connected maps of straight segments, of which one wall is the shortest.

    Each map has its own limit on their length, so maps range from scattered to a few long walls.
    """
    walls, each = np.zeros((count, CELLS), bool), np.arange(count)
    longest = np.where(rng.random(count) < 0.25, 1, _LONGEST)
    cell, heading, left = rng.integers(CELLS, size=count), *np.zeros((2, count), int)
    while (short := walls.sum(axis=1) < WALLS).any():
        ahead = NEIGHBOURS[cell, heading]
        ended = (left == 0) | (ahead == cell)
        joined = (rng.random(count) < _JOINED) & (longest > 1)
        heading = np.where(ended, rng.integers(MOVES, size=count), heading)
        start = np.where(joined, NEIGHBOURS[cell, heading], rng.integers(CELLS, size=count))
        cell = np.where(ended, start, ahead)
        left = np.where(ended, rng.integers(longest), left - 1)
        walls[each, cell] |= short
    return walls[connected(walls)]
