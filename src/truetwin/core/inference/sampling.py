"""Thin out work without favouring any part of the data."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from truetwin.core.arrays import Floats

Item = TypeVar("Item")


def evenly_spaced(items: Sequence[Item], share: float, least: int = 2) -> list[Item]:
    """Return about a share of the items, but all at most, and `least` where there are so many."""
    count = max(round(min(share, 1.0) * len(items)), min(len(items), least))
    return [items[k] for k in np.linspace(0, len(items) - 1, count).round().astype(int)]


def by_importance(worth: Floats, cost: Floats, budget: float) -> Floats:
    """Choose items with chances that follow their worth, and with about `budget` of cost in all.

    Return how many items each stands for, or zero if it is left out. Sums that count each item so
    often are unbiased.
    """
    if cost.sum() <= budget:
        return np.ones(len(cost))
    worth = np.maximum(worth, 1e-9 * worth.max() + 1e-300)
    chance, certain = np.ones(len(cost)), np.zeros(len(cost), dtype=bool)
    while True:
        left = budget - cost[certain].sum()
        chance[~certain] = worth[~certain] * left / (worth @ np.where(certain, 0.0, cost))
        if (chance <= 1).all():
            break
        certain |= chance > 1
        chance[certain] = 1.0
    chosen = np.diff(np.floor(np.cumsum(np.append(0.5, chance)))) > 0
    return np.asarray(np.where(chosen | certain, 1 / chance, 0.0))
