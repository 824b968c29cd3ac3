"""How far each joint may be commanded."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Channel
from truetwin.logs.units.ranges import calibrated_ranges
from truetwin.twin.engines.runner import drive_of
from truetwin.twin.twin import Twin

_BEYOND_THE_LOGS = 0.05  # of what a joint covered, where there is no model to say more


def command_bounds(twin: Twin, channels: Sequence[Channel] = ()) -> Floats:
    """Return (joints, 2): what the model or the logs allow, within any stop and calibration.

    `channels` may know of a calibration besides the twin's.
    """
    robot, known = twin.robot, twin.robot.limits
    if twin.envelope:
        covered = np.vstack([twin.envelope.low, twin.envelope.high, twin.seen])
        low, high = covered.min(axis=0), covered.max(axis=0)
        if robot.has_geometry:
            low, high = np.minimum(known[:, 0], low), np.maximum(known[:, 1], high)
        spare = 0.0 if robot.has_geometry else _BEYOND_THE_LOGS * (high - low)
        known = np.column_stack([low - spare, high + spare])
    calibrated = (
        calibrated_ranges(twin.joint_names, own, robot.arm_joints)
        for own in (twin.channels, channels)
    )
    ranges = np.array([known, _stops(twin), *calibrated])
    return np.column_stack([ranges[:, :, 0].max(axis=0), ranges[:, :, 1].min(axis=0)])


def _stops(twin: Twin) -> Floats:
    drives = [drive_of(twin.effects, name, twin.step_s) for name in twin.joint_names]
    stops = [np.subtract(d.stops(*own), d.zero) for d, own in zip(drives, twin.limits, strict=True)]
    # Where a gripper stops short of closed, an object may have held it. To grip is to ask for more.
    closing = twin.robot.closing[:, None]
    may_grip = ~twin.robot.arm_joints[:, None] & (closing * [-1, 1] >= 0)
    return np.where(may_grip, twin.limits, stops)
