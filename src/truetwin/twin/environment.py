"""A Gymnasium environment whose arm is drawn from a twin's belief at each reset."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.errors import TwinError
from truetwin.robots.robot import compile_spec
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

_TOP_SPEED = 100.0  # bounds the observation
_ARRIVED = 0.02  # of each joint's half-range


class Reaching:
    """The task, for one arm or for (arms, joints)."""

    def __init__(self, twin: Twin, step_s: float, rate_hz: float, seconds: float) -> None:
        self._steps = 1 / (rate_hz * step_s) if rate_hz > 0 else 0.0
        if self._steps < 1 - 1e-9 or not 0 < seconds < np.inf:
            raise TwinError(
                "rate_hz and seconds must be positive, and the rate within the scene's."
            )
        self.actions = max(round(seconds * rate_hz), 1)  # of an episode
        low, high = np.where(np.isfinite(twin.limits), twin.limits, [-np.pi, np.pi]).T
        self._middle, self._reach = (low + high) / 2, (high - low) / 2
        self.rest: Floats = twin.envelope.rest if twin.envelope else self._middle
        self.action_space = gymnasium.spaces.Box(-1, 1, low.shape, np.float32)
        far = np.abs(self._middle) + 2 * self._reach
        self._bound = np.concatenate([far, np.full(low.shape, _TOP_SPEED), far]).astype(np.float32)
        self.observation_space = gymnasium.spaces.Box(-self._bound, self._bound)

    def goals(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw (count, joints), within the middle half of each range."""
        shares = rng.uniform(-0.5, 0.5, (count, len(self._reach)))
        return np.asarray(self._middle + self._reach * shares)

    def command(self, action: Floats) -> Floats:
        """Return an action in SI units."""
        return np.asarray(self._middle + self._reach * np.clip(action, -1, 1))

    def steps_of(self, number: int) -> int:
        """Return the time steps of an action, counted from 0. They keep the rate on average."""
        return max(round((number + 1) * self._steps) - round(number * self._steps), 1)

    def distance(self, reading: Floats, goal: Floats) -> Floats:
        """Return the mean over the joints, in half-ranges."""
        return np.asarray(np.abs(reading - goal) @ (1 / self._reach / len(self._reach)))

    def has_arrived(self, reading: Floats, goal: Floats) -> Bools:
        """Tell whether every joint is at its goal."""
        return np.asarray((np.abs(reading - goal) < _ARRIVED * self._reach).all(axis=-1))

    def observation(self, reading: Floats, velocity: Floats, goal: Floats) -> Floats:
        """Return what a policy sees."""
        seen = np.concatenate([reading, velocity, goal], axis=-1, dtype=np.float32)
        return np.clip(seen, -self._bound, self._bound)


class TwinEnv(gymnasium.Env[Floats, Floats]):
    """Move the joints to a random goal. Subclass it and override `reward` for a task of your own.

    An action is the position command, scaled so that -1 and 1 are the joint's limits. An
    observation is the readings, their rates and the goal, in SI units. `scene` is your own model
    with the arm in it; without one, the arm is alone. `prefix` and `joints` are those of
    `Twin.attach`. After a reset, `model` and `data` are the running simulation, and `drawn` is
    the twin in it.
    """

    def __init__(
        self,
        twin: Twin | str | os.PathLike[str],
        scene: mujoco.MjModel | None = None,
        *,
        prefix: str = "",
        joints: Mapping[str, str] | None = None,
        rate_hz: float = 50.0,
        seconds: float = 4.0,
    ) -> None:
        twin = as_twin(twin, ())
        if scene is None:
            scene = compile_spec(twin.robot.spec(), twin.robot.name)
            scene.opt.timestep = twin.step_s
        self.twin, self._scene, self._prefix, self._joints = twin, scene, prefix, joints
        self._task = task = Reaching(twin, scene.opt.timestep, rate_hz, seconds)
        self.action_space, self.observation_space = task.action_space, task.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Draw an arm and a goal, and start at rest where the fitted logs began."""
        super().reset(seed=seed)
        self.drawn = self.twin.sample(int(self.np_random.integers(2**32)))
        self.model = copy.copy(self._scene)
        self._arm = self.drawn.attach(self.model, prefix=self._prefix, joints=self._joints)
        self.data = mujoco.MjData(self.model)
        self._reading, self._taken = self._task.rest, 0
        self._arm.reset(self.data, self._reading)
        self.goal = self._task.goals(self.np_random, 1)[0]
        observation = self._task.observation(self._reading, 0 * self._reading, self.goal)
        return observation, {"parameters": self.drawn.parameters}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Hold a command for one control period."""
        task, before, began_s = self._task, self._reading, self.data.time
        command = task.command(action)
        for _ in range(task.steps_of(self._taken)):
            self._reading = self._arm.step(self.data, command)
        self._taken += 1
        velocity = (self._reading - before) / (self.data.time - began_s)
        observation = task.observation(self._reading, velocity, self.goal)
        info = {"is_success": bool(task.has_arrived(self._reading, self.goal))}
        return observation, self.reward(self._reading), False, self._taken >= task.actions, info

    def reward(self, reading: Floats) -> float:
        """Return minus the mean distance to the goal, in half-ranges."""
        return -float(self._task.distance(reading, self.goal))
