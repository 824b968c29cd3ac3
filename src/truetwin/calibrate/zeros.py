"""Tell a joint's zero from the masses that would make the arm sag alike.

A wrong mass costs a little accuracy. A wrong zero moves the tool by centimetres, in everything
that places the arm. So a zero needs a sag that no mass can mimic.
"""

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.calibrate.problem import Problem, Values
from truetwin.robots.parts import moved_by
from truetwin.robots.robot import Robot
from truetwin.twin.kernel.layout import Site
from truetwin.twin.mechanisms import library

_POSES = 300
_OFF_AXIS_M = 0.05 * np.eye(
    3
)  # With these, a payload may sit anywhere on the hand, as a camera does.


def shows_beyond_masses(
    robot: Robot, problem: Problem, values: Values, joint: int, zero: float
) -> bool:
    """Tell whether the part of a zero's sag that masses cannot mimic passes the fit's errors."""
    poses = np.vstack([piece.position for piece in problem.pieces])
    poses = poses[:: len(poses) // _POSES + 1]
    joints = np.arange(poses.shape[1])
    weight, of_masses = _gravity_torques(robot, poses)
    sag = _gravity_torques(robot, poses + zero * (joints == joint))[0] - weight

    # Each joint's gain and offset are fitted too, so they may help to mimic it.
    alone = np.eye(len(joints))[:, None]
    rivals = np.concatenate([of_masses, weight * alone, np.ones_like(weight) * alone])
    gains = np.array([values[Site(library()["servo"], k)]["gain"] for k in joints.tolist()])
    held_up = values.get(Site(library()["gravity_compensation"], None), {"share": 0.0})["share"]
    in_errors = robot.arm_joints * (1 - held_up) / gains / problem.usual_error
    columns, wanted = (rivals * in_errors).reshape(len(rivals), -1).T, (sag * in_errors).ravel()
    left = wanted - columns @ np.linalg.lstsq(columns, wanted, rcond=1e-6)[0]
    return bool(left @ left > len(poses))


def _gravity_torques(robot: Robot, poses: Floats) -> tuple[Floats, Floats]:
    """Return those of the arm, (poses, joints), and of 1 kg at each of many places on it."""
    model, data = robot.model, mujoco.MjData(robot.model)
    bodies = np.flatnonzero(moved_by(model, robot.joint_ids.tolist())).tolist()
    hands = [int(model.site(name).bodyid[0]) for name in robot.tool_sites]
    places = [(body, np.zeros(3)) for body in bodies]
    places += [(hand, offset_m) for hand in hands for offset_m in _OFF_AXIS_M]
    jacobian, torques = np.empty((3, model.nv)), np.empty((len(places), *poses.shape))
    for row, data.qpos[robot.qpos_ids] in enumerate(poses):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        for k, (body, offset_m) in enumerate(places):
            point_m = data.xipos[body] + data.xmat[body].reshape(3, 3) @ offset_m
            mujoco.mj_jac(model, data, jacobian, None, point_m, body)
            torques[k, row] = (model.opt.gravity @ jacobian)[robot.dof_ids]
    masses_kg = (model.body_mass * (1 - model.body_gravcomp))[bodies]
    return np.tensordot(masses_kg, torques[: len(bodies)], 1), torques
