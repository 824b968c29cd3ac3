"""Does each joint count as the model's does? If so, the arm sags where the model says."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.arrays import Floats, Ints
from truetwin.audit.gravity import weight_torques
from truetwin.audit.residuals import Explanation
from truetwin.robots.robot import Robot

_POSES = 800
_LOADED = 0.05  # of the weight on the most loaded joint
_ZEROS_RAD = np.radians([own for own in range(-165, 181, 15) if abs(own) >= 30])
_OFFSETS = (-0.008, 0.0, 0.008)  # in travels: as far as a servo settles from its command unloaded
# A joint sags if its load explains its steady error down to this share. Where a controller holds
# the arm up, 0.89 or more is left.
_PLAIN_SAG = 0.75
# Scores are sums over the joints of the logarithm of the error. On sound logs of arms that sag,
# no other zero gains over 0.03, and a mirror loses over 0.1.
_CLEAR_ZERO = 0.25
_CLEAR_MIRROR = 0.12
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

    def errors(counting: Counting) -> Floats:
        changed = poses.copy()
        changed[:, counting.joint] = counting.sign * poses[:, counting.joint] + counting.zero
        torques = weight_torques(robot, changed)
        torques[:, counting.joint] *= counting.sign
        return np.array([_error(sag, -torques[kept, k]) for k, (kept, sag) in sags.items()])

    hinges = [k for k in loaded if not robot.slides[k]]
    rivals = [Counting(k, -1.0) for k in loaded]
    rivals += [Counting(k, zero=float(zero)) for k in hinges for zero in _ZEROS_RAD]
    if not sags or not rivals:
        return []
    as_modelled, left = errors(Counting(0)), np.array([errors(own) for own in rivals])
    gains = np.log(as_modelled / left).sum(axis=1)
    best = int(np.argmax(gains))
    unexplained = left[best] / [_error(sag, np.zeros_like(sag)) for _, sag in sags.values()]
    clear = _CLEAR_MIRROR if rivals[best].sign < 0 else _CLEAR_ZERO
    if gains[best] < clear or unexplained.min() > _PLAIN_SAG:
        return []
    # Of one joint's zeros, only the best is a rival of its own.
    found: dict[tuple[int, float], Counting] = {}
    for k in np.argsort(-gains)[: np.sum(gains > gains[best] - _DECIDES)]:
        found.setdefault((rivals[k].joint, rivals[k].sign), rivals[k])
    return list(found.values())


def sagging_joints(seen: Explanation, robot: Robot) -> dict[int, float]:
    """Return the compliance of each joint that plainly gives to the arm's weight."""
    poses, _, sags = _sags(seen, robot)
    torques = weight_torques(robot, poses) if sags else poses
    return {
        joint: seen.servos[joint].sag
        for joint, (kept, sag) in sags.items()
        if _error(sag, -torques[kept, joint]) < _PLAIN_SAG * _error(sag, np.zeros_like(sag))
        and seen.servos[joint].sag > 0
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


def _error(sag: Floats, load: Floats) -> float:
    """Return the RMS that is left of a sag by any compliance that gives way to this load."""
    errors = []
    for offset in _OFFSETS:
        compliance = max(float(load @ (sag - offset) / (load @ load + 1e-12)), 0.0)
        errors.append(np.sqrt(np.mean((sag - offset - compliance * load) ** 2)))
    return float(max(min(errors), 1e-4))
