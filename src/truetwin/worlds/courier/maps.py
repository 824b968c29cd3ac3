"""The three families of maps. No learner may use these generators."""

from collections.abc import Callable

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.courier.routes import connected
from truetwin.courier.rules import CELLS, SIDE, WALLS, symmetries

Random = np.random.Generator

_FEWEST_ROOM_WALLS = 4


def draw_map(family: str, rng: Random) -> Bools:
    """Return (64,) walls: a structure in any orientation, with the rest scattered."""
    while True:
        structure, keep_free = FAMILIES[family](rng)
        walls = structure.flatten()
        spare = np.flatnonzero(~(structure | keep_free))
        walls[rng.choice(spare, WALLS - walls.sum(), replace=False)] = True
        if connected(walls[None])[0]:
            return np.array(symmetries(walls[None])[0, rng.integers(8)])


def _blank() -> tuple[Bools, Bools]:
    """Return a structure's walls, and the cells that scattered walls must leave free."""
    return np.zeros((SIDE, SIDE), bool), np.zeros((SIDE, SIDE), bool)


def _barrier(rng: Random) -> tuple[Bools, Bools]:
    walls, gaps = _blank()
    row = rng.integers(1, SIDE - 1)
    match rng.integers(4):
        case 0:  # Across the board, with a gap or two.
            walls[row] = True
            walls[row, rng.choice(SIDE, rng.integers(1, 3), replace=False)] = False
        case 1:  # From one edge.
            walls[row, : rng.integers(5, SIDE)] = True
        case 2:  # Open at both ends.
            length = rng.integers(5, SIDE - 1)
            first = rng.integers(1, SIDE - length)
            walls[row, first : first + length] = True
        case _:  # Two, from opposite edges.
            other = rng.choice([line for line in range(1, SIDE - 1) if abs(line - row) > 1])
            length = rng.integers(4, 6)
            walls[row, :length] = walls[other, length - WALLS :] = True
    gaps[row] = ~walls[row]
    return walls, gaps


def _room(rng: Random) -> tuple[Bools, Bools]:
    in_corner = rng.random() < 0.5  # Otherwise it lies along an edge.
    while True:
        walls, inside = _blank()
        height, width = rng.integers(1, 6, 2)
        left = 0 if in_corner else rng.integers(1, SIDE - width)
        right, outer = left + width, max(left - 1, 0)
        inside[:height, left:right] = True
        walls[:height, outer : right + 1] = walls[height, left:right] = True
        walls &= ~inside
        door = rng.choice(np.flatnonzero(walls))
        walls.flat[door], inside.flat[door] = False, True
        if rng.random() < 0.6:  # Nobody moves diagonally, so a room is closed without its corners.
            walls[height, right] = True
            walls[height, outer] |= not in_corner
        if 2 <= height * width <= CELLS // 4 and _FEWEST_ROOM_WALLS <= walls.sum() <= WALLS:
            return walls, inside


FAMILIES: dict[str, Callable[[Random], tuple[Bools, Bools]]] = {
    "scattered": lambda rng: _blank(),
    "barrier": _barrier,
    "room-like": _room,
}
