"""Two links in a vertical plane."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.worlds.pickup.rules import GRAVITY, SEGMENTS, STEP_S

L1, L2 = LENGTH = (0.5, 0.4)
C1, C2 = COM = (0.25, 0.2)
B1, B2 = FRICTION = (0.5, 0.3)
MASS, INERTIA = (2.0, 1.5), (0.04, 0.02)
ELBOW_LIMIT = 2.9


class TwoLink:
    """See `rules.Plant`. It computes with plain floats, which for two joints beat arrays."""

    joints: ClassVar[int] = 2
    payload_range: ClassVar[tuple[float, float]] = (0.3, 0.9)
    torque_limit: ClassVar[tuple[float, ...]] = (40.0, 15.0)

    def __init__(self, tip: Floats, mass_factors: Floats) -> None:
        x, y = tip.tolist()
        elbow = -math.acos((x * x + y * y - L1 * L1 - L2 * L2) / (2 * L1 * L2))
        shoulder = math.atan2(y, x) - math.atan2(L2 * math.sin(elbow), L1 + L2 * math.cos(elbow))
        self._state = [shoulder, elbow, 0.0, 0.0]
        self._mass, self._inertia = ((mass_factors * pair).tolist() for pair in (MASS, INERTIA))
        self.payload_kg = 0.0

    @staticmethod
    def describe() -> dict[str, Any]:
        pairs = {
            "link_length": LENGTH,
            "link_mass": MASS,
            "link_com": COM,
            "link_inertia": INERTIA,
            "friction": FRICTION,
        }
        return {key: np.array(pair) for key, pair in pairs.items()} | {"elbow_limit": ELBOW_LIMIT}

    @staticmethod
    def waypoints(rng: np.random.RandomState) -> Floats:
        points: list[Floats] = []
        while len(points) <= SEGMENTS:
            radius, angle = rng.uniform(0.35, 0.8), rng.uniform(-1.0, 1.5)
            point = radius * np.array([math.cos(angle), math.sin(angle)])
            if not points or (
                0.3 <= np.linalg.norm(point - points[-1]) <= 0.7
                and np.linalg.norm(np.linspace(points[-1], point, 101), axis=1).min() >= 0.25
            ):
                points.append(point)
        return np.array(points)

    def state(self) -> tuple[Floats, Floats]:
        return np.array(self._state[:2]), np.array(self._state[2:])

    def holding_torque(self) -> Floats:
        q1, q2 = self._state[:2]
        return np.array(self._terms(q1, q2, 0.0, 0.0)[3:], dtype=float)

    def advance(self, torques: Floats) -> bool:
        (start, middle, end), now = torques.tolist(), self._state
        k1 = self._slope(now, start)
        k2 = self._slope([x + STEP_S / 2 * k for x, k in zip(now, k1, strict=True)], middle)
        k3 = self._slope([x + STEP_S / 2 * k for x, k in zip(now, k2, strict=True)], middle)
        k4 = self._slope([x + STEP_S * k for x, k in zip(now, k3, strict=True)], end)
        slopes = zip(now, k1, k2, k3, k4, strict=True)
        q1, q2, v1, v2 = (x + STEP_S / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in slopes)
        if hit := abs(q2) > ELBOW_LIMIT:
            q2 = math.copysign(ELBOW_LIMIT, q2)
            if v2 * q2 > 0:
                m11, m12 = self._terms(q1, q2, 0.0, 0.0)[:2]
                v1, v2 = v1 + m12 / m11 * v2, 0.0
        self._state = [q1, q2, v1, v2]
        return hit

    def tip(self) -> tuple[Floats, Floats]:
        q1, q2, v1, v2 = self._state
        x1, y1, x2, y2 = (
            L1 * math.cos(q1),
            L1 * math.sin(q1),
            L2 * math.cos(q1 + q2),
            L2 * math.sin(q1 + q2),
        )
        velocity = -y1 * v1 - y2 * (v1 + v2), x1 * v1 + x2 * (v1 + v2)
        return np.array([x1 + x2, y1 + y2]), np.array(velocity)

    def coupling(self, acceleration: Floats) -> float:
        q1, q2, v1, v2 = self._state
        _, m12, _, n1, n2 = self._terms(q1, q2, v1, v2)
        g1, g2 = self._terms(q1, q2, 0.0, 0.0)[3:]
        a1, a2 = acceleration.tolist()
        return float(max(abs(m12 * a2 + n1 - g1 - B1 * v1), abs(m12 * a1 + n2 - g2 - B2 * v2)))

    def skeleton(self) -> Floats:
        q1 = self._state[0]
        return np.array([(0, 0), (L1 * math.cos(q1), L1 * math.sin(q1)), self.tip()[0]])

    def _terms(self, q1: float, q2: float, v1: float, v2: float) -> tuple[float, ...]:
        """Return M11, M12, M22, n1 and n2 of M qdd + n = tau."""
        (m1, m2), (i1, i2), m = self._mass, self._inertia, self.payload_kg
        k = m2 * C2 + m * L2
        along, across = L1 * k * math.cos(q2), L1 * k * math.sin(q2)
        m22 = i2 + m2 * C2 * C2 + m * L2 * L2
        m11 = i1 + m1 * C1 * C1 + (m2 + m) * L1 * L1 + m22 + 2 * along
        forearm = GRAVITY * k * math.cos(q1 + q2)
        weight = GRAVITY * (m1 * C1 + (m2 + m) * L1) * math.cos(q1) + forearm
        n1 = weight - across * v2 * (2 * v1 + v2) + B1 * v1
        return m11, m22 + along, m22, n1, forearm + across * v1 * v1 + B2 * v2

    def _slope(self, state: Sequence[float], torque: Sequence[float]) -> tuple[float, ...]:
        m11, m12, m22, n1, n2 = self._terms(*state)
        t1, t2, determinant = torque[0] - n1, torque[1] - n2, m11 * m22 - m12 * m12
        return *state[2:], (m22 * t1 - m12 * t2) / determinant, (m11 * t2 - m12 * t1) / determinant
