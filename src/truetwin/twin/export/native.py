"""The part of a twin that ordinary simulators can express."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from truetwin.twin.twin import Twin

MARK = "Exported by truetwin."

NO_MODEL = "This twin has no model of the arm: its masses stand in, and include no gravity."

NO_SPEED_LIMIT = 100.0  # rad/s or m/s, which no arm reaches

_USUAL_SPEED = 0.45  # of the top speed; the mean of v³ over that of v², in teleoperation


@dataclass(frozen=True)
class Exported:
    """A file's text, the files that it refers to, and what its user should know."""

    text: str
    assets: Mapping[str, bytes] = field(default_factory=dict)  # by the first 16 of their SHA-256
    notes: tuple[str, ...] = ()
    also_left_out: tuple[str, ...] = ()  # native mechanisms that this format has no place for


@dataclass(frozen=True)
class NativeJoint:
    """A delayed, saturating position servo on a joint with dry friction. SI units."""

    name: str
    gain: float
    damping: float  # passive, so that the torque limit does not clip it
    derivative_gain: float  # the servo's own damping, which it does clip
    armature: float
    friction: float
    torque_limit: float  # infinite if the twin has none
    delay_s: float
    offset: float
    low: float
    high: float
    quadratic_damping: float = 0.0  # passive; it stands in for the servo's profile
    integral_gain: float = 0.0
    integral_limit: float = 0.0  # as a torque


def native_joints(twin: Twin) -> list[NativeJoint]:
    """Return the values that were refitted for exports, or else the twin's own."""
    values = {
        (effect.joint, effect.name, key): value
        for effect in twin.native_effects or twin.effects
        for key, value in effect.values.items()
    }
    damping = {n: values.get((n, "damping", "coefficient"), 0.0) for n in twin.joint_names}
    share = {n: values.get((n, "derivative_gain", "share"), 0.0) for n in twin.joint_names}
    return [
        NativeJoint(
            name,
            gain=values[name, "servo", "gain"],
            damping=damping[name] * (1 - share[name]),
            derivative_gain=damping[name] * share[name],
            armature=values.get((name, "armature", "inertia"), 0.0),
            friction=values.get((name, "dry_friction", "threshold"), 0.0),
            torque_limit=values.get((name, "torque_limit", "limit"), math.inf),
            delay_s=values.get((name, "delay", "time"), 0.0),
            offset=values.get((name, "zero_offset", "angle"), 0.0),
            low=max(float(low), values.get((name, "lower_stop", "position"), -math.inf)),
            high=min(float(high), values.get((name, "upper_stop", "position"), math.inf)),
            quadratic_damping=values.get((name, "quadratic_damping", "coefficient"), 0.0),
            integral_gain=values.get((name, "integral_action", "gain"), 0.0),
            integral_limit=values.get((name, "integral_action", "most"), 0.0),
        )
        for name, (low, high) in zip(twin.joint_names, twin.limits, strict=True)
    ]


def usual_speeds(twin: Twin) -> list[float]:
    """Return the speeds at which linear damping best stands in for quadratic damping."""
    top_speed = twin.envelope.top_speed if twin.envelope else twin.travel
    return [_USUAL_SPEED * speed for speed in top_speed.tolist()]


def linear_joints(twin: Twin) -> list[NativeJoint]:
    """Return the joints for a simulator that has only linear damping, and no integral action."""
    return [
        replace(
            joint,
            damping=joint.damping + joint.quadratic_damping * speed,
            quadratic_damping=0.0,
            integral_gain=0.0,
        )
        for joint, speed in zip(native_joints(twin), usual_speeds(twin), strict=True)
    ]


def gravity_share(twin: Twin) -> float:
    """Return the share of the arm's weight that its controller compensates."""
    effects = twin.native_effects or twin.effects
    return sum(e.values["share"] for e in effects if e.name == "gravity_compensation")


def gravity_notes(twin: Twin, remedy: str) -> list[str]:
    """Say what a format without gravity compensation must be told about gravity."""
    if not twin.robot.has_geometry:
        return [NO_MODEL]
    notes = []
    if share := gravity_share(twin):
        notes.append(f"The arm's controller compensates {share:.0%} of gravity. {remedy}")
    if twin.robot.model.body_gravcomp.any():
        notes.append("The robot's own model cancels gravity (gravcomp), and this export does not.")
    return notes


def left_out(twin: Twin) -> list[str]:
    """Name the twin's mechanisms that every export lacks."""
    lacking = [e.name for e in twin.effects if not (e.mechanism.native or e.assumed)]
    # The refit may have had no use for one that it could hold.
    kept = {e.name for e in twin.native_effects or twin.effects}
    lacking += [e.name for e in twin.effects if e.is_measured and e.name not in kept]
    return list(dict.fromkeys(lacking))


def integral_left_out(twin: Twin) -> tuple[str, ...]:
    """Name what only MuJoCo 4.2 can express, if the export has it."""
    return ("integral_action",) * any(joint.integral_gain for joint in native_joints(twin))
