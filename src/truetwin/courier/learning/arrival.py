"""The chance that a courier's policy arrives, from every cell at once, and a loss that raises it.

The network is too small to find shortest routes everywhere. This loss lets it take a longer way
round, where that is easier to represent.

It is played without randomness or memory, so where it turns back once, it paces between two cells
for good. Only walks that never turn back count here. With `ahead[a, s]` the chance of arriving
after move `a` from cell `s`, and `t` the cell that it leads to,

    ahead[a, s] = goal[t] + discount * sum(policy[b, t] * ahead[b, t] for b != reverse(a)).

Arrays are (4, 64, n) or (64, n): moves, cells, and maps with a goal each.
"""

from collections.abc import Sequence
from typing import Any

from truetwin.core.learning.trainer import jax, jnp
from truetwin.courier.rules import STRIDES

_HORIZON = 24
_DISCOUNT = 0.99
# The gradient counts walks of up to twice the horizon, and the chance does not. Without a floor,
# their ratio explodes at hopeless starts, and one such batch can ruin a run.
_FLOOR = 0.01

ByMove = list[jax.Array]  # XLA is much faster on four arrays than on their stack.


def arrival_loss(logits: jax.Array, targets: Any) -> jax.Array:
    """Return a value whose gradient is that of -mean(log(chance / best + floor)).

    `targets` has the legal moves, and each cell's distance from the goal. `best` is the discounted
    chance on a shortest route. The logarithm keeps the hard starts from being given up.
    """
    legal, away = targets
    goal, counted = away == 0, away <= _HORIZON
    policy = _DISCOUNT * ~goal * jax.nn.softmax(jnp.where(legal, logits, -1e4), axis=0)
    fixed = list(jax.lax.stop_gradient(policy))
    ahead = _ahead(fixed, goal)
    best = _DISCOUNT**away
    share = sum(_times(fixed, ahead)) / best + _FLOOR
    # The policy gradient theorem: far cheaper than differentiating through the iterations.
    visits = _visits(fixed, counted / (share * best))
    return -jnp.mean(policy * jnp.stack(_times(visits, ahead)))


def _ahead(policy: ByMove, goal: jax.Array) -> ByMove:
    def extend(_: int, ahead: ByMove) -> ByMove:
        onward = _without_reverse(_times(policy, ahead))
        return [jnp.roll(goal + way, -by, axis=0) for way, by in zip(onward, STRIDES, strict=True)]

    result: ByMove = jax.lax.fori_loop(0, _HORIZON, extend, [0 * move for move in policy])
    return result


def _visits(policy: ByMove, starts: jax.Array) -> ByMove:
    """Return how often walks from these starts come to each cell free to make each move."""

    def extend(_: int, visits: ByMove) -> ByMove:
        leaving = _times(policy, visits)
        coming = [jnp.roll(way, by, axis=0) for way, by in zip(leaving, STRIDES, strict=True)]
        return [starts + way for way in _without_reverse(coming)]

    result: ByMove = jax.lax.fori_loop(0, _HORIZON, extend, [starts] * len(policy))
    return result


def _without_reverse(values: Sequence[jax.Array]) -> ByMove:
    """For each move, add up the values of all moves but its reverse."""
    south, north, east, west = values
    return [south + east + west, north + east + west, east + south + north, west + south + north]


def _times(these: ByMove, those: ByMove) -> ByMove:
    return [one * other for one, other in zip(these, those, strict=True)]
