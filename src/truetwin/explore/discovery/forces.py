"""Forces that might explain an onset, and details that a known force might lack."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage, Moment, first_act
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
from truetwin.explore.discovery.suspects import Incident, lone_things
from truetwin.explore.discovery.trial import WINDOW, Trial
from truetwin.explore.discovery.vocabulary import Vocabulary, split, traits_of

GRAVITY = 9.81
DISTANCE_FADES = ("exponential", "square", "linear")

_ALIGNED, _ALIKE = 0.55, 0.85  # cosines
_PROMPT, _DELAY_PRICE, _UNGATED_PRICE = 8, 4.0, 4.0  # frames; nats, twice
_FLIPS, _SIZED, _WEAKER = 5, 20, 0.35
_WEIGHTS, _HALVINGS = (3e-4, 30.0), 9
_BESIDE_M, _SPREAD = 0.1, 0.3  # of a cone: its radius at the tip, and its slope


@dataclass(frozen=True)
class Gate:
    """A law with conditions and no effect yet. They began to hold in `frame`, with `other`."""

    law: Law
    other: str
    frame: int
    price: float


def new_forces(trial: Trial, theory: Theory, onset: Onset) -> list[tuple[float, Law]]:
    """Return forces that are sized to match an onset, with their prices, the cheapest first."""
    footage, found = onset.footage, []
    weight_n = GRAVITY * trial.kinds[onset.kind].mass_kg
    alone = around(trial, onset, alone=True)
    options = [
        (gate.price + cost + 6 * (1 - cosine), gate, force)
        for gate in gates(trial.kinds, onset)
        for cost, force in _directions(
            gate.law, trial.kinds, Moment(footage, onset.name, gate.other, gate.frame)
        )
        if (cosine := _along(force, footage, onset.name, gate.other, gate.frame) @ onset.direction)
        > _ALIGNED
    ]
    for price, gate, force in sorted(options, key=lambda own: own[0])[:_SIZED]:
        law = _sized(alone, theory, replace(gate.law, effect=force), gate, onset)
        # Else it would do best to be absent.
        if max(law.values[own] for own in law.amounts) > 1.1 * _WEIGHTS[0] * weight_n:
            found.append((float(price), law))
    return found


def around(trial: Trial, onset: Onset, alone: bool) -> Trial:
    """Return the trial up to just after an onset, with or without the earlier episodes."""
    return trial.until(onset.episode, onset.plain + WINDOW // 2, alone)


def likeliest(
    trial: Trial, theory: Theory, sized: Sequence[tuple[float, Law]]
) -> list[tuple[float, Law]]:
    """Rank priced forces. Of those that do just the same, the cheapest speaks for all."""
    found: dict[float, tuple[float, Law]] = {}
    for price, law in sized:
        found.setdefault(round(trial.loss(with_law(theory, law)), 1), (price, law))
    ranked = [found[loss] for loss in sorted(found, key=lambda loss: loss + 5 * found[loss][0])]
    return [own for k, own in enumerate(ranked) if own[1] not in (law for _, law in ranked[:k])]


def gates(kinds: Vocabulary, onset: Onset) -> list[Gate]:
    """Return what may have set off an onset, the likeliest first."""
    footage, first = onset.footage, max(onset.first - 1, 1)  # A force acts a step after its cause.
    incident = Incident(footage, kinds, onset.name, first, first + min(onset.plain - first, 2))
    # The first frame is only roughly known, and a brief cause may be over by then.
    flipped = np.abs(np.diff(footage.values[: onset.plain, footage.scene.noise == 0], axis=0)) == 1
    moments = [int(own) + 1 for own in np.flatnonzero(flipped.any(axis=1))][-_FLIPS:]
    # A flag that the world set just then is a likelier cause than a delay that ended just then.
    latched = any(
        np.ptp(footage.reading(name, flag)[max(first - _PROMPT, 0) : first + 2])
        for name, thing in footage.scene.things.items()
        for flag in {*kinds[thing.kind].flags} - {*kinds[thing.kind].driven}
    )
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
            if age > _PROMPT and not latched:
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
    else:
        fade_m = max(2 * float(lengths_m[frame:].max()), 0.05)
    ratio = 1 / _share(fade, now_m / fade_m)
    if old := getattr(law.effect, "fade", ""):
        alike = "height" not in old + fade  # They fade over the same length.
        ratio = ratio * _share(old, now_m / law.values["fade"]) if alike else 1.0
    amounts = {own: law.values[own] * ratio for own in law.amounts}
    return replace(law.having({"fade": fade_m, **amounts}), effect=replace(law.effect, fade=fade))  # type: ignore[arg-type]


def _share(fade: str, lengths: float) -> float:
    shares = {"exponential": math.exp(-lengths), "square": 1 / (1 + lengths**2)}
    return max(shares.get(fade, 1 - lengths), 1e-3)


def decaying(law: Law, decay: str, seconds: float) -> Law:
    """Return a force that decays while it is on, or after."""
    return replace(law.having({"decay": seconds}), effect=replace(law.effect, decay=decay))  # type: ignore[arg-type]


def fades(law: Law) -> list[str]:
    """Return the ways in which a force may fade, the likeliest first."""
    heights = ["height", "other height"][: 1 + bool(law.other)]
    distances = list(DISTANCE_FADES) if law.other else []
    upright = isinstance(law.effect, Force) and (law.effect.frame, law.effect.axis) == ("world", 2)
    return heights + distances if upright else distances + heights[:1]


def detailed(law: Law, kinds: Vocabulary, onset: Onset) -> Iterator[Law]:
    """Yield a force with one detail added or changed."""
    force = law.effect
    if not isinstance(force, Force) or not (act := first_act(law, onset.footage)):
        return
    yield from (faded(law, own, *act) for own in fades(law) if own != force.fade)
    for decay, seconds in (("after", 0.4), ("after", 2.0), ("while", 1.0), ("while", 5.0)):
        yield decaying(law, decay, seconds)
    yield from (split(law, per, kinds) for per in traits_of(law, kinds))
    yield replace(law.lacking("steps"), timing="")
    for condition in law.when:
        yield replace(
            law.lacking(SLOT_OF.get(type(condition), "")),
            when=tuple(c for c in law.when if c != condition),
        )
    for near in (own for own in law.when if isinstance(own, Near)):
        when = tuple(Touching(own.name) if own == near else own for own in law.when)
        yield replace(law.lacking("reach"), when=tuple(dict.fromkeys(when)))
    for steps in (3, 8) * (not law.timing):
        yield replace(law.having({"steps": steps - 0.5}), timing="in a row")
    for timing in ("in all", "once") if law.when else ():
        if timing != law.timing and (law.timing or timing == "once"):
            yield replace(law.having({"steps": law.values.get("steps", 0.9)}), timing=timing)


def redirected(law: Law, kinds: Vocabulary, act: Moment) -> Iterator[Law]:
    """Yield a force along each of the other lines that lay alike at a moment."""
    force = law.effect
    assert isinstance(force, Force)
    if force.name and force.name not in act.footage.scene.things:
        return
    for _, own in sorted(_directions(law, kinds, act), key=lambda own: own[0]):
        if _along(own, *act) @ _along(force, *act) > _ALIKE:
            yield replace(law, effect=replace(own, fade=force.fade, decay=force.decay))


def _directions(law: Law, kinds: Vocabulary, act: Moment) -> Iterator[tuple[float, Force]]:
    """Yield each with its price. Things face along y, and up and down are special."""
    footage, name, other, frame = act
    things = footage.scene.things
    turned = [
        all(things[own].oriented for own in footage.names(k)) for k in (law.subject, law.other)
    ]

    def points_at_it(source: str, axis: int) -> bool:
        offset_m = footage.offset_m(name, source)[frame]
        aside_m = np.linalg.norm(np.delete(offset_m, axis))
        return bool(aside_m < _BESIDE_M + _SPREAD * abs(offset_m[axis]))

    on_a_rail = kinds[law.subject].jointed
    for sign in (1, -1):
        yield from ((0.0 if k == 2 else 2.0, Force("world", k, sign)) for k in range(3))
        for k in range(3 * turned[0]):
            yield 1.5 if on_a_rail else 2.5 if k == 1 else 3.5, Force("subject", k, sign)
        if law.other:
            loose = any(own in footage.scene.free for own in footage.names(law.other))
            for k in range(3 * turned[1]):
                price = (0.1 if k == 1 else 1.5) + 2.2 * loose + 1.5 * (not points_at_it(other, k))
                yield price, Force("other", k, sign)
            yield from ((0.7, Force("line", 0, sign)), (1.2, Force("level line", 0, sign)))
    # One thing may set off what another does, as a pedal does a blower.
    for third in lone_things(footage, kinds, name, other) if law.other else ():
        ahead = footage.offset_m(name, third)[frame, 1] > 0
        if third not in footage.scene.free and ahead and points_at_it(third, 1):
            yield 1.4, Force("other", 1, 1, name=third)


def _along(force: Force, footage: Footage, name: str, other: str, frame: int) -> Floats:
    if force.frame == "world":
        line = np.eye(3)[force.axis]
    elif force.frame in ("subject", "other"):
        source = name if force.frame == "subject" else force.name or other
        line = footage.axes[source][frame, force.axis]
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
