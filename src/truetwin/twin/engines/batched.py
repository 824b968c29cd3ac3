"""Many samples of a twin in one scene: compiled mechanisms between the steps of MuJoCo's batch."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import mujoco
import mujoco.batch
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.engines.plain import no_log_file
from truetwin.twin.engines.runner import AttachedTwin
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
        self._scratch = mujoco.MjData(arm.model)
        self._servos = CompiledServos(like, count, self._step_s, period_s, own=False)
        model, attached = self._attached(like)
        attached.carry([1e-9] * len(self._servos.payloads_kg))  # It clears flags that all share.
        self.batch = batch = mujoco.batch.Batch(model, count, threads or 0)
        self.push = self._servos.push
        self._fields = {name: batch.expand(name) for name in (*_FIELDS, "dof_frictionloss")}
        self._servos.connect(
            arm, lambda name: self._fields[name] if name in self._fields else batch.bind(name)
        )
        self._twins, self._carried_kg = [like] * count, np.zeros_like(self._servos.payloads_kg)

    def begin(self, index: int, twin: Twin, data: mujoco.MjData, reading: Floats) -> None:
        """Start one simulation as this sample, in the state of `data` with the arm at `reading`."""
        model, attached = self._attached(twin)
        attached.reset(data, reading)
        attached.start(data, np.zeros_like(reading).tolist())
        self._install(index, model, _FIELDS)
        mujoco.mj_getState(model, data, self.batch.state[index], _STATE)
        self._servos.begin(index, twin)
        self._twins[index], self._carried_kg[:, index] = twin, 0
        self.batch.forward([index], mujoco.mjtStage.mjSTAGE_VEL)

    def hold(self, commands: Floats, steps: int) -> Floats:
        """Send (simulations, joints), take some steps, and return the readings."""
        self._servos.feed(commands.T, steps)
        with no_log_file():
            for step in range(steps):
                self._servos.run(1)
                if not step:
                    self._carry()
                self.batch.step()
        self._servos.peek()
        return self._servos.reading.T.copy()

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
        return arm.model, AttachedTwin(
            arm, effects, twin.limits, twin.step_s, scratch=self._scratch
        )

    def _install(self, index: int, model: mujoco.MjModel, names: Iterable[str]) -> None:
        for name in names:
            self._fields[name][index] = getattr(model, name)
