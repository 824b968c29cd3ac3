"""The contest's score: the mean over hidden rows of exp(-10 RMSE)."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats

TOLERANCE = 0.1  # the RMSE at which a row scores 1/e

_RESAMPLES = 1000


def row_errors(errors: Floats) -> Floats:
    """Return the RMSE of each of (rows, joints)."""
    return np.asarray(np.sqrt(np.mean(errors**2, axis=-1)))


def mean_score(errors: Sequence[Floats], tolerance: float = TOLERANCE) -> float:
    """Score some trajectories' errors. Every row counts alike."""
    return float(np.exp(-row_errors(np.vstack(errors)) / tolerance).mean())


def score_interval(errors: Sequence[Floats], seed: int) -> tuple[float, float]:
    """Return a 95% interval, by resampling whole trajectories."""
    rows = np.array([len(own) for own in errors])
    sums = rows * [mean_score([own]) for own in errors]
    picks = np.random.default_rng(seed).integers(len(rows), size=(_RESAMPLES, len(rows)))
    low, high = np.quantile(sums[picks].sum(axis=1) / rows[picks].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)
