"""The conditions that one thing touches another, or is over it."""

from collections.abc import Iterator

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.language.expressions import Constant, Form, Sort
from truetwin.explore.discovery.language.units import METRE
from truetwin.explore.discovery.offers import CONDITIONS, OTHER, Incident, Offer
from truetwin.explore.discovery.pairs import At, Filmed, Member


def _touching(at: At, one: Filmed, other: Filmed) -> Bools:
    def read(footage: Footage, member: Member) -> Bools:
        pair = frozenset(footage.scene.bodies.get(own.name_of(member), -1) for own in (one, other))
        return np.array([pair in own for own in footage.contacts])

    return at.pairs.gathered(read) > 0


def _outside_m(at: At, one: Filmed, other: Filmed) -> Floats:
    def read(footage: Footage, member: Member) -> Floats | float:
        names = one.name_of(member), other.name_of(member)
        if not set(names) <= set(footage.scene.things):
            return np.nan
        x, y, _ = footage.offset_m(*names).T
        return np.asarray(footage.scene.outlines[names[1]].outside_m(x, y))

    return at.pairs.gathered(read)


_TWO: tuple[Sort, ...] = "thing", "thing"
touches = Form("touches", _TWO, "truth", "{0}.touches({1})", "{0} touches {1}", _touching)
over = Form(
    "over",
    _TWO,
    "truth",
    "{0}.outside_m({1}) < 0",
    "{0} is over {1}",
    lambda *given: _outside_m(*given) < 0,
)
about = Form(
    "about",
    _TWO,
    "truth",
    "{0}.outside_m({1}) < {value}",
    "{0} is over {1}, to within a margin",
    lambda at, *things: _outside_m(at, *things) < at.value,
    constant=Constant("margin", "place", smooth=False, unit=METRE),
)


@CONDITIONS
def _places(incident: Incident) -> Iterator[Offer]:
    for role in incident.roles if incident.pairs.other else ():
        if role.thing == OTHER or not (role.kind.movable or incident.roles[1].kind.movable):
            continue
        scene = incident.footage.scene
        size_m = max(scene.outlines[incident.member.other].half_m)
        for own, price in (
            (touches(role.thing, OTHER), 1.0),
            (over(role.thing, OTHER), 0.5),
            (about(role.thing, OTHER, value=size_m / 8, spread=size_m), 3.5),
        ):
            if incident.series(own)[: incident.last + 1].any() and (size_m or own.form is touches):
                yield Offer(own, price + role.price)
