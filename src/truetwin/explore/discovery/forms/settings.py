"""The engine's parameters: mass, friction, joint friction and damping."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.language.laws import Effect, Law, Theory
from truetwin.explore.discovery.language.units import METRE, NEWTON, NONE, RADIAN, SECOND, Unit
from truetwin.explore.discovery.offers import (
    EFFECTS,
    LAW,
    SUBJECT,
    THEORIES,
    Incident,
    Offer,
    Onset,
)
from truetwin.explore.discovery.pairs import Filmed, lengths
from truetwin.explore.discovery.vocabulary import Kind
from truetwin.explore.lab.body import CREEPING

# All but a friction are for each kilogram.
_TRIED = {
    "friction": (0.02, 0.06, 0.15, 0.3, 0.5, 0.8, 1.4),
    "damping": (0.15, 0.7, 3.0, 12.0),
    "mass": (0.4, 2.5),
    "joint_friction": (0.1, 0.5, 2.5),
}


def _velocities(footage: Footage, name: str) -> Floats:
    """A parameter acts all through a step. A free thing's turning has no drag."""
    qvel: Floats = (footage.qvel + np.vstack([footage.qvel[1:], footage.qvel[-1:]])) / 2
    if place := footage.scene.free.get(name):
        qvel[:, place[1] + 3 : place[1] + 6] = 0
    return qvel


def _sliding(thing: Filmed) -> Floats:
    way = thing.along_axes(_velocities)
    way[:, 2:] = 0
    weight_n = thing.read(lambda own, name: own.weight_borne_n(name))
    return np.asarray(-way * (weight_n / lengths(way).clip(CREEPING))[:, None])


def _setting(name: str, setting: str, unit: Unit, series: Callable[[Filmed], Floats]) -> Effect:
    return Effect(
        name,
        ("thing",),
        "effect",
        f"{{0}}.set_{setting}({{amount}})",
        f"{{0}}'s {setting.replace('_', ' ')}",
        lambda _, thing: series(thing),
        unit=unit,
        of_motion=setting != "mass",
        setting=setting,
    )


def _rubbing(thing: Filmed) -> Floats:
    return -(thing.along_axes(_velocities) / CREEPING).clip(-1, 1)


def _dragging(thing: Filmed) -> Floats:
    return -thing.along_axes(_velocities)


# More mass is like a force against the acceleration that all but gravity and contacts give.
mass = _setting("mass", "mass", Unit.of(kg=1), lambda it: -it.along_axes(Footage.felt_per_kg))
friction = _setting("friction", "friction", NONE, _sliding)
joint_friction = _setting("joint_friction", "joint_friction", NEWTON, _rubbing)
damping = _setting("damping", "damping", NEWTON * SECOND * METRE**-1, _dragging)
hinge_friction = _setting("hinge_friction", "joint_friction", NEWTON * METRE, _rubbing)
hinge_damping = _setting(
    "hinge_damping", "damping", NEWTON * METRE * SECOND * RADIAN**-1, _dragging
)


@EFFECTS
def _settings(incident: Incident) -> Iterator[Offer]:
    yield from () if incident.feature else settings_of(incident.kind)


@THEORIES
def _other_values(onset: Onset, theory: Theory) -> Iterator[Theory]:
    """Where things tip and collide, what a parameter does is far from a straight line."""
    pairs = onset.pairs("")
    kind = pairs.kinds[pairs.subject]
    for effect, price in settings_of(kind) if not kind.hinges else ():
        law = Law(pairs.subject, effect, price=LAW + price)
        rest = tuple(own for own in theory if own.skeleton != law.skeleton)
        size = 1.0 if effect.form is friction else kind.settings["mass"]
        for value in _TRIED[law.does.setting] if len(rest) == len(theory) else ():
            yield (*rest, replace(law, amounts=(size * value,)))


def settings_of(kind: Kind) -> Iterator[Offer]:
    """Yield the parameters that a kind has."""
    yield Offer((hinge_damping if kind.hinges else damping)(SUBJECT), -1.0)
    if kind.joints:
        yield Offer((hinge_friction if kind.hinges else joint_friction)(SUBJECT), -1.5)
    elif kind.slides:
        yield Offer(friction(SUBJECT), -1.5)
    if kind.settings["mass"]:
        yield Offer(mass(SUBJECT), -3.0)
