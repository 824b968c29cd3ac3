"""The grammar. A law is some conditions, a time for which they must hold, and an effect.

It is about each thing of one kind, the *subject*, and perhaps each thing of an *other* kind.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

Who = Literal["subject", "other"]


@dataclass(frozen=True)
class Flag:
    """A feature is on, or a thing is held. With a `name`, it is that one thing's feature."""

    who: Who
    feature: str
    wanted: bool = True
    name: str = ""
    form: Literal["flag"] = "flag"


@dataclass(frozen=True)
class Above:
    """A feature, a joint, the height or the tilt exceeds the law's `threshold`.

    With a `name`, it is that one thing's.
    """

    who: Who
    reading: str
    wanted: bool = True
    name: str = ""
    form: Literal["above"] = "above"


@dataclass(frozen=True)
class Near:
    """Two sites, or else origins, are within the law's `reach`.

    "level" ignores height, and "beam" measures from the line along which the other faces. With a
    `name`, that one thing takes the subject's place.
    """

    own_site: str = ""
    other_site: str = ""
    measure: Literal["space", "level", "beam"] = "space"
    name: str = ""
    form: Literal["near"] = "near"


@dataclass(frozen=True)
class Touching:
    """The two things are in contact. With a `name`, that one thing takes the subject's place."""

    name: str = ""
    form: Literal["touching"] = "touching"


Condition = Flag | Above | Near | Touching


@dataclass(frozen=True)
class Rate:
    """A feature changes by `amount` a step, while it is short of the law's `limit`, if any."""

    feature: str
    sign: int
    form: Literal["rate"] = "rate"


@dataclass(frozen=True)
class Latch:
    """A feature takes a value, and keeps it. Time counts only while a flag has not got it."""

    feature: str
    value: float
    form: Literal["latch"] = "latch"


@dataclass(frozen=True)
class Force:
    """A push of `amount`: along an axis of a frame, or along the line from the other thing.

    It may fade over a length `fade`, and `decay` while the conditions hold or after they end. With
    a `name`, the frame "other" is that one thing's.
    """

    frame: Literal["world", "subject", "other", "line", "level line"]
    axis: int
    sign: int
    fade: Literal["", "height", "other height", "exponential", "linear", "square"] = ""
    decay: Literal["", "while", "after"] = ""
    name: str = ""
    form: Literal["force"] = "force"


@dataclass(frozen=True)
class Weld:
    """The two things are joined. With a `latch`, that happens when it does.

    If it `snaps`, the subject jumps to a place on the other, which may shift with each one joined.
    """

    latch: Latch | None = None
    snaps: bool = False
    lets_go: bool = False  # once the conditions end
    form: Literal["weld"] = "weld"


@dataclass(frozen=True)
class Setting:
    """One of the engine's parameters is `amount`; or `usual`, while the conditions do not hold."""

    name: Literal["mass", "friction", "damping", "joint_friction"]
    form: Literal["setting"] = "setting"


Effect = Rate | Latch | Force | Weld | Setting


@dataclass(frozen=True)
class Law:
    """Laws are equal if their forms are, whatever their `values`.

    With `per`, there is one "amount:VALUE" for each value of a trait, such as a colour; the trait
    "" is the thing's name. `known` values were measured, and no fit moves them. A law that is timed
    "once" counts its steps in all, and then acts for good: that is a latch which nothing shows.
    """

    subject: str
    effect: Effect
    other: str = ""
    when: tuple[Condition, ...] = ()
    timing: Literal["", "in a row", "in all", "once"] = ""
    per: tuple[Who, str] | None = None
    values: Mapping[str, float] = field(default_factory=dict, compare=False)
    known: Mapping[str, float] = field(default_factory=dict, compare=False)

    @property
    def key(self) -> Hashable:
        """Laws that share this are rival accounts of one effect."""
        effect = self.effect
        if isinstance(effect, Force):
            return "force", self.subject, self.other or (effect.frame, effect.axis, effect.sign)
        if isinstance(effect, Weld):
            return "weld", frozenset((self.subject, self.other))
        return (effect, self.subject) if isinstance(effect, Setting) else self

    @property
    def numbers(self) -> dict[str, float]:
        """Its values, known or not."""
        return {**self.values, **self.known}

    @property
    def amounts(self) -> list[str]:
        """The slots that hold its size."""
        return [slot for slot in self.values if slot.startswith("amount")]

    def kind_of(self, who: Who) -> str:
        """Return the kind that plays a role."""
        return self.subject if who == "subject" else self.other

    def having(self, values: Mapping[str, float]) -> "Law":
        """Return it with some values changed."""
        return replace(self, values={**self.values, **values})

    def lacking(self, *slots: str) -> "Law":
        """Return it without some values."""
        return replace(self, values={k: v for k, v in self.values.items() if k not in slots})


Theory = tuple[Law, ...]

SLOT_OF = {Near: "reach", Above: "threshold"}
STEPWISE = ("reach", "threshold", "steps")  # slots whose effect has no slope

_LEAST_REACH_M = 0.03


def moves_things(law: Law) -> bool:
    """Tell whether a law acts on motion, and not on a feature."""
    return not isinstance(law.effect, Rate | Latch)


def releases(law: Law) -> bool:
    """Tell whether a law is a friction that depends on a condition."""
    return bool(law.when) and law.effect in (Setting("friction"), Setting("joint_friction"))


def with_law(theory: Theory, law: Law) -> Theory:
    """Add a law, in the place of its rival if it has one."""
    if any(own.key == law.key for own in theory):
        return tuple(law if own.key == law.key else own for own in theory)
    return (*theory, law)


def bounds(slot: str, value: float) -> tuple[float, float]:
    """Return a prior that knows no more of a value than its order of magnitude."""
    if slot == "threshold":
        size = 10 ** (math.ceil(2 * math.log10(max(2 * abs(value), 0.01))) / 2)
        return -float(f"{size:.1g}"), float(f"{size:.1g}")
    value = max(value, _LEAST_REACH_M) if slot == "reach" else value
    middle = float(f"{10 ** (round(2 * math.log10(value)) / 2):.1g}")
    return float(f"{middle / 10:.1g}"), float(f"{middle * 10:.1g}")
