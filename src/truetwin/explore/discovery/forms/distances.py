"""How far apart two things are, and the condition that they are near."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.language.expressions import Constant, Expression, Form
from truetwin.explore.discovery.language.units import METRE
from truetwin.explore.discovery.offers import (
    CONDITIONS,
    OTHER,
    QUANTITIES,
    SUBJECT,
    Incident,
    Offer,
    Role,
)
from truetwin.explore.discovery.pairs import At, Filmed, lengths

FAR_M = 10.0
_CLOSE_M, _CLOSEST_M, _USUAL_REACH_M, _CARRIED_M = 0.15, 0.012, 0.03, 0.02
_CROSSING, _THIRD, _NEAREST = 2.5, 3.5, 3  # two prices, and a count


def _aside(_: At, point_m: Floats, thing: Filmed) -> Floats:
    aside_m, ahead_m, _ = np.einsum("fij,fj->if", thing.axes, point_m - thing.point_m())
    return np.where(ahead_m > 0, np.abs(aside_m), FAR_M)


def _nearest(at: At, point_m: Floats) -> Floats:
    found = np.full(len(point_m), FAR_M)
    for member, part in at.pairs.slices.items():
        footage = at.pairs.footage[member.episode]
        for name in footage.names(at.text):
            found[part] = np.minimum(
                found[part], lengths((point_m[part] - footage.point_m(name))[:, :2])
            )
    return found


origin = Form(
    "origin",
    ("thing",),
    "point",
    "{0}.position_m",
    "{0}",
    lambda _, it: it.point_m(),
    of_motion=True,
)
site = Form(
    "site",
    ("thing",),
    "point",
    "{0}.site_m({text})",
    "{0}'s {text}",
    lambda at, it: it.point_m(at.text),
    of_motion=True,
)
distance = Form(
    "distance",
    ("point", "point"),
    "number",
    "math.dist({0}, {1})",
    "the distance from {0} to {1}",
    lambda _, here, there: lengths(here - there),
    unit=METRE,
)
level_distance = Form(
    "level_distance",
    ("point", "point"),
    "number",
    "math.dist({0}[:2], {1}[:2])",
    "the level distance from {0} to {1}",
    lambda _, here, there: lengths((here - there)[:, :2]),
    unit=METRE,
)
aside = Form(
    "aside",
    ("point", "thing"),
    "number",
    f"abs(own[0]) if (own := {{1}}.axes @ ({{0}} - {{1}}.position_m))[1] > 0 else {FAR_M:g}",
    "the distance of {0} from the line along which {1} faces",
    _aside,
    unit=METRE,
    local="aside_m",
)
nearest = Form(
    "nearest",
    ("point",),
    "number",
    "min(own.distance_m({0}, level=True) for own in self.things({text}) or [{subject}])",
    "the level distance from {0} to the nearest {text}",
    _nearest,
    unit=METRE,
    local="nearest_m",
)
far = Form(
    "far",
    ("number",),
    "truth",
    "{0} > {value}",
    "{0} is long",
    lambda at, distance_m: distance_m > at.value,
    constant=Constant("reach", "scale", smooth=False),
)
near = Form(
    "near",
    ("number",),
    "truth",
    "{0} < {value}",
    "{0} is short",
    lambda at, distance_m: distance_m < at.value,
    constant=Constant("reach", "scale", smooth=False),
)


@QUANTITIES
def _distances(incident: Incident) -> Iterator[Offer]:
    if incident.pairs.other and not incident.is_welded:
        found = sorted(_measures(incident, incident.roles[0]), key=lambda own: own.price)
        found = [o for o in found if o[0].form is not aside and incident.stirs(o.expression, 1.0)]
        found.sort(key=lambda own: round(float(incident.during(own.expression).mean()) / _CLOSE_M))
        yield from (Offer(own, 0.5 + 2 * price) for own, price in found[: _NEAREST + 1])


@CONDITIONS
def _nearness(incident: Incident) -> Iterator[Offer]:
    for role in incident.roles if incident.pairs.other else ():
        kinds = role.kind, incident.roles[1].kind
        # Two fixed things are near in all of an episode or none, and would only stand for that.
        if role.thing != OTHER and any(len(own.names) > 1 or own.movable for own in kinds):
            found = (_near(incident, *own) for own in _measures(incident, role))
            for own, price in sorted(filter(None, found), key=lambda own: own.price)[:_NEAREST]:
                if not role.price or not incident.series(own).all():
                    yield Offer(own, max(price, -1) + _THIRD if role.price else price)


@CONDITIONS
def _absences(incident: Incident) -> Iterator[Offer]:
    """What runs may do harm while nothing is there to catch it."""
    pairs, kind = incident.pairs, incident.kind
    for name, other in () if pairs.other else pairs.kinds.items():
        if other.free and name != pairs.subject and all(own.names(name) for own in pairs.footage):
            for point in [site(SUBJECT, text=own) for own in kind.sites] or [origin(SUBJECT)]:
                gap = nearest(point, text=name)
                least_m, here_m = pairs.series(gap).min(), incident.during(gap).min()
                if here_m > least_m + 2 * _CARRIED_M and least_m < _CLOSE_M:
                    yield Offer(
                        far(gap, value=math.sqrt(max(least_m, _CLOSEST_M) * here_m)), _THIRD
                    )


def _measures(incident: Incident, role: Role) -> Iterator[Offer]:
    """An author names a site for a reason, so beside one an origin costs a little."""
    here, there = (
        [
            *(Offer(site(own.thing, text=name), 0.0) for name in own.kind.sites),
            Offer(origin(own.thing), 0.1 * bool(own.kind.sites)),
        ]
        for own in (role, incident.roles[1])
    )
    for (one, first), (other, second) in itertools.product(here, there):
        yield Offer(distance(one, other), first + second)
        yield Offer(level_distance(one, other), first + second + 0.5)
    for one, first in here:
        # What is right at a point is as much behind it as in front.
        if incident.during(level_distance(one, origin(OTHER))).mean() > 2 * _CLOSEST_M:
            yield Offer(aside(one, OTHER), first + 1.5)


def _near(incident: Incident, measure: Expression, price: float) -> Offer | None:
    series, first = incident.series(measure), incident.first
    far_m = float(np.quantile(incident.during(measure), 0.8))
    if not far_m < _CLOSE_M * (1 if measure.form is aside else 4):
        # A visit that is over may have left a mark.
        far_m, first = float(series[: first + 1].min()), int(series[: first + 1].argmin())
        if not far_m < min(_CLOSE_M, series[0] - 2 * _CARRIED_M):
            return None
    before_m, now_m, reach_m = series[max(first - 1, 0)], series[first], 1.3 * far_m
    if crossing := before_m > now_m + _CLOSEST_M / 4:
        reach_m = (before_m + now_m) / 2
    brought = series[0] > 2 * far_m + _CARRIED_M
    price += math.log(max(far_m, _CLOSEST_M) / _CLOSE_M) + _CROSSING * (crossing or not brought)
    return Offer(near(measure, value=max(reach_m, _CLOSEST_M), spread=_USUAL_REACH_M), price)
