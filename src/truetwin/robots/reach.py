"""How far an arm reaches, and the speeds that suit an arm of that size."""

from functools import lru_cache

import mujoco
import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.robots.robot import Robot

_SURVEY_POSES = 500
_LEAST_REACH_M = 0.01  # A turntable's tool point stands still.
# MJCF has no place for a speed. These give an SO-101 and a Panda about their makers' ratings.
_JOINT_SPEED_RAD_S = 5.0
_TOOL_SPEED_M_S = 2.0


def random_poses(robot: Robot, count: int) -> Floats:
    """Return the same poses each time, from all over the joints' ranges."""
    low, high = np.where(np.isfinite(robot.limits), robot.limits, [-np.pi, np.pi]).T
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


@lru_cache(maxsize=8)
def reach_m(robot: Robot) -> float:
    """Return half the width of the space that a tool can visit; 0 if there is no model."""
    if not robot.has_geometry:
        return 0.0
    data, points = mujoco.MjData(robot.model), []
    for pose in random_poses(robot, _SURVEY_POSES):
        data.qpos[robot.qpos_ids] = pose
        mujoco.mj_kinematics(robot.model, data)
        points.append([data.site(name).xpos.copy() for name in robot.tool_sites])
    return max(float(np.ptp(points, axis=0).max() / 2), _LEAST_REACH_M)


def rated_speed(robot: Robot) -> float:
    """Return the top speed of a joint of such an arm, in rad/s or travels a second."""
    return min(_JOINT_SPEED_RAD_S, _TOOL_SPEED_M_S / max(reach_m(robot), 1e-3))


def travel_of(slides: Bools, limits: Floats) -> Floats:
    """Return each joint's scale of motion: a radian, or for a slide its range, from 1 to 30 cm."""
    return np.where(slides, np.clip(np.diff(limits)[:, 0], 0.01, 0.3), 1.0)
