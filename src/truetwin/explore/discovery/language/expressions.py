"""An expression is a tree of forms. A form says all that there is to know of one kind of node."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from truetwin.explore.discovery.language.units import NONE, Unit

Sort = Literal["thing", "point", "direction", "number", "truth", "effect"]

_FORMS: dict[str, "Form"] = {}


class Expression(NamedTuple):
    """Plain data. `text` is a name from the scene, and `value` the form's constant, if it has one.

    `spread` is the range that was seen of what the constant is set against.
    """

    name: str
    parts: tuple["Expression", ...] = ()
    text: str = ""
    value: float = 0.0
    spread: float = 0.0

    @property
    def form(self) -> "Form":
        """What kind of node it is."""
        return _FORMS[self.name]

    @property
    def unit(self) -> Unit:
        """A number's unit, or that of the amount which an effect takes."""
        unit = self.form.unit
        return unit(self) if callable(unit) else unit

    @property
    def skeleton(self) -> tuple[object, ...]:
        """It without its constants."""
        return self.name, self.text, *(own.skeleton for own in self.parts)

    def walk(self) -> Iterator["Expression"]:
        """Yield every node, each after its parts."""
        for own in self.parts:
            yield from own.walk()
        yield self

    def having(self, values: Mapping["Expression", float]) -> "Expression":
        """Return it with the constants of some nodes changed."""
        parts = tuple([own.having(values) for own in self.parts])
        return Expression(self.name, parts, self.text, values.get(self, self.value), self.spread)


class Constant(NamedTuple):
    """A "scale" is positive, a "place" may lie anywhere, and no fit moves a "known" one.

    It has the unit of the form's first part, unless it has its own.
    """

    name: str
    prior: Literal["scale", "place", "known"]
    smooth: bool = True  # whether a prediction has a slope in it
    unit: Unit | None = None


@dataclass(frozen=True, eq=False)
class Form:
    """Declaring one adds it to the language, and calling it makes an expression.

    Attributes:
        code: Python, for one moment of a simulator. `{0}` is a part, and `{tight[0]}` the same in
            brackets if it needs them; then `{text}`, `{value}` and `{amount}`. `key` is a memory's.
        words: The same in English. Of `[this|that]`, a negative amount takes the second.
        series: The same for all frames at once, from an `At` and the parts' series. An effect
            gives what a unit of its amount does to each axis of its channel.
        unit: Fixed, or a function of the expression. It raises `TypeError` for unsound parts.
        local: Names a variable for it. What has a memory needs one, to be computed at every step.
        of_motion: It reads where its thing is, or how that moves.
    """

    name: str
    takes: tuple[Sort, ...]
    gives: Sort
    code: str
    words: str
    series: Callable[..., Any]
    _: KW_ONLY
    unit: Unit | Callable[[Expression], Unit] = NONE
    constant: Constant | None = None
    local: str = ""
    of_motion: bool = False

    def __post_init__(self) -> None:
        _FORMS[self.name] = self

    def __call__(
        self, *parts: Expression, text: str = "", value: float = 0.0, spread: float = 0.0
    ) -> Expression:
        if tuple(own.form.gives for own in parts) != self.takes:
            raise TypeError(f"{self.name} takes {', '.join(self.takes) or 'nothing'}")
        made = Expression(self.name, parts, text, float(value), float(spread))
        made.unit  # noqa: B018
        return made


def first_unit(expression: Expression) -> Unit:
    """Return the unit of the first part."""
    return expression.parts[0].unit


def from_data(data: Any) -> Expression:
    """Reverse the JSON of an expression. Bad data raises a lookup, type or value error."""
    load_forms()
    name, parts, text, value, spread = data
    return _FORMS[name](*map(from_data, parts), text=str(text), value=value, spread=spread)


@cache
def load_forms() -> None:
    """Import each file in `forms`, which is all that adding a form takes."""
    package = importlib.import_module("truetwin.explore.discovery.forms")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
