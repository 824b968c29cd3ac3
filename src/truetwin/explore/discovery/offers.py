"""What the search may try, each with a price in nats for how unlikely it is before any data.

A file in `forms` adds a function to one of the lists here. A device that has been switched on, or a
thing that has been brought close, is presumed to matter until the data say otherwise, and so has a
negative price.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.language.expressions import Expression, Form, load_forms
from truetwin.explore.discovery.language.laws import Theory
from truetwin.explore.discovery.pairs import Filmed, Member, Pairs
from truetwin.explore.discovery.vocabulary import Kind

Given = ParamSpec("Given")
Offered = TypeVar("Offered")

LAW, PARTNER, NUMBER = (
    10.0,
    1.5,
    3.0,
)  # the prices of a law, its other thing, and a further constant
NAMING = 3.0  # of a third thing


def _role(name: str, code: str, words: str, name_of: Callable[[Member, str], str]) -> Form:
    return Form(
        name, (), "thing", code, words, lambda at: Filmed(at.pairs, lambda m: name_of(m, at.text))
    )


SUBJECT = _role("subject", "{subject}", "{subject}", lambda member, _: member.name)()
OTHER = _role("other", "{other}", "{other}", lambda member, _: member.other)()
named = _role("named", "self[{text}]", "the {text}", lambda _, text: text)


class Offer(NamedTuple):
    """An expression, and its price."""

    expression: Expression
    price: float


class Timing(NamedTuple):
    """What some conditions become, once the time for which they hold counts."""

    name: str
    when: tuple[Expression, ...]
    factors: tuple[Expression, ...]
    price: float


class Role(NamedTuple):
    """A thing that an expression can be about."""

    thing: Expression
    kind: Kind
    price: float


@dataclass(frozen=True, eq=False)
class Incident:
    """Something unexplained happens to one pair, from frame `first` to frame `last`.

    It happens to the subject's `feature`, or else to its motion. `signal` is how it strays.
    """

    pairs: Pairs
    member: Member
    first: int
    last: int
    feature: str
    signal: Floats

    @property
    def kind(self) -> Kind:
        """The subject's."""
        return self.pairs.kinds[self.pairs.subject]

    @property
    def footage(self) -> Footage:
        """That of its episode."""
        return self.pairs.footage[self.member.episode]

    @property
    def is_welded(self) -> bool:
        """Whether things of the pair's two kinds were ever welded."""
        kinds = {self.pairs.subject, self.pairs.other}
        footage = self.pairs.footage
        return any(
            {own.scene.things[name].kind for name in pair} == kinds
            for own in footage
            for pair in own.welded
        )

    @cached_property
    def roles(self) -> list[Role]:
        """The subject, the other, and then the third things that have no like."""
        pairs, found = self.pairs, [Role(SUBJECT, self.kind, 0.0)]
        if pairs.other:
            found.append(Role(OTHER, pairs.kinds[pairs.other], 0.0))
            things = self.footage.scene.things
            found += [
                Role(named(text=own.names[0]), own, NAMING)
                for own in pairs.kinds.values()
                if len(own.names) == 1 and own.names[0] in set(things) - {*self.member[1:]}
            ]
        return found

    @cached_property
    def quantities(self) -> list[Offer]:
        """The numbers that have varied."""
        found = ((own, self.pairs.series(own.expression)) for own in QUANTITIES.offered(self))
        return [own for own, series in found if spread_of(series) > 1e-3 * np.nanmax(abs(series))]

    def stirs(self, pose: Expression, times: float) -> bool:
        """Tell whether a length or an angle has varied by more than so many times its noise."""
        scene = self.footage.scene
        noise = scene.noise[[scene.unit(own) == str(pose.unit) for own in scene.columns]]
        return bool(spread_of(self.pairs.series(pose)) > times * noise.max(initial=0))

    def series(self, expression: Expression) -> Any:
        """Return an expression in this pair's frames."""
        return self.pairs.series(expression)[self.pairs.slices[self.member]]

    def during(self, expression: Expression) -> Any:
        """Return it in the frames of the incident."""
        return self.series(expression)[self.first : self.last + 1]


@dataclass(frozen=True, eq=False)
class Onset:
    """A thing leaves the theory's prediction from frame `first`."""

    episode: int
    name: str
    first: int
    expected: Footage  # what the theory said
    raw: Sequence[Footage]  # what was observed, in every episode
    pairs: Callable[[str], Pairs]  # of its kind and another

    def incident(self, other: str, frame: int) -> Incident:
        """Return a moment of it and another thing."""
        pairs = self.pairs(self.expected.scene.things[other].kind)
        return Incident(
            pairs, Member(self.episode, self.name, other), frame, frame, "", np.zeros(1)
        )


class Offers(Generic[Given, Offered]):
    """Decorate a function with it to add what that yields."""

    def __init__(self) -> None:
        self._makers: list[Callable[Given, Iterable[Offered]]] = []

    def __call__(
        self, maker: Callable[Given, Iterable[Offered]]
    ) -> Callable[Given, Iterable[Offered]]:
        self._makers.append(maker)
        return maker

    def offered(self, *given: Given.args, **more: Given.kwargs) -> Iterator[Offered]:
        """Yield all, in an order that does not depend on which file was imported first."""
        load_forms()
        for maker in sorted(self._makers, key=lambda own: own.__module__):
            yield from maker(*given, **more)


QUANTITIES = Offers[[Incident], Offer]()
FACTORS = Offers[[Incident, Offer], Offer]()  # that are made of one quantity
CONDITIONS = Offers[[Incident], Offer]()
TIMINGS = Offers[[Incident, tuple[Expression, ...]], Timing]()  # of some conditions
EFFECTS = Offers[[Incident], Offer]()
THEORIES = Offers[[Onset, Theory], Theory]()  # what no regression can see, and only replays judge


def spread_of(series: Floats) -> float:
    """Return the range of the numbers that are there."""
    own = series[np.isfinite(series)]
    return float(np.ptp(own)) if len(own) else 0.0
