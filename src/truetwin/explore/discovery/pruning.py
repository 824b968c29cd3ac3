"""Shorter theories that a regression cannot tell from a long one, and a simulation can."""

from collections.abc import Iterator
from dataclasses import replace

from truetwin.explore.discovery.evidence import Numbers
from truetwin.explore.discovery.forms.operators import offset, surplus
from truetwin.explore.discovery.forms.settings import settings_of
from truetwin.explore.discovery.language.laws import Law, Theory, price_of, swapped, without
from truetwin.explore.discovery.motion_channel import MotionChannel
from truetwin.explore.discovery.offers import LAW, NUMBER, OTHER, PARTNER
from truetwin.explore.discovery.trial import MOST_STEPS, Trial
from truetwin.explore.discovery.vocabulary import Kind

ORNATE = 28.0  # the price of all the laws of one kind's motion

_ITERATIONS, _TRIALS, _DRAGS_PER_S = 8, 16, (1.5, 3.0, 6.0)
_NEARLY = 15.0  # nats, by which a theory may be misjudged before it is fitted
_BY_LUCK = 2.0  # nats, that the best of many needless constants gains beyond its price


def pruned(trial: Trial, theory: Theory, last_word: bool) -> Theory:
    """Fit each kind's motion with plainer laws, fewer, or its first push and a drag alone.

    More is tried where this is the `last_word`, and no experiment will follow.
    """
    for law in [own for own in theory if not (own.amounts or own.feature)]:
        theory = min(theory, without(theory, law), key=trial.cost)  # A weld may have been a patch.
    for law in (own for own in motion_laws(theory) if own.is_plain):
        usual = trial.kinds[law.subject].settings[law.does.setting]
        if all(usual / 2 < own < usual * 2 for own in law.amounts):  # It may be the scene's.
            rest = tuple(own for own in theory if own.skeleton != law.skeleton)
            theory = theory if (found := _if_as_good(trial, rest, theory)) is None else found
    for k in map(theory.index, motion_laws(theory)):
        for law in _plainer(theory[k]):
            if law.other and OTHER not in law.nodes():
                continue
            option = swapped(theory, theory[k], law)
            option = _regressed(trial, option, theory, law.subject) if last_word else option
            if (plainer := _if_as_good(trial, option, theory)) is not None:
                theory = plainer
                break
    for name, kind in trial.kinds.items():
        for option in _shorter(theory, name, kind):
            if trial.steps < MOST_STEPS and price_of(option) <= price_of(theory):
                start = min(option, _regressed(trial, option, theory, name), key=trial.cost)
                theory = min(theory, trial.fitted(start, _ITERATIONS), key=trial.cost)
    return theory


def _if_as_good(trial: Trial, option: Theory, theory: Theory) -> Theory | None:
    """Return an option, fitted, unless the theory is clearly better."""
    limit = trial.cost(theory) + _BY_LUCK
    trial.settle(option)  # A needless condition may have stood in for the moment of a switch.
    hopeful = trial.costs([option], theory)[0] < limit + _NEARLY
    if hopeful and trial.cost(option := trial.fitted(option, _ITERATIONS)) < limit:
        return option
    trial.settle(theory)
    return None


def _regressed(trial: Trial, option: Theory, guide: Theory, name: str) -> Theory:
    return resized(MotionChannel(trial.guided(guide), trial.kinds, name, guide), option)


def resized(channel: MotionChannel, theory: Theory) -> Theory:
    """Fit forces to a given drag. They trade off along a curve that simulation follows slowly."""
    free = Numbers(theory, lambda own: channel.owns(own) and not own.is_plain, channel.kinds)
    return free.fitted(channel.errors, 3 * _ITERATIONS, _TRIALS)


def motion_laws(theory: Theory) -> Theory:
    """Return the laws that move things by some amount, and are not merely presumed."""
    return tuple(law for law in theory if law.amounts and not (law.feature or law.presumed))


def bare(law: Law) -> Law:
    """Return a law with a constant amount, and with no condition that has a number."""
    return replace(ungated(law), factors=(), price=min(law.price, LAW + PARTNER + 2))


def ungated(law: Law) -> Law:
    """Return a law with no condition that has a number."""
    when = tuple(own for own in law.when if not any(node.form.constant for node in own.walk()))
    return replace(law, when=when, price=max(law.price - NUMBER * (len(law.when) - len(when)), LAW))


def _plainer(law: Law) -> Iterator[Law]:
    """Yield a law with one constant fewer: without a condition, a factor, or a factor's zero."""
    cheaper = replace(law, price=max(law.price - NUMBER, LAW))
    for gone in law.factors:
        plain = replace(cheaper, factors=tuple(own for own in law.factors if own != gone))
        if len(plain.constants) < len(law.constants) and not plain.is_plain:
            yield plain
    for gone in (own for own in law.when if own.form.constant):
        yield replace(cheaper, when=tuple(own for own in law.when if own != gone))
    for gone in (own for own in law.factors if own.form in (offset, surplus)):
        factors = (own.parts[0] if own == gone else own for own in law.factors)
        yield replace(cheaper, factors=tuple(factors))


def _shorter(theory: Theory, name: str, kind: Kind) -> Iterator[Theory]:
    laws = [own for own in motion_laws(theory) if own.subject == name]
    yield from (without(theory, own) for own in laws if len(laws) > 2)
    pushes = [own for own in laws if not own.does.setting]
    if pushes and len(laws) > 1 and price_of(tuple(laws)) > ORNATE:
        damping, price = next(settings_of(kind))
        for rate in _DRAGS_PER_S:
            amount = kind.settings["damping"] + rate * kind.settings["mass"]
            drag = Law(name, damping, amounts=(amount,), price=LAW + price)
            rest = (own for own in without(theory, *laws) if own.skeleton != drag.skeleton)
            yield *rest, ungated(pushes[0]), drag
