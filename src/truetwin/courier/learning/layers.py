"""The courier's network in the form in which it trains, and the way back to the prescribed form.

It reads only what bears on the way to the target: the walls, the courier's cell, the offset to the
target, the target, and the blocked moves. Each layer is four copies of its first quarter, one for
each quarter turn of the board, so whatever it learns holds in all four. Mirror images are left
free: a policy that is its own mirror image cannot choose a side of a wall straight ahead.
"""

from typing import Any

import numpy as np

from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import Layers, jax, jnp
from truetwin.courier import rules
from truetwin.courier.rules import CELLS, MOVES, PLACES, SIDE

_PARTS = np.cumsum([CELLS, CELLS, 2, 2]).tolist()
SIZES = (_PARTS[-1] + MOVES, *rules.SIZES[1:-1], MOVES)

# Inputs train best when they are centred, and places when they are large.
_WALL_SHARE = rules.WALLS / CELLS
_SPAN = 4.0
_CENTRED = (_SPAN * (PLACES / (SIDE - 1) - 0.5)).astype(np.float32)
_CERTAIN = 1000  # the logit of pickup and dropoff, which are right whenever they are legal


def move_logits(layers: Layers, inputs: Any) -> jax.Array:
    """Return (4, 64, n): each move's logit from each cell, on n maps with a target each.

    `inputs` has the (n, 64) walls, the (n,) targets' cells and the (4, 64, n) legal moves.
    """
    walls, target, legal = inputs
    (first, bias), *others = _in_four_turns(layers)
    by_wall, by_cell, by_offset, by_target, by_blocked = jnp.split(first, _PARTS)
    # A map's share of the first layer is computed once, and not for each of its 64 cells.
    place = jnp.asarray(_CENTRED)[target]
    of_map = (walls - _WALL_SHARE) @ by_wall + place @ (by_target + by_offset) + bias
    of_cell = by_cell - _CENTRED @ by_offset
    values: jax.Array = (of_map.T[:, None] + of_cell.T[..., None]).reshape(len(bias), -1)
    values += by_blocked.T @ (1.0 - legal.reshape(MOVES, -1))
    for weight, bias in others:
        values = weight.T @ jax.nn.relu(values) + bias[:, None]
    return values.reshape(legal.shape)


def prescribed(trained: Network) -> Network:
    """Return the network that gives `move_logits` from the task's 397 observed values."""
    layers = jax.tree.map(jnp.asarray, list(zip(trained.weights, trained.biases, strict=True)))
    (first, bias), (second, middle), (last, out) = jax.tree.map(np.array, _in_four_turns(layers))
    by_wall, by_cell, by_offset, by_target, by_blocked = np.split(first, _PARTS)
    wide = np.zeros(rules.SIZES[:2], np.float32)
    wide[rules.WALL_GRID], wide[rules.COURIER_GRID] = by_wall, by_cell
    wide[rules.OFFSET], wide[rules.TARGET] = _SPAN * by_offset, _SPAN * by_target
    wide[rules.BLOCKED] = by_blocked
    bias = bias - _SPAN / 2 * by_target.sum(axis=0) - _WALL_SHARE * by_wall.sum(axis=0)
    last, out = np.pad(last, ((0, 0), (0, 2))), np.pad(out, (0, 2), constant_values=_CERTAIN)
    return Network((wide, second, last), (bias, middle, out))


def _in_four_turns(layers: Layers) -> Layers:
    """Rebuild each layer from the first quarter of its units. The others' values are not used."""
    rebuilt = []
    for k, (weight, bias) in enumerate(layers):
        copies = [weight[:, : len(bias) // 4]]
        for _ in range(3):
            copies.append(jnp.roll(copies[-1], len(weight) // 4, 0) if k else _turned(copies[-1]))
        if k == len(layers) - 1:
            south, east, north, west = copies
            copies = [south, north, east, west]
        rebuilt.append((jnp.hstack(copies), jnp.tile(bias[: len(bias) // 4], 4)))
    return rebuilt


def _turned(weight: jax.Array) -> jax.Array:
    """Turn first-layer units anticlockwise: what they saw to the south, they now see east."""
    walls, cells, offset, target, (south, north, east, west) = jnp.split(weight, _PARTS)
    grids = [jnp.rot90(grid.reshape(SIDE, SIDE, -1)).reshape(CELLS, -1) for grid in (walls, cells)]
    return jnp.vstack(
        [*grids, -offset[1], offset[0], -target[1], target[0], west, east, south, north]
    )
