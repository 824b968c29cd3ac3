"""A robust loss, summed over many candidates at SIMD speed.

With r the residual over its scale, the loss is 2 ((1 + r²)^(1/4) - 1): quadratic for small
errors, and growing as the square root of large ones, so that a knock or a stall pulls little.
"""

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled

_WORST = 1e12  # of r²; what a diverged prediction counts as


@compiled(nogil=True, error_model="numpy")
def block_losses(
    predicted: Floats, observed: Floats, scale: Floats, weight: Floats, edges: Ints
) -> Floats:
    """Sum the weighted loss of (samples, candidates) between the edges: (blocks, candidates)."""
    one, worst = np.float32(1), np.float32(_WORST)
    losses = np.zeros((len(edges) - 1, predicted.shape[1]), np.float32)
    for block, total in enumerate(losses):
        for i in range(edges[block], edges[block + 1]):
            row, seen, inverse_scale, counts = predicted[i], observed[i], one / scale[i], weight[i]
            if counts > 0:
                for c in range(len(row)):
                    residual = (row[c] - seen) * inverse_scale
                    square = residual * residual
                    capped = square if square < worst else worst
                    total[c] += counts * (np.sqrt(np.sqrt(one + capped)) - one)
    return 2 * losses.astype(np.float64)


@compiled(nogil=True, error_model="numpy")
def weighted_differences(
    predicted: Floats, observed: Floats, scale: Floats, weight: Floats
) -> Floats:
    """Return the rows of reweighted least squares, (samples, probes + 1), with the error last.

    `predicted` has the candidates above a point, then those below it, and then the point itself.
    """
    size = predicted.shape[1] // 2
    rows = np.zeros((len(predicted), size + 1), predicted.dtype)
    for i in range(len(rows)):
        if weight[i] > 0:
            error = predicted[i, -1] - observed[i]
            root = np.sqrt(np.float32(1) + (error / scale[i]) ** 2)
            factor = np.sqrt(weight[i] / (root * np.sqrt(root))) / scale[i]
            for c in range(size):
                rows[i, c] = factor * (predicted[i, c] - predicted[i, size + c])
            rows[i, size] = factor * error
    return rows


def robust_loss(residual: Floats) -> Floats:
    """Return the loss of each residual."""
    return np.asarray(2 * (np.sqrt(np.sqrt(1 + residual * residual)) - 1))


def influence(residual: Floats) -> Floats:
    """Return the loss's slope over the residual: the weight of reweighted least squares."""
    root = np.sqrt(1 + residual * residual)
    return np.asarray(1 / (root * np.sqrt(root)))
