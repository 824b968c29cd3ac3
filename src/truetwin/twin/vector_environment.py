"""`TwinEnv`, many at a time."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.lockstep import Infos, LockstepEnv
from truetwin.errors import TwinError
from truetwin.twin.engines.batched import BatchedTwins
from truetwin.twin.engines.free_air import FreeArms
from truetwin.twin.environment import Reaching
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin


class TwinVectorEnv(LockstepEnv):
    """Subclass it and override `reward` for a task of your own. The arguments are `TwinEnv`'s.

    Without a scene the arms run on the kernel, and touch nothing, not even themselves. With one,
    `batch` is MuJoCo's batch of it, on `threads` threads. `parameters` has each arm's values.
    """

    def __init__(
        self,
        twin: Twin | str | os.PathLike[str],
        num_envs: int,
        scene: mujoco.MjModel | None = None,
        *,
        prefix: str = "",
        joints: Mapping[str, str] | None = None,
        rate_hz: float = 50.0,
        seconds: float = 4.0,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
    ) -> None:
        twin = as_twin(twin, ())
        arm = None if scene is None else twin.find_in(scene, prefix, joints, gripper=True)
        self._step_s = twin.step_s if arm is None else float(arm.model.opt.timestep)
        self.twin, self._task = twin, Reaching(twin, self._step_s, rate_hz, seconds)
        spaces = self._task.observation_space, self._task.action_space
        super().__init__(num_envs, spaces, autoreset_mode, TwinError)
        self.parameters = twin.samples(num_envs)
        self._arms: FreeArms | BatchedTwins
        if arm is None:
            self._arms = FreeArms(twin, num_envs, 1 / rate_hz)
        else:
            if arm.base_plane_m is None and any(
                effect.joint is None and effect.mechanism.fills("torque") for effect in twin.effects
            ):
                raise TwinError(
                    "This twin's controller needs a level base in a batch. For this scene, put"
                    " TwinEnv in Gymnasium's SyncVectorEnv."
                )
            arm = replace(arm, model=copy.copy(arm.model))
            if twin.robot.has_geometry:
                arm.overlaps(twin.seen + twin.zeros).let_pass()
            self._arms = BatchedTwins(arm, twin.sample(0), num_envs, 1 / rate_hz, threads)
            self.batch, self._data = self._arms.batch, mujoco.MjData(arm.model)
        shape = num_envs, len(twin.joint_names)
        self.goal, self._reading, self._velocity = np.zeros((3, *shape), np.float32)
        self._taken, self._clock = np.zeros(num_envs, int), 0

    def reward(self, reading: Floats) -> Floats:
        """Return (num_envs,): minus the mean distance to `goal`, in half-ranges."""
        return -self._task.distance(reading, self.goal)

    def _restart(self, envs: Ints) -> None:
        samples = self.twin.samples(len(envs), int(self.np_random.integers(2**32)))
        for name, values in samples.items():
            self.parameters[name][envs] = values
        if isinstance(self._arms, FreeArms):
            self._arms.begin(envs, samples, self._task.rest)
        else:
            for k, env in enumerate(envs.tolist()):
                drawn = self.twin.with_parameters({n: float(x[k]) for n, x in samples.items()})
                mujoco.mj_resetData(self.batch.model, self._data)
                self._arms.begin(env, drawn, self._data, self._task.rest)
        self.goal[envs] = self._task.goals(self.np_random, len(envs))
        self._reading[envs], self._velocity[envs], self._taken[envs] = self._task.rest, 0, 0

    def _advance(self, actions: Floats) -> tuple[Floats, Floats, Bools, Bools, Infos]:
        steps = self._task.steps_of(self._clock)
        reading = self._arms.hold(self._task.command(actions), steps)
        # A sample from a wide belief may diverge. Its episode is cut short where it was.
        diverged = ~(np.abs(reading).sum(axis=1) < 1e3)
        reading[diverged] = self._reading[diverged]
        self._velocity, self._reading = (reading - self._reading) / (steps * self._step_s), reading
        self._taken, self._clock = self._taken + 1, self._clock + 1
        truncated = diverged | (self._taken >= self._task.actions)
        infos = {"is_success": self._task.has_arrived(reading, self.goal)}
        return self._observe(), self.reward(reading), np.zeros_like(truncated), truncated, infos

    def _observe(self) -> Floats:
        return self._task.observation(self._reading, self._velocity, self.goal)
