"""Weigh several methods' predictions."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from truetwin.core.arrays import Floats
from truetwin.forecast.score import row_errors

_SAMPLE_ROWS = 8000
_LEAST_WEIGHT = 0.05  # Less would change little, and cost a whole fit.


def blend_weights(errors: Sequence[Floats]) -> Floats:
    """Return weights that sum to one, from (methods, rows, joints) errors of some trajectories.

    They minimise the mean of the rows' RMSE, by reweighted least squares.
    """
    table = np.concatenate(errors, axis=1)
    table = table[:, :: -(-table.shape[1] // _SAMPLE_ROWS)]
    table = table / max(float(np.abs(table).mean()), 1e-300)
    weights = np.full(len(table), 1 / len(table))
    for _ in range(8):
        trust = (row_errors(np.tensordot(weights, table, 1)) + 1e-3) ** -0.5
        columns = (table * trust[:, None]).reshape(len(table), -1).T / np.sqrt(table[0].size)
        # The last row asks for a sum of one. Whatever its weight, only the scale depends on it.
        wanted = np.append(np.zeros(len(columns)), 1.0)
        weights = nnls(np.vstack([columns, np.ones(len(table))]), wanted)[0]
        weights /= weights.sum()
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def cross_blend(errors: Sequence[Floats]) -> list[Floats]:
    """Return each trajectory's blended errors, under weights chosen on the other half."""
    halves = [blend_weights(errors[first::2]) for first in (1, 0)]
    return [np.tensordot(halves[k % 2], own, 1) for k, own in enumerate(errors)]
