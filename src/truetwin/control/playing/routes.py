"""Slow, checked ways from one pose to another."""

import itertools
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.reach import rated_speed
from truetwin.twin.probing.moves import Limits, straight
from truetwin.twin.safety.check import SETTLE_S, SafetyCheck
from truetwin.twin.safety.hazard import Hazard

_RATE_HZ = 50.0
_PACE = 0.12  # of the arm's rated speed: 0.6 rad/s for an SO-101
_SECONDS_TO_FULL_SPEED = 0.3
_DETOURS = 300


@dataclass(frozen=True, eq=False)
class Route:
    """Commands from time zero, and where they take the twin until it has settled."""

    time_s: Floats
    command: Floats
    expected_time_s: Floats
    expected: Floats

    @classmethod
    def of(
        cls, check: SafetyCheck, time_s: Floats, command: Floats, start: Floats | None = None
    ) -> "Route":
        """Predict commands, for an arm at rest at `start` or else at the first."""
        return cls(time_s, command, *check.predict(time_s, command, start))


def route(check: SafetyCheck, start: Floats, goal: Floats, reading: Floats) -> Route | Hazard:
    """Return a move along a line, or by way of one other pose; or else what blocks the line.

    `start` is the command in force, and `reading` is where that has taken the arm.
    """
    direct = _checked(check, [start, goal], reading)
    if isinstance(direct, Route) or check.collision(np.zeros(1), goal[None]):
        return direct
    arm, middle = check.twin.robot.arm_joints, (start + goal) / 2
    low, high = np.maximum(check.low, middle - np.pi), np.minimum(check.high, middle + np.pi)
    anywhere = np.random.default_rng(0).uniform(low, high, (_DETOURS, len(start)))
    # The shortest detours come first. The fingers take none, lest they let go of something.
    for pose in middle + np.linspace(0.05, 1, _DETOURS)[:, None] * arm * (anywhere - middle):
        if isinstance(detour := _checked(check, [start, pose, goal], reading), Route):
            return detour
    return direct


def _checked(check: SafetyCheck, poses: list[Floats], reading: Floats) -> Route | Hazard:
    speed = np.minimum(_PACE * rated_speed(check.twin.robot) * check.twin.travel, check.pace.speed)
    limits = Limits(check.low, check.high, speed, speed / _SECONDS_TO_FULL_SPEED)
    legs = [straight(a, b, limits, _RATE_HZ) for a, b in itertools.pairwise(poses)]
    command = np.vstack([poses[0], *legs, *[poses[-1]] * round(SETTLE_S * _RATE_HZ)])
    time_s = np.arange(len(command)) / _RATE_HZ
    if hazard := check.collision(time_s, command):
        return hazard
    move = Route.of(check, time_s, command, reading)
    return check.of_prediction(move.expected_time_s, move.expected) or move
