"""Mechanisms that span several joints, or change masses, applied to a MuJoCo model."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.links import Inertia, build_tree, link_of_bodies
from truetwin.twin.engines.drive import Chain, Drive, Switched, arm_torques, arm_view
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.mechanism import Arm


class WholeArm:
    """The runner's counterpart of `kernel.coupled.arm_forces`, with MuJoCo's own kinematics."""

    def __init__(
        self,
        arm: SceneArm,
        drives: Sequence[Drive],
        members: Callable[[], list[Switched]],
    ) -> None:
        model, robot, joints = arm.model, arm.robot, arm.joints
        self._model, self._drives, self._dofs = model, drives, model.jnt_dofadr[joints]
        self._tools = build_tree(robot).tools if members() else ()
        self._chains = [Chain(members()) for _ in self._tools]
        if self._tools:
            # A controller compensates the model that it was given, not the corrected one.
            self._nominal = copy.copy(model)
        for body, link in enumerate(link_of_bodies(model, joints)):
            if link >= 0:
                model.body_mass[body] *= drives[link].link_mass
                model.body_inertia[body] *= drives[link].link_mass
        self._bodies = [int(model.jnt_bodyid[joints[tool.link]]) for tool in self._tools]
        self._points_m = arm.tools_m[: len(self._tools)]
        self._bare = [_inertia_of(model, body) for body in self._bodies]
        self._payloads_kg = [0.0] * len(self._tools)

    def start(self) -> None:
        """Clear the mechanisms' memory."""
        for chain in self._chains:
            chain.forget()

    def torques(self, data: mujoco.MjData) -> tuple[Floats, Floats]:
        """Update the payloads, and return the controller's torques and those from outside."""
        none = np.zeros(len(self._drives))
        if not self._tools:
            return none, none
        arms = self._views(data)
        self.carry([c.run("payload", 0.0, a) for c, a in zip(self._chains, arms, strict=True)])
        return (
            arm_torques("torque", none, self._tools, self._chains, arms),
            arm_torques("load", none, self._tools, self._chains, arms),
        )

    def carry(self, payloads_kg: Sequence[float]) -> None:
        """Put a point mass at each tool."""
        for k, carried_kg in enumerate(self._payloads_kg):
            if payloads_kg[k] != carried_kg:
                self._payloads_kg[k] = payloads_kg[k]
                loaded = self._bare[k] + Inertia.point(payloads_kg[k], self._points_m[k])
                _set_inertia(self._model, self._bodies[k], loaded)

    @cached_property
    def _at_rest(self) -> mujoco.MjData:
        return mujoco.MjData(self._nominal)

    def _views(self, data: mujoco.MjData) -> list[Arm]:
        model, rest = self._nominal, self._at_rest
        rest.qpos, rest.mocap_pos, rest.mocap_quat = data.qpos, data.mocap_pos, data.mocap_quat
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel, mujoco.mj_passive):
            stage(model, rest)
        mujoco.mj_rne(model, rest, 0, rest.qfrc_bias)
        gravity = (rest.qfrc_gravcomp - rest.qfrc_bias)[self._dofs]
        arms = []
        for tool, body, local_m in zip(self._tools, self._bodies, self._points_m, strict=True):
            point_m = rest.xpos[body] + rest.xmat[body].reshape(3, 3) @ local_m
            jacobian = np.empty((6, model.nv))
            mujoco.mj_jac(model, rest, jacobian[:3], jacobian[3:], point_m, body)
            arms.append(arm_view(tool, self._drives, point_m, jacobian[:, self._dofs], gravity))
        return arms


def _inertia_of(model: mujoco.MjModel, body: int) -> Inertia:
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, model.body_iquat[body])
    central = Inertia(model.body_mass[body], np.zeros(3), np.diag(model.body_inertia[body]))
    return central.moved(rotation.reshape(3, 3), model.body_ipos[body].copy())


def _set_inertia(model: mujoco.MjModel, body: int, inertia: Inertia) -> None:
    centre_m = inertia.moment / inertia.mass_kg
    moments, axes = np.linalg.eigh(inertia.moved(np.eye(3), -centre_m).rotational)
    axes[:, 2] *= np.sign(np.linalg.det(axes))
    added_kg, carrier = inertia.mass_kg - model.body_mass[body], body
    while carrier:
        model.body_subtreemass[carrier] += added_kg
        carrier = model.body_parentid[carrier]
    model.body_mass[body], model.body_ipos[body] = inertia.mass_kg, centre_m
    model.body_inertia[body] = moments
    mujoco.mju_mat2Quat(model.body_iquat[body], axes.ravel())
    # These flags let MuJoCo copy the inertial frame, which has now moved.
    model.body_sameframe[body] = 0
    model.geom_sameframe[model.geom_bodyid == body] = 0
    model.site_sameframe[model.site_bodyid == body] = 0
