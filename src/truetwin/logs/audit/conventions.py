"""Does each joint count as the model's does? If so, the arm sags where the model says."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.audit.gravity import weight_torques
from truetwin.logs.audit.residuals import Explanation
from truetwin.robots.robot import Robot

_POSES = 800
_LOADED = 0.05  # of the weight on the most loaded joint
_HEAVY = 0.4  # likewise
_ZEROS_RAD = np.radians([own for own in range(-165, 181, 15) if abs(own) >= 30])
_OFFSETS = (-0.008, 0.0, 0.008)  # in travels: as far as a servo settles from its command unloaded
# A joint sags if its load explains its steady error down to this share. Where a controller holds
# the arm up, 0.89 or more is left.
_PLAIN_SAG = 0.75
# Scores are sums over the joints of the logarithm of the error. On sound logs of arms that sag,
# no other zero gains over 0.03, and a mirror loses over 0.1.
_CLEAR_ZERO = 0.25
_CLEAR_MIRROR = 0.12
# Against the model with excuses. A servo's own offset looks much like another zero.
_EXCUSED_ZERO = -0.05
_EXCUSED_MIRROR = -0.3
_LEAST_MOTION_S = 20.0  # In less, some way of counting fits by chance.
_PAST_RANGE_RAD = 0.25
_DECIDES = 0.12  # against every rival


@dataclass(frozen=True)
class Counting:
    """The model's position of a joint is `sign` times the log's, plus `zero`."""

    joint: int
    sign: float = 1.0
    zero: float = 0.0

    @property
    def is_exact(self) -> bool:
        """Sag gives a zero to some ten degrees. Only a quarter turn is known better."""
        return abs(math.remainder(self.zero, math.pi / 2)) < 1e-9


def other_countings(seen: Explanation, robot: Robot) -> list[Counting]:
    """Return the ways of counting that explain the sag clearly better, if any; the best first."""
    poses, loaded, sags = _sags(seen, robot)
    hinges = [k for k in loaded if not robot.slides[k]]
    rivals = [Counting(k, -1.0) for k in loaded]
    rivals += [Counting(k, zero=float(zero)) for k in hinges for zero in _ZEROS_RAD]
    if not sags or not rivals:
        return []
    each = _torques_under([Counting(0), *rivals], robot, poses)
    errors = [[_error(sag, -own[kept, k]) for k, (kept, sag) in sags.items()] for own in each]
    as_modelled, left, torques = errors[0], np.array(errors[1:]), each[0]
    in_range = [
        _overshoot(poses, robot, Counting(own.joint)) - _overshoot(poses, robot, own)
        for own in rivals
    ]
    gains = np.log(as_modelled / left).sum(axis=1) + in_range
    # A light link's zero moves the sag no more than a camera on it would. Only its range can tell.
    weights = np.abs(torques).mean(axis=0)
    is_light = [own.sign > 0 and weights[own.joint] < _HEAVY * weights.max() for own in rivals]
    gains[np.array(is_light) & (np.array(in_range) <= 0)] = 0.0
    best = int(np.argmax(gains))
    is_mirror = rivals[best].sign < 0
    unexplained = left[best] / [_error(sag, np.zeros_like(sag)) for _, sag in sags.values()]
    excused = [_excused(sag, -torques[kept, k], poses[kept, k]) for k, (kept, sag) in sags.items()]
    against_excuses = np.log(excused / left[best]).sum() + in_range[best]
    moving_s = np.any([seen.weights(k) > 0 for k in sags], axis=0).sum() * seen.step_s
    if (
        gains[best] < (_CLEAR_MIRROR if is_mirror else _CLEAR_ZERO)
        or against_excuses < (_EXCUSED_MIRROR if is_mirror else _EXCUSED_ZERO)
        or np.sum(unexplained < _PLAIN_SAG) < 2
        or moving_s < _LEAST_MOTION_S
    ):
        return []
    # Of one joint's zeros, only the best is a rival of its own.
    found: dict[tuple[int, float], Counting] = {}
    for k in np.argsort(-gains)[: np.sum(gains > gains[best] - _DECIDES)]:
        found.setdefault((rivals[k].joint, rivals[k].sign), rivals[k])
    return list(found.values())


def _torques_under(countings: list[Counting], robot: Robot, poses: Floats) -> Floats:
    """Return (countings, poses, joints): the weight on each joint, as the log counts it."""
    zeros = np.zeros((len(countings), 1, poses.shape[1]))
    signs = zeros + 1
    for k, own in enumerate(countings):
        signs[k, 0, own.joint], zeros[k, 0, own.joint] = own.sign, own.zero
    changed = signs * poses + zeros
    return np.asarray(
        signs * weight_torques(robot, np.vstack(list(changed))).reshape(changed.shape)
    )


def _overshoot(poses: Floats, robot: Robot, counting: Counting) -> float:
    """Return how much further than real arms do a joint would pass its range. A radian scores 1."""
    low, high = robot.limits[counting.joint]
    own = counting.sign * poses[:, counting.joint] + counting.zero
    return float(max(low - own.min() - _PAST_RANGE_RAD, own.max() - high - _PAST_RANGE_RAD, 0.0))


def sagging_joints(seen: Explanation, robot: Robot) -> dict[int, float]:
    """Return the compliance of each joint that plainly gives to the arm's weight."""
    poses, _, sags = _sags(seen, robot)
    torques = weight_torques(robot, poses) if sags else poses
    loads = {joint: -torques[kept, joint] for joint, (kept, _) in sags.items()}
    return {
        joint: float(loads[joint] @ sag / (loads[joint] @ loads[joint]))
        for joint, (_, sag) in sags.items()
        if _error(sag, loads[joint]) < _PLAIN_SAG * _error(sag, np.zeros_like(sag))
    }


def _sags(
    seen: Explanation, robot: Robot
) -> tuple[Floats, list[int], dict[int, tuple[Ints, Floats]]]:
    """Return some poses in motion, the joints that bear weight, and each `_sag` that shows."""
    rows = np.flatnonzero(np.any([seen.weights(joint) > 0 for joint in seen.servos], axis=0))
    rows = rows[:: len(rows) // (2 * _POSES) + 1]
    poses = seen.frames.position[seen.rows[rows]] * seen.frames.travel
    if not robot.has_geometry or not len(rows):
        return poses, [], {}
    weight = np.abs(weight_torques(robot, poses)).mean(axis=0)
    loaded = [k for k in seen.servos if weight[k] > _LOADED * weight.max()]
    sags = {k: _sag(seen, k, rows) for k in loaded}
    return poses, loaded, {k: own for k, own in sags.items() if len(own[0]) >= _POSES // 10}


def _sag(seen: Explanation, joint: int, rows: Ints) -> tuple[Ints, Floats]:
    """Return which of the rows show a joint's steady error, and that error."""
    servo, residual = seen.servos[joint], seen.residuals[joint][rows]
    kept = (seen.weights(joint)[rows] > 0) & (np.abs(residual) < 4 * servo.usual_error)
    return np.flatnonzero(kept), (residual + servo.steady(seen.motions[joint])[rows])[kept]


def _excused(sag: Floats, load: Floats, position: Floats) -> float:
    """Return `_error` for a servo that may also have any offset, and a spring such as a cable."""
    terms = np.column_stack([np.ones(len(sag)), position, load])
    if np.linalg.lstsq(terms, sag)[0][-1] < 0:
        terms = terms[:, :-1]
    return float(max(np.std(sag - terms @ np.linalg.lstsq(terms, sag)[0]), 1e-4))


def _error(sag: Floats, load: Floats) -> float:
    """Return the RMS that is left of a sag by any compliance that gives way to this load."""
    errors = []
    for offset in _OFFSETS:
        compliance = max(float(load @ (sag - offset) / (load @ load + 1e-12)), 0.0)
        errors.append(np.sqrt(np.mean((sag - offset - compliance * load) ** 2)))
    return float(max(min(errors), 1e-4))
