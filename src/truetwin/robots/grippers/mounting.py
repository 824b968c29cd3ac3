"""Turn a gripper on its flange. Its bolts allow several angles, and a model has only one."""

from dataclasses import replace

import mujoco
from scipy.spatial.transform import Rotation

from truetwin.errors import RobotError
from truetwin.robots.grippers.fingers import Fingers, find_fingers
from truetwin.robots.robot import Robot, compile_spec, spec_to_xml


def can_turn(fingers: Fingers) -> bool:
    """Tell whether the gripper is a part of its own. Otherwise the last joint's zero turns it."""
    return all(fingers.hand not in side for side in fingers.sides)


def with_gripper_turned(robot: Robot, angle_rad: float) -> Robot:
    """Return the robot with all that the last link carries turned about the last joint's axis."""
    if not angle_rad:
        return robot
    fingers, model, spec = find_fingers(robot), robot.model, robot.spec()
    if not can_turn(fingers):
        raise RobotError(
            f"A finger of {robot.name} is part of its last link, and cannot be turned."
        )
    wrist = robot.joint_ids[robot.arm_joints][-1]
    turn, pivot_m = Rotation.from_rotvec(angle_rad * model.jnt_axis[wrist]), model.jnt_pos[wrist]
    compile_spec(spec, robot.name)  # This gives the spec's elements their ids.
    for body in spec.bodies[1:]:
        if model.body_parentid[body.id] == fingers.hand:
            if body.frame is not None:  # Its place is given anew, in its parent's own frame.
                body.set_frame(body.parent.add_frame())
            own = Rotation.from_quat(model.body_quat[body.id], scalar_first=True)
            body.pos = pivot_m + turn.apply(model.body_pos[body.id] - pivot_m)
            body.quat, body.alt.type = (
                (turn * own).as_quat(scalar_first=True),
                mujoco.mjtOrientation.mjORIENTATION_QUAT,
            )
    compile_spec(spec, robot.name)
    return replace(robot, xml=spec_to_xml(spec))
