"""Revise the laws about every feature."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.evidence import window_means
from truetwin.explore.discovery.explanations import Explanations
from truetwin.explore.discovery.feature_channel import FeatureChannel
from truetwin.explore.discovery.guidance import Guided
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.pairs import Feature
from truetwin.explore.discovery.verdicts import Ending, hidden_change
from truetwin.explore.discovery.vocabulary import Vocabulary

Seen = dict[tuple[int, str], Floats]

_WINDOW, _CHANGED = 6, 5.0  # frames, and standard errors
_CLOSE, _RIVALS = 8.0, 3  # nats behind the best; and a count


def revised_features(
    theory: Theory,
    runs: Sequence[Guided],
    endings: Sequence[Ending | None],
    kinds: Vocabulary,
    thorough: bool,
) -> tuple[Theory, dict[Feature, list[Theory]]]:
    """Return laws in the order in which their features first changed, and each one's likeliest.

    Unless `thorough`, laws that leave only noise are kept.
    """
    footage = [own.footage for own in runs]
    seen = {
        (kind, feature): {
            (k, name): run.observed[:, run.footage.scene.index(f"{name}.{feature}")]
            for k, run in enumerate(runs)
            for name in run.footage.names(kind)
        }
        for kind, own in kinds.items()
        for feature in own.features
        if feature not in own.driven
    }
    noise = {feature: _noise(feature, own, runs) for feature, own in seen.items()}
    began = {feature: _first_change(seen[feature], noise[feature]) for feature in seen}
    inferred = _inferred([feature for feature in seen if not began[feature]], runs, endings)
    order = sorted(filter(began.__getitem__, seen), key=began.__getitem__) + list(inferred)
    for (kind, word), values in inferred.items():
        _tell(runs, word, values)
        seen[kind, word], noise[kind, word] = values, 0.0
    laws, rivals = list[Law](), dict[Feature, list[Theory]]()
    for k, feature in enumerate(order):
        channel = FeatureChannel(footage, kinds, feature, seen[feature], noise[feature], order[k:])
        old = tuple(replace(own, measured=False) for own in theory if channel.owns(own))
        search = Explanations(channel, presuming=False)
        best, *rest = ranked = search.ranked(old, thorough and bool(old))
        new = [law for law in best.theory if law.skeleton not in {own.skeleton for own in old}]
        reads_itself = any(channel.is_own(node) for law in new for node in law.nodes())
        circular = reads_itself or any(map(channel.drives_itself, best.theory))
        if circular or search.is_surprised(best.theory):
            # Laws that read the feature itself follow any wiggle, and crowd out its true causes.
            ranked += Explanations(channel, presuming=False, outer=True).ranked(())
            best, *rest = sorted(ranked, key=lambda own: own.cost)
        found = best.theory
        if noise[feature] and not search.is_surprised(found):
            # With a prediction in the noisy feature's place, a threshold on it is sharp.
            predicted = channel.predicted(found)
            _tell(
                runs, feature[1], {own[:2]: predicted[at] for own, at in channel.own.slices.items()}
            )
        close = (own.theory for own in rest if own.cost < best.cost + _CLOSE)
        distinct = {round(channel.loss(own), 1): own for own in (*close, found)[::-1]}
        others = [own for own in distinct.values() if own is not found][::-1]
        rivals |= {feature: [found, *others[:_RIVALS]]} if rest else {}
        # A fit could not see what only a verdict showed, and would forget it.
        laws += (replace(own, measured=feature in inferred) for own in found)
    return tuple(laws), rivals


def _tell(runs: Sequence[Guided], word: str, values: Mapping[tuple[int, str], Floats]) -> None:
    for (k, name), series in values.items():
        runs[k].footage.column(name, word)[:] = series


def _noise(feature: Feature, seen: Seen, runs: Sequence[Guided]) -> float:
    scenes = ((runs[k].footage.scene, name) for k, name in seen)
    return max(float(own.noise[own.index(f"{name}.{feature[1]}")]) for own, name in scenes)


def _first_change(seen: Seen, noise: float) -> tuple[int, ...]:
    """Return an episode and a frame, or nothing."""
    found = []
    for (episode, _), series in seen.items():
        if not len(series := series[np.isfinite(series)]):
            continue
        for window in (_WINDOW, 4 * _WINDOW) if noise else (1,):
            sums = window_means(series - series[:window].mean(), window)
            frames = window * np.flatnonzero(np.abs(sums) > _CHANGED * noise * np.sqrt(2))
            found += [(episode, int(own) + window) for own in frames[:1]]
    return min(found, default=())


def _inferred(
    quiet: Sequence[Feature], runs: Sequence[Guided], endings: Sequence[Ending | None]
) -> dict[Feature, Seen]:
    """Return the features that never visibly changed, as the lost episodes say that they did."""
    found: dict[Feature, Seen] = {}
    footage = [own.footage for own in runs]
    for k, (own, ending) in enumerate(zip(footage, endings, strict=True)):
        columns = {f"{name}.{one[1]}": (one, name) for one in quiet for name in own.names(one[0])}
        if ending and (change := hidden_change(own, *ending, columns)):
            feature, name = columns[change[0]]
            flat = {
                (j, thing): np.full(len(other), other.column(thing, feature[1])[0])
                for j, other in enumerate(footage)
                for thing in other.names(feature[0])
            }
            found.setdefault(feature, flat)[k, name][-1] = change[1]
    return found
