"""Thin out work without favouring any part of the data."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly_spaced(items: Sequence[Item], share: float, least: int = 2) -> list[Item]:
    """Return about a share of the items, but all at most, and `least` where there are so many."""
    count = max(round(min(share, 1.0) * len(items)), min(len(items), least))
    return [items[k] for k in np.linspace(0, len(items) - 1, count).round().astype(int)]
