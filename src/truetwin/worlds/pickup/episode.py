"""One episode: the reference, the late and lagging motors, the noisy readings and the metrics."""

import math
from collections import deque
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.worlds.grading.agent import AgentError
from truetwin.worlds.pickup import rules
from truetwin.worlds.pickup.rules import CALLS, DWELL, MOVE, PERIOD_S, STEP_S, Plant, Scenario

_NOISE = (0.001, 0.02)  # rad and rad/s
_STEPS = round(PERIOD_S / STEP_S)
# What the lag leaves of a torque's error at a step's start, middle and end.
_DECAY = np.exp(-np.array([[0.0], [0.5], [1.0]]) * STEP_S / rules.LAG_S)
_TICKS = np.arange(CALLS + 1)
_SEGMENT = np.minimum(_TICKS // (MOVE + DWELL), rules.SEGMENTS - 1)
_REWARD_UNIT_M = 0.01


def controller_spec(arm: type[Plant], scenario: Scenario) -> dict[str, Any]:
    """Return all that a controller is told."""
    return arm.describe() | {
        "torque_limit": np.array(arm.torque_limit),
        "payload_range": np.array(arm.payload_range),
        "gravity": rules.GRAVITY,
        "delay": scenario.delay_s,
        "lag": rules.LAG_S,
        "period": PERIOD_S,
        "q_noise": scenario.noise * _NOISE[0],
        "qd_noise": scenario.noise * _NOISE[1],
        "move_time": MOVE * PERIOD_S,
        "dwell_time": DWELL * PERIOD_S,
        "final_hold_time": rules.FINAL_HOLD * PERIOD_S,
        "segments": rules.SEGMENTS,
        "pickup_segment": rules.PICKUP_SEGMENT,
    }


class PickupEpisode:
    """The lists hold one entry for each period so far, sampled at its end."""

    def __init__(self, arm: type[Plant], scenario: Scenario, seed: int) -> None:
        rng = np.random.RandomState(seed)
        self.payload_kg = rng.uniform(*arm.payload_range)
        waypoints = arm.waypoints(rng)
        self._noise = (
            scenario.noise * np.repeat(_NOISE, arm.joints) * rng.randn(CALLS, 2 * arm.joints)
        )
        signs = rng.choice([-1, 1], arm.joints + 1)
        self.reference = _reference(waypoints)
        self.plant = arm(waypoints[0], 1 + scenario.mass_error * signs[1:])

        self._limit, self._torque = np.array(arm.torque_limit), self.plant.holding_torque()
        delay_steps = round((scenario.delay_s + signs[0] * scenario.delay_error_s) / STEP_S)
        self._on_the_way = deque([self._torque] * delay_steps)
        self.errors: list[float] = []
        self.commands: list[Floats] = []
        self.skeletons: list[Floats] = []
        self._speeds: list[float] = []
        self._couplings: list[float] = []
        self._stops = 0

    @property
    def done(self) -> bool:
        """Whether every call has been made."""
        return len(self.errors) == CALLS

    @property
    def reward(self) -> float:
        """The last period's: minus its error in centimetres, times its length."""
        return -self.errors[-1] / _REWARD_UNIT_M * PERIOD_S

    def observe(self) -> dict[str, Any]:
        """Return the controller's `obs`."""
        call = len(self.errors)
        q, qd = np.array(self.plant.state()) + self._noise[min(call, CALLS - 1)].reshape(2, -1)
        x, xd, xdd = self.reference[call].copy()
        timing = {"t": call / round(1 / PERIOD_S), "segment": int(_SEGMENT[call])}
        return {**timing, "q": q, "qd": qd, "x_ref": x, "xd_ref": xd, "xdd_ref": xdd}

    def advance(self, action: Any) -> None:
        """Send a command, and run for one period."""
        call, plant, command = len(self.errors), self.plant, self._checked(action)
        if call == rules.PICKUP_SEGMENT * (MOVE + DWELL):
            plant.payload_kg = self.payload_kg
        self._on_the_way.extend(
            [np.minimum(np.maximum(command, -self._limit), self._limit)] * _STEPS
        )
        before, hit = plant.state()[1], False
        for _ in range(_STEPS):
            held = self._on_the_way.popleft()
            torques = held + (self._torque - held) * _DECAY
            hit |= plant.advance(torques)
            self._torque = torques[-1]
        tip, velocity = plant.tip()
        self._stops += hit
        self.errors.append(math.dist(tip, self.reference[call + 1, 0]))
        self.commands.append(command)
        self.skeletons.append(plant.skeleton())
        self._speeds.append(math.hypot(*velocity))
        self._couplings.append(plant.coupling((plant.state()[1] - before) / PERIOD_S))

    def metrics(self) -> dict[str, float]:
        """Return the metrics of a finished episode."""
        errors, speeds = (
            np.reshape(series[: -rules.FINAL_HOLD], (rules.SEGMENTS, -1))
            for series in (self.errors, self._speeds)
        )
        return {
            "max_end_error": float(errors[:, -1].max()),
            "max_settle_error": float(errors[:, -rules.SETTLE :].max()),
            "max_settle_speed": float(speeds[:, -rules.SETTLE :].max()),
            "hold_error_max": max(self.errors[-rules.FINAL_HOLD :]),
            "track_rms": float(np.sqrt(np.mean(errors[:, :MOVE] ** 2))),
            "track_peak": float(errors[:, :MOVE].max()),
            "saturation_ratio": float((np.abs(self.commands) >= self._limit).any(axis=1).mean()),
            "limit_violation": self._stops / CALLS,
            "coupling_peak_max": max(self._couplings),
            "total_reward": -sum(self.errors) / _REWARD_UNIT_M * PERIOD_S,
            "payload_mass": self.payload_kg,
        }

    def _checked(self, action: Any) -> Floats:
        try:
            command = np.array(action)
            if command.dtype.kind in "iuf" and command.shape == self._limit.shape:
                if np.isfinite(command).all():
                    return command.astype(float)
                raise AgentError(f"it returned a NaN or infinite torque: {command.tolist()}")
        except (TypeError, ValueError):
            pass
        raise AgentError(f"it returned {str(action)[:80]}, not {len(self._limit)} torques")


def _reference(waypoints: Floats) -> Floats:
    """Return the tip's position, velocity and acceleration at each tick, (ticks, 3, axes)."""
    s, move_s = np.minimum((_TICKS - _SEGMENT * (MOVE + DWELL)) / MOVE, 1), MOVE * PERIOD_S
    profile = np.polynomial.Polynomial([0, 0, 0, 10, -15, 6])
    shapes = np.array([profile.deriv(k)(s) / move_s**k for k in range(3)]).T
    reference: Floats = shapes[:, :, None] * np.diff(waypoints, axis=0)[_SEGMENT, None]
    reference[:, 0] += waypoints[_SEGMENT]
    return reference
