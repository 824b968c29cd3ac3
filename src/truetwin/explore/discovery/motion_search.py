"""Revise the laws of motion: in order of time, and one surprise at a time."""

from functools import partial

from truetwin.core.inference.search import search
from truetwin.explore.discovery import settings
from truetwin.explore.discovery.amendments import amends
from truetwin.explore.discovery.details import with_presumed_flags
from truetwin.explore.discovery.laws import Force, Law, Setting, Theory, moves_things
from truetwin.explore.discovery.motion_laws import MOST_STEPS, PRICE, MotionLaws, size_of
from truetwin.explore.discovery.onsets import first_surprise, worst_onsets
from truetwin.explore.discovery.reselection import refaded, reselected, unmoved
from truetwin.explore.discovery.trial import WINDOW, Trial
from truetwin.explore.discovery.vocabulary import is_presumed

_BADLY, _PART = 200.0, 3.0  # nats: left by a theory that is wrong; and for a value or a condition
_HORIZON, _STAGES = 42, 8  # frames beyond an onset; and searches in one revision


def revised_motion(trial: Trial, theory: Theory, since: tuple[int, int]) -> Theory:
    """Explain what came after an episode's frame.

    A short stretch is cheap to replay, and seldom holds two new things at once.
    """
    revised = _explained(trial, settings.with_presumptions(theory, trial.kinds), since)
    revised = refaded(trial, revised)
    before, left = [own for own in theory if moves_things(own)], trial.left(revised)
    if before and left > _BADLY:
        # Patches on a wrong first law seldom add up. The newest episodes may show a better one.
        backwards = Trial(trial.traces[::-1], trial.kinds, trial.replayer)
        fresh = _explained(backwards, tuple(own for own in theory if own not in before), (0, 0))
        if trial.left(fresh) + PRICE * (len(fresh) - len(revised)) < left:
            return fresh
    return revised


def _explained(trial: Trial, theory: Theory, since: tuple[int, int]) -> Theory:
    for stage in range(_STAGES):
        trial.doubt(theory)
        if not (found := _next_surprise(trial, theory, since)):
            break
        episode, frame = found
        longer = _HORIZON * 2 ** max(stage - _STAGES // 2, 0)
        since = episode, frame + longer if stage < _STAGES - 1 else trial.frames[episode]
        so_far = trial.until(*since)
        patched = _reconsidered(so_far, theory, _searched(so_far, theory))
        theory = _switched_instead(so_far, theory, patched)
    return theory


def _searched(trial: Trial, theory: Theory) -> Theory:
    structures = MotionLaws(trial, theory)
    # While a new law is missing, an old one that it overrides would seem to do harm.
    found = search(structures, theory, usual=theory).model
    return with_presumed_flags(trial, structures.with_amendment(found), theory)


def _reconsidered(trial: Trial, before: Theory, patched: Theory) -> Theory:
    """A force was chosen on its first frames. If it needs a patch, choose again on all of them."""
    cost = partial(_cost, trial)

    def patches(force: Law) -> set[Law]:
        laws = (own for own in patched if own.subject == force.subject and moves_things(own))
        return {own for own in laws if own != force and not is_presumed(own, patched, trial.kinds)}

    if first := next((law for law in patched if isinstance(law.effect, Force)), None):
        doubtful = trial.left(patched) >= PRICE or patches(first) - set(before)
        if doubtful and trial.effort.steps < MOST_STEPS:
            anew = reselected(trial, patched, first)
            if anew and cost(anew) < cost(patched) + _PART:
                patched = min(patched, _searched(trial, anew), key=cost)
    best = patched
    for force in (law for law in before if isinstance(law.effect, Force)):
        sound = trial.left(best) < PRICE
        unpatched = all(law in before or amends(law, before) for law in patched)
        if trial.effort.steps > MOST_STEPS or (sound and (best is not patched or unpatched)):
            break
        without = tuple(law for law in before if law != force)
        if sound and not _one_law_may_do(trial, without):
            continue
        if cost(fresh := _searched(trial, without)) < cost(best) - 1:
            best = fresh
    return best


def _switched_instead(trial: Trial, before: Theory, patched: Theory) -> Theory:
    """Parameters that need a patch may all stand in for one that a switch changes."""
    if patched == before and trial.left(patched) < PRICE:
        return patched
    pushed = {law.subject for law in before if isinstance(law.effect, Force)}
    resisted = dict.fromkeys(law.subject for law in before if isinstance(law.effect, Setting))
    for kind in (own for own in resisted if own not in pushed):
        rest = unmoved(patched, kind)
        onset = next((own for own in worst_onsets(trial, rest) if own.kind == kind), None)
        if onset and trial.effort.steps < MOST_STEPS:
            structures = MotionLaws(trial, rest)
            found = structures.plainest(rest, structures.switched_settings(rest, onset))
            rivals = (structures.add(rest, own) for own in found)
            patched = min((patched, *rivals), key=partial(_cost, trial))
    return patched


def _cost(trial: Trial, theory: Theory) -> float:
    return trial.left(theory) + _PART * size_of(theory)


def _one_law_may_do(trial: Trial, theory: Theory) -> bool:
    structures = MotionLaws(trial, theory)
    return any(
        trial.left(structures.add(theory, own)) < _BADLY for own in structures.leads(theory, ())
    )


def _next_surprise(trial: Trial, theory: Theory, since: tuple[int, int]) -> tuple[int, int] | None:
    for episode in range(since[0], len(trial.traces)):
        start = -(-since[1] // WINDOW) if episode == since[0] else 0
        window = first_surprise(trial.errors(theory, episode)[start:])
        if window is not None and trial.unexplained(theory)[episode][start:].sum() > PRICE:
            return episode, (start + window) * WINDOW
    return None
