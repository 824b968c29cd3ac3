"""Continuous inverse kinematics: bend a known joint path until it meets goals for the tool.

All samples are solved at once, as one banded least-squares problem in the bend b = q - guide:

    Σ |weights · pose error|² + |stiffness · b|² + |tension · b'|² + |smoothness · b''|²

Where no goal has weight, the bend is a spline, which makes the connecting moves. Orientation is
weighed by axis, so an arm of five joints gives up the turn that matters least.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from truetwin.core.arrays import Floats
from truetwin.robots.kinematics import Kinematics
from truetwin.robots.poses import turn_of

_TENSION_S = 0.1  # weighs b', so that a bend dies away
_SMOOTHNESS_S2 = 0.03  # weighs b'', so that it does not jolt
_AT_LIMIT = 300.0  # weighs a radian beyond a joint's limit
_AT_FLOOR = 500.0  # weighs a metre below the floor
_LONGEST_STEP = 0.3  # rad; beyond it, the linear model is poor
_SETTLED = 0.012  # rad; after a step that short, about 0.05 mm is amiss
_NEAR_LIMIT = 0.01  # rad; a limit that was hit stays active this far inside it
_NEAR_FLOOR_M = 0.005  # the same for the floor


@dataclass(frozen=True, eq=False)
class Goals:
    """What a path should do. Every array has one row a sample."""

    poses: Floats  # (samples, 4, 4) of the tool
    weights: Floats  # (samples, 6) a metre in the world; then a radian about the goal's own axes
    stiffness: Floats  # (samples,) how dear it is to leave the guide, a radian
    floor_m: Floats  # (samples,) the tool stays above it
    low: Floats  # (samples, joints)
    high: Floats


def solve_path(
    kinematics: Kinematics,
    guide: Floats,
    goals: Goals,
    period_s: float,
    start: Floats | None = None,
    iterations: int = 12,
) -> Floats:
    """Return (samples, joints) within the limits. Check the poses: a goal may be out of reach."""
    samples, joints = guide.shape
    path = guide if start is None else start
    springs = _springs(samples, period_s)
    springs[0] += goals.stiffness**2
    rows, columns = np.tril_indices(joints)
    to_goal = goals.poses[:, :3, :3].mT
    on_floor, at_limit = np.full(samples, start is not None), np.zeros(guide.shape, bool)
    for _ in range(iterations):
        poses, jacobian = kinematics.linearised(path)
        error = np.hstack(
            [poses[:, :3, 3] - goals.poses[:, :3, 3], turn_of(to_goal @ poses[:, :3, :3])]
        )
        # A bound keeps its hold while the path is near it, or the steps would bounce off it.
        above_m = poses[:, 2, 3] - goals.floor_m
        inside = np.minimum(path - goals.low, goals.high - path)
        on_floor = above_m < np.where(on_floor, _NEAR_FLOOR_M, 0.0)
        at_limit = inside < np.where(at_limit, _NEAR_LIMIT, 0.0)
        weights = np.column_stack([goals.weights, _AT_FLOOR * on_floor])
        slopes = np.concatenate([jacobian[:, :3], to_goal @ jacobian[:, 3:], jacobian[:, 2:3]], 1)
        slopes *= weights[:, :, None]
        residuals = weights * np.column_stack([error, np.minimum(above_m, 0.0)])
        beyond = path - np.clip(path, goals.low, goals.high)

        gradient = (residuals[:, None] @ slopes)[:, 0] + _AT_LIMIT**2 * beyond
        gradient += _times(springs, path - guide)
        # A joint that is drawn away from its limit is let go.
        at_limit &= (inside < 0) | (gradient * (goals.low + goals.high - 2 * path) > 0)
        band = np.zeros((2 * joints + 1, samples, joints))
        band[rows - columns, :, columns] = (slopes.mT @ slopes)[:, rows, columns].T
        band[::joints] += springs[:, :, None]
        # Near full stretch the linear model is poor, in proportion to what is still amiss.
        band[0] += _AT_LIMIT**2 * at_limit + _curvature(residuals, weights)
        step = solveh_banded(
            band.reshape(len(band), -1), -gradient.ravel(), lower=True, check_finite=False
        ).reshape(samples, joints)
        longest = float(np.abs(step).max())
        path = path + step * min(1.0, _LONGEST_STEP / max(longest, 1e-12))
        if longest < _SETTLED:
            break
    return np.clip(path, goals.low, goals.high)


def _curvature(residuals: Floats, weights: Floats) -> Floats:
    """Return a rough size of the second-order term that Gauss-Newton leaves out, (samples, 1)."""
    return np.asarray(0.02 * np.linalg.norm((residuals * weights)[:, :3], axis=1, keepdims=True))


def _springs(samples: int, period_s: float) -> Floats:
    """Return the diagonal and the two bands below it, of the cost of b' and b''."""
    bands = np.zeros((3, samples))
    first, second = _TENSION_S / period_s, _SMOOTHNESS_S2 / period_s**2
    for stencil in (first * np.array([-1, 1]), second * np.array([1, -2, 1])):
        places = samples - len(stencil) + 1
        for row, column in zip(*np.tril_indices(len(stencil)), strict=True):
            bands[row - column, column : column + places] += stencil[row] * stencil[column]
    return bands


def _times(bands: Floats, values: Floats) -> Floats:
    product = bands[0, :, None] * values
    for k in (1, 2):
        product[k:] += bands[k, :-k, None] * values[:-k]
        product[:-k] += bands[k, :-k, None] * values[k:]
    return product
