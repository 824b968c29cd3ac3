"""The twin of one arm."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Channel, Episode
from truetwin.robots.robot import Robot, compile_spec
from truetwin.trials.threads import Threads
from truetwin.twin.effect import Effect, to_settings
from truetwin.twin.runner import AttachedTwin
from truetwin.twin.scores import Validation
from truetwin.twin.simulator import Simulator
from truetwin.twin.timeline import STEP_S, Timeline

Engine = Literal["kernel", "mujoco"]


@dataclass(frozen=True, eq=False)
class Twin:
    """Rigid-body physics, plus the mechanisms that it leaves out. All values are SI."""

    robot: Robot
    effects: tuple[Effect, ...] = field(repr=False)
    limits: Floats = field(repr=False)  # (joints, 2) the model's, widened to what the log showed
    channels: tuple[Channel, ...] = field(default=(), repr=False)  # the log's names and units
    native_effects: tuple[Effect, ...] = field(default=(), repr=False)  # refitted for exports
    validation: Validation | None = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    step_s: float = STEP_S

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The joints, in the order of every array that the twin takes or gives."""
        return self.robot.joint_names

    @property
    def parameters(self) -> dict[str, float]:
        """Every value, by names such as "elbow_flex.servo.gain"."""
        return {
            f"{effect.joint or 'arm'}.{effect.name}.{key}": value
            for effect in self.effects
            for key, value in effect.values.items()
        }

    def predict(
        self, episodes: Sequence[Episode], *, engine: Engine = "kernel", workers: int | None = None
    ) -> list[Floats]:
        """Predict each episode, (frames, joints), from its commands and its first state alone."""
        for episode in episodes:
            if {episode.position.shape[1], episode.command.shape[1]} != {len(self.joint_names)}:
                joints = ", ".join(self.joint_names)
                raise TwinError(f"Episode {episode.name} needs one column for each of {joints}.")
        if engine == "mujoco":
            return [self._predict_in_mujoco(episode) for episode in episodes]
        if engine != "kernel":
            raise TwinError(f"The engine is 'kernel' or 'mujoco', not {engine!r}.")
        simulator = self._simulator
        candidate = simulator.kernel.pack(to_settings(self.effects, self.robot))

        def predict(episode: Episode) -> Floats:
            run = simulator.prepare(Timeline.of(episode, self.step_s))
            return simulator.kernel.rollout(candidate, run)[:, :, 0].astype(float)

        with Threads(workers) as threads:
            predictions = threads.map(predict, episodes)
        for episode, prediction in zip(episodes, predictions, strict=True):
            if not np.isfinite(prediction).all():
                raise TwinError(
                    f"The twin became unstable in episode {episode.name}. Check the commands'"
                    " units, and any values that were edited in twin.json."
                )
        return predictions

    def attach(self, model: mujoco.MjModel, *, prefix: str = "") -> AttachedTwin:
        """Make the arm in your own MuJoCo model move like the twin. The model is changed.

        Its joints are found by name, after `prefix`. Mechanisms that stand for the surroundings
        are left out, because your scene has its own.
        """
        effects = [effect for effect in self.effects if not effect.mechanism.scene]
        return AttachedTwin(model, self.robot, effects, self.limits, self.step_s, prefix)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.robot, self.limits, self.step_s, (e.mechanism for e in self.effects))

    def _predict_in_mujoco(self, episode: Episode) -> Floats:
        spec = self.robot.spec()
        spec.option.timestep = self.step_s
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        model = compile_spec(spec, self.robot.name)
        arm = AttachedTwin(model, self.robot, self.effects, self.limits, self.step_s)
        return arm.replay(mujoco.MjData(model), Timeline.of(episode, self.step_s))
