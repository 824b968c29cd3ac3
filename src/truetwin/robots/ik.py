"""Continuous inverse kinematics: bend a known joint path until it meets goals for the tool.

All samples are solved at once, as one banded least-squares problem in the bend b = q - guide:

    Σ |weights · pose error|² + |stiffness · b|² + |tension · b'|² + |smoothness · b''|²

Where no goal has weight, the bend is a spline, which makes the connecting moves. Orientation is
weighed by axis, so an arm of five joints gives up the turn that matters least.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from truetwin.core.arrays import Bools, Floats
from truetwin.core.machine_code import compiled
from truetwin.robots.kinematics import Kinematics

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
    on_floor, at_limit = np.full(samples, start is not None), np.zeros(guide.shape, bool)
    demands = [
        np.ascontiguousarray(own, float) for own in (goals.poses, goals.weights, goals.floor_m)
    ]
    for _ in range(iterations):
        poses, jacobian = kinematics.linearised(path)
        band, gradient = _of_goals(poses, jacobian, demands[0], demands[1], demands[2], on_floor)
        inside = np.minimum(path - goals.low, goals.high - path)
        gradient += _AT_LIMIT**2 * (path - np.clip(path, goals.low, goals.high))
        gradient += _times(springs, path - guide)
        # A limit keeps its hold while the path is near it, or the steps would bounce off it. But
        # a joint that is drawn away from it is let go.
        is_pressed = (
            at_limit & (inside < _NEAR_LIMIT) & (gradient * (goals.low + goals.high - 2 * path) > 0)
        )
        at_limit = (inside < 0) | is_pressed
        band[..., ::joints] += springs.T[:, None]
        band[..., 0] += _AT_LIMIT**2 * at_limit
        step = solveh_banded(
            band.reshape(samples * joints, -1).T,
            -gradient.ravel(),
            overwrite_ab=True,
            lower=True,
            check_finite=False,
        ).reshape(samples, joints)
        longest = float(np.abs(step).max())
        path = path + step * min(1.0, _LONGEST_STEP / max(longest, 1e-12))
        if longest < _SETTLED:
            break
    return np.clip(path, goals.low, goals.high)


@compiled(nogil=True)
def _of_goals(
    poses: Floats,
    jacobian: Floats,
    goals: Floats,
    weights: Floats,
    floor_m: Floats,
    on_floor: Bools,
) -> tuple[Floats, Floats]:
    """Return the goals' part of the normal equations: each column's band, and the gradient."""
    samples, _, joints = jacobian.shape
    band, gradient = np.zeros((samples, joints, 2 * joints + 1)), np.zeros((samples, joints))
    turn, residual, slopes = np.empty((3, 3)), np.empty(7), np.empty((7, joints))
    for k in range(samples):
        above_m = poses[k, 2, 3] - floor_m[k]
        on_floor[k] = above_m < (_NEAR_FLOOR_M if on_floor[k] else 0.0)
        turn[:], slopes[:] = 0.0, 0.0
        for row in range(3):
            for inner in range(3):
                for column in range(3):
                    turn[row, column] += goals[k, inner, row] * poses[k, inner, column]
                for joint in range(joints):
                    slopes[3 + row, joint] += goals[k, inner, row] * jacobian[k, 3 + inner, joint]
        sines = turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1]
        sine = max(math.sqrt(sines[0] ** 2 + sines[1] ** 2 + sines[2] ** 2), 1e-12)
        angle, amiss = math.atan2(sine, turn[0, 0] + turn[1, 1] + turn[2, 2] - 1), 0.0
        for row in range(3):
            residual[row], residual[3 + row] = (
                poses[k, row, 3] - goals[k, row, 3],
                sines[row] * angle / sine,
            )
            slopes[row] = jacobian[k, row]
            amiss += (weights[k, row] ** 2 * residual[row]) ** 2
        residual[6], slopes[6] = min(above_m, 0.0), jacobian[k, 2]
        for row in range(7):
            weight = (weights[k, row] if row < 6 else _AT_FLOOR * on_floor[k]) ** 2
            for joint in range(joints):
                gradient[k, joint] += weight * slopes[row, joint] * residual[row]
                for other in range(joint, joints):
                    band[k, joint, other - joint] += (
                        weight * slopes[row, joint] * slopes[row, other]
                    )
        # Near full stretch the linear model is poor, in proportion to what is still amiss.
        band[k, :, 0] += 0.02 * math.sqrt(amiss)
    return band, gradient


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
