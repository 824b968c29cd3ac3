"""A law: while some conditions hold, an effect, whose amount is a number times some factors.

It is about each thing of one kind, the *subject*, and perhaps each thing of an *other* kind.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, cast

from truetwin.explore.discovery.language.expressions import Expression, Form, from_data


@dataclass(frozen=True, eq=False, kw_only=True)
class Effect(Form):
    """A form that acts. One that changes a feature names it as its text."""

    on_feature: bool = False
    has_amount: bool = True
    way: int = 0  # in which it takes a feature to its constant; the amount is then positive
    setting: str = ""  # the engine's parameter that the amount replaces


@dataclass(frozen=True)
class Law:
    """With `per`, there is one of the `amounts` for each of the `cases` of a trait.

    Attributes:
        also: A second effect, without an amount.
        price: In nats: how unlikely its form is before any data.
        presumed: It needed no evidence.
        measured: No fit moves its numbers.
    """

    subject: str
    effect: Expression
    other: str = ""
    when: tuple[Expression, ...] = ()
    factors: tuple[Expression, ...] = ()
    amounts: tuple[float, ...] = ()
    per: Expression | None = None
    cases: tuple[float | str, ...] = ()
    also: Expression | None = None
    price: float = 0.0
    presumed: bool = False
    measured: bool = False

    @property
    def does(self) -> Effect:
        """The form of its effect."""
        return cast(Effect, self.effect.form)

    @property
    def feature(self) -> str:
        """The feature that it changes, if any."""
        return self.effect.text if self.does.on_feature else ""

    @property
    def is_plain(self) -> bool:
        """Whether it is an engine's parameter that never changes."""
        return bool(self.does.setting) and not (self.when or self.factors)

    @property
    def sign(self) -> float:
        """That of its amounts."""
        return math.copysign(1, sum(self.amounts))

    @cached_property
    def skeleton(self) -> tuple[object, ...]:
        """It without its numbers."""
        when = frozenset(own.skeleton for own in self.when)
        rest = (own and own.skeleton for own in (self.effect, self.per, self.also))
        factors = frozenset(own.skeleton for own in self.factors)
        return self.subject, self.other, self.sign, when, factors, *rest

    def nodes(self) -> Iterator[Expression]:
        """Yield every node of its expressions."""
        for own in (*self.when, *self.factors, self.effect, self.per, self.also):
            yield from own.walk() if own else ()

    @cached_property
    def constants(self) -> tuple[Expression, ...]:
        """The nodes that have a constant. Equal ones share it."""
        return tuple(dict.fromkeys(own for own in self.nodes() if own.form.constant))

    @property
    def numbers(self) -> tuple[float, ...]:
        """The sizes of its amounts, and then its constants."""
        return *map(abs, self.amounts), *(own.value for own in self.constants)

    def having(self, numbers: Sequence[float]) -> "Law":
        """Reverse `numbers`."""
        if tuple(numbers) == self.numbers:
            return self
        count = len(self.amounts)
        law = replace(self, amounts=tuple(self.sign * own for own in numbers[:count]))
        return law.changed(dict(zip(self.constants, numbers[count:], strict=True)))

    def changed(self, values: Mapping[Expression, float]) -> "Law":
        """Return it with the constants of some nodes changed."""
        if all(node.value == value for node, value in values.items()):
            return self
        when, factors = (tuple(e.having(values) for e in own) for own in (self.when, self.factors))
        return replace(self, when=when, factors=factors, effect=self.effect.having(values))

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        return asdict(self)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Law":
        """Reverse `to_dict`. It raises as `from_data` does."""
        parts: dict[str, Any] = {
            **{key: tuple(map(from_data, content[key])) for key in ("when", "factors")},
            **{key: content[key] and from_data(content[key]) for key in ("effect", "per", "also")},
            **{key: str(content[key]) for key in ("subject", "other")},
            "amounts": tuple(map(float, content["amounts"])),
            "cases": tuple(content["cases"]),
        }
        return cls(**{**content, **parts})


Theory = tuple[Law, ...]


def skeleton_of(theory: Theory) -> frozenset[object]:
    """Theories that share this differ only in their numbers."""
    return frozenset(law.skeleton for law in theory)


def price_of(theory: Theory) -> float:
    """Return the nats that a theory must gain."""
    return sum(law.price for law in theory if not law.presumed)


def without(theory: Theory, *laws: Law) -> Theory:
    """Return the other laws."""
    return tuple(law for law in theory if law not in laws)


def swapped(theory: Theory, old: Law, new: Law) -> Theory:
    """Put one law in another's place."""
    return tuple(new if law == old else law for law in theory)
