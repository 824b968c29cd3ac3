"""Changes to the forces and parameters that a theory already has."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery import amendments, forces, settings
from truetwin.explore.discovery.footage import Moment, first_act
from truetwin.explore.discovery.laws import Force, Law, Setting, Theory, with_law
from truetwin.explore.discovery.onsets import Onset, onsets
from truetwin.explore.discovery.past_causes import with_past_causes
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import is_presumed

_HARM = 20.0  # nats
_SHOWS = 0.002  # m or rad, where there is no noise


def details(trial: Trial, theory: Theory, onset: Onset) -> Iterator[Law]:
    """Yield the laws about a thing that strays, each with one detail added or changed."""
    kinds = trial.kinds
    yield from settings.uneven_settings(theory, kinds, onset)
    for law in (own for own in _amendable(trial, theory) if own.subject == onset.kind):
        yield from forces.detailed(law, kinds, onset)
        # What it lacks here may have held wherever it did act.
        for right in _showings(trial, theory, law):
            yield from amendments.amended(
                opened := settings.conditional(law, kinds), kinds, right, onset
            )
            if isinstance(law.effect, Force):
                yield from forces.redirected(law, kinds, right)
            elif not law.when:
                yield from with_past_causes(replace(opened, timing="once"), kinds, right)


def narrowed(trial: Trial, theory: Theory, law: Law, onset: Onset) -> list[Law]:
    """If a force that explains an onset spoils an earlier episode, return its best amendment."""
    richer = with_law(theory, law)
    pairs = zip(trial.unexplained(richer), trial.unexplained(theory), strict=True)
    harms = [new.sum() - old.sum() for new, old in pairs][: onset.episode]
    if max(harms, default=0) < _HARM or not (right := first_act(law, onset.footage)):
        return []
    wrongs = [
        own for own in onsets(trial, richer, int(np.argmax(harms))) if own.kind == law.subject
    ]
    options = [
        own for one in wrongs[:1] for own in amendments.amended(law, trial.kinds, right, one)
    ]
    options.sort(key=lambda own: trial.loss(with_law(theory, own)) + 3 * len(own.values))
    return options[:1]


def with_presumed_flags(trial: Trial, theory: Theory, before: Theory) -> Theory:
    """Presume that a new law needs what had changed by its time, unless the data disagree."""
    for law in (own for own in _amendable(trial, theory) if own not in before):
        moments = _showings(trial, theory, law)
        found = (amendments.presumed_flags(law, theory, trial.kinds, own) for own in moments)
        for flag in dict.fromkeys(itertools.chain(*found)):
            richer = replace(settings.conditional(law, trial.kinds), when=(flag, *law.when))
            if trial.loss(with_law(theory, richer)) < trial.loss(theory) + 1:
                theory = with_law(theory, law := richer)
    return theory


def _amendable(trial: Trial, theory: Theory) -> list[Law]:
    laws = (own for own in theory if isinstance(own.effect, Force | Setting))
    return [own for own in laws if not is_presumed(own, theory, trial.kinds)]


def _showings(trial: Trial, theory: Theory, law: Law) -> Iterator[Moment]:
    """Yield where a law first acts in each episode; or, if it always does, where that shows."""
    without = tuple(own for own in theory if own != law)
    for k, footage in trial.footage(theory).items():
        if isinstance(law.effect, Force) or law.when:
            yield from filter(None, [first_act(law, footage)])
            continue
        scene = footage.scene
        gaps = scene.difference(trial.predicted(theory, k), trial.predicted(without, k))
        apart = np.abs(gaps) > np.maximum(scene.noise, _SHOWS)
        firsts = [
            (int(frame), name)
            for name in footage.names(law.subject)
            for frame in np.flatnonzero(apart[:, scene.columns_of(name)].any(axis=1))[:1]
        ]
        yield from (Moment(footage, name, "", frame) for frame, name in sorted(firsts)[:1])
