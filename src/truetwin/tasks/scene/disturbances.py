"""Pushes and stalls, which take an arm off the path that its commands intend."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.gripper import Gripper
from truetwin.tasks.scene.execution import ArmSimulation

_PUSH_SHARE = 0.7  # of disturbances; the rest are stalls
_PUSH_S = (0.2, 0.5)  # the range of a push's duration
_STALL_S = (0.3, 0.8)  # and of a stall's
_PUSH_REACH = (0.04, 0.12)  # of the tool's distance from the base: 1 to 3 cm on an SO-101
_STEEPEST_DOWN = -0.2  # the least z of a push's direction, since the table is below


@dataclass(frozen=True, eq=False)
class Disturbance:
    """A push is a force on the gripper. In a stall no commands arrive, and in a miss wrong ones."""

    kind: Literal["push", "stall", "miss"]
    frames: int
    shove: Floats  # (3,) how far it would move a tool that is told to stay, in `_PUSH_REACH`'s unit
    commands: Floats | None = None  # of a miss

    @classmethod
    def draw(cls, rng: np.random.Generator, period_s: float) -> "Disturbance":
        """Draw a push or a stall. A push is sideways or upward, and hardly ever into the table."""
        push = rng.uniform() < _PUSH_SHARE
        up, heading = rng.uniform(_STEEPEST_DOWN, 1), rng.uniform(0, 2 * np.pi)
        direction = np.append(np.sqrt(1 - up**2) * np.array([np.cos(heading), np.sin(heading)]), up)
        frames = max(round(rng.uniform(*(_PUSH_S if push else _STALL_S)) / period_s), 1)
        return cls(
            "push" if push else "stall", frames, push * rng.uniform(*_PUSH_REACH) * direction
        )

    def describe(self) -> dict[str, Any]:
        """Return it as plain data."""
        return {"kind": self.kind, "frames": self.frames, "shove": self.shove.round(4).tolist()}


class Disturber:
    """Stands between commands and a bench. `gains` are those of the arm's servos."""

    def __init__(self, bench: ArmSimulation, gripper: Gripper, gains: Floats) -> None:
        self._bench, self._gripper, self._gains = bench, gripper, gains
        self._left, self._stalled, self._delivered = 0, False, bench.reading
        self._wrong: Floats | None = None

    @property
    def active(self) -> bool:
        """Whether the next command will be disturbed."""
        return self._left > 0

    def begin(self, disturbance: Disturbance) -> None:
        """Start a disturbance with the next command."""
        robot, arm = self._gripper.robot, self._gripper.kinematics.joints
        self._left, self._stalled = disturbance.frames, disturbance.kind == "stall"
        self._wrong = disturbance.commands
        links = self._bench.data.qpos[robot.qpos_ids[arm]]
        (pose,), (jacobian,) = self._gripper.kinematics.linearised(links[None])
        size = max(float(np.linalg.norm(disturbance.shove)), 1e-9)
        per_newton = jacobian[:3].T @ disturbance.shove / size
        # Along a stretched arm nothing gives, so the force is capped at that of a short lever.
        reach_m = float(np.linalg.norm(pose[:3, 3]))
        give = max(
            per_newton @ (per_newton / self._gains[arm]),
            (0.4 * reach_m) ** 2 / self._gains[arm].max(),
        )
        self._bench.push[arm] = per_newton * size * reach_m / give

    def deliver(self, command: Floats) -> Floats:
        """Return the command that the servos get. Call it once a frame."""
        if not self.active:
            self._bench.push[:] = 0
        if not (self.active and self._stalled):
            self._delivered = command
        if self.active and self._wrong is not None:
            self._delivered = self._wrong[-self._left]
        self._left -= self.active
        return self._delivered
