"""Forces and torques: along a direction, or on a joint."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.language.expressions import Expression, Form
from truetwin.explore.discovery.language.laws import Effect, Law, Theory
from truetwin.explore.discovery.language.units import METRE, NEWTON
from truetwin.explore.discovery.offers import (
    CONDITIONS,
    EFFECTS,
    LAW,
    OTHER,
    PARTNER,
    SUBJECT,
    THEORIES,
    Incident,
    Offer,
    Onset,
)
from truetwin.explore.discovery.pairs import At, Filmed, lengths
from truetwin.explore.lab.body import CREEPING, NEAREST_M

_TIPS_WITHIN, _TIPPED, _ALIGNED, _PUSHES = 12, 0.3, 0.8, 3  # frames; a chord; a cosine; a count
_SHARES = (0.03, 0.06, 0.11, 0.15, 0.22, 0.35, 0.6)  # of a thing's weight


def _towards(one: Filmed, other: Filmed, level: bool) -> Floats:
    line_m = (other.point_m() - one.point_m()) * (1, 1, not level)
    return np.asarray(line_m / lengths(line_m).clip(NEAREST_M)[:, None])


def _heading(_: At, thing: Filmed) -> Floats:
    return np.asarray(thing.velocity / lengths(thing.velocity).clip(CREEPING)[:, None])


def _on_a_joint(at: At, thing: Filmed) -> Floats:
    def read(footage: Footage, name: str) -> Floats:
        dof = footage.scene.joints[f"{name}.{at.text}"][1]
        return np.tile(np.eye(footage.scene.model.nv)[dof], (len(footage), 1))

    return thing.along_axes(read)


_WORLD_WORDS = (
    "[along|against] the world's x axis",
    "[along|against] the world's y axis",
    "[up|down]",
)
world = [
    Form(
        own,
        (),
        "direction",
        own.upper(),
        words,
        lambda at, k=k: np.tile(np.eye(3)[k], (len(at.pairs), 1)),
    )
    for k, (own, words) in enumerate(zip("xyz", _WORLD_WORDS, strict=True))
]
axis = [
    Form(
        f"{own}_axis",
        ("thing",),
        "direction",
        f"{{0}}.axes[{k}]",
        f"[along|against] {{0}}'s {own} axis",
        lambda _, thing, k=k: thing.axes[:, k],
    )
    for k, own in enumerate("xyz")
]
towards, level_towards = (
    Form(
        "level_" * level + "towards",
        ("thing", "thing"),
        "direction",
        "{0}.towards({1}" + ", level=True" * level + ")",
        "[towards|away from] {1}" + " on the level" * level,
        lambda _, one, other, level=level: _towards(one, other, level),
    )
    for level in (False, True)
)
heading = Form(
    "heading",
    ("thing",),
    "direction",
    "{0}.heading",
    "[along|against] its motion",
    _heading,
    of_motion=True,
)
sideways = Form(
    "sideways",
    ("thing",),
    "direction",
    "np.cross(Z, {0}.heading)",
    "to the [left|right] of its motion",
    lambda at, thing: np.cross((0, 0, 1), _heading(at, thing)),
)
# What is fixed to a thing pulls on it where it is fixed.
handle = Form(
    "handle",
    ("thing", "thing"),
    "thing",
    "{1} if {1}.is_welded_to({0}) else {0}",
    "{0}",
    lambda _, it, __: it,
    local="pushed",
)
force = Effect(
    "force",
    ("thing", "direction"),
    "effect",
    "{0}.push({amount} * {1})",
    "{0} is pushed {1}",
    lambda _, thing, way: np.einsum("fi,fia->fa", way, thing.jacobian[:, :3]),
    unit=NEWTON,
)
torque = Effect(
    "torque",
    ("thing", "direction"),
    "effect",
    "{0}.twist({amount} * {1})",
    "{0} is turned about an axis that points {1}",
    lambda _, thing, way: np.einsum("fi,fia->fa", way, thing.jacobian[:, 3:]),
    unit=NEWTON * METRE,
)
thrust, turn = (
    Effect(
        name,
        ("thing",),
        "effect",
        "{0}.drive({text}, {amount})",
        f"a {word} drives {{0}}'s {{text}} [forwards|backwards]",
        _on_a_joint,
        unit=unit,
    )
    for name, word, unit in (("thrust", "force", NEWTON), ("turn", "torque", NEWTON * METRE))
)


@EFFECTS
def _forces(incident: Incident) -> Iterator[Offer]:
    if incident.feature:
        return
    kind, welded = incident.kind, incident.is_welded
    for way, price in _directions(incident):
        yield Offer(force(handle(SUBJECT, OTHER) if welded else SUBJECT, way), price)
    for own in kind.joints:
        yield Offer((turn if own in kind.hinges else thrust)(SUBJECT, text=own), 0.5)
    if kind.free and kind.oriented:
        yield Offer(torque(SUBJECT, world[2]()), 1.0)


@THEORIES
def _topplings(onset: Onset, theory: Theory) -> Iterator[Theory]:
    """No leash can follow what topples. So try a few pushes, as large as would just tip it."""
    raw, name, expected = onset.raw[onset.episode], onset.name, onset.expected
    later = min(onset.first + _TIPS_WITHIN, len(raw) - 1)
    tops = [own.poses.axes[later, raw.scene.bodies[name], 2] for own in (raw, expected)]
    if name not in raw.scene.free or math.dist(*tops) < _TIPPED:
        return
    line = (tops[0] - tops[1]) * (1, 1, 0) / math.hypot(*(tops[0] - tops[1])[:2], 1e-9)
    found = []
    for other in (own for own in raw.scene.things if own != name):
        incident = onset.incident(other, onset.first)
        offers = sorted(CONDITIONS.offered(incident), key=lambda own: own.price)
        causes = [own for own in offers if own.price < 0 and own.expression.text]
        for (way, price), cause in itertools.product(_directions(incident), causes[:1]):
            along = float(incident.series(way)[onset.first] @ line)
            steady = way.form not in (heading, sideways) and not incident.roles[1].kind.is_button
            if abs(along) > _ALIGNED and steady:
                pairs, price = incident.pairs, LAW + PARTNER + price + cause.price
                law = Law(pairs.subject, force(SUBJECT, way), pairs.other, (cause.expression,))
                zones = [(own.expression,) for own in offers if own.expression.name == "near"]
                weight_n = math.copysign(9.81 * incident.kind.settings["mass"], along)
                for zone in (*zones[:2], ()):
                    richer = replace(law, when=law.when + zone, price=price + bool(zone))
                    found.append(replace(richer, amounts=(weight_n,)))
    for law in sorted(found, key=lambda own: own.price)[:_PUSHES]:
        yield from ((*theory, replace(law, amounts=(law.amounts[0] * own,))) for own in _SHARES)


def _directions(incident: Incident) -> Iterator[tuple[Expression, float]]:
    """Things face along y, and up and down are special."""
    kind = incident.kind
    yield from ((own(), 0.0 if own is world[2] else 2.0) for own in world)
    yield heading(SUBJECT), -1.2
    if kind.free:
        yield sideways(SUBJECT), 3.0
        yield from ((own(SUBJECT), 2.5 + (own is not axis[1])) for own in axis * kind.oriented)
    for role in incident.roles[1:]:
        price = 2.2 * role.kind.free + role.price / 2
        for k in ((1,) if role.price else (0, 1, 2)) * role.kind.oriented:
            yield axis[k](role.thing), price + (0.1 if k == 1 else 1.5)
    if incident.pairs.other:
        yield from ((towards(SUBJECT, OTHER), 1.7), (level_towards(SUBJECT, OTHER), 2.2))
