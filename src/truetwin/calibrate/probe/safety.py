"""The limits of a motion that will move real hardware."""

import numpy as np

from truetwin.arrays import Floats
from truetwin.calibrate.probe.moves import Limits
from truetwin.errors import TwinError
from truetwin.motion.clearance import TABLE, Clearance
from truetwin.robots.robot import Robot
from truetwin.twin.export.native import native_joints
from truetwin.twin.scores import tool_positions
from truetwin.twin.twin import Twin

_RANGE_USED = 0.7
_JOINT_SPEED, _TOOL_SPEED_M_S = 0.8, 0.4  # the defaults; a long arm gets the lower joint speed
_SECONDS_TO_FULL_SPEED = 0.2
# Of the arm's reach. A hobby arm sags by 3 cm, and the margins must hold that.
_TABLE_MARGIN, _SELF_MARGIN = 0.12, 0.04
_TABLE_MARGIN_M, _SELF_MARGIN_M = 0.1, 0.03  # at most
_DEEPEST_REST_M = 0.03


def safe_limits(
    robot: Robot, twin: Twin | None, ranges: Floats, speed: float | None, acceleration: float | None
) -> Limits:
    """Keep to the middle of what the model, `ranges` (joints, 2) and any stop found allow."""
    for flag, value in (("--max-speed", speed), ("--max-acceleration", acceleration)):
        if value is not None and not 0 < value < 1e3:
            raise TwinError(f"{flag} must be a positive number, not {value}.")
    low, high = np.where(np.isfinite(robot.limits), robot.limits, [-np.pi, np.pi]).T
    if twin and twin.envelope and not robot.has_geometry:
        low, high = twin.envelope.low, twin.envelope.high
    stops = np.array([(joint.low, joint.high) for joint in native_joints(twin)]) if twin else ranges
    low = np.max([low, ranges[:, 0], stops[:, 0]], axis=0)
    high = np.maximum(np.min([high, ranges[:, 1], stops[:, 1]], axis=0), low)
    unused = (1 - _RANGE_USED) / 2 * (high - low)
    speed = speed or min(_JOINT_SPEED, _TOOL_SPEED_M_S / max(_reach_m(robot), 1e-3))
    acceleration = acceleration or speed / _SECONDS_TO_FULL_SPEED
    travel = np.where(robot.slides, np.minimum(high - low, 0.3), 1.0)
    return Limits(low + unused, high - unused, speed * travel, acceleration * travel)


def clearance_for(robot: Robot, table_height_m: float, rest: Floats) -> Clearance | None:
    """Return the collision check, or None for a robot that has no model."""
    if not robot.has_geometry:
        return None
    if not abs(table_height_m) < 10:
        raise TwinError(f"--table-height is in metres above the base plane, not {table_height_m}.")
    reach_m = _reach_m(robot)
    margins = (
        min(_TABLE_MARGIN * reach_m, _TABLE_MARGIN_M),
        min(_SELF_MARGIN * reach_m, _SELF_MARGIN_M),
    )
    clearance = Clearance(robot, table_height_m, *margins)
    for pair, distance in clearance.distances(rest).items():
        if TABLE in pair and distance < -_DEEPEST_REST_M:
            raise TwinError(
                f"In the rest pose, {pair[0]} is {-100 * distance:.0f} cm below the table."
                " Check --table-height, which is in metres, and --rest."
            )
    return clearance


def _reach_m(robot: Robot) -> float:
    if not robot.has_geometry:
        return 0.0
    low, high = np.where(np.isfinite(robot.limits), robot.limits, [-np.pi, np.pi]).T
    poses = np.random.default_rng(0).uniform(low, high, (500, len(low)))
    return float(np.ptp(tool_positions(robot, poses), axis=0).max() / 2)
