"""Quantities that are read off one thing, or off the commands."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.language.expressions import Expression, Form
from truetwin.explore.discovery.language.units import METRE, PER_SECOND, RADIAN, Unit
from truetwin.explore.discovery.offers import OTHER, QUANTITIES, SUBJECT, Incident, Offer, Role
from truetwin.explore.discovery.pairs import At, Filmed, lengths

_STIRS = {METRE: 3.0, RADIAN: 6.0}  # times the noise: the least change of a pose that counts


def _of_a_thing(name: str, code: str, words: str, series: Any, unit: Any, **more: Any) -> Form:
    return Form(name, ("thing",), "number", code, words, series, unit=unit, **more)


_of_motion = partial(_of_a_thing, of_motion=True)


def _column(at: At, thing: Filmed) -> Floats:
    return thing.column(at.text)


def _rate(at: At, thing: Filmed) -> Floats:
    return thing.read(lambda own, name: own.qvel[:, own.scene.joints[f"{name}.{at.text}"][1]])


def _command(at: At) -> Floats:
    return at.pairs.gathered(
        lambda own, _: (
            own.actions[:, own.scene.commands.index(at.text)]
            if at.text in own.scene.commands
            else np.nan
        )
    )


def _same_unit(own: Expression) -> Unit:
    if own.parts[0].unit != own.parts[1].unit:
        raise TypeError(f"{own.parts[0].unit} and {own.parts[1].unit} cannot be subtracted")
    return own.parts[0].unit


_ITEM = "{0}[{text}]", "{0}'s {text}"
_RATE = "{0}.rate({text})", "the rate of {0}'s {text}"
feature = _of_a_thing("feature", *_ITEM, _column, lambda own: Unit.of(**{own.text: 1}))
slide = _of_motion("slide", *_ITEM, _column, METRE)
hinge = _of_motion("hinge", *_ITEM, _column, RADIAN)
slide_rate = _of_motion("slide_rate", *_RATE, _rate, METRE * PER_SECOND)
hinge_rate = _of_motion("hinge_rate", *_RATE, _rate, RADIAN * PER_SECOND)
coordinate = _of_motion(
    "coordinate", *_ITEM, lambda at, thing: thing.point_m()[:, "xyz".index(at.text)], METRE
)
tilt = _of_a_thing(
    "tilt", "{0}.tilt", "{0}'s tilt", lambda _, it: np.arccos(it.axes[:, 2, 2].clip(-1, 1)), RADIAN
)
speed = _of_motion(
    "speed", "{0}.speed", "{0}'s speed", lambda _, it: lengths(it.velocity), METRE * PER_SECOND
)
name_of = _of_a_thing(
    "name", "{0}.name", "{0}'s name", lambda _, it: it.read(lambda _, name: name), Unit()
)
command = Form("command", (), "number", "self.command({text})", "the command {text}", _command)
as_length = Form("as_length", ("number",), "number", "{0}", "{0}", lambda _, own: own, unit=METRE)
difference = Form(
    "difference",
    ("number", "number"),
    "number",
    "{0} - {tight[1]}",
    "{0} less {1}",
    lambda _, one, other: one - other,
    unit=_same_unit,
)


@QUANTITIES
def _readings(incident: Incident) -> Iterator[Offer]:
    readings = [list(_of(incident, role)) for role in incident.roles]
    for role, found in zip(incident.roles, readings, strict=True):
        for own, price in found:
            # A feature seldom hangs on how a thing moves, though both may change together.
            aloof = bool(incident.feature) and own.form is not feature
            itself = own == feature(SUBJECT, text=incident.feature)  # Much relaxes, or runs out.
            yield Offer(own, price + role.price + 1.5 * aloof - 2.5 * itself)
    theirs = readings[1] if incident.pairs.other else []
    for (mine, first), (its, second) in itertools.product(readings[0], theirs):
        # Heat flows down a difference, and a spring between two things stretches by one.
        alike = mine.form is its.form and mine.unit == its.unit
        if mine.text and alike and (mine.form is not coordinate or mine.text == its.text):
            yield Offer(difference(its, mine), 1 + max(first, second))
        # A feature's unit is not told, and it may be a level that a thing rides on.
        if its.form is feature and (mine.form is slide or mine == coordinate(SUBJECT, text="z")):
            level, place = (np.ptp(incident.pairs.series(own)) for own in (its, mine))
            if 0.3 * place < level < 10 * place:
                yield Offer(difference(as_length(its), mine), 2 + second)
    yield from (Offer(command(text=own), 2.0) for own in incident.footage.scene.actuators)


def _of(incident: Incident, role: Role) -> Iterator[Offer]:
    thing, kind = role.thing, role.kind
    for word in (own for own in kind.features if own not in kind.flags):
        if word not in kind.traits or incident.feature or thing != OTHER:  # Else it splits amounts.
            yield Offer(feature(thing, text=word), 2.0 * (word in kind.traits))
    if incident.is_welded and thing == OTHER:  # It moves only as the subject does.
        return
    for word in kind.joints:
        place, rate = (hinge, hinge_rate) if word in kind.hinges else (slide, slide_rate)
        yield from (Offer(place(thing, text=word), 0.5), Offer(rate(thing, text=word), 1.0))
    if kind.movable and not role.price:
        yield Offer(speed(thing), 0.5)
    if kind.free and not role.price:
        poses = [Offer(coordinate(thing, text=own), 1.5 if own == "z" else 3.0) for own in "xyz"]
        poses += [Offer(tilt(thing), 3.0)] * kind.oriented
        yield from (o for o in poses if incident.stirs(o.expression, _STIRS[o.expression.unit]))
