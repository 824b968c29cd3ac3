"""Levenberg-Marquardt for models that are rough, and cheap to run in batches."""

from dataclasses import dataclass

import numpy as np

from truetwin.arrays import Floats
from truetwin.inference.objective import Objective
from truetwin.inference.parameter import Space

_WIDEST_STEP, _NARROWEST_STEP = 0.3, 1e-3


@dataclass(frozen=True)
class Optimum:
    """The best point found."""

    point: Floats
    cost: float
    steps: Floats  # finite differences that suit each coordinate there


def minimise(
    objective: Objective,
    start: Floats,
    iterations: int,
    trials: int = 32,
    tolerance: float = 1e-3,
    steps: Floats | None = None,
) -> Optimum:
    """Descend from `start`, trying `trials` dampings and step lengths at once each iteration.

    It stops once two iterations in a row gain less than `tolerance` of the cost.
    """
    space = objective.space
    point = space.clip(start)
    steps = np.full(len(space), 0.1) if steps is None else steps
    cost, stalls = np.inf, 0
    samples = sum(float(group.weight.sum()) for group in objective.groups)
    for _ in range(iterations):
        slopes = objective.slopes(point, steps)
        gradient, curvature = slopes.gradient.sum(axis=0), slopes.curvature.sum(axis=0)
        points = np.vstack([point, _proposals(space, point, gradient, curvature, trials - 1)])
        costs = objective.costs(points)
        best = int(np.argmin(costs))
        point, cost = points[best], float(costs[best])
        stalls = stalls + 1 if costs[0] - cost < tolerance * cost else 0
        # Aim for differences that move the predictions by a fraction of an ordinary error.
        effect = np.sqrt(np.diag(curvature) / max(samples, 1e-9))
        wanted = (0.1 if stalls else 0.25) / np.maximum(effect, 1e-9)
        steps = np.clip(wanted, _NARROWEST_STEP, _WIDEST_STEP)
        if stalls == 2:
            break
    return Optimum(point, cost, steps)


def newton_step(
    space: Space, point: Floats, gradient: Floats, curvature: Floats, damping: float = 0.0
) -> Floats:
    """Return the step to the minimum of the quadratic model plus the prior, within the bounds."""
    precision = space.prior_sd**-2.0
    gradient = gradient + precision * point
    matrix = curvature + np.diag(precision + damping)
    step, free = np.zeros(len(point)), np.ones(len(point), dtype=bool)
    while free.any():
        pull = gradient[free] + matrix[np.ix_(free, ~free)] @ step[~free]
        step[free] = -np.linalg.lstsq(matrix[np.ix_(free, free)], pull, rcond=1e-14)[0]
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
    lengths = (1.0, 2.0, 4.0, 0.4) if count > 12 else (1.0, 2.5)
    stiffest = max(float(np.diag(curvature).max()), 1e-9)
    dampings = stiffest * np.geomspace(1e-6, 0.3, -(-count // len(lengths)))
    moves = [newton_step(space, point, gradient, curvature, damping) for damping in dampings]
    return space.clip(point + np.array([length * move for move in moves for length in lengths]))[
        :count
    ]
