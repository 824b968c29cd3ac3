"""Many samples of a twin in one scene: compiled mechanisms between the steps of MuJoCo's batch."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import mujoco
import mujoco.batch
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.engines.plain import no_log_file
from truetwin.twin.engines.runner import RIGID_SOLIMP, AttachedTwin
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.engines.servos import CompiledServos
from truetwin.twin.twin import Twin

# All that differs between two models which samples of one twin were attached to.
_FIELDS = (
    *("body_mass", "body_subtreemass", "body_inertia", "body_ipos", "body_iquat"),
    *("body_invweight0", "dof_armature", "dof_invweight0", "dof_M0", "tendon_invweight0"),
    *("jnt_range", "jnt_limited"),
)
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


class BatchedTwins:
    """`begin` each simulation, and then `hold` commands. `batch` is MuJoCo's, with their states.

    `like` is any of the samples. `push` is (joints, simulations), torques from outside.
    """

    def __init__(
        self, arm: SceneArm, like: Twin, count: int, period_s: float, threads: int | None
    ) -> None:
        self._arm, self._step_s = arm, float(arm.model.opt.timestep)
        self._servos = CompiledServos(like, count, self._step_s, period_s, own=False)
        model, attached = self._attached(like)
        attached.carry([1e-9] * len(self._servos.payloads_kg))  # It clears flags that all share.
        self.batch = batch = mujoco.batch.Batch(model, count, threads or 0)
        self.push = self._servos.push
        self._at, self._dofs = model.jnt_qposadr[arm.joints], model.jnt_dofadr[arm.joints]
        self._fields = {name: batch.expand(name) for name in (*_FIELDS, "dof_frictionloss")}
        self._qpos, self._qvel, self._applied = batch.qpos, batch.qvel, batch.qfrc_applied
        self._forces = batch.qfrc_passive, batch.qfrc_bias, batch.qfrc_constraint
        self._qacc = batch.qacc
        self._twins, self._carried_kg = [like] * count, np.zeros_like(self._servos.payloads_kg)

    def begin(self, index: int, twin: Twin, data: mujoco.MjData, reading: Floats) -> None:
        """Start one simulation as this sample, in the state of `data` with the arm at `reading`."""
        model, attached = self._attached(twin)
        attached.reset(data, reading)
        attached.start(data, np.zeros(len(self._dofs)).tolist())
        self._install(index, model, _FIELDS)
        mujoco.mj_getState(model, data, self.batch.state[index], _STATE)
        self._servos.begin(index, twin)
        self._twins[index], self._carried_kg[:, index] = twin, 0
        self.batch.forward([index], mujoco.mjtStage.mjSTAGE_VEL)
        passive, bias, _ = self._forces
        self._servos.load[:, index] = (passive[index] - bias[index])[self._dofs]

    def hold(self, commands: Floats, steps: int) -> Floats:
        """Send (simulations, joints), take some steps, and return the readings."""
        servos, dofs, (passive, bias, constraint) = self._servos, self._dofs, self._forces
        servos.feed(commands.T, steps)
        with no_log_file():
            for step in range(steps):
                self._sense()
                servos.run(1)
                if not step:
                    self._carry()
                self._applied[:, dofs] = servos.torque.T
                self._fields["dof_frictionloss"][:, dofs] = servos.friction.T
                self.batch.step()
                # These are one step old, which only the friction that grows with the load feels.
                servos.load[:] = ((passive - bias + constraint)[:, dofs] - self._own_forces()).T
        self._sense()
        servos.peek()
        return servos.reading.T.copy()

    def _sense(self) -> None:
        self._servos.position[:] = (self._qpos[:, self._at] + self._arm.shifts).T
        self._servos.velocity[:] = self._qvel[:, self._dofs].T

    def _own_forces(self) -> Floats:
        """Return what dry friction and stops did in the last step, which is no load on a joint.

        A batch gives only the sum of all constraints. But each force follows from the step's
        acceleration, as in the chapter Computation of MuJoCo's manual.
        """
        servos, dofs, impedance = self._servos, self._dofs, RIGID_SOLIMP[0]
        softness = (1 - impedance) / impedance * self._fields["dof_invweight0"][:, dofs]
        time_s = 2 * self._step_s
        lacking = -2 / (impedance * time_s) * servos.velocity.T - self._qacc[:, dofs]
        forces = np.clip(lacking / softness, -servos.friction.T, servos.friction.T)
        stops = self._fields["jnt_range"][:, self._arm.joints]
        position = servos.position.T - self._arm.shifts
        beyond = position - np.clip(position, stops[..., 0], stops[..., 1])
        if beyond.any():
            pushed = (lacking - beyond / (impedance * time_s**2)) / softness
            forces += np.where(pushed * beyond < 0, pushed, 0.0)
        return np.asarray(forces)

    def _carry(self) -> None:
        payloads_kg = self._servos.payloads_kg
        for index in np.flatnonzero((payloads_kg != self._carried_kg).any(axis=0)).tolist():
            model, attached = self._attached(self._twins[index])
            attached.carry(payloads_kg[:, index].tolist())
            self._install(index, model, [name for name in _FIELDS if name.startswith("body_")])
            self._carried_kg[:, index] = payloads_kg[:, index]

    def _attached(self, twin: Twin) -> tuple[mujoco.MjModel, AttachedTwin]:
        arm = replace(self._arm, model=copy.copy(self._arm.model))
        effects = [effect for effect in twin.effects if not effect.mechanism.scene]
        return arm.model, AttachedTwin(arm, effects, twin.limits, twin.step_s)

    def _install(self, index: int, model: mujoco.MjModel, names: Iterable[str]) -> None:
        for name in names:
            self._fields[name][index] = getattr(model, name)
