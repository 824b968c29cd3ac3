"""The usual controllers, for comparison. `benchmarks/tuning.py` searched their gains."""

from typing import Any, ClassVar

import numpy as np

from truetwin.control.controllers.arm import ArmModel, Spec, damped_inverse
from truetwin.core.arrays import Floats

Gains = tuple[tuple[float, float], ...]
"""Proportional, derivative and any integral, each at the first joint and at the last."""

_TYPICAL_POSE = (0.0, -1.7)  # of two links


class _JointSpace:
    """Follows the reference in joint space. Gains are per unit of inertia, as the joints differ."""

    GAINS: ClassVar[Gains]
    PANDA_GAINS: ClassVar[Gains]  # for any arm of more than two joints

    def __init__(self, spec: Spec) -> None:
        self._arm, self._period_s = ArmModel(spec), float(spec["period"])
        self._limit = np.array(spec["torque_limit"], dtype=float)
        gains = self.GAINS if self._arm.joints == 2 else self.PANDA_GAINS
        self._gains = np.array([np.linspace(*ends, self._arm.joints) for ends in gains])
        pose = np.array(spec.get("rest_pose", _TYPICAL_POSE))
        self._arm.place(pose, np.zeros_like(pose))
        self._inertia = 1 / np.diag(np.linalg.inv(self._arm.mass()))
        self._goal: Floats | None = None

    def _joint_reference(self, obs: Any) -> tuple[Floats, Floats, Floats]:
        """Solve the inverse kinematics by a Newton step from the last solution, moved on."""
        if self._goal is None:
            self._goal, self._speed = np.array(obs["q"], dtype=float), np.zeros(self._arm.joints)
        self._goal = self._goal + self._period_s * self._speed
        self._arm.place(self._goal, self._speed)
        tip, jacobian, drift = self._arm.tip()
        inverse = damped_inverse(jacobian)
        self._goal, self._speed = (
            self._goal + inverse @ (obs["x_ref"] - tip),
            inverse @ obs["xd_ref"],
        )
        return self._goal, self._speed, inverse @ (obs["xdd_ref"] - drift)


class PID(_JointSpace):
    """Independent joints, with no dynamics model but the torque that holds the first pose."""

    GAINS = ((601, 367), (32, 44), (2343, 1747))
    PANDA_GAINS = ((373, 203), (28, 28), (122, 241))  # 15% below the search's, for safety

    def step(self, obs: Any) -> Floats:
        """Return the torques to command."""
        if self._goal is None:
            self._arm.place(obs["q"], np.zeros(self._arm.joints))
            self._sum = self._arm.bias()
        q, qd, _ = self._joint_reference(obs)
        p, d, i = self._gains * self._inertia
        torque = p * (q - obs["q"]) + d * (qd - obs["qd"]) + self._sum
        self._sum = self._sum + i * self._period_s * (q - obs["q"]) * (np.abs(torque) < self._limit)
        return np.asarray(torque)


class PD(_JointSpace):
    """Independent joints, on top of the empty arm's weight."""

    GAINS = ((434, 596), (36, 32))
    PANDA_GAINS = ((214, 304), (31, 32))  # 15% below the search's, for safety

    def step(self, obs: Any) -> Floats:
        """Return the torques to command."""
        q, qd, _ = self._joint_reference(obs)
        self._arm.place(obs["q"], np.zeros_like(q))
        p, d = self._gains * self._inertia
        return np.asarray(p * (q - obs["q"]) + d * (qd - obs["qd"]) + self._arm.bias())


class ComputedTorque(_JointSpace):
    """The empty arm's inverse dynamics around a PD loop, with no integral action."""

    GAINS = ((635, 847), (48, 52))
    PANDA_GAINS = ((511, 892), (48, 42))

    def step(self, obs: Any) -> Floats:
        """Return the torques to command."""
        q, qd, qdd = self._joint_reference(obs)
        self._arm.place(obs["q"], obs["qd"])
        p, d = self._gains
        wanted = qdd + p * (q - obs["q"]) + d * (qd - obs["qd"])
        return np.asarray(self._arm.mass() @ wanted + self._arm.bias())
