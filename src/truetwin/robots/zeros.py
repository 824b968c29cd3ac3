"""A robot whose joint positions are what its encoders read."""

import math
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.robots.robot import Robot, spec_to_xml


def with_zeros(robot: Robot, zeros: Floats) -> Robot:
    """Return the robot that stands at `q` where the given one stands at `q + zeros`."""
    if not zeros.any():
        return robot
    spec = robot.spec()
    for name, zero, slides in zip(robot.joint_names, zeros.tolist(), robot.slides, strict=True):
        joint: mujoco.MjsJoint = spec.joint(name)
        shift = math.degrees(zero) if joint.compiler.degree and not slides else zero
        # The range stays: like the twin's limits, it bounds the reading.
        joint.ref -= shift
        joint.springref -= shift
    for key, qpos in zip(spec.keys, robot.model.key_qpos, strict=True):
        key.qpos = qpos - np.bincount(robot.qpos_ids, zeros, len(qpos))
    return replace(robot, xml=spec_to_xml(spec))
