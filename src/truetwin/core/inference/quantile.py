"""Quantile regression with weights of zero or more, for the widths of bands."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from truetwin.core.arrays import Floats


def fit_quantile(signs: Floats, errors: Floats, level: float) -> Floats:
    """Weigh (samples, signs), the first a constant, so that their sum is the errors' quantile."""
    unit = max(float(np.quantile(errors, level)), 1e-6)
    sizes = np.sqrt(np.mean(signs**2, axis=0)) + 1e-12
    columns, wanted, softness = signs / sizes, errors / unit, 0.05

    def pinball(weights: Floats) -> tuple[float, Floats]:
        over = (wanted - columns @ weights) / softness
        loss = softness * np.mean(np.logaddexp(0, over) - (1 - level) * over)
        return float(loss), columns.T @ (1 - level - expit(over)) / len(wanted)

    start = np.where(sizes > 1e-9, 0.1, 0.0)
    bounds = [(0.02, None), *[(0.0, None)] * (len(start) - 1)]  # A band never closes entirely.
    return np.asarray(minimize(pinball, start, jac=True, bounds=bounds).x * unit / sizes)


def covering(weights: Floats, signs: Floats, errors: Floats, level: float) -> Floats:
    """Scale (joints, signs) weights so that each joint's band holds just that share of errors."""
    ratios = errors / np.maximum(np.sum(signs * weights, axis=-1), 1e-12)
    return np.asarray(weights * np.quantile(ratios, level, axis=0)[:, None])
