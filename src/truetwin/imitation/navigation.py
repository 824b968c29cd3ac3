"""Train the courier's network to arrive, from every cell of a map to any other.

The network is too small to find shortest routes everywhere, and a copy of the planner fails by
pacing between two cells. So the loss is the chance of arriving itself, which lets the network take
a longer way round where that is easier to represent.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from truetwin.arrays import Bools
from truetwin.courier import rules
from truetwin.courier.routes import distances
from truetwin.courier.rules import CELLS, MOVES, PLACES, SIDE, STRIDES
from truetwin.imitation.layouts import random_layouts
from truetwin.imitation.network import Network
from truetwin.imitation.trainer import jax, jnp, train
from truetwin.progress import Progress

Maps = Callable[[int, np.random.Generator], Bools]
"""Draws about so many maps, as (n, 64) walls."""

_GOALS = 32  # a batch: so many maps with a target each, and the courier on every cell
_DRAWN = 8192
_HORIZON = 20
_DISCOUNT = 0.97
_LEARNING_RATE = 0.01
_DECAY = 0.01
_POWER = 0.5
_EASY = 2.0
_SCALE = 2.0
_WALL = 1.0

_INPUTS = 2 * CELLS + 4 + MOVES  # walls, the courier's cell, its place, the target's, blocked
_CENTRED = (_SCALE * (2 * PLACES / (SIDE - 1) - 1)).astype(np.float32)


def learn_to_arrive(
    demonstrated: Bools, own_maps: bool, steps: int, seed: int, progress: Progress
) -> Network:
    """Return the prescribed network, trained on deliveries between any cells of these maps."""
    known = rules.symmetries(demonstrated).reshape(-1, CELLS)
    maps: Maps = random_layouts if own_maps else lambda count, rng: rng.choice(known, count)
    batches = _batches(maps, steps, np.random.default_rng([seed, 1]))
    network = train(
        (_INPUTS, *rules.SIZES[1:-1], MOVES),
        _loss,
        batches,
        steps,
        learning_rate=_LEARNING_RATE,
        weight_decay=_DECAY,
        seed=seed,
        project=_project,
        progress=progress,
    )
    return _prescribed(network)


def arrival_chance(policy: jax.Array, goal: jax.Array, discount: float) -> jax.Array:
    """Return (64, n): the discounted chance of reaching the goal without ever turning back.

    `policy` is (4, 64, n), and `goal` is (64, n), one-hot. Turning back counts as failure because
    the network is played without randomness or memory: where it turns back once, it does for good.
    """
    policy = discount * policy * (1 - goal)

    def extend(chance: jax.Array, _: None) -> tuple[jax.Array, None]:
        south, north, east, west = chance  # of arriving, with this as the first move
        onward = (
            south + east + west,
            north + east + west,
            east + south + north,
            west + south + north,
        )
        ahead = [jnp.roll(own + goal, -by, axis=0) for own, by in zip(onward, STRIDES, strict=True)]
        return policy * jnp.stack(ahead), None

    chance, _ = jax.lax.scan(extend, jnp.zeros_like(policy), length=_HORIZON)
    return chance.sum(axis=0) + goal


def _loss(logits: jax.Array, targets: Any) -> jax.Array:
    blocked, away, power = targets
    policy = jax.nn.softmax(jnp.where(blocked, -1e4, logits).transpose(2, 0, 1), axis=0)
    chance = arrival_chance(policy, (away == 0).astype(jnp.float32), _DISCOUNT)
    counts = away <= _HORIZON
    share = jnp.where(counts, chance / _DISCOUNT**away, 1) + 1e-6
    return jnp.mean((1 - share**power) / power)


def _project(inputs: Any, weight: jax.Array) -> jax.Array:
    walls, target, blocked = inputs
    by_wall, by_cell, by_place, by_target, by_block = jnp.split(
        weight, np.cumsum([CELLS, CELLS, 2, 2])
    )
    of_goal = (walls - 0.125) * _WALL @ by_wall + target @ (by_target + by_place)
    of_cell = by_cell - _CENTRED @ by_place
    return of_goal + of_cell[:, None] + blocked.astype(jnp.float32) @ by_block


def _batches(maps: Maps, steps: int, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    step = 0
    while True:
        walls = maps(_DRAWN, rng)
        target = (walls + rng.random(walls.shape, np.float32)).argmin(axis=1)
        away = distances(walls, target)
        straight = np.abs(PLACES[:, None] - PLACES).sum(axis=2)[target]
        odds = _EASY + ((away > straight) & ~walls).sum(axis=1)
        for chosen in rng.choice(
            len(walls), (len(walls) // _GOALS // 3, _GOALS), p=odds / odds.sum()
        ):
            own = walls[chosen]
            blocked = ~rules.open_moves(own).transpose(1, 0, 2)
            power = np.float32(0.02 + _POWER * step / steps)
            yield (own, _CENTRED[target[chosen]], blocked), (blocked, away[chosen].T, power)
            step += 1


def _prescribed(network: Network) -> Network:
    (first, second, last), (bias, middle, out) = network.weights, network.biases
    by_wall, by_cell, by_place, by_target, by_block = np.split(
        first, np.cumsum([CELLS, CELLS, 2, 2])
    )
    by_target = by_target + by_place
    wide = np.zeros(rules.SIZES[:2], np.float32)
    wide[rules.WALL_GRID] = by_wall * _WALL
    wide[rules.COURIER_GRID] = by_cell - _CENTRED @ by_place
    wide[rules.TARGET] = 2 * _SCALE * by_target
    wide[rules.BLOCKED] = by_block
    bias = bias - _SCALE * by_target.sum(axis=0) - 0.125 * _WALL * by_wall.sum(axis=0)
    last, out = np.pad(last, ((0, 0), (0, 2))), np.pad(out, (0, 2), constant_values=1000)
    return Network((wide, second, last), (bias, middle, out))
