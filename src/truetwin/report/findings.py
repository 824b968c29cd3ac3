"""A twin's mechanisms in words."""

import math
from dataclasses import dataclass
from typing import Any

from truetwin.calibrate.adapt import Adaptation
from truetwin.logs.recording import Recording
from truetwin.twin.effect import Effect
from truetwin.twin.envelope import excursions
from truetwin.twin.mechanisms import PLAIN_SERVO
from truetwin.twin.scores import Stretch
from truetwin.twin.twin import Twin
from truetwin.twin.units import per_gain_unit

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


@dataclass(frozen=True)
class Finding:
    """A mechanism beyond the plain servo."""

    effect: Effect
    words: str

    @property
    def ordinary(self) -> bool:
        """Whether every servo has it, so that it is no news."""
        return self.effect.name in ("delay", "dry_friction")

    def to_dict(self) -> dict[str, Any]:
        """Return its entry in `fit --json`."""
        effect = self.effect
        return {
            "name": effect.name,
            "joint": effect.joint,
            "parameters": dict(effect.values),
            "held_out_gain": effect.held_out_gain,
            "finding": self.words,
        }


def findings(twin: Twin) -> list[Finding]:
    """Return the twin's fitted mechanisms, the most telling first."""
    effects = [e for e in twin.effects if not e.assumed and e.name not in PLAIN_SERVO]
    found = [Finding(effect, describe(effect, twin)) for effect in effects]
    return sorted(found, key=lambda f: (f.ordinary, -(f.effect.held_out_gain or 0.0)))


def describe(effect: Effect, twin: Twin) -> str:
    """Fill in a mechanism's sentence, or else list its values."""
    words = {key: spell(effect.values[key], unit) for key, unit in effect.units(twin.robot).items()}
    if not twin.robot.has_geometry and effect.joint is not None:
        words |= _relative_to_gain(effect, twin)
    listing = ", ".join(f"{key} {value}" for key, value in words.items())
    if effect.joint is not None and twin.envelope is not None:
        index, unit = twin.joint_names.index(effect.joint), _unit_of(effect.joint, twin)
        words["lowest_command"] = spell(twin.envelope.low[index], unit)
        words["highest_command"] = spell(twin.envelope.high[index], unit)
    try:
        sentence = effect.mechanism.finding.format_map({**words, "joint": effect.joint})
    except (KeyError, IndexError, ValueError, AttributeError):
        sentence = ""
    return sentence or f"{effect.joint or 'the arm'} has {effect.name.replace('_', ' ')}: {listing}"


def _relative_to_gain(effect: Effect, twin: Twin) -> dict[str, str]:
    """Spell torques as servo errors, since without masses they have no scale."""
    gain = twin.parameters[f"{effect.joint}.servo.gain"]
    return {
        key: spell(effect.values[key] / gain, ratio_unit) + " times the gain"
        for key, unit in effect.units(twin.robot).items()
        if (ratio_unit := per_gain_unit(unit))
    }


def describe_stretch(stretch: Stretch, twin: Twin) -> str:
    """Say where the twin fails, and by how much."""
    error = spell(stretch.peak_error, _unit_of(stretch.joint, twin))
    return (
        f"episode {stretch.episode}, {stretch.from_s:.1f} to {stretch.to_s:.1f} s:"
        f" {stretch.joint} is off by up to {error}"
    )


def describe_adaptation(adaptation: Adaptation, recording: Recording) -> str:
    """Say what a prefix showed; nothing if the episode is like the twin."""
    offsets = dict(zip(recording.joint_names, adaptation.offsets.tolist(), strict=True))
    words = [
        f"{c.joint} is offset by {spell(offsets[c.joint], 'm' if c.slides else 'rad')}"
        for c in recording.channels
        if offsets[c.joint]
    ]
    if adaptation.payload_kg:
        words.append(f"the payload differs by {spell(adaptation.payload_kg, 'kg')}")
    return "; ".join(words)


def describe_excursions(twin: Twin, recording: Recording, consequence: str) -> list[str]:
    """Say where commands leave the poses and speeds that the fit has seen."""
    names = {channel.joint: channel.name for channel in recording.channels}
    return [
        f"The commands of {names[twin.joint_names[found.joint]]} leave the {found.kind}s that the"
        f" fit has seen in {found.share:.1%} of the frames, furthest in episode"
        f" {found.episode} at {found.time_s:.1f} s. {consequence}"
        for found in (excursions(twin.envelope, recording.episodes) if twin.envelope else [])
    ]


def spell(value: float, unit: str) -> str:
    """Write a value to two or three digits, in the unit that people think in."""
    factor, name = _READABLE.get(unit, (1.0, f" {unit}"))
    size = value * factor
    return (f"{size:.0f}" if abs(size) >= 10 else f"{round(size, 4) + 0.0:.2g}") + name


def _unit_of(joint: str, twin: Twin) -> str:
    return "m" if twin.robot.slides[twin.joint_names.index(joint)] else "rad"
