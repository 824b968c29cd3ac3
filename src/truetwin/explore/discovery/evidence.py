"""How errors count against a theory. They are in units of the noise, and losses are in nats."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.loss import robust_loss
from truetwin.core.inference.validation import HeldOut

_OUTLIER = 5.0
_NOISE_ALONE = 2.7  # standard errors


def loss_of(errors: Floats) -> Floats:
    """Return a loss that is normal for small errors, and a square root for large ones."""
    return _OUTLIER**2 * robust_loss(errors / _OUTLIER)


def window_means(errors: Floats, frames: int) -> Floats:
    """Return the means of windows along the first axis, in their own standard errors."""
    edges = np.arange(0, len(errors), frames)
    counts = np.diff([*edges, len(errors)]).reshape(-1, *[1] * (errors.ndim - 1))
    return np.asarray(np.add.reduceat(errors, edges) / np.sqrt(counts))


def excess(errors: Floats) -> Floats:
    """Return the loss beyond what noise alone would give."""
    return np.asarray(np.maximum(loss_of(errors) - loss_of(np.array(_NOISE_ALONE)), 0))


def as_blocks(episodes: Sequence[Floats]) -> HeldOut:
    """Hand each episode's block losses to the structure search.

    Nothing is held out. The noise is known and independent, so what a needless unknown can gain
    is known too, and each law is charged more than that.
    """
    losses = np.concatenate(episodes)
    return HeldOut(losses, losses, np.repeat(np.arange(len(episodes)), list(map(len, episodes))))
