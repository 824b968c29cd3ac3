"""A twin's mechanisms in words."""

import statistics
from dataclasses import dataclass
from typing import Any

from truetwin.commands.reports.wording import name_of, spell, spell_amount, spell_reading, unit_of
from truetwin.logs.recording import Recording
from truetwin.twin.effect import Effect
from truetwin.twin.envelope import excursions
from truetwin.twin.fitting.adapt import Adaptation
from truetwin.twin.mechanism import NearLandmark
from truetwin.twin.mechanisms import PLAIN_SERVO
from truetwin.twin.scores import Stretch
from truetwin.twin.twin import Twin
from truetwin.twin.units import per_gain_unit

_NARROW = 0.2  # of a value: an interval so narrow changes nothing that the owner would do


@dataclass(frozen=True)
class MechanismFinding:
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


def findings(twin: Twin) -> list[MechanismFinding]:
    """Return the twin's fitted mechanisms, the most telling first."""
    effects = [e for e in twin.effects if e.is_measured and e.name not in PLAIN_SERVO]
    found = [MechanismFinding(effect, describe(effect, twin)) for effect in effects]
    return sorted(found, key=lambda f: (f.ordinary, -(f.effect.held_out_gain or 0.0)))


def describe(effect: Effect, twin: Twin) -> str:
    """Fill in a mechanism's sentence, or else list its values. A search's bound is no value."""
    who = name_of(effect.joint, twin) if effect.joint else "the arm"
    having, template = f"{who} has {effect.name.replace('_', ' ')}", effect.mechanism.finding
    stopped = [key for key in effect.values if effect.label(key) in twin.stopped]
    if any(f"{{{key}}}" in template or not template for key in stopped):
        return f"{having}, of a size outside the range that the fit can search"
    words = {key: spell_value(value, effect, key, twin) for key, value in effect.values.items()}
    listing = ", ".join(f"{key} {value}" for key, value in words.items())
    if effect.joint is not None and twin.envelope is not None:
        index = twin.joint_names.index(effect.joint)
        words["lowest_command"] = spell_reading(twin.envelope.low[index], effect.joint, twin)
        words["highest_command"] = spell_reading(twin.envelope.high[index], effect.joint, twin)
    try:
        sentence = template.format_map({**words, "joint": who})
    except (KeyError, IndexError, ValueError, AttributeError):
        sentence = ""
    return sentence or f"{having}: {listing}"


def describe_interval(effect: Effect, twin: Twin) -> str:
    """Give the 95% interval of a mechanism that has one value, unless it is narrow."""
    key, *others = effect.values
    if others or effect.label(key) in twin.stopped:
        return ""
    interval = twin.intervals[effect.label(key)]
    if interval.high - interval.low < _NARROW * abs(effect.values[key]):
        return ""
    low, high = (spell_value(end, effect, key, twin) for end in (interval.low, interval.high))
    return "" if low == high else f"; 95% interval {low} to {high}"


def spell_value(value: float, effect: Effect, key: str, twin: Twin) -> str:
    """Write a value of one of a mechanism's parameters."""
    unit, parameter = effect.units(twin.robot)[key], effect.mechanism.parameters()[key]
    if isinstance(parameter, NearLandmark) and parameter.landmark != "lowest_tool":
        return spell_reading(value, effect.joint or twin.joint_names[-1], twin)
    if effect.name == "gravity_compensation":
        # It is a share of the model's weight, and efforts may have shown the arm's to differ.
        weighed = [e.values["change"] for e in twin.effects if e.name == "link_mass" and e.assumed]
        return spell(value / (1 + statistics.median(weighed or [0.0])), unit)
    if effect.joint and not twin.robot.has_geometry and (ratio_unit := per_gain_unit(unit)):
        # Without masses, torques have no scale; they are spelled as servo errors.
        gain = twin.parameters[f"{effect.joint}.servo.gain"]
        return spell(value / gain, ratio_unit) + " times the gain"
    return spell_amount(value, unit, effect.joint, twin)


def describe_stretch(stretch: Stretch, twin: Twin) -> str:
    """Say where the twin fails, and by how much."""
    error = spell_amount(stretch.peak_error, unit_of(stretch.joint, twin), stretch.joint, twin)
    return (
        f"episode {stretch.episode}, {stretch.from_s:.1f} to {stretch.to_s:.1f} s:"
        f" {name_of(stretch.joint, twin)} is off by up to {error}"
    )


def describe_adaptation(adaptation: Adaptation, recording: Recording) -> str:
    """Say what a prefix showed; nothing if the episode is like the twin."""
    offsets = dict(zip(recording.joint_names, adaptation.offsets.tolist(), strict=True))
    words = [
        f"{c.joint} is offset by {spell(offsets[c.joint], 'm' if c.slides else 'rad')}"
        for c in recording.channels
        if offsets[c.joint]
    ]
    if adaptation.group:
        words.insert(0, f"the servos have the settings of group {adaptation.group}")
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
