"""Let simulation choose among the theories that a regression or a guess has put forward."""

import math
from collections.abc import Sequence

from truetwin.explore.discovery.evidence import SURPRISE
from truetwin.explore.discovery.explanations import Explanation
from truetwin.explore.discovery.language.laws import Theory, price_of, skeleton_of, without
from truetwin.explore.discovery.trial import MOST_STEPS, Trial

GLANCE, ITERATIONS = 2, 8  # of a fit: one that compares theories, and a whole one
BETTER = 1.0  # nats

_REPLAYED, _REPLAYED_STEPS, _PLAINEST = (6, 24), 20_000, 3  # theories; and steps for them all
_HOPELESS = 150.0  # nats behind the best
_BLUNT = 25.0  # nats, by which a regression may misjudge a theory
_NEARLY = 0.2  # of a misfit


def taken(trial: Trial, guess: Theory, theory: Theory) -> Theory | None:
    """Return a guess that needs no regression to beat it, perhaps fitted."""
    if trial.cost(guess) > trial.cost(theory) - BETTER:
        return None
    # What is welded cannot be led anywhere, so a weld comes first. But a thing that merely stops
    # at a fixed one has other explanations.
    laws, before = without(guess, *theory), max(trial.misfits(theory))
    stops = all(own.effect.name == "weld" and not trial.kinds[own.other].movable for own in laws)
    if any(not law.amounts for law in laws) and not stops:
        return guess
    trial.doubt(guess)  # In a cascade, even the truth is only right to within its own doubt.
    if SURPRISE < max(trial.misfits(guess)) < _NEARLY * before:
        trial.doubt(guess := trial.fitted(guess, GLANCE))
    if not trial.is_surprised(guess):
        return guess
    trial.doubt(theory)
    return None


def confirmed(
    trial: Trial, theory: Theory, ranked: Sequence[Explanation], guesses: Sequence[Theory]
) -> Theory:
    """Return the best of a theory, and of the others once they are fitted."""
    best = ranked[0].theory
    cheaper = (own for own in ranked if price_of(own.theory) < price_of(theory) - BETTER)
    rivalled = any(own.cost < ranked[0].cost + _BLUNT for own in cheaper)
    if skeleton_of(best) == skeleton_of(theory) and not (rivalled or trial.is_surprised(theory)):
        return theory
    trial.settle(best)
    distinct = {round(own.cost - price_of(own.theory), 1): own for own in ranked[::-1]}
    likely = [own.theory for own in ranked if own in distinct.values() and own.cost < math.inf]
    count = min(max(_REPLAYED_STEPS // trial.length, _REPLAYED[0]), _REPLAYED[1])
    # A regression can be wrong in the details, so the plainest are heard too.
    plain = sorted(likely[: 2 * count], key=price_of)[:_PLAINEST]
    options = list(dict.fromkeys([*likely[:count], best, *plain, *guesses, theory]))
    nearest = min(options, key=trial.cost)  # Its slopes flatter the rest, so it is a finalist too.
    costs = dict(zip(options, trial.costs(options, nearest), strict=True))
    forms = {skeleton_of(own): own for own in sorted(options, key=costs.__getitem__)[::-1]}
    finalists = sorted(forms.values(), key=costs.__getitem__)[: 2 + count // 12]
    leader = theory
    for option in dict.fromkeys([nearest, *finalists, forms[skeleton_of(best)]]):
        slack = _HOPELESS if trial.is_surprised(leader) else -BETTER
        if trial.steps < MOST_STEPS and costs[option] < trial.cost(leader) + slack:
            leader = min(leader, trial.fitted(option, GLANCE), key=trial.cost)
    if trial.cost(leader) < trial.cost(theory) - 5 * BETTER and trial.is_surprised(leader):
        leader = trial.fitted(leader, ITERATIONS)
        if trial.is_surprised(leader) and (moved := trial.scanned(leader)) is not leader:
            leader = trial.fitted(moved, ITERATIONS)
        trial.settle(leader)
    return leader
