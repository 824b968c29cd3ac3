"""What a twin's mechanisms cost: how far the gripper would be from where it is without each."""

from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.effect import Effect
from truetwin.twin.firmware import firmware_of
from truetwin.twin.fitting.pieces import spread
from truetwin.twin.fitting.problem import Problem
from truetwin.twin.mechanisms import PLAIN_SERVO
from truetwin.twin.twin import Twin

_USUAL_DELAY_S = 0.15  # a few periods of a 30 Hz loop
_USUAL_STICKING = 0.03  # friction over gain, in travels; a sound hobby servo has up to half of it
# One cause, such as a queue or a servo's register, may set these at all joints.
_SETTINGS = (("delay", "time"), ("speed_limit", "speed"), ("acceleration_limit", "acceleration"))
_ALIKE = 0.3  # of their median, for them to count as one
_MOST_FRAMES = 40_000
_HELD_OBJECT_M = 0.05  # its reach from an axis, so that a turn of the wrist or the jaw counts too


@dataclass(frozen=True)
class Cost:
    """Mechanisms with one cause, and how far they move the gripper over the logs' motion."""

    effects: tuple[Effect, ...]  # the most telling first
    ordinary: bool  # Every servo has it, or the controller means it.
    rms: float
    peak: float
    unit: str  # "m"; without a model it is the joint that moves, by "rad" or "m"


def costs(twin: Twin, problem: Problem, most_steps: float) -> list[Cost]:
    """Return the cost of each cause, the highest first."""
    sample = problem.only(spread(problem.pieces, most_steps))
    whole: dict[Problem, Floats] = {}
    found = []
    for group in _causes(twin):
        # A sample may miss the one motion that meets a stop or a limit.
        scope = problem if any(map(_is_rare, group)) else sample
        if scope not in whole:
            whole[scope] = _readings(twin, scope)
        without = replace(twin, effects=tuple(e for e in twin.effects if e not in group))
        readings = _readings(without, scope)
        moves = np.abs(readings - whole[scope])
        if twin.robot.has_geometry:
            gap = tool_positions(twin.robot, whole[scope] + twin.zeros)
            gap = gap - tool_positions(twin.robot, readings + without.zeros)
            turns = moves * np.where(twin.robot.slides, 1.0, _HELD_OBJECT_M)
            moves = np.hstack([turns, np.linalg.norm(gap, axis=-1)])
            unit = "m"
        else:
            unit = "m" if twin.robot.slides[np.argmax(moves.sum(axis=0))] else "rad"
        size = moves.max(axis=1)
        ordinary = all(_is_ordinary(effect, twin) for effect in group)
        found.append(
            Cost(group, ordinary, float(np.sqrt(np.mean(size**2))), float(size.max()), unit)
        )
    return sorted(found, key=lambda cost: -cost.rms)


def _causes(twin: Twin) -> list[tuple[Effect, ...]]:
    """Group what the search has proven by joint and topic, and pool what the joints share."""
    proven = [e for e in twin.effects if e.held_out_gain is not None and e.name not in PLAIN_SERVO]
    proven = [effect for effect in proven if effect.is_measured]
    topics: dict[tuple[str | None, str], list[Effect]] = {}
    for effect in sorted(proven, key=lambda effect: -(effect.held_out_gain or 0.0)):
        own = effect.joint, effect.mechanism.topic or effect.name
        topics.setdefault((None, effect.name) if _is_ordinary(effect, twin) else own, []).append(
            effect
        )
    groups = list(topics.values())
    for name, key in _SETTINGS:
        led = [own for own in groups if own[0].name == name and not _is_ordinary(own[0], twin)]
        led = [own for own in led if not twin.robot.slides[own[0].site(twin.robot).joint]]
        led = [own for own in led if own[0].label(key) not in twin.stopped]
        sizes = sorted(own[0].values[key] for own in led)
        alike = [own for own in led if abs(own[0].values[key] / sizes[len(led) // 2] - 1) < _ALIKE]
        if alike:
            groups = [own for own in groups if own not in alike]
            groups.append([effect for own in alike for effect in own])
    return [tuple(group) for group in groups]


def _is_ordinary(effect: Effect, twin: Twin) -> bool:
    if effect.name == "delay":
        return effect.values["time"] < _USUAL_DELAY_S
    if effect.name == "dry_friction" and effect.joint:
        joint = twin.joint_names.index(effect.joint)
        sticking = effect.values["threshold"] / twin.gains[joint]
        return bool(sticking < _USUAL_STICKING * twin.travel[joint])
    return is_by_design(effect, twin)


def is_by_design(effect: Effect, twin: Twin) -> bool:
    """Tell whether the controller means it, as a known servo does its usual profile."""
    firmware = firmware_of(twin.robot)
    is_known = f"{effect.joint}.derivative_action.time" in twin.parameters
    if effect.name == "acceleration_limit" and firmware and is_known:
        return effect.values["acceleration"] > firmware.acceleration_rad_s2 / 2
    return effect.mechanism.advice == CONTROLLER


def _is_rare(effect: Effect) -> bool:
    mechanism = effect.mechanism
    if effect.name == "acceleration_limit":  # Every change of command meets it.
        return False
    return mechanism.only_when_reached or mechanism.touches() or mechanism.fills("stops")


def _readings(twin: Twin, problem: Problem) -> Floats:
    """Return the twin's predictions for all pieces, thinned if long: (frames, joints)."""
    errors = problem.errors({e.site(twin.robot): dict(e.values) for e in twin.effects})
    readings = np.vstack(errors) + np.vstack([piece.position for piece in problem.pieces])
    return np.asarray(readings[:: len(readings) // _MOST_FRAMES + 1])
