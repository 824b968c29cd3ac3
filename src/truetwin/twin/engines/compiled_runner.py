"""The MuJoCo runner with its mechanisms compiled, for scenes that are run thousands of times."""

import mujoco

from truetwin.core.arrays import Floats
from truetwin.twin.engines.runner import AttachedTwin
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.engines.servos import CompiledServos
from truetwin.twin.twin import Twin


class CompiledTwin(AttachedTwin):
    """Moves the arm as `AttachedTwin` does, several times faster. Use `hold` in place of `step`.

    The scene must have been built on the robot's own model. `push` is a torque from outside on
    each of the twin's joints. It serves one `MjData`, for one episode.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        twin: Twin,
        steps_a_command: int,
        scratch: mujoco.MjData | None = None,
    ) -> None:
        effects = [effect for effect in twin.effects if not effect.mechanism.scene]
        self._arm = SceneArm.built_on(model, twin.robot)
        super().__init__(self._arm, effects, twin.limits, twin.step_s, scratch=scratch)
        self._steps, period_s = steps_a_command, steps_a_command * self._step_s
        self._servos = servos = CompiledServos(twin, 1, self._step_s, period_s, own=True)
        servos.begin(0, twin)
        self._carries = any(effect.mechanism.fills("payload") for effect in effects)
        self.push = servos.push[:, 0]

    def hold(self, data: mujoco.MjData, command: Floats) -> Floats:
        """Send a command, run the scene until the next is due, and return the readings."""
        model, servos = self._model, self._servos
        if not self._history:
            self.start(data, command.tolist())
            servos.connect(
                self._arm, lambda name: getattr(data if hasattr(data, name) else model, name)[None]
            )
        servos.feed(command[:, None], self._steps)
        servos.run(1)
        if self._carries:
            self.carry(servos.payloads_kg[:, 0].tolist())
        mujoco.mj_step(model, data)
        for _ in range(1, self._steps):
            servos.run(1)
            mujoco.mj_step(model, data)
        servos.peek()
        return servos.reading[:, 0].copy()
