"""A robot whose joint positions are what its encoders read."""

import math
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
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


def recounted(robot: Robot, joint: int, sign: float, zero: float) -> Robot:
    """Return a robot whose joint, range and all, is at `q` where this one's is `sign q + zero`."""
    name, spec = robot.joint_names[joint], robot.spec()
    element: mujoco.MjsJoint = spec.joint(name)
    shift = math.degrees(zero) if element.compiler.degree and not robot.slides[joint] else zero
    element.axis = sign * element.axis
    element.ref, element.springref = (
        sign * (element.ref - shift),
        sign * (element.springref - shift),
    )
    if robot.model.jnt_limited[robot.joint_ids[joint]]:
        element.range = np.sort(sign * (element.range - shift))
    for servo in spec.actuators:
        if servo.target == name and servo.biasprm[1] and servo.ctrlrange.any():
            servo.ctrlrange = np.sort(sign * (servo.ctrlrange - zero))
    for key in list(spec.keys):
        spec.delete(key)
    return replace(robot, xml=spec_to_xml(spec))
