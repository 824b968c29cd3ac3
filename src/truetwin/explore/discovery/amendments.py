"""Conditions that a law may lack: it was right at one moment, and is wrong at an onset."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Moment
from truetwin.explore.discovery.laws import Above, Flag, Law, Near, Theory, Who
from truetwin.explore.discovery.onsets import Onset
from truetwin.explore.discovery.suspects import STIRS, Incident, Suspect, least_change, lone_things
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import HELD

_REACHES_M = (0.03, 0.06, 0.12, 0.25)
# Of the way from where it is wrong, to where it is right. The first wins a tie, and is the safest.
_SHARES, _BARELY = (1 / 2, 1 / 6, 5 / 6), 0.03
_AROUND, _LEAST_M = (-3, 0, 3, 6), 0.02  # The first are frames.


def amended(law: Law, kinds: Vocabulary, right: Moment, onset: Onset) -> Iterator[Law]:
    """Yield the law with one more condition, where that changes what it did before the onset."""
    before = _acts_before(law, onset)
    for richer in (*_bounded(law, kinds, right, onset), *_narrower(law, kinds, right)):
        if _acts_before(richer, onset) != before:
            yield richer


def amends(law: Law, theory: Theory) -> bool:
    """Tell whether a law is one of a theory's, with more conditions."""
    return any(
        own.key == law.key and own.effect == law.effect and {*own.when} < {*law.when}
        for own in theory
    )


def _acts_before(law: Law, onset: Onset) -> set[int]:
    """Return the frames in which a law acts on the thing that strays, until that is plain."""
    pairs = (own for own in onset.footage.pairs(law.subject, law.other) if own[0] == onset.name)
    acts = (onset.footage.acts(law, *own)[: onset.plain + 1] for own in pairs)
    return {frame for own in acts for frame in np.flatnonzero(own).tolist()}


def _narrower(law: Law, kinds: Vocabulary, right: Moment) -> Iterator[Law]:
    """Yield a law with one more condition that held at a moment, at each likely reach."""
    footage, name, other, frame = right
    incident = Incident(footage, kinds, name, frame, frame)
    for partner in [other] if other else ("", *incident.partners()):
        paired = replace(law, other=partner and footage.scene.things[partner].kind)
        for suspect in incident.suspects(partner):
            if suspect.fits(law) and (partner == other or suspect.is_about_other):
                yield (richer := suspect.added_to(paired))
                least_m = suspect.values.get("reach", math.inf)
                yield from (richer.having({"reach": own}) for own in _REACHES_M if own > least_m)


def presumed_flags(law: Law, theory: Theory, kinds: Vocabulary, right: Moment) -> Iterator[Flag]:
    """Yield the flags that had changed by a moment: latches, and switches that do nothing known."""
    footage, name, other, frame = right
    used = {
        (flag.feature, footage.scene.things[flag.name].kind if flag.name else own.kind_of(flag.who))
        for own in theory
        for flag in own.when
        if isinstance(flag, Flag) and (flag.name or name) in footage.scene.things
    }
    for own in Incident(footage, kinds, name, frame, frame).flags(other):
        flag = own.condition
        assert isinstance(flag, Flag)
        kind = footage.scene.things[flag.name or {"subject": name, "other": other}[flag.who]].kind
        idle = not law.when and flag.feature != HELD and (flag.feature, kind) not in used
        likely = flag.feature not in kinds[kind].driven or (idle and flag.wanted)
        if 1 < own.age <= frame and likely and flag not in law.when:
            yield flag


def _bounded(law: Law, kinds: Vocabulary, right: Moment, onset: Onset) -> Iterator[Law]:
    """Yield it with a threshold or a reach that lies between the two moments."""
    things, frame = onset.footage.scene.things, max(onset.first - 1, 0)
    others = [
        own for name, own in onset.footage.pairs(law.subject, law.other) if name == onset.name
    ]
    if not others:
        return
    other = right.other if right.other in others else others[0]
    roles: list[tuple[Who, str, str, str]] = [("subject", "", right.name, onset.name)]
    roles += [("other", "", right.other, other)] if other else []
    thirds = lone_things(right.footage, kinds, right.name, right.other)
    roles += [("subject", own, own, own) for own in thirds if own in things]
    for who, named, then, now in roles:
        for reading in kinds[things[now].kind].readings:
            good = float(right.footage.reading(then, reading)[right.frame])
            bad, plausible = onset.footage.reading(now, reading), not named or reading not in STIRS
            if plausible and abs(good - bad[frame]) > least_change(onset.footage, now, reading):
                condition = Above(who, reading, bool(good > bad[frame]), named)
                yield from _between(law, condition, good, bad, frame)
    if other:
        good = float(right.footage.measure(Near(), right.name, right.other)[right.frame])
        bad = onset.footage.measure(Near(), onset.name, other)
        yield from _between(law, Near(), good, bad, frame) if bad[frame] > good + _LEAST_M else ()


def _between(
    law: Law, condition: Above | Near, good: float, bad: Floats, frame: int
) -> Iterator[Law]:
    """An onset's frame is only roughly known, so the values around it are tried too."""
    around = bad[np.add(frame, _AROUND).clip(0, len(bad) - 1)].tolist()
    values = [float(bad[frame] + own * (good - bad[frame])) for own in _SHARES]
    values += [own + _BARELY * (good - own) for own in around]
    slot = "reach" if isinstance(condition, Near) else "threshold"
    for value in dict.fromkeys(values):
        if (own := Suspect(condition, 0.0, 0, {slot: value})).fits(law):
            yield own.added_to(law)
