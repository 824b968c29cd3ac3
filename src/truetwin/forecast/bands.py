"""90% bands: a sum of signs of difficulty, weighted to fit the held-out errors."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import ndtri, stdtrit

from truetwin.core.arrays import Floats
from truetwin.core.inference.quantile import covering, fit_quantile
from truetwin.forecast.method import rate_of
from truetwin.forecast.trajectory import Trajectory

LEVEL = 0.9

_MEMORY_ROWS = 15
_SAMPLE_ROWS = 20_000


def fit_bands(shown: Sequence[Trajectory], errors: Sequence[Floats]) -> Floats:
    """Return (joints, signs), from scaled trajectories and the errors on their hidden rows."""
    sizes = np.abs(np.vstack(errors))
    rows = slice(None, None, -(-len(sizes) // _SAMPLE_ROWS))
    sizes, signs = sizes[rows], np.vstack([_signs(t) for t in shown])[rows]
    joints = range(sizes.shape[1])
    weights = np.array([fit_quantile(signs[:, k], sizes[:, k], LEVEL) for k in joints])
    # Errors are alike within a trajectory, so few of them understate what the next may bring.
    count, tail = max(len(shown), 2), (1 + LEVEL) / 2
    widening = stdtrit(count - 1, tail) / ndtri(tail) * np.sqrt(1 + 1 / count)
    return np.asarray(widening * covering(weights, signs, sizes, LEVEL))


def half_widths(weights: Floats, trajectory: Trajectory) -> Floats:
    """Return (hidden rows, joints) for a scaled trajectory."""
    return np.asarray(np.sum(_signs(trajectory) * weights, axis=-1))


def _signs(trajectory: Trajectory) -> Floats:
    time, simulated, cut = trajectory.time, trajectory.simulated, trajectory.prefix
    last = max(cut - 1, 0)
    speed = np.abs(rate_of(simulated, time))
    speed = maximum_filter1d(speed, _MEMORY_ROWS, axis=0, origin=_MEMORY_ROWS // 3)[cut:]
    moved = np.maximum.accumulate(np.abs(simulated[cut:] - simulated[last]))
    ones = np.ones_like(speed)
    signs = (
        ones,
        np.minimum(moved / 0.05, 1),
        np.sqrt(time[cut:] - time[last])[:, None] * ones,
        speed,
        speed**2,
        speed.mean(axis=1, keepdims=True) * ones,
    )
    return np.stack(signs, axis=-1)
