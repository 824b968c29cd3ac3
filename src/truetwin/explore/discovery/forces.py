"""Forces that might explain an onset, and details that a known force might lack."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from truetwin.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.laws import (
    SLOT_OF,
    Flag,
    Force,
    Law,
    Near,
    Theory,
    Touching,
    with_law,
)
from truetwin.explore.discovery.onsets import Onset
from truetwin.explore.discovery.suspects import Incident
from truetwin.explore.discovery.trial import WINDOW, Trial
from truetwin.explore.discovery.vocabulary import Vocabulary, split, traits_of

GRAVITY = 9.81

_ALIGNED, _ALIKE = 0.55, 0.85  # cosines
_PROMPT, _DELAY_PRICE, _UNGATED_PRICE = 8, 4.0, 4.0  # frames; nats, twice
_FLIPS, _SIZED, _WEAKER = 5, 20, 0.35
_WEIGHTS, _HALVINGS = (3e-4, 30.0), 9
_REACHES_M = (0.03, 0.06, 0.12, 0.25)


@dataclass(frozen=True)
class Gate:
    """A law with conditions and no effect yet. They began to hold in `frame`, with `other`."""

    law: Law
    other: str
    frame: int
    price: float


def new_forces(trial: Trial, theory: Theory, onset: Onset) -> list[tuple[float, Law]]:
    """Return forces that are sized to match an onset, with their prices, the likeliest first."""
    frames, footage = onset.plain + WINDOW // 2, onset.footage
    found: dict[float, tuple[float, Law]] = {}
    weight_n = GRAVITY * trial.kinds[onset.kind].mass_kg
    early, alone = (trial.until(onset.episode, frames, own) for own in (False, True))
    options = [
        (gate.price + cost + 6 * (1 - cosine), gate, force)
        for gate in gates(trial.kinds, onset)
        for cost, force in _directions(gate.law, footage)
        if (cosine := _along(force, footage, onset.name, gate.other, gate.frame) @ onset.direction)
        > _ALIGNED
    ]
    for price, gate, force in sorted(options, key=lambda own: own[0])[:_SIZED]:
        law = _sized(alone, theory, replace(gate.law, effect=force), gate, onset)
        if max(law.values[own] for own in law.amounts) < 1.1 * _WEIGHTS[0] * weight_n:
            continue  # It would do best to be absent.
        # Of those that do just the same, the cheapest speaks for all.
        found.setdefault(round(early.loss(with_law(theory, law)), 1), (float(price), law))
    ranked = [found[loss] for loss in sorted(found, key=lambda loss: loss + 5 * found[loss][0])]
    return [own for k, own in enumerate(ranked) if own[1] not in (law for _, law in ranked[:k])]


def gates(kinds: Vocabulary, onset: Onset) -> list[Gate]:
    """Return what may have set off an onset, the likeliest first."""
    footage, first = onset.footage, max(onset.first - 1, 1)  # A force acts a step after its cause.
    incident = Incident(footage, kinds, onset.name, first, first + min(onset.plain - first, 2))
    # The first frame is only roughly known, and a brief cause may be over by then.
    flipped = np.abs(np.diff(footage.values[: onset.plain, footage.scene.noise == 0], axis=0)) == 1
    moments = [int(own) + 1 for own in np.flatnonzero(flipped.any(axis=1))][-_FLIPS:]
    found = []
    for other in ("", *Incident(footage, kinds, onset.name, onset.plain, onset.plain).partners()):
        bare = Law(onset.kind, Force("world", 2, 1), other and footage.scene.things[other].kind)
        found.append(Gate(bare, other, first, _UNGATED_PRICE + bool(other)))
        flags = [
            replace(own, age=first - frame + 1)
            for frame in moments
            for own in Incident(footage, kinds, onset.name, frame, frame).flags(other)
            if own.age == 1
        ]
        rest = [own for own in incident.suspects(other) if not isinstance(own.condition, Flag)]
        # Or a cause may have come only after it, as when a thing is brought to rest at another.
        rest += [
            replace(own, age=own.age - (onset.plain - first))
            for own in Incident(footage, kinds, onset.name, onset.plain, onset.plain).suspects(
                other
            )
            if isinstance(own.condition, Near | Touching) and 2 < own.age < onset.plain - first
        ]
        for chosen in (*zip((*flags, *rest)), *itertools.product(flags, rest)):
            law, age = bare, min(own.age for own in chosen)
            for own in chosen:
                law = own.added_to(law)
            price = sum(max(own.price, 0.5) if own in rest else own.price for own in chosen)
            price += 2 * (bool(other) and not any(own.is_about_other for own in chosen))
            frame = min(max(first - age + 1, 1), len(footage) - 1)
            found.append(Gate(law, other, frame, price + min(max(age - _PROMPT, 0) / 5, 3)))
            if age > _PROMPT:
                timed = replace(law.having({"steps": age - 0.5}), timing="in a row")
                found.append(Gate(timed, other, first, price + _DELAY_PRICE))
    return sorted(found, key=lambda own: own.price)


def faded(law: Law, fade: str, footage: Footage, name: str, other: str, frame: int) -> Law:
    """Return a force that fades over the distances that were seen, and is the same in `frame`."""
    if "height" in fade:
        lengths_m = footage.point_m(other if "other" in fade else name)[:, 2]
    else:
        lengths_m = footage.measure(Near(), name, other)
    now_m = float(lengths_m[frame])
    if fade in ("exponential", "square"):
        fade_m = max(now_m, 0.02)
        share = (
            math.exp(-now_m / fade_m) if fade == "exponential" else 1 / (1 + (now_m / fade_m) ** 2)
        )
    else:
        fade_m = max(2 * float(lengths_m[frame:].max()), 0.05)
        share = 1 - now_m / fade_m
    amounts = (
        {}
        if getattr(law.effect, "fade", "")
        else {own: law.values[own] / share for own in law.amounts}
    )
    return replace(law.having({"fade": fade_m, **amounts}), effect=replace(law.effect, fade=fade))  # type: ignore[arg-type]


def decaying(law: Law, decay: str, seconds: float) -> Law:
    """Return a force that decays while it is on, or after."""
    return replace(law.having({"decay": seconds}), effect=replace(law.effect, decay=decay))  # type: ignore[arg-type]


def fades(law: Law) -> list[str]:
    """Return the ways in which a force may fade, the likeliest first."""
    heights = ["height", "other height"][: 1 + bool(law.other)]
    distances = ["exponential", "square", "linear"] * bool(law.other)
    upright = isinstance(law.effect, Force) and (law.effect.frame, law.effect.axis) == ("world", 2)
    return heights + distances if upright else distances + heights[:1]


def first_act(law: Law, footage: Footage) -> tuple[str, str, int] | None:
    """Return the two things between which a law first acts, and the frame."""
    acts = [
        (int(frames[0]), float(footage.measure(Near(), *pair)[frames[0]]) if pair[1] else 0, pair)
        for pair in footage.pairs(law.subject, law.other)
        if len(frames := np.flatnonzero(footage.acts(law, *pair)))
    ]
    frame, _, pair = min(acts, key=lambda own: own[:2], default=(0, 0, None))
    return pair and (*pair, frame)


def detailed(law: Law, kinds: Vocabulary, onset: Onset) -> Iterator[Law]:
    """Yield a force with one detail added or changed."""
    force, footage = law.effect, onset.footage
    if not isinstance(force, Force) or not (act := first_act(law, footage)):
        return
    yield from (faded(law, own, footage, *act) for own in fades(law) if own != force.fade)
    for decay, seconds in (("after", 0.4), ("after", 2.0), ("while", 1.0), ("while", 5.0)):
        yield decaying(law, decay, seconds)
    present = _along(force, footage, *act)
    for _, own in _directions(law, footage):
        if _along(own, footage, *act) @ present > _ALIKE:
            yield replace(law, effect=replace(own, fade=force.fade, decay=force.decay))
    yield from (split(law, per, kinds) for per in traits_of(law, kinds))
    yield replace(law.lacking("steps"), timing="")
    for condition in law.when:
        yield replace(
            law.lacking(SLOT_OF.get(type(condition), "")),
            when=tuple(c for c in law.when if c != condition),
        )
    for steps in (3, 8) * (not law.timing):
        yield replace(law.having({"steps": steps - 0.5}), timing="in a row")


def narrower(law: Law, kinds: Vocabulary, footage: Footage) -> Iterator[Law]:
    """Yield a law with one more condition that held when it first acted, at each likely reach."""
    if not (act := first_act(law, footage)):
        return
    name, other, frame = act
    incident = Incident(footage, kinds, name, frame, frame)
    for partner in [other] if other else ("", *incident.partners()):
        paired = replace(law, other=partner and footage.scene.things[partner].kind)
        for suspect in incident.suspects(partner):
            if suspect.fits(law) and (partner == other or suspect.is_about_other):
                yield (richer := suspect.added_to(paired))
                least_m = suspect.values.get("reach", math.inf)
                yield from (richer.having({"reach": own}) for own in _REACHES_M if own > least_m)


def latched(law: Law, kinds: Vocabulary, footage: Footage) -> Iterator[Flag]:
    """Yield the flags that the world itself had changed by the time that a law first acted."""
    if not (act := first_act(law, footage)):
        return
    name, other, frame = act
    for own in Incident(footage, kinds, name, frame, frame).flags(other):
        flag = own.condition
        assert isinstance(flag, Flag)
        thing = flag.name or {"subject": name, "other": other}[flag.who]
        driven = flag.feature in kinds[footage.scene.things[thing].kind].driven
        if 1 < own.age <= frame and not driven and flag not in law.when:
            yield flag


def _directions(law: Law, footage: Footage) -> Iterator[tuple[float, Force]]:
    """Yield each with its price. Things face along y, and up and down are special."""
    things = footage.scene.things
    turned = [
        all(things[own].oriented for own in footage.names(k)) for k in (law.subject, law.other)
    ]
    for sign in (1, -1):
        yield from ((0.0 if k == 2 else 2.0, Force("world", k, sign)) for k in range(3))
        for k in range(3 * turned[0]):
            yield 2.5 if k == 1 else 3.5, Force("subject", k, sign)
        if law.other:
            loose = any(own in footage.scene.free for own in footage.names(law.other))
            for k in range(3 * turned[1]):
                yield (0.1 if k == 1 else 1.5) + 2.2 * loose, Force("other", k, sign)
            yield from ((0.7, Force("line", 0, sign)), (1.2, Force("level line", 0, sign)))


def _along(force: Force, footage: Footage, name: str, other: str, frame: int) -> Floats:
    if force.frame == "world":
        line = np.eye(3)[force.axis]
    elif force.frame in ("subject", "other"):
        line = footage.axes[name if force.frame == "subject" else other][frame, force.axis]
    else:
        line = footage.point_m(name)[frame] - footage.point_m(other)[frame]
        line[2] *= force.frame == "line"
    return np.asarray(force.sign * line / max(np.linalg.norm(line), 1e-9))


def _sized(trial: Trial, theory: Theory, law: Law, gate: Gate, onset: Onset) -> Law:
    """Bisect for the force that takes the thing as far as it went."""
    footage, frames = onset.footage, slice(onset.plain - 2, trial.frames[onset.episode])
    went_m = (onset.raw.centres_m[onset.name][frames] @ onset.direction).mean()
    low, high = np.log(np.multiply(_WEIGHTS, GRAVITY * trial.kinds[law.subject].mass_kg))

    def of_size(logarithm: float) -> Law:
        own = law.having({"amount": math.exp(logarithm)})
        if gate.other and not law.when:  # What is always on must be felt only from close by.
            own = faded(own, "square", footage, onset.name, gate.other, gate.frame)
        if not (per := next((t for t in traits_of(law, trial.kinds) if t[0] == "other"), None)):
            return own
        # Sources that look different may have been on before, and too weak to show.
        slot = f"amount:{footage.reading(gate.other, per[1])[0]}"
        weak = split(own.having({"amount": own.values["amount"] * _WEAKER}), per, trial.kinds)
        return weak.having({slot: own.values["amount"]})

    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        predicted = trial.predicted(with_law(theory, of_size(middle)), onset.episode)[frames]
        short = np.isfinite(predicted).all() and (
            (Footage(footage.scene, predicted).centres_m[onset.name] @ onset.direction).mean()
            < went_m
        )
        low, high = (middle, high) if short else (low, middle)
    return of_size(high)
