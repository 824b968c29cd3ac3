"""Revise the laws about every feature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.search import search
from truetwin.explore.discovery.evidence import window_means
from truetwin.explore.discovery.feature_search import UNEXPLAINED, FeatureLaws
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.laws import Latch, Law, Rate, Theory, moves_things
from truetwin.explore.discovery.series import Feature, Series
from truetwin.explore.discovery.verdicts import hidden_change
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.history import History

Seen = dict[tuple[int, str], Floats]

_WINDOW, _CHANGED = 6, 5.0  # frames, and standard errors
_FLAG_NOISE, _EXACT_NOISE = 0.25, 0.02  # of the range: what stands in for no noise at all


def revised_features(
    theory: Theory, footage: Sequence[Footage], history: History, kinds: Vocabulary
) -> Theory:
    """Return laws for the features, in the order in which those first changed."""
    seen = {
        (kind, feature): {
            (k, name): history.traces[k][f"{name}.{feature}"]
            for k, own in enumerate(footage)
            for name in own.names(kind)
        }
        for kind, own in kinds.items()
        for feature in own.features
        if feature not in own.driven
    }
    noise = {feature: _noise(feature, own, footage) for feature, own in seen.items()}
    began = {feature: _first_change(seen[feature], noise[feature]) for feature in seen}
    inferred = _inferred([feature for feature in seen if not began[feature]], footage, history)
    order = sorted(filter(began.__getitem__, seen), key=began.__getitem__) + list(inferred)
    laws: list[Law] = []
    for k, feature in enumerate(order):
        values, exact = (
            inferred.get(feature, seen[feature]),
            feature in inferred or not noise[feature],
        )
        series = Series(footage, feature, values, noise[feature], order[k:])
        if exact:
            series.smooth, stepwise = series.observed, len(np.unique(series.observed)) <= 2
            series.noise = np.ptp(series.observed) * (_FLAG_NOISE if stepwise else _EXACT_NOISE)
        old = tuple(
            _loosened(law)
            for law in theory
            if not moves_things(law) and (law.subject, law.effect.feature) == feature  # type: ignore[union-attr]
        )
        found = _searched(structures := FeatureLaws(series, kinds, exact), old)
        if not exact and structures.misfit(found) < UNEXPLAINED:
            series.tell_footage(found)
        # A fit could not see what only a verdict showed, and would forget it.
        laws += (
            [replace(own, values={}, known=own.numbers) for own in found]
            if feature in inferred
            else found
        )
    return tuple(laws)


def _loosened(law: Law) -> Law:
    return replace(law, values=law.numbers, known={}) if isinstance(law.effect, Latch) else law


def _searched(structures: FeatureLaws, old: Theory) -> Theory:
    """Keep the old laws if they still fit. Else begin anew, so that no patch is built on a slip."""
    old = structures.settle(old)
    if structures.misfit(old) < UNEXPLAINED:
        return old
    new: Theory = structures.reconsidered(search(structures, ()).model)
    if sum(isinstance(own.effect, Rate) for own in new) > 1:
        # The first rate may have taken on a limit or a delay, to stand in for the second.
        plainer = structures.plainer()
        new = min(new, plainer.reconsidered(search(plainer, ()).model), key=structures.cost)
    options = [new, old]
    if structures.misfit(new) >= UNEXPLAINED and old:  # One law may show only beside another.
        options.append(search(structures, old).model)
    return min(options, key=lambda own: structures.misfit(own) + UNEXPLAINED * len(own))


def _noise(feature: Feature, seen: Seen, footage: Sequence[Footage]) -> float:
    scenes = ((footage[k].scene, name) for k, name in seen)
    return max(float(own.noise[own.index(f"{name}.{feature[1]}")]) for own, name in scenes)


def _first_change(seen: Seen, noise: float) -> tuple[int, ...]:
    """Return an episode and a window, or nothing."""
    found = []
    for (episode, _), series in seen.items():
        if noise:
            sums = window_means(series - series[:_WINDOW].mean(), _WINDOW)
            frames = _WINDOW * np.flatnonzero(np.abs(sums) > _CHANGED * noise * np.sqrt(2))
        else:
            frames = np.flatnonzero(series != series[0])
        found += [(episode, int(own)) for own in frames[:1]]
    return min(found, default=())


def _inferred(
    quiet: Sequence[Feature], footage: Sequence[Footage], history: History
) -> dict[Feature, Seen]:
    """Return the features that never visibly changed, as the lost episodes say that they did."""
    found: dict[Feature, Seen] = {}
    for k, own in enumerate(footage):
        columns = {f"{name}.{one[1]}": (one, name) for one in quiet for name in own.names(one[0])}
        if change := hidden_change(own, history.tasks[k], history.reasons[k], columns):
            feature, name = columns[change[0]]
            flat = {
                (j, thing): np.full(len(other), other.reading(thing, feature[1])[0])
                for j, other in enumerate(footage)
                for thing in other.names(feature[0])
            }
            found.setdefault(feature, flat)[k, name][-1] = change[1]
    return found
