"""How much an experiment would teach, judged from what draws of a belief predict for it."""

import numpy as np

from truetwin.core.arrays import Floats


def disagreement(predictions: Floats) -> Floats:
    """Summarise (..., samples, draws) predictions, in units of the noise, as (..., draws, draws).

    The summaries of several experiments add up to that of doing them all.
    """
    centred = predictions - predictions.mean(axis=-1, keepdims=True)
    return np.asarray(np.swapaxes(centred, -1, -2) @ centred / (predictions.shape[-1] - 1))


def information(summary: Floats) -> Floats:
    """Return the expected information in nats: ½ log det(I + summary).

    That is exact for a linear model with normal noise, and counts a repeat for less and less.
    """
    return np.asarray(0.5 * np.linalg.slogdet(np.eye(summary.shape[-1]) + summary)[1])
