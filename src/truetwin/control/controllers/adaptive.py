"""Computed torque on a state and a payload that are estimated together."""

import math
from typing import Any

import numpy as np

from truetwin.control.controllers.arm import ArmModel, Spec, damped_inverse
from truetwin.control.controllers.estimator import Estimator
from truetwin.control.controllers.motors import Motors
from truetwin.control.controllers.reference import reference_ahead
from truetwin.core.arrays import Floats

_BANDWIDTH = 70.0  # rad/s, of the tip's error
_DAMPING = 0.7  # its damping ratio
_LARGEST_ERROR_M = 0.012  # A larger one pulls no harder.
_POSTURE_BANDWIDTH = 4.0  # of the motion that leaves the tip still
_STOP_MARGIN = 0.08  # rad that a joint keeps from its stop
_STOP_BANDWIDTH = 25.0  # rad/s, of the spring that slows it there


class Adaptive:
    """Each step estimates the state, runs it on past the delay, and inverts the motors' lag."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._arm = spec, ArmModel(spec)
        self._period_s, self._limit = float(spec["period"]), np.array(spec["torque_limit"], float)
        self._pickup_s = spec["pickup_segment"] * (spec["move_time"] + spec["dwell_time"])
        self._estimator: Estimator | None = None
        self._stops = (self._arm.limits + np.array([_STOP_MARGIN, -_STOP_MARGIN])).T
        self._loaded = False

    @property
    def payload_kg(self) -> float:
        """The present estimate of the payload."""
        return self._estimator.payload_kg if self._estimator else 0.0

    def step(self, obs: Any) -> Floats:
        """Return the torques to command."""
        estimator = self._update(obs)
        count = max(round(estimator.delay_s / self._period_s), 1)
        span_s = estimator.delay_s / count
        spans = [
            (span_s, self._motors.between((k + 1) * span_s, k * span_s)[0]) for k in range(count)
        ]
        q, qd, qdd, time_s = estimator.q, estimator.qd, estimator.qdd, float(obs["t"])
        # The new command acts fully only at the end of its own period, so it is chosen for then.
        for span_s, torque in (*reversed(spans), (self._period_s, self._motors.torque)):
            self._expect_payload(estimator, time_s + span_s / 2)
            qdd = self._arm.mean_acceleration(q, qd, qdd, torque + estimator.stray_torque, span_s)
            q, qd, time_s = (
                q + span_s * qd + span_s**2 / 2 * qdd,
                qd + span_s * qdd,
                time_s + span_s,
            )

        self._expect_payload(estimator, time_s + self._period_s / 4)
        self._arm.place(q, qd)
        qdd = self._acceleration(q, qd, reference_ahead(self._spec, obs, time_s - float(obs["t"])))
        wanted = self._arm.mass() @ qdd + self._arm.bias() - estimator.stray_torque
        # That prediction held the torque still. Its change already removes a part of the error.
        turn = _BANDWIDTH * self._period_s
        wanted -= (wanted - self._motors.torque) * (1 - 1 / (1 + _DAMPING * turn + turn**2 / 6))
        command = self._motors.command_for(wanted).clip(-self._limit, self._limit)
        self._motors.send(command)
        return command.copy()

    def _update(self, obs: Any) -> Estimator:
        spec, q = self._spec, np.array(obs["q"], dtype=float)
        if self._estimator is None:
            self._arm.place(q, np.zeros_like(q))
            self._motors = Motors(self._arm.bias(), spec["lag"], self._period_s)
            self._estimator = Estimator(self._arm, spec, q)
            self._estimator.begin_at(obs["x_ref"])
            self._posture = np.array(spec.get("rest_pose", q), dtype=float)
        else:
            self._estimator.predict(self._motors)
            self._estimator.correct(q, obs["qd"])
        if not self._loaded and obs["segment"] >= spec["pickup_segment"]:
            self._loaded = True
            self._estimator.pick_up(*spec["payload_range"])
        return self._estimator

    def _expect_payload(self, estimator: Estimator, time_s: float) -> None:
        """The time of the pickup is known, so the motors can start to lift before it."""
        due = not self._loaded and time_s > self._pickup_s
        self._arm.load(sum(self._spec["payload_range"]) / 2 if due else estimator.payload_kg)

    def _acceleration(self, q: Floats, qd: Floats, reference: Floats) -> Floats:
        tip, jacobian, drift = self._arm.tip()
        # Far from the path, the tip comes back at a steady speed and not with all its force.
        error = (reference[0] - tip) / max(math.dist(reference[0], tip) / _LARGEST_ERROR_M, 1)
        wanted = reference[2] + _spring(error, reference[1] - jacobian @ qd, _BANDWIDTH, _DAMPING)
        resting = _spring(self._posture - q, -qd, _POSTURE_BANDWIDTH)
        qdd = resting + damped_inverse(jacobian) @ (wanted - drift - jacobian @ resting)
        # No joint may near its stop faster than a critically damped spring would let it.
        least, most = _spring(self._stops - q, -qd, _STOP_BANDWIDTH)
        if not (free := (least <= qdd) & (qdd <= most)).all():
            qdd = np.where(free, resting, qdd.clip(least, most))
            qdd += damped_inverse(jacobian * free) @ (wanted - drift - jacobian @ qdd)
        return np.asarray(qdd.clip(least, most))


def _spring(error: Floats, rate: Floats, bandwidth: float, damping: float = 1.0) -> Floats:
    return bandwidth**2 * error + 2 * damping * bandwidth * rate
