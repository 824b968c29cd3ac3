"""The joint of a gripper that a log's one number for it describes."""

import mujoco
import numpy as np

from truetwin.robots.grippers.hands import Hand
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot
from truetwin.robots.welding import joints_of_tendon

_TRN = mujoco.mjtTrn
_ON_A_JOINT = (int(_TRN.mjTRN_JOINT), int(_TRN.mjTRN_JOINTINPARENT))


def finger_driver(robot: Robot, hand: Hand) -> str | None:
    """Return the joint that moves all of a hand's fingers, or None if several have a motor each."""
    model = robot.model
    joints = [joint for joint in robot.joint_ids.tolist() if joint in hand.closing]
    actuated = _actuated(model)
    # A URDF has no actuators, but says which joints mimic another.
    mimicking = model.eq_obj1id[model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)]
    leading = [joint for joint in joints if joint not in mimicking]
    candidates = [joint for joint in joints if joint in actuated] or leading or joints
    if not candidates or set(candidates[1:]) - mimics_of(model, candidates[:1]).keys():
        return None
    return str(model.joint(candidates[0]).name)


def _actuated(model: mujoco.MjModel) -> set[int]:
    targets, kinds = model.actuator_trnid[:, 0], model.actuator_trntype
    tendons = targets[kinds == int(_TRN.mjTRN_TENDON)]
    through_tendons = {joint for tendon in tendons for joint in joints_of_tendon(model, tendon)}
    return {*targets[np.isin(kinds, _ON_A_JOINT)].tolist(), *through_tendons}
