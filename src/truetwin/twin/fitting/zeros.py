"""Tell a joint's zero from the masses that would make the arm sag alike.

A wrong mass costs a little accuracy. A wrong zero moves the tool by centimetres, in everything
that places the arm. So a zero needs a sag that no mass can mimic, and the logs must show it.
"""

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.collision.parts import moved_by
from truetwin.robots.robot import Robot
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.mechanisms import library

_POSES = 600
_LARGE_ZERO_RAD = 0.5  # A joint at which even this would not show is not worth trying.
_PLACES_M = 0.05 * np.vstack([np.zeros(3), np.eye(3)])  # Together they are any place on a link.


class ZeroJudge:
    """A zero's rivals are any masses of the links, with a load anywhere on one, as a camera is."""

    def __init__(self, robot: Robot, problem: Problem) -> None:
        self._robot, self._problem = robot, problem
        poses = np.vstack([piece.position for piece in problem.pieces])
        scored = np.vstack([piece.scored for piece in problem.pieces])[:, robot.arm_joints]
        rows = np.flatnonzero(scored.all(axis=1))
        self._rows = rows[:: len(rows) // _POSES + 1]
        self._poses = poses[self._rows]
        self._weight, self._of_masses = _gravity_torques(robot, self._poses, _PLACES_M)
        self._judged: Values | None = None

    def allows(self, values: Values, site: Site) -> bool:
        """Judge a zero that `values` have. Of one that they lack, tell whether it could pass."""
        joints = np.arange(self._poses.shape[1])
        zero = values[site]["angle"] if site in values else _LARGE_ZERO_RAD
        shifted = self._poses + zero * (joints == site.joint)
        torque = _gravity_torques(self._robot, shifted, _PLACES_M[:1])[0] - self._weight

        # From here on, sags are in units of each joint's usual error.
        if values is not self._judged:
            self._judged, self._noisy = values, self._problem.with_noise_of(values)
            self._errors = np.vstack(self._problem.errors(values))[self._rows]
        problem = self._noisy
        unit = self._robot.arm_joints / problem.usual_error
        gains = np.array([values[Site(library()["servo"], k)]["gain"] for k in joints.tolist()])
        held_up = values.get(Site(library()["gravity_compensation"], None), {"share": 0.0})
        compliance = unit * (1 - held_up["share"]) / gains
        errors = (np.clip(self._errors, -problem.noise, problem.noise) * unit).ravel()

        # Each joint's gain and offset are fitted too, so they may help to mimic it.
        alone = np.eye(len(joints))[:, None]
        always = [self._of_masses[:, 0], self._weight * alone, np.ones_like(self._weight) * alone]
        for anywhere in self._of_masses:
            rivals = np.concatenate([*always, anywhere[1:]]) * compliance
            columns, sag = rivals.reshape(len(rivals), -1).T, (torque * compliance).ravel()
            own = sag - columns @ np.linalg.lstsq(columns, sag, rcond=1e-6)[0]
            # If the arm lacks the part that is the zero's own, the twin's errors are that part.
            is_contradicted = site in values and errors @ own > own @ own / 2
            if own @ own <= len(self._poses) or is_contradicted:
                return False
        return True


def _gravity_torques(robot: Robot, poses: Floats, places_m: Floats) -> tuple[Floats, Floats]:
    """Return the arm's, (poses, joints), and those of 1 kg at each place on each moving body.

    The latter are (bodies, places, poses, joints). Places count from the centre of mass.
    """
    model, data = robot.model, mujoco.MjData(robot.model)
    bodies = np.flatnonzero(moved_by(model, robot.joint_ids.tolist()))
    linear, angular = np.empty((2, len(bodies), len(poses), 3, model.nv))
    axes = np.empty((len(bodies), len(poses), 3, 3))
    for row, pose in enumerate(poses):
        data.qpos[robot.qpos_ids] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        axes[:, row] = data.xmat[bodies].reshape(-1, 3, 3)
        for k, body in enumerate(bodies):
            mujoco.mj_jacBodyCom(model, data, linear[k, row], angular[k, row], body)
    moments = np.cross(places_m @ axes.swapaxes(2, 3), model.opt.gravity)
    torques = (model.opt.gravity @ linear)[:, :, None] + moments @ angular
    torques = torques[..., robot.dof_ids].swapaxes(1, 2)
    masses_kg = (model.body_mass * (1 - model.body_gravcomp))[bodies]
    return np.tensordot(masses_kg, torques[:, 0], 1), torques
