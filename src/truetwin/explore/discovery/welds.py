"""Welds that might explain an onset: a thing keeps its place on another, against the theory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage, Moment, run_lengths
from truetwin.explore.discovery.laws import Flag, Latch, Law, Near, Theory, Touching, Weld
from truetwin.explore.discovery.onsets import Onset
from truetwin.explore.discovery.past_causes import SHARES, with_past_causes
from truetwin.explore.discovery.suspects import Incident
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import HELD

_WATCHED, _PARTNERS, _FAR_M = 12, 3, 0.3  # frames, things, and a distance that counts against one
_STEADY, _JUMP = 3.0, 6.0  # times the noise
_LEAST_NOISE_M, _LEAST_WAIT = 0.001, 8


def new_welds(theory: Theory, kinds: Vocabulary, onset: Onset) -> Iterator[Law]:
    """Yield candidates, the likeliest first."""
    raw, name, snapped = onset.raw, onset.name, False
    frames = slice(onset.first + 1, min(onset.first + _WATCHED, len(raw)))
    noise_m = _noise_m(raw, name)

    def oddness(other: str) -> float:
        offsets_m, fixed = raw.offset_m(name, other)[frames], not kinds[things[other].kind].movable
        return float(
            offsets_m.std(axis=0).max() / noise_m + np.linalg.norm(offsets_m[0]) / _FAR_M + fixed
        )

    things = raw.scene.things
    others = [own for own in things if own != name] if frames.stop > frames.start + 1 else []
    for other in sorted(others, key=oddness)[:_PARTNERS]:
        offsets_m = raw.offset_m(name, other)[frames]
        place_m = offsets_m.mean(axis=0)
        expected_m = onset.expected.offset_m(name, other)[frames]
        steady = offsets_m.std(axis=0).max() < _STEADY * noise_m
        if not steady or np.abs(expected_m - place_m).max() < _STEADY * noise_m:
            continue
        bare = Law(onset.kind, Weld(), things[other].kind)
        around_m = raw.offset_m(name, other)[max(onset.first - 3, 0) : onset.first + 2]
        leap_m = np.linalg.norm(np.diff(around_m, axis=0), axis=1).max()
        moved_m = np.linalg.norm(around_m[0] - place_m)
        if leap_m > max(_JUMP * noise_m, moved_m / 2) and name in raw.scene.free:
            if not snapped:  # A jump looks the same from whatever stands still.
                yield from _snaps(replace(bare, effect=Weld(snaps=True)), kinds, onset, other)
            snapped = True
        if moved_m < np.linalg.norm(expected_m[-1] - place_m) / 2:  # Noise can pass for a leap.
            yield from _with_latches(theory, bare)
            yield from _bonds(bare, kinds, onset, other)


def measured(law: Law, raw: Sequence[Footage], footage: Sequence[Footage]) -> Law:
    """Return a weld that snaps with the place at which things were seen, and its shift for each."""
    ranks, offsets_m = [], []
    for seen, own in zip(raw, footage, strict=True):
        joined: list[tuple[int, str, str]] = []
        for pair in own.pairs(law.subject, law.other):
            joined += [(int(k), *pair) for k in np.flatnonzero(own.acts(law, *pair))[:1]]
        for frame, name, other in joined:
            offsets_m.append(seen.offset_m(name, other)[frame : len(own)])
            rank = sum(k < frame and partner == other for k, _, partner in joined)
            ranks.append(np.full(len(offsets_m[-1]), rank))
    if not ranks:
        return law
    places_m, earlier = np.concatenate(offsets_m), np.concatenate(ranks)
    design = np.column_stack([np.ones(len(earlier)), earlier])[:, : 1 + bool(np.ptp(earlier))]
    solution = np.linalg.lstsq(design, places_m, rcond=None)[0]
    spread_m = (places_m - design @ solution).std(axis=0)
    doubts_m = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))[:, None] * spread_m
    known = {
        f"{prefix}{axis}": round(float(value), 3)
        for prefix, row, doubts in zip(("", "next_"), solution, doubts_m, strict=False)
        for axis, value, doubt in zip("xyz", row, doubts, strict=True)
        if abs(value) > 4 * doubt + _LEAST_NOISE_M
    }
    return replace(law, known=known)


def _with_latches(theory: Theory, bare: Law) -> Iterator[Law]:
    """A latch between the same two kinds is the likeliest moment, and needs no unknown."""
    for law in reversed(theory):
        if isinstance(law.effect, Latch) and {law.subject, law.other} == {bare.subject, bare.other}:
            yield Law(law.subject, Weld(law.effect), law.other)


def _snaps(bare: Law, kinds: Vocabulary, onset: Onset, other: str) -> Iterator[Law]:
    frame = min(onset.first + 1, len(onset.footage) - 1)
    before = max(onset.first - 1, 1)
    suspects = [
        *Incident(onset.footage, kinds, onset.name, frame, frame).suspects(other),
        *Incident(onset.footage, kinds, onset.name, before, before).suspects(other),
    ]
    flags = [own for own in suspects if isinstance(own.condition, Flag) and own.age <= before]
    for own in sorted(flags, key=lambda own: (own.age > 3, own.price))[:4]:
        law = own.added_to(bare)
        if own.age > 3:
            law = replace(law.having({"steps": own.age - 1.5}), timing="in a row")
        yield measured(law, [onset.raw], [onset.footage])
    reach_m = float(onset.footage.measure(Near(), onset.name, other)[before]) + 0.005
    near = replace(bare, when=(Near(),), values={"reach": reach_m})
    yield measured(near, [onset.raw], [onset.footage])


def _bonds(bare: Law, kinds: Vocabulary, onset: Onset, other: str) -> Iterator[Law]:
    """When it bonded is not seen. So assume that all that had happened was needed, then less."""
    frame = max(onset.first - 3, 1)
    suspects = Incident(onset.footage, kinds, onset.name, frame, frame).suspects(other)
    flags = [
        own
        for own in suspects
        if isinstance(own.condition, Flag)
        and own.condition.feature != HELD
        and own.condition.wanted
        and own.age <= frame
    ]
    moment = Moment(onset.footage, onset.name, other, frame)
    pulsed = with_past_causes(replace(bare, timing="in all"), kinds, moment)
    yield from (law for law in pulsed if len(law.when) > 1)
    close = [own for own in suspects if isinstance(own.condition, Near | Touching)]
    for near in sorted(close, key=lambda own: own.price)[:3]:
        for flag in (*sorted(flags, key=lambda own: own.price)[:2], None):
            law = near.added_to(flag.added_to(bare) if flag else bare)
            lasted: Floats = run_lengths(onset.footage.acts(law, onset.name, other)).astype(float)
            for share in SHARES if lasted[frame] > _LEAST_WAIT else ():
                yield replace(law.having({"steps": lasted[frame] * share}), timing="in a row")
            yield law


def _noise_m(footage: Footage, name: str) -> float:
    scene = footage.scene
    own = [k for k in scene.columns_of(name) if scene.unit(scene.columns[k]) == "m"]
    return float(scene.noise[own].max(initial=_LEAST_NOISE_M))
