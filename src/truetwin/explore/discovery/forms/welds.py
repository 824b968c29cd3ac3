"""Welds: against the theory, a thing keeps its place on another, or jumps to one, or leaves it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.forms.clocks import age, all_of, passed, total
from truetwin.explore.discovery.forms.flags import off, on
from truetwin.explore.discovery.language.expressions import Constant, Expression, Form
from truetwin.explore.discovery.language.laws import Effect, Law, Theory, swapped
from truetwin.explore.discovery.language.units import METRE
from truetwin.explore.discovery.offers import (
    CONDITIONS,
    LAW,
    NUMBER,
    OTHER,
    SUBJECT,
    THEORIES,
    Incident,
    Offer,
    Onset,
)
from truetwin.explore.lab.scene import HELD

_WATCHED, _PARTNERS, _FAR_M = 12, 3, 0.3  # frames, things, and a distance that counts against one
_STEADY, _JUMP = 3.0, 6.0  # times the noise
_LEAST_NOISE_M, _PROMPT, _LEAST_WAIT = 0.001, 3, 8  # The last two are in frames.
_SHARES = (0.5, 0.85)  # of the time for which a cause held, that it may have needed


def _effect(name: str, code: str, words: str, lengths: int = 0) -> Effect:
    takes = ("thing", "thing", *["number"] * lengths)
    return Effect(name, takes, "effect", code, words, lambda *_: None, has_amount=False)  # type: ignore[arg-type]


length = Form(
    "length",
    (),
    "number",
    "{value}",
    "{value} m",
    lambda at: at.value,
    unit=METRE,
    constant=Constant("place", "known", unit=METRE),
)
_LOOSE = "if not {0}.is_joined_to({1}):\n"
weld = _effect("weld", _LOOSE + "    {0}.weld_to({1})", "{0} is welded to {1}")
part = _effect("part", "{0}.part_from({1})", "{0} parts from {1}")
snap = _effect(
    "snap",
    _LOOSE + "    earlier = sum(own.is_welded_to({1}) for own in self.things({0}.kind))\n"
    "    place = np.array([{2}, {3}, {4}])\n"
    "    place += earlier * np.array([{5}, {6}, {7}])\n"
    "    {0}.weld_to({1}, place)",
    "{0} snaps to {1}",
    lengths=6,
)


@THEORIES
def _welds(onset: Onset, theory: Theory) -> Iterator[Theory]:
    raw, name, snapped = onset.raw[onset.episode], onset.name, False
    scene, frames = raw.scene, slice(onset.first + 1, min(onset.first + _WATCHED, len(raw)))
    lengths = [k for k in scene.columns_of(name) if scene.unit(scene.columns[k]) == "m"]
    noise_m = float(scene.noise[lengths].max(initial=_LEAST_NOISE_M))
    for law in (own for own in theory if own.effect.form is snap):
        if law.subject == scene.things[name].kind:
            yield swapped(theory, law, _measured(law, onset))

    def oddness(other: str) -> float:
        offsets_m, fixed = raw.offset_m(name, other)[frames], not scene.columns_of(other)
        spread_m = offsets_m.std(axis=0).max()
        return float(spread_m / noise_m + np.linalg.norm(offsets_m[0]) / _FAR_M + fixed)

    others = [own for own in scene.things if own != name] if frames.stop > frames.start + 1 else []
    for other in sorted(others, key=oddness)[:_PARTNERS]:
        bare = Law(
            scene.things[name].kind, weld(SUBJECT, OTHER), scene.things[other].kind, price=LAW
        )
        incident = onset.incident(other, max(onset.first - _PROMPT, 1))
        offsets_m, expected_m = (own.offset_m(name, other)[frames] for own in (raw, onset.expected))
        place_m = offsets_m.mean(axis=0)
        steady = offsets_m.std(axis=0).max() < _STEADY * noise_m
        if steady and np.abs(expected_m - place_m).max() < _STEADY * noise_m:
            continue
        if frozenset((name, other)) in incident.footage.welded:
            parted = replace(bare, effect=part(SUBJECT, OTHER))
            yield from ((*theory, own) for own in _prompt(parted, onset, other))
        if not steady:
            continue
        around_m = raw.offset_m(name, other)[max(onset.first - 3, 0) : onset.first + 2]
        leap_m = np.linalg.norm(np.diff(around_m, axis=0), axis=1).max()
        moved_m = np.linalg.norm(around_m[0] - place_m)
        if leap_m > max(_JUMP * noise_m, moved_m / 2) and name in scene.free:
            # A jump looks the same from whatever stands still.
            for law in () if snapped else _prompt(bare, onset, other):
                yield (*theory, _measured(law, onset))
            snapped = True
        if moved_m < np.linalg.norm(expected_m[-1] - place_m) / 2:  # Noise can pass for a leap.
            # A latch between the same two kinds is the likeliest moment, and needs no unknown.
            for law in (own for own in theory[::-1] if own.feature and not own.does.has_amount):
                if {law.subject, law.other} == {bare.subject, bare.other}:
                    richer = replace(law, also=bare.effect, price=law.price + NUMBER)
                    yield swapped(theory, law, richer)
                    bare = replace(bare, price=3 * LAW)
            yield from ((*theory, own) for own in _bonds(bare, incident))


def _prompt(bare: Law, onset: Onset, other: str) -> Iterator[Law]:
    """Yield it under each of the conditions that came to hold last before the onset."""
    incident = onset.incident(other, min(onset.first + 1, len(onset.expected) - 1))
    step_s, found = onset.expected.times_s[1], []
    offers = [
        *CONDITIONS.offered(incident),
        *CONDITIONS.offered(onset.incident(other, max(onset.first - 1, 1))),
    ]
    for condition, price in dict.fromkeys(offers):
        frames = incident.series(age(condition))[incident.first] / step_s
        if 0 < frames < incident.first - 0.5:
            late = frames > _PROMPT + 0.5
            when = passed(age(condition), value=(frames - 1.5) * step_s) if late else condition
            price = max(price, 0.5) + 2 if condition.form not in (on, off) else price
            found.append(replace(bare, when=(when,), price=LAW + price + 4 * late))
    yield from sorted(found, key=lambda own: own.price)[:5]


def _bonds(bare: Law, incident: Incident) -> Iterator[Law]:
    """When it bonded is not seen. So assume that all that had happened was needed, then less."""
    offers = sorted(CONDITIONS.offered(incident), key=lambda own: own.price)
    begun = [own for own in offers if own.expression.form is on and own.expression.text != HELD]
    flags = [own for own in begun if not incident.series(own.expression)[0]][:2]
    meetings = [own for own in offers if {SUBJECT, OTHER} <= set(own.expression.walk())][:3]
    step_s = float(incident.pairs.steps_s[1])
    for chosen in ((*flag, meeting) for meeting in meetings for flag in (*zip(flags), ())):
        when = tuple(own.expression for own in chosen)
        law = replace(bare, when=when, price=bare.price + sum(_price(own) for own in chosen))
        clock = age if incident.series(all_of(when))[incident.first] else total
        time_s = float(incident.series(clock(all_of(when)))[incident.first])
        for share in _SHARES if time_s > _LEAST_WAIT * step_s else ():
            waited = passed(clock(all_of(when)), value=share * time_s)
            # Too short a wait would fail later, and too long a one costs only time.
            yield replace(law, when=(*when * (clock is total), waited), price=law.price - 0.5)
        yield law


def _price(offer: Offer) -> float:
    """A flag that had been set by then is presumed to matter."""
    return -2.0 if offer.expression.form is on else max(offer.price, 0.0)


def _measured(law: Law, onset: Onset) -> Law:
    """Return a weld that snaps to where things were seen, with its shift for each that joins."""
    pairs, ranks, offsets_m = onset.pairs(law.other), [], []
    gate = pairs.gate(law.when)
    joined = {own: int(gate[at].argmax()) for own, at in pairs.slices.items() if gate[at].any()}
    for member, frame in joined.items():
        offsets_m.append(onset.raw[member.episode].offset_m(*member[1:])[frame:])
        rank = sum(k < frame and own[::2] == member[::2] for own, k in joined.items())
        ranks.append(np.full(len(offsets_m[-1]), rank))
    found = np.zeros((2, 3))
    if ranks:
        places_m, earlier = np.concatenate(offsets_m), np.concatenate(ranks)
        design = np.column_stack([np.ones(len(earlier)), earlier])[:, : 1 + bool(np.ptp(earlier))]
        solution = np.linalg.lstsq(design, places_m, rcond=None)[0]
        spread_m = (places_m - design @ solution).std(axis=0)
        doubts_m = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))[:, None] * spread_m
        found[: len(solution)] = solution * (abs(solution) > 4 * doubts_m + _LEAST_NOISE_M)
    return replace(law, effect=snapping(found.round(3).ravel().tolist()))


def snapping(lengths_m: list[float]) -> Expression:
    """Return a snap to a place on the other thing, and then the shift for each earlier one."""
    return snap(SUBJECT, OTHER, *(length(value=own + 0.0) for own in lengths_m))
