"""The MuJoCo runner with its mechanisms compiled, for scenes that are run thousands of times."""

import mujoco
import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.twin.engines.runner import AttachedTwin
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.engines.servos import CompiledServos
from truetwin.twin.twin import Twin


class CompiledTwin(AttachedTwin):
    """Moves the arm as `AttachedTwin` does, several times faster. Use `hold` in place of `step`.

    The scene must have been built on the robot's own model. `push` is a torque from outside on
    each of the twin's joints.
    """

    def __init__(self, model: mujoco.MjModel, twin: Twin, steps_a_command: int) -> None:
        effects = [effect for effect in twin.effects if not effect.mechanism.scene]
        super().__init__(SceneArm.built_on(model, twin.robot), effects, twin.limits, twin.step_s)
        self._steps, period_s = steps_a_command, steps_a_command * self._step_s
        self._servos = servos = CompiledServos(twin, 1, self._step_s, period_s, own=True)
        servos.begin(0, twin)
        self._contact, self.push = np.zeros(model.nv), servos.push[:, 0]
        self._places = _run_of(self._qpos), _run_of(self._dofs)
        used = servos.position, servos.velocity, servos.load, servos.torque, servos.friction
        self._columns = [rows[:, 0] for rows in used]

    def hold(self, data: mujoco.MjData, command: Floats) -> Floats:
        """Send a command, run the scene until the next is due, and return the readings."""
        model, servos, contact, (at, dofs) = self._model, self._servos, self._contact, self._places
        position, velocity, load, torque, friction = self._columns
        if not self._history:
            self.start(data, command.tolist())
        servos.feed(command[:, None], self._steps)
        qpos, qvel, applied, bound = data.qpos, data.qvel, data.qfrc_applied, model.dof_frictionloss
        for step in range(self._steps):
            position[...], velocity[...] = qpos[at], qvel[dofs]
            servos.run(1)
            if not step:
                self.carry(servos.payloads_kg[:, 0].tolist())
            applied[dofs], bound[dofs] = torque, friction
            mujoco.mj_step(model, data)
            if data.ncon:  # Dry friction and stops are the joint's own, and no load on it.
                force, first = data.efc_force, data.ne
                force[first : first + data.nf + data.nl] = 0
                mujoco.mj_mulJacTVec(model, data, contact, force)
                load[...] = contact[dofs]
            else:
                load.fill(0)
        position[...], velocity[...] = qpos[at], qvel[dofs]
        servos.peek()
        return servos.reading[:, 0].copy()


def _run_of(indices: Ints) -> Ints | slice:
    """Return indices as a slice if they follow on, which is several times faster to copy."""
    return slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices
