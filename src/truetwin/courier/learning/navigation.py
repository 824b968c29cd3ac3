"""Train the courier's network to arrive, from every cell of a map at any other."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import train
from truetwin.core.progress import Progress
from truetwin.courier.learning.arrival import arrival_loss
from truetwin.courier.learning.layers import SIZES, move_logits, prescribed
from truetwin.courier.learning.layouts import random_layouts
from truetwin.courier.routes import distances
from truetwin.courier.rules import CELLS, NEIGHBOURS, ON_BOARD, symmetries

_MAPS_A_BATCH = 32  # with a target each, and the courier on every cell
_BATCHES_A_DRAW = 128
_LEARNING_RATE = 0.01
_DECAY = 0.02


def learn_to_arrive(
    demonstrated: Bools, own_maps: bool, steps: int, seed: int, progress: Progress
) -> Network:
    """Return the prescribed network, trained on these (n, 64) maps in their eight orientations.

    With `own_maps`, fresh random layouts take the place of most of them.
    """
    known = symmetries(demonstrated).reshape(-1, CELLS)
    network = train(
        SIZES,
        arrival_loss,
        _batches(known, own_maps, np.random.default_rng([seed, 1])),
        steps,
        learning_rate=_LEARNING_RATE,
        weight_decay=_DECAY,
        seed=seed,
        forward=move_logits,
        progress=progress,
    )
    return prescribed(network)


def _batches(known: Bools, own_maps: bool, rng: np.random.Generator) -> Iterator[Any]:
    size = _MAPS_A_BATCH * _BATCHES_A_DRAW
    while True:
        walls = rng.choice(known, size)
        if own_maps:
            made = random_layouts(size, rng)
            walls[rng.permutation(size)[: len(made)]] = made
        target = (walls + rng.random(walls.shape, np.float32)).argmin(axis=1)
        away = np.ascontiguousarray(distances(walls, target).T)
        legal = np.ascontiguousarray(~walls.T)[NEIGHBOURS.T] & ON_BOARD.T[..., None]
        for first in range(0, size, _MAPS_A_BATCH):
            batch = slice(first, first + _MAPS_A_BATCH)
            moves = legal[..., batch]
            yield (walls[batch], target[batch], moves), (moves, away[:, batch])
