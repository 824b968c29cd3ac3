"""What a fit found, for the arm's owner: each cause once, by its cost, with what to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from truetwin.commands.reports.findings import describe, describe_interval
from truetwin.commands.reports.wording import name_of, spell
from truetwin.twin.advice import CONTROLLER
from truetwin.twin.effect import Effect
from truetwin.twin.fitting.costs import Cost, is_by_design
from truetwin.twin.fitting.uncertainty import lag_s
from truetwin.twin.twin import Twin
from truetwin.twin.units import scales_with_gain

_SLIGHT = {"m": 1e-3, "rad": 3e-3}  # RMS; about what one step of a hobby servo's encoder hides
_SLIGHT_PEAK = 10.0  # times that, so that a rare but large effect is still shown

_ORDINARY_ADVICE = "Ignore it. truetwin compensate takes most of it out of a planned motion."
_OWN_ADVICE = "It is your own mechanism; give it an `advice` to say what to do."
_SLIGHT_ADVICE = "Ignore it: it hardly moves the arm."


@dataclass(frozen=True)
class Diagnosis:
    """One cause in words. `level` is "notable", "slight" or "ordinary"."""

    cost: Cost
    level: str
    words: str
    look_alike: str
    advice: str

    @property
    def size(self) -> str:
        """The cost in words."""
        return spell(self.cost.rms, self.cost.unit)

    @property
    def text(self) -> str:
        """What was found, and what else it may be."""
        return f"{self.words}." + f" It may also be {self.look_alike}." * bool(self.look_alike)

    def to_dict(self) -> dict[str, Any]:
        """Return its entry in `fit --json`."""
        cost = self.cost
        return {
            "finding": self.words,
            "level": self.level,
            "cost": {"rms": cost.rms, "peak": cost.peak, "unit": cost.unit},
            "look_alike": self.look_alike or None,
            "advice": self.advice,
            "mechanisms": [{"name": e.name, "joint": e.joint} for e in cost.effects],
        }


def diagnose(twin: Twin, costs: Sequence[Cost]) -> list[Diagnosis]:
    """Put each cost into words, in the same order."""
    return [_diagnosis(twin, cost) for cost in costs]


def cost_heading(twin: Twin) -> str:
    """Say what the costs measure."""
    moved = "the gripper" if twin.robot.has_geometry else "its joint"
    return f"how far each moves {moved} (RMS over your logs)"


def _diagnosis(twin: Twin, cost: Cost) -> Diagnosis:
    effects = cost.effects
    # Within a topic, the lesser mechanisms mostly patch the first.
    leading = [effect for effect in effects if effect.name == effects[0].name]
    if len(leading) > 1:
        words = _shared_by_joints(leading, twin)
    elif cost.ordinary:
        words = describe(effects[0], twin)
    elif delays := [
        e for e in effects if e.name == "delay" and e.label("time") not in twin.stopped
    ]:
        words = _lateness(delays[0], twin)
    else:
        words = describe(effects[0], twin) + describe_interval(effects[0], twin)
    mechanism, slight = effects[0].mechanism, _SLIGHT[cost.unit]
    if cost.ordinary and is_by_design(effects[0], twin):
        return Diagnosis(cost, "ordinary", words, "", CONTROLLER)
    if cost.ordinary:
        return Diagnosis(cost, "ordinary", words, mechanism.look_alike, _ORDINARY_ADVICE)
    if cost.rms < slight and cost.peak < _SLIGHT_PEAK * slight:
        return Diagnosis(cost, "slight", words, mechanism.look_alike, _SLIGHT_ADVICE)
    return Diagnosis(cost, "notable", words, mechanism.look_alike, mechanism.advice or _OWN_ADVICE)


def _lateness(delay: Effect, twin: Twin) -> str:
    """Give the whole lag first. Smooth commands fix it far better than its parts."""
    assert delay.joint is not None
    return (
        f"{name_of(delay.joint, twin)} follows its commands {spell(lag_s(twin, delay.joint), 's')}"
        f" late, of which about {spell(delay.values['time'], 's')} pass before it acts at all"
    )


def _shared_by_joints(effects: Sequence[Effect], twin: Twin) -> str:
    """Describe one mechanism of several joints in one sentence, with the span of its values."""
    joints = {effect.joint for effect in effects}
    names = [name_of(joint, twin) for joint in twin.joint_names if joint in joints]
    who = "every joint" if len(names) == len(twin.joint_names) else f"each of {', '.join(names)}"
    first, (key, *others) = effects[0], effects[0].values
    if others or scales_with_gain(first.mechanism.parameters()[key].unit):
        return f"{who} has {first.name.replace('_', ' ')}"
    ranked = sorted(effects, key=lambda effect: effect.values[key])
    # The joints' own units differ, so the span is given without them.
    ends = (spell(e.values[key], e.units(twin.robot)[key]) for e in (ranked[0], ranked[-1]))
    return first.mechanism.finding.format_map({"joint": who, key: " to ".join(dict.fromkeys(ends))})
