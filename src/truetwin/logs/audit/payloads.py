"""Episodes in which the arm sags more, or less, than in the others."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.audit.conventions import sagging_joints
from truetwin.logs.audit.frames import Fault
from truetwin.logs.audit.gravity import payload_torques
from truetwin.logs.audit.residuals import Explanation
from truetwin.robots.robot import Robot

_LEAST = 0.1  # of the arm's moving mass. Real episodes differ by up to two thirds of that.
_SUSPECT = 0.4  # of that least payload
_ROUNDS = 2
_FEWEST = 3  # episodes. Of two that sag differently, either may just have other poses.


def odd_payloads(seen: Explanation, robot: Robot, lags_s: Mapping[int, float]) -> list[Fault]:
    """Return the episodes whose load differs from that of most; on a tie, the heavy ones."""
    if len(seen.frames.start_s) < _FEWEST or not robot.has_geometry or not robot.tool_sites:
        return []
    least_kg = _LEAST * robot.moving_mass_kg / len(robot.tool_sites)
    # The first fit is a blend of both kinds, and understates how they differ.
    refitted, apart = seen, set[int]()
    for _ in range(_ROUNDS):
        suspects = _differing(refitted, robot, _SUSPECT * least_kg, 2 * least_kg)
        if {own.episode for own in suspects} <= apart:
            break
        apart = {own.episode for own in suspects}
        refitted = replace(seen.refitted(lags_s, suspects), usable=seen.usable)
    return _differing(refitted, robot, least_kg, least_kg) if apart else []


def _differing(seen: Explanation, robot: Robot, by_kg: float, known_to_kg: float) -> list[Fault]:
    surplus, weight = _evidence(seen, robot)
    masses_kg = surplus / np.maximum(weight, 1e-12)
    known = weight * np.maximum(known_to_kg, np.abs(masses_kg) / 2) ** 2 > 1
    if known.sum() < _FEWEST:
        return []
    masses_kg -= np.quantile(masses_kg[known], 0.5, method="lower")
    odd = np.flatnonzero(known & (np.abs(masses_kg) > by_kg)).tolist()
    return [seen.frames.whole("payload", k, float(masses_kg[k])) for k in odd]


def _evidence(seen: Explanation, robot: Robot) -> tuple[Floats, Floats]:
    """Return for each episode the two sums whose ratio is its load beyond the fitted one, in kg."""
    surplus, weight = np.zeros((2, len(seen.rows)))
    torques = payload_torques(robot, seen.frames.position[seen.rows] * seen.frames.travel)
    sagging = sagging_joints(seen, robot)
    # One joint alone may seem to sag by chance.
    for joint, compliance in sagging.items() if len(sagging) > 1 else ():
        sag = -compliance * torques[:, joint]
        pull = seen.weights(joint) * sag * seen.step_s
        surplus += pull * seen.residuals[joint]
        weight += pull * sag
    return seen.by_episode(surplus), seen.by_episode(weight)
