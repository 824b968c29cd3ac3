"""Choose a force's form anew, on more frames than it was first chosen on.

A push, a drag and a friction can pass for each other over a short run, so adding them one at a
time ends in patches.
"""

from collections.abc import Iterator
from dataclasses import replace

from truetwin.explore.discovery import forces, refits, settings
from truetwin.explore.discovery.footage import Moment, first_act
from truetwin.explore.discovery.forces import DISTANCE_FADES
from truetwin.explore.discovery.laws import Force, Law, Near, Setting, Theory, with_law
from truetwin.explore.discovery.trial import Trial

_FINALISTS, _DECAY_S = 2, 1.5
_CLEARLY = 3.0  # nats


def reselected(trial: Trial, theory: Theory, force: Law) -> Theory | None:
    """Return the best theory in which only this force, a drag and a friction move its subject."""
    frictions = refits.resistances(trial, theory, force.subject)[:1]
    if not frictions or not (act := _first_act(trial, theory, force)):
        return None
    friction, rest = frictions[0], unmoved(theory, force.subject)
    usual = next((own for own in theory if own.key == friction.key), friction)
    usual = friction.having({"amount": usual.values.get("usual", usual.values[usual.amounts[0]])})
    slides, starts = act.footage.scene.things[act.name].oriented, list[Theory]()
    for form in _forms(trial, force, act):
        plain = settings.with_presumptions((*rest, form, usual), trial.kinds)
        if friction.effect == Setting("friction"):
            starts.append(refits.with_scenes_friction(trial, plain, friction))
        if slides or friction.effect != Setting("friction"):  # No friction holds a ball back.
            starts += refits.resisted(trial, plain, friction)
    glanced = sorted((trial.fitted(own, refits.GLANCE) for own in starts), key=trial.loss)
    return min((refits.settled(trial, own) for own in glanced[:_FINALISTS]), key=trial.loss)


def refaded(trial: Trial, theory: Theory) -> Theory:
    """Try each way of fading with distance. They differ too little to cause a surprise."""
    for law in theory:
        fade = getattr(law.effect, "fade", "")
        if fade in DISTANCE_FADES and (act := _first_act(trial, theory, law)):
            rivals = (forces.faded(law, own, *act) for own in DISTANCE_FADES if own != fade)
            fits = (trial.fitted(with_law(theory, own), refits.ITERATIONS) for own in rivals)
            best, theory = min(fits, key=trial.loss), trial.fitted(theory, refits.ITERATIONS)
            theory = best if trial.loss(best) < trial.loss(theory) - _CLEARLY else theory
    return theory


def _first_act(trial: Trial, theory: Theory, force: Law) -> Moment | None:
    acts = (first_act(force, own) for own in trial.footage(theory).values())
    return next(filter(None, acts), None)


def unmoved(theory: Theory, subject: str) -> Theory:
    """Return a theory without the forces on a kind, and without its parameters."""
    return tuple(
        own
        for own in theory
        if own.subject != subject or not isinstance(own.effect, Force | Setting)
    )


def _forms(trial: Trial, force: Law, act: Moment) -> Iterator[Law]:
    assert isinstance(force.effect, Force)
    plain = replace(force.lacking("fade", "decay"), effect=replace(force.effect, fade="", decay=""))
    yield forces.decaying(plain, "while", _DECAY_S)
    if force.when:
        yield forces.decaying(plain, "after", _DECAY_S)
    if not force.other:
        yield plain
        return
    yield forces.faded(plain, "exponential", *act)
    when = tuple(own for own in force.when if not isinstance(own, Near) or own.name)
    if when != force.when:  # A reach may stand for where a fading force overcomes friction.
        turned = forces.redirected(plain, trial.kinds, act)
        lines = (own for own in turned if "line" in getattr(own.effect, "frame", ""))
        endless = replace(next(lines, plain).lacking("reach"), when=when)
        yield forces.faded(endless, "exponential", *act)
