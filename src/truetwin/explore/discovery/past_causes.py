"""Causes that are over by the time that their effect shows: a switch's pulse, or a visit."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.footage import Footage, Moment
from truetwin.explore.discovery.laws import Flag, Law, Near, Touching
from truetwin.explore.discovery.suspects import Incident, Suspect
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import HELD

SHARES = (0.5, 0.85)  # of the time for which a cause held, that it may have needed

_VISITS_M, _STAYS_M, _LEAVES_M = 0.1, 0.01, 0.04
_LEAST_STEPS, _LATEST = 3, 4


def with_past_causes(bare: Law, kinds: Vocabulary, moment: Moment) -> Iterator[Law]:
    """Yield a timed law with conditions that had held before a moment, and had ended by then.

    The fullest come first. If the moment has no other thing, any may be the other.
    """
    footage, name, partner, frame = moment
    for end in _endings(footage, kinds, name, frame):
        incident = Incident(footage, kinds, name, end, end)
        for other in [partner] if partner else (*incident.partners(), ""):
            paired = replace(bare, other=other and footage.scene.things[other].kind)
            begun = [own for own in incident.suspects(other) if own.age <= end]
            begun.sort(key=lambda own: own.price)
            flags = [own for own in begun if _is_switched_on(own)][:1]
            close = [own for own in begun if _is_its_own_meeting(own)][:1]
            for chosen in (*itertools.product(close, flags), *zip(close if other else flags)):
                law = paired
                for own in chosen:
                    law = own.added_to(law)
                held = footage.acts(replace(law, timing=""), name, other)[: frame + 1]
                if not held[-1] and held.sum() >= _LEAST_STEPS:
                    yield from (law.having({"steps": float(held.sum()) * own}) for own in SHARES)


def _is_switched_on(suspect: Suspect) -> bool:
    own = suspect.condition
    return isinstance(own, Flag) and own.wanted and own.feature != HELD


def _is_its_own_meeting(suspect: Suspect) -> bool:
    own = suspect.condition
    return isinstance(own, Near | Touching) and not own.name and suspect.price < 1.5


def _endings(footage: Footage, kinds: Vocabulary, name: str, frame: int) -> list[int]:
    """Return the last frames of the latest few pulses and visits."""
    scene, ends = footage.scene, set[int]()
    for other, thing in scene.things.items():
        kind = kinds[thing.kind]
        for flag in (own for own in kind.flags if own in kind.driven and own != HELD):
            series = footage.reading(other, flag)[: frame + 1]
            ends.update(np.flatnonzero(np.diff(series) < 0).tolist())
        if other != name:
            nears = (Near("", site) for site in (*kind.sites, ""))
            gaps_m = min((footage.measure(own, name, other)[: frame + 1] for own in nears), key=min)
            if (least_m := gaps_m.min()) < min(_VISITS_M, min(gaps_m[[0, -1]]) - _LEAVES_M):
                ends.add(int(np.flatnonzero(gaps_m < least_m + _STAYS_M)[-1]) - 1)
    return sorted(ends, reverse=True)[:_LATEST]
