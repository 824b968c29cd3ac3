"""Levenberg-Marquardt for models that are rough, and cheap to run in batches."""

import math
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.objective import Objective, Slopes
from truetwin.core.inference.parameter import Space

_FIRST_PROBE, _WIDEST_PROBE, _NARROWEST_PROBE = 0.05, 0.5, 1e-3
_ROUGH_GROUPS = 25
_PROBE_EFFECT = 0.1  # how far a probe should move the predictions, in their `Group.scale`


def first_probes(size: int) -> Floats:
    """Return differences for a cost of which nothing is known yet."""
    return _FIRST_PROBE * np.eye(size)


def adapted_probes(
    objective: Objective, curvature: Floats, effect: float = _PROBE_EFFECT
) -> Floats:
    """Return differences along the cost's own axes: short across its valleys, long along them.

    Along a parameter's axis, the roughness of a stick-slip model would hide a valley's slope.
    """
    stiffness, axes = np.linalg.eigh(curvature / max(objective.total_weight, 1e-9))
    lengths = effect / np.sqrt(np.maximum(stiffness, 1e-18))
    return np.asarray((axes * np.clip(lengths, _NARROWEST_PROBE, _WIDEST_PROBE)).T)


def block_slopes(objective: Objective, point: Floats) -> Slopes:
    """Linearise each block with care: a rough pass on a few groups finds the axes to probe."""
    stride = math.ceil(len(objective.groups) / _ROUGH_GROUPS)
    sample = replace(objective, groups=objective.groups[::stride])
    rough = sample.slopes(point, first_probes(len(point))).curvature.sum(axis=0)
    return objective.slopes(point, adapted_probes(sample, rough), by_block=True)


def minimise(
    objective: Objective,
    start: Floats,
    iterations: int,
    trials: int = 16,
    tolerance: float = 2e-3,
    smooth: bool = False,
) -> Floats:
    """Descend from `start`, trying `trials` dampings and step lengths at once each iteration.

    It stops once two iterations in a row gain less than `tolerance` of the cost. If the cost is
    known to be `smooth`, one is enough, and the differences are short and one-sided.
    """
    space = objective.space
    point = space.clip(start)
    probes: Floats = first_probes(len(space)) / (5 if smooth else 1)
    stalls = 0
    for _ in range(iterations):
        slopes = objective.slopes(point, probes, one_sided=smooth)
        gradient, curvature = slopes.gradient.sum(axis=0), slopes.curvature.sum(axis=0)
        points = np.vstack([point, _proposals(space, point, gradient, curvature, trials - 1)])
        costs = objective.costs(points)
        best = int(np.argmin(costs))
        point, cost = points[best], float(costs[best])
        stalls = stalls + 1 if costs[0] - cost < tolerance * cost else 0
        probes = adapted_probes(objective, curvature, _PROBE_EFFECT / (2 if stalls else 1))
        if stalls == 2 - smooth:
            break
    return point


def newton_step(
    space: Space,
    point: Floats,
    gradient: Floats,
    curvature: Floats,
    damping: float = 0.0,
    held: Bools | None = None,
) -> Floats:
    """Return the step to the minimum of the quadratic model plus the prior, within the bounds."""
    precision = space.prior_sd**-2.0
    gradient = gradient + precision * point
    matrix = curvature + np.diag(precision + damping + 1e-13 * np.abs(curvature).max())
    step = np.zeros(len(point))
    free = np.ones(len(point), dtype=bool) if held is None else ~held
    while free.any():
        pull = gradient[free] + matrix[free][:, ~free] @ step[~free]
        step[free] = -np.linalg.solve(matrix[free][:, free], pull)
        inside = space.clip(point + step) - point
        outside = free & (np.abs(inside - step) > 1e-12)
        step = inside
        if not outside.any():
            break
        free &= ~outside
    return step


def _proposals(
    space: Space, point: Floats, gradient: Floats, curvature: Floats, count: int
) -> Floats:
    # Reweighting and rough differences both overstate the curvature, so long steps are tried too.
    lengths = (1.0, 2.5, 0.4)
    stiffest = max(float(np.diag(curvature).max()), 1e-9)
    dampings = stiffest * np.geomspace(1e-7, 0.1, -(-count // len(lengths)))
    moves = [newton_step(space, point, gradient, curvature, damping) for damping in dampings]
    steps = np.array([length * move for move in moves for length in lengths])
    return space.clip(point + steps[:count])
