"""A Gymnasium environment whose arm is drawn from a twin's belief at each reset."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.robots.robot import compile_spec
from truetwin.twin.twin import Twin

_TOP_SPEED = 100.0  # bounds the observation
_ARRIVED = 0.02  # of each joint's half-range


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
        twin: Twin,
        scene: mujoco.MjModel | None = None,
        *,
        prefix: str = "",
        joints: Mapping[str, str] | None = None,
        rate_hz: float = 50.0,
        seconds: float = 4.0,
    ) -> None:
        if scene is None:
            scene = compile_spec(twin.robot.spec(), twin.robot.name)
            scene.opt.timestep = twin.step_s
        steps = 1 / (rate_hz * scene.opt.timestep) if rate_hz > 0 else 0.0
        if steps < 1 - 1e-9 or seconds <= 0:
            raise TwinError(
                "rate_hz and seconds must be positive, and the rate within the scene's."
            )
        self.twin, self._scene, self._prefix, self._joints = twin, scene, prefix, joints
        self._steps_an_action, self._actions = steps, max(round(seconds * rate_hz), 1)
        low, high = np.where(np.isfinite(twin.limits), twin.limits, [-np.pi, np.pi]).T
        self._middle, self._reach = (low + high) / 2, (high - low) / 2
        self.action_space = gymnasium.spaces.Box(-1, 1, low.shape, np.float32)
        far = np.abs(self._middle) + 2 * self._reach
        self._bound = np.concatenate([far, np.full(low.shape, _TOP_SPEED), far]).astype(np.float32)
        self.observation_space = gymnasium.spaces.Box(-self._bound, self._bound)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Draw an arm and a goal, and start at rest where the fitted logs began."""
        super().reset(seed=seed)
        self.drawn = self.twin.sample(int(self.np_random.integers(2**32)))
        self.model = copy.copy(self._scene)
        self._arm = self.drawn.attach(self.model, prefix=self._prefix, joints=self._joints)
        self.data = mujoco.MjData(self.model)
        self._reading = self.twin.envelope.rest if self.twin.envelope else self._middle
        self._arm.reset(self.data, self._reading)
        self.goal = self._middle + self._reach * self.np_random.uniform(
            -0.5, 0.5, self._reach.shape
        )
        self._taken = 0
        return self._observe(np.zeros_like(self._reading)), {"parameters": self.drawn.parameters}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Hold a command for one control period."""
        command = self._middle + self._reach * np.clip(action, -1, 1)
        before, began_s = self._reading, self.data.time
        self._taken += 1
        done_steps = round((self._taken - 1) * self._steps_an_action)
        for _ in range(max(round(self._taken * self._steps_an_action) - done_steps, 1)):
            self._reading = self._arm.step(self.data, command)
        observation = self._observe((self._reading - before) / (self.data.time - began_s))
        arrived = bool((np.abs(self._reading - self.goal) < _ARRIVED * self._reach).all())
        truncated = self._taken >= self._actions
        return observation, self.reward(self._reading), False, truncated, {"is_success": arrived}

    def reward(self, reading: Floats) -> float:
        """Return minus the mean distance to the goal, in half-ranges."""
        return -float(np.mean(np.abs(reading - self.goal) / self._reach))

    def _observe(self, velocity: Floats) -> Floats:
        observation = np.concatenate([self._reading, velocity, self.goal]).astype(np.float32)
        return np.clip(observation, -self._bound, self._bound)
