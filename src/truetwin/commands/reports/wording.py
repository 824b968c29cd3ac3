"""A joint's name and its quantities, as the user's log has them."""

import math

from truetwin.logs.recording import Channel
from truetwin.twin.twin import Twin

_READABLE = {  # SI unit: the factor and the unit that people think in
    "rad": (math.degrees(1), "°"),
    "rad/s": (math.degrees(1), "°/s"),
    "rad/s^2": (math.degrees(1), "°/s²"),
    "1": (100.0, "%"),
    "s": (1000.0, " ms"),
    "m": (1000.0, " mm"),
    "m/s": (1000.0, " mm/s"),
    "kg": (1000.0, " g"),
}


def spell(value: float, unit: str) -> str:
    """Write a value to two or three digits, in the unit that people think in."""
    factor, name = _READABLE.get(unit, (1.0, f" {unit}"))
    return _digits(value * factor) + name


def name_of(joint: str, twin: Twin) -> str:
    """Return the log's name for a joint."""
    channel = _channel(joint, twin)
    return channel.name if channel else joint


def unit_of(joint: str, twin: Twin) -> str:
    """Return the SI unit of a joint's position."""
    return "m" if twin.robot.slides[twin.joint_names.index(joint)] else "rad"


def spell_reading(position: float, joint: str, twin: Twin) -> str:
    """Write a position as the log would show it."""
    channel = _channel(joint, twin)
    if channel is None:
        return spell(position, unit_of(joint, twin))
    if channel.unit == "deg":
        return _digits((position - channel.offset) / channel.scale) + "°"
    return channel.spell(position)


def spell_amount(value: float, unit: str, joint: str | None, twin: Twin) -> str:
    """Write a size. A joint's distance or speed comes in the log's unit, then in the usual one."""
    channel, (base, per, time) = _channel(joint, twin), unit.partition("/")
    usual = spell(value, unit)
    if not channel or base != unit_of(channel.joint, twin):
        return usual
    own = _digits(value / abs(channel.scale))
    if own == _digits(value * _READABLE[base][0]):
        return usual
    name = "normalized units" if channel.unit == "normalized" else channel.unit
    return f"{own} {name}{per}{time.replace('^2', '²')} ({usual})"


def _channel(joint: str | None, twin: Twin) -> Channel | None:
    return next((channel for channel in twin.channels if channel.joint == joint), None)


def _digits(size: float) -> str:
    return f"{size:.0f}" if abs(size) >= 10 else f"{round(size, 4) + 0.0:.2g}"
