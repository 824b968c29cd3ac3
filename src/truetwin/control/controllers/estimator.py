"""An extended Kalman filter for an arm's state, its payload and the errors of its model."""

import math

import numpy as np
from scipy.linalg import lapack

from truetwin.control.controllers.arm import ArmModel, Spec
from truetwin.control.controllers.motors import LONGEST_DELAY_S, Motors
from truetwin.core.arrays import Floats

_LINK_SD = 0.05  # the prior of a link's mass, as a share of the spec's
_LINK_REACH = 0.3  # the furthest that its estimate may go
_DELAY_SD_S = 0.003  # the prior of the delay, around the spec's
_DELAY_REACH_S = 0.012  # the furthest that its estimate may go
_TORQUE_SD = 3e-4  # the prior of the stray torque, as a share of the torque limit
_TORQUE_WANDER = 1e-4  # its random walk, in that unit per root second
_BIAS_MEMORY = 0.9  # what each period keeps of the innovations' running mean
_ALARM = 4.0  # standard deviations of that mean, beyond which the model is wrong
_ALARMED_WANDER = 5e4  # The stray torque's variance then grows this many times faster.
_PATIENCE_S = 0.25  # after the pickup, with no alarm
_IMPLAUSIBLE = 5.0  # standard deviations


class Estimator:
    """The state is q, qd, the payload, each link's factor, the delay and a stray torque.

    It is driven by the torque that the motors really give, so saturation winds nothing up.
    """

    def __init__(self, arm: ArmModel, spec: Spec, q: Floats) -> None:
        n, limit = arm.joints, np.asarray(spec["torque_limit"], dtype=float)
        self._arm, self._period_s = arm, float(spec["period"])
        noise = np.repeat([spec["q_noise"], spec["qd_noise"]], n) + 1e-6
        self._noise = np.diag(noise**2)
        self._x = np.concatenate([q, np.zeros(n + 1), np.ones(n), [spec["delay"]], np.zeros(n)])
        sd = [noise[:n], np.zeros(n + 1), np.full(n, _LINK_SD), [_DELAY_SD_S], _TORQUE_SD * limit]
        self._p = np.diag(np.concatenate(sd) ** 2)
        reach = np.full(len(self._x), np.inf)
        reach[2 * n + 1 : 3 * n + 2] = [*[_LINK_REACH] * n, _DELAY_REACH_S]
        self._least, self._most = self._x - reach, self._x + reach
        self._least[2 * n] = 0.0
        wander = np.append(np.zeros(3 * n + 2), _TORQUE_WANDER * limit)
        self._wander = np.diag(wander**2 * self._period_s)
        self._bias, self._elapsed_s, self._lag_s = np.zeros(2 * n), 0.0, spec["lag"] + 1e-6
        self._patient_until_s = 0.0
        arm.place(q, np.zeros(n))
        self._link_weights = arm.mass_slopes(np.zeros(n))[:, 1:]
        self._motion, self._stray = np.eye(len(self._x)), -np.eye(n)
        self._motion[:n, n : 2 * n] = self._period_s * np.eye(n)
        self.q, self.qd = self._x[:n], self._x[n : 2 * n]
        self.qdd = np.zeros(n)  # over the last period
        self.link_factors, self.stray_torque = self._x[2 * n + 1 : 3 * n + 1], self._x[3 * n + 2 :]

    @property
    def payload_kg(self) -> float:
        """The mass at the tip."""
        return float(self._x[2 * self._arm.joints])

    @property
    def delay_s(self) -> float:
        """How late the commands act."""
        return min(max(float(self._x[3 * self._arm.joints + 1]), 1e-5), LONGEST_DELAY_S)

    def begin_at(self, point: Floats) -> None:
        """Take it that the tip starts on its path, unless the first reading says otherwise."""
        n = self._arm.joints
        self._arm.place(self.q, self.qd)
        tip, jacobian, _ = self._arm.tip()
        spread = jacobian @ self._p[:n, :n] @ jacobian.T + 1e-10 * np.eye(len(tip))
        if (point - tip) @ np.linalg.solve(spread, point - tip) < _IMPLAUSIBLE**2:
            gain = np.linalg.solve(spread, jacobian @ self._p[:n, :n]).T
            self.q += gain @ (point - tip)
            self._p[:n, :n] -= gain @ jacobian @ self._p[:n, :n]

    def pick_up(self, low_kg: float, high_kg: float) -> None:
        """Expect a payload from a range."""
        k, self._patient_until_s = 2 * self._arm.joints, self._elapsed_s + _PATIENCE_S
        self._x[k], self._p[k, k] = (low_kg + high_kg) / 2, (high_kg - low_kg) ** 2 / 12 + 1e-6

    def predict(self, motors: Motors) -> None:
        """Move on by one period."""
        arm, n, h = self._arm, self._arm.joints, self._period_s
        arm.load(self.payload_kg, self.link_factors.copy())
        torque, torque_rate = motors.between(self.delay_s + h, self.delay_s)
        # At the start the motors hold the real links, not the spec's, until our commands take over.
        first = math.exp(min(self.delay_s - self._elapsed_s - h / 2, 0) / self._lag_s)
        torque += first * self._link_weights @ (self.link_factors - 1) + self.stray_torque
        self._elapsed_s += h
        self.qdd = qdd = arm.mean_acceleration(self.q, self.qd, self.qdd, torque, h)
        mass = arm.mass()
        by_mass = arm.mass_slopes(qdd)
        by_mass[:, 1:] -= first * self._link_weights
        slopes = np.concatenate(
            [arm.state_slopes(qdd), by_mass, torque_rate[:, None], self._stray], 1
        )
        slopes = -lapack.dposv(mass, slopes)[1]
        motion = self._motion.copy()
        motion[:n] += h * h / 2 * slopes
        motion[n : 2 * n] += h * slopes
        self._p = motion @ self._p @ motion.T + self._wander
        jerk = slopes[:, :n] @ self.qd + slopes[:, n : 2 * n] @ qdd - slopes[:, 3 * n + 1]
        self.q += h * self.qd + h * h / 2 * qdd - h**3 / 12 * jerk
        self.qd += h * qdd

    def correct(self, q: Floats, qd: Floats) -> None:
        """Take in a reading."""
        m = 2 * self._arm.joints
        innovation = np.concatenate([q, qd]) - self._x[:m]
        self._watch_bias(innovation)
        gain = lapack.dposv(self._p[:m, :m] + self._noise, self._p[:m])[1].T
        self._x += gain @ innovation
        p = self._p - gain @ self._p[:m]
        self._p = (p + p.T) / 2
        np.minimum(np.maximum(self._x, self._least), self._most, out=self._x)

    def _watch_bias(self, innovation: Floats) -> None:
        """Free the stray torque while the innovations are biased. An exact model adds no noise."""
        count = len(innovation)
        sd = np.sqrt(self._p.diagonal()[:count] + self._noise.diagonal())
        self._bias = _BIAS_MEMORY * self._bias + math.sqrt(1 - _BIAS_MEMORY**2) * innovation / sd
        excess = (self._bias @ self._bias - count) / math.sqrt(2 * count) / _ALARM - 1
        # Just after the pickup, a bias is the payload's, and must not pass for a stray torque.
        if excess > 0 and self._elapsed_s > self._patient_until_s:
            self._p += min(excess, 1.0) * _ALARMED_WANDER * self._wander
