"""Fit a theory of motion, with leaps along the valleys that a descent cannot follow."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from truetwin.explore.discovery import forces, settings
from truetwin.explore.discovery.laws import (
    STEPWISE,
    Force,
    Law,
    Setting,
    Theory,
    moves_things,
    releases,
    with_law,
)
from truetwin.explore.discovery.trial import Trial, scaled

ITERATIONS, GLANCE = 12, 3  # of a descent: to fit, and to compare starts

_DRAGS_PER_S, _BOOSTS, _SCALES = (0.1, 0.5, 2.0, 6.0), (1.0, 1.3, 1.8, 2.6), (0.1, 0.33, 3.0)
_FRICTIONS = (0.02, 0.1, 0.35)
_EASED, _THICK_DRAGS_PER_S = 0.02, (0.5, 2.0, 6.0, 15.0, 40.0)
_FRICTION_PRICE = 15.0  # nats
_LEAPS = (-1.2, -0.6, 0.6, 1.2)  # logarithms
_SHIFTS = (-0.7, -0.3, -0.12, -0.04, 0.04, 0.12, 0.3, 0.7)


def joined(trial: Trial, bases: Sequence[Theory], law: Law) -> Theory:
    """Add a law to the best of some theories of one form, and fit them together."""
    starts = (settings.with_presumptions(with_law(own, law), trial.kinds) for own in bases)
    richer = min(starts, key=trial.loss)
    if isinstance(law.effect, Force):
        richer = min((richer, *_with_drags(trial, richer, law)), key=trial.loss)
    if releases(law):
        richer = _eased(trial, richer, law)
    if law in resistances(trial, bases[0], law.subject):
        options = (trial.fitted(own, GLANCE) for own in resisted(trial, bases[0], law))
        richer = min((richer, *options), key=trial.loss)
    if isinstance(law.effect, Force) and (friction := _overcome(trial, richer, law)):
        richer = trial.fitted(richer, GLANCE)
        if trial.left(richer) > _FRICTION_PRICE:
            richer = _with_best_friction(trial, richer, friction)
    richer = trial.fitted(richer, ITERATIONS)
    moved = _scanned(trial, richer, law)
    return richer if moved is richer else trial.fitted(moved, ITERATIONS)


def settled(trial: Trial, theory: Theory) -> Theory:
    """Fit all values thoroughly."""
    theory = trial.fitted(_scanned(trial, theory), ITERATIONS)
    for law in theory:
        rubs = law in resistances(trial, theory, law.subject) and law.effect != Setting("damping")
        if rubs and (best := _with_best_friction(trial, theory, law)) is not theory:
            theory = trial.fitted(best, ITERATIONS)
    for law in filter(releases, theory) if trial.left(theory) > _FRICTION_PRICE else ():
        theory = min(theory, _eased(trial, theory, law), key=trial.loss)
    return _rescaled(trial, theory)


def resistances(trial: Trial, theory: Theory, subject: str) -> list[Law]:
    """Return the parameters that work against a sideways push on a kind, if it has one."""
    kind, effects = trial.kinds[subject], (own.effect for own in theory if own.subject == subject)
    if not any(isinstance(own, Force) and (own.frame, own.axis) != ("world", 2) for own in effects):
        return []
    usuals = {
        Setting("friction"): kind.friction * (not kind.jointed),
        Setting("joint_friction"): kind.mass_kg * 0.01 * kind.jointed,
        Setting("damping"): kind.damping,
    }
    return [Law(subject, own, values={"amount": value}) for own, value in usuals.items() if value]


def _overcome(trial: Trial, theory: Theory, force: Law) -> Law | None:
    """Return the friction that a force must overcome, if it is strong enough to slide a thing."""
    kind, sliding = trial.kinds[force.subject], Law(force.subject, Setting("friction"))
    strong = (
        max(force.values[own] for own in force.amounts)
        > 0.8 * kind.friction * kind.mass_kg * forces.GRAVITY
    )
    found = (own for own in resistances(trial, theory, force.subject) if own == sliding)
    uneven = any(own.key == sliding.key and own != sliding for own in theory)
    return next(found, None) if (strong or sliding in theory) and not uneven else None


def _with_best_friction(trial: Trial, theory: Theory, friction: Law) -> Theory:
    """The scene's own value is tried too, and is preferred."""

    def cost(own: Theory) -> float:
        return trial.loss(own) + _FRICTION_PRICE * (friction in own)

    options = list(resisted(trial, theory, friction))
    if friction in theory and friction.effect == Setting("friction"):
        options.append(with_scenes_friction(trial, theory, friction))
    best = min((trial.fitted(own, GLANCE) for own in options), key=cost)
    return best if cost(best) < cost(theory) - 3 else theory


def with_scenes_friction(trial: Trial, theory: Theory, friction: Law) -> Theory:
    """Drop a friction, and change the pushes to make up for it."""
    (usual,) = resisted(trial, theory, friction, [trial.kinds[friction.subject].friction])
    return tuple(own for own in usual if own != friction)


def resisted(
    trial: Trial, theory: Theory, law: Law, frictions: Sequence[float] = _FRICTIONS
) -> Iterator[Theory]:
    """A strong push against much resistance begins like a weak one against little."""
    kind = trial.kinds[law.subject]
    known = {own.key: own.values[own.amounts[0]] for own in theory if own.amounts}
    weight_n = forces.GRAVITY * known.get((Setting("mass"), law.subject), kind.mass_kg)
    if law.effect == Setting("damping"):
        changes = [(known.get(law.key, kind.damping) * own, own, 0.0) for own in _SCALES]
    elif law.effect == Setting("friction"):
        now = known.get(law.key, kind.friction)
        changes = [(own, 1.0, (own - now) * weight_n) for own in frictions]
    else:
        now = known.get(law.key, kind.joint_friction)
        frictions_n = (own * weight_n for own in settings.JOINT_FRICTION_WEIGHTS)
        changes = [(own, 1.0, own - now) for own in frictions_n]
    pushes = [own for own in theory if isinstance(own.effect, Force) and own.subject == law.subject]
    for value, factor, more_n in changes:
        changed = with_law(theory, law.having({"amount": value}))
        for push in pushes:
            sizes = {own: push.values[own] for own in push.amounts}
            sizes = {own: max(factor * size + more_n, size / 200) for own, size in sizes.items()}
            if more_n and getattr(push.effect, "decay", "") == "while":  # It must fall as fast.
                growth = max(sizes.values()) / max(push.values[own] for own in push.amounts)
                sizes["decay"] = push.values["decay"] * growth
            changed = with_law(changed, push.having(sizes))
        yield changed


def _with_drags(trial: Trial, theory: Theory, force: Law) -> Iterator[Theory]:
    """A stronger force against more drag begins alike, and a descent cannot tell which."""
    laws = {law.key: law for law in theory}
    force, drag = laws[force.key], laws.get((Setting("damping"), force.subject))
    if drag is None:
        return
    for rate, boost in itertools.product(_DRAGS_PER_S, _BOOSTS):
        damping = dict.fromkeys(drag.amounts, rate * trial.kinds[force.subject].mass_kg)
        amounts = {slot: boost * force.values[slot] for slot in force.amounts}
        yield with_law(with_law(theory, drag.having(damping)), force.having(amounts))


def _eased(trial: Trial, theory: Theory, friction: Law) -> Theory:
    """Try a friction that gives way almost wholly, against each likely drag.

    One that gives way just enough moves a thing alike, but that would be a coincidence.
    """
    kind, drag = trial.kinds[friction.subject], Law(friction.subject, Setting("damping"))
    if friction.values["amount"] > friction.values["usual"]:
        return theory
    eased = with_law(theory, friction.having({"amount": _EASED * friction.values["usual"]}))
    if drag in theory and not kind.damping:
        drags = (drag.having({"amount": own * kind.mass_kg}) for own in _THICK_DRAGS_PER_S)
        eased = min((with_law(eased, own) for own in drags), key=trial.loss)
    for _ in range(2):
        eased = _scanned(trial, trial.fitted(eased, GLANCE), friction)
    theory = trial.fitted(theory, GLANCE)
    return eased if trial.loss(eased) < trial.loss(theory) + _FRICTION_PRICE else theory


def _rescaled(trial: Trial, theory: Theory) -> Theory:
    """Scale a kind's mass, drag and forces together: a valley too long and flat to descend."""
    for mass in [own for own in theory if own.effect == Setting("mass")]:
        slots = [
            (k, slot)
            for k, law in enumerate(theory)
            for slot in law.amounts
            if law.subject == mass.subject
            and (
                isinstance(law.effect, Force) or law.effect in (Setting("mass"), Setting("damping"))
            )
        ]
        away = np.log(
            [mass.values[own] / trial.kinds[mass.subject].mass_kg for own in mass.amounts]
        )
        options = {
            own: trial.fitted(scaled(theory, slots, [own - away.mean()] * len(slots)), 8)
            for own in (0.0, -0.7)
            if abs(own - away.mean()) > 0.35
        }
        options[float(away.mean())] = theory
        theory = options[min(options, key=lambda own: trial.loss(options[own]) + 2 * own**2)]
    return theory


def _scanned(trial: Trial, theory: Theory, only: Law | None = None) -> Theory:
    """Leap where there may be no slope: at a threshold, or a force too weak to show."""
    for k, law in enumerate(theory):
        for slot in law.values if moves_things(law) and only in (None, law) else ():
            rough = slot in STEPWISE or law.effect == Setting("friction")
            logs = _SHIFTS if rough else _LEAPS if ":" in slot else ()
            options = [theory, *(scaled(theory, [(k, slot)], [own]) for own in logs)]
            losses = [trial.loss(own) + 3 * bool(j) for j, own in enumerate(options)]
            theory = options[int(np.argmin(losses))]
    return theory
