"""The ranges and speeds that a probe keeps to, well inside what the safety check allows."""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.robots.reach import reach_m
from truetwin.twin.probing.moves import Limits
from truetwin.twin.safety.check import SafetyCheck

_RANGE_USED = 0.7
_JOINT_SPEED_RAD_S = 0.8
_TOOL_SPEED_M_S = 0.4  # so that a long arm's joints move more slowly
_SECONDS_TO_FULL_SPEED = 0.2
_REST_TRIES = 2000
_FURTHEST_REST = 0.6  # of a joint's travel, from the usual rest pose


def gentle_limits(check: SafetyCheck, speed: float | None, acceleration: float | None) -> Limits:
    """Keep to the middle of what both the model and the check allow."""
    if acceleration is not None and not 0 < acceleration < 1e3:
        raise TwinError(f"--max-acceleration must be a positive number, not {acceleration}.")
    twin, robot = check.twin, check.twin.robot
    low, high = np.where(np.isfinite(robot.limits), robot.limits, [-np.pi, np.pi]).T
    if twin.envelope and not robot.has_geometry:
        low, high = twin.envelope.low, twin.envelope.high
    low = np.maximum(low, check.low)
    high = np.maximum(np.minimum(high, check.high), low)
    unused = (1 - _RANGE_USED) / 2 * (high - low)
    speed = speed or min(_JOINT_SPEED_RAD_S, _TOOL_SPEED_M_S / max(reach_m(robot), 1e-3))
    acceleration = acceleration or speed / _SECONDS_TO_FULL_SPEED
    travel = np.where(robot.slides, np.minimum(high - low, twin.travel), 1.0)
    return Limits(low + unused, high - unused, speed * travel, acceleration * travel)


def clear_rest(check: SafetyCheck, usual: Floats) -> Floats:
    """Return the usual rest pose, or a near one if that lies in the table; else the usual again."""
    twin, time_s = check.twin, np.arange(2.0)
    steps = np.random.default_rng(0).uniform(-1, 1, (_REST_TRIES, len(usual)))
    steps *= np.linspace(0, _FURTHEST_REST, _REST_TRIES)[:, None] * twin.travel
    for pose in [usual, *np.clip(usual + steps * twin.robot.arm_joints, check.low, check.high)]:
        still = np.array([pose, pose])
        if not (check.collision(time_s, still) or check.of_commands(time_s, still)):
            return pose
    return usual
