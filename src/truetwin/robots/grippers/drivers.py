"""The joint of a gripper that a log's one number for it describes."""

import mujoco

from truetwin.robots.actuators import actuators_of
from truetwin.robots.grippers.hands import Hand
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot
from truetwin.robots.topology import joints_of_tendon


def finger_driver(robot: Robot, hand: Hand) -> str | None:
    """Return the joint that moves all of a hand's fingers, or None if several have a motor each."""
    model = robot.model
    joints = [joint for joint in robot.joint_ids.tolist() if joint in hand.closing]
    on_tendons = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON)
    pulled = {j for t in model.actuator_trnid[on_tendons, 0] for j in joints_of_tendon(model, t)}
    actuated = [joint for joint in joints if joint in pulled or actuators_of(model, joint)]
    # A URDF has no actuators, but says which joints mimic another.
    mimicking = model.eq_obj1id[model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)]
    leading = [joint for joint in joints if joint not in mimicking]
    candidates = actuated or leading or joints
    if not candidates or set(candidates[1:]) - mimics_of(model, candidates[:1]).keys():
        return None
    return str(model.joint(candidates[0]).name)
