"""Where things begin to move otherwise than a theory says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.guidance import Guided, first_strays
from truetwin.explore.discovery.language.laws import Theory
from truetwin.explore.discovery.offers import Onset
from truetwin.explore.discovery.pairs import Pairs
from truetwin.explore.discovery.trial import Trial

_LOOK_BACK, _TOGETHER, _PLAIN = 40, 10, 3  # frames


def onsets(trial: Trial, theory: Theory, runs: Sequence[Guided], episode: int) -> Iterator[Onset]:
    """Yield the things that stray first. What strays later may only follow them."""
    trace, footage = trial.traces[episode], [own.footage for own in runs]
    scene, predicted = trace.scene, np.nan_to_num(trial.predicted(theory, episode))
    frames = first_strays(trace, predicted)
    frames[[*map(scene.index, scene.slots)]] = np.inf
    strays = {name: frames[scene.columns_of(name)].min(initial=np.inf) for name in scene.things}
    seen = (np.where(np.isfinite(own.observed), own.observed, own.footage.values) for own in runs)
    raw = [replace(own, values=values) for own, values in zip(footage, seen, strict=True)]
    expected = Footage(scene, predicted, trace.times_s)
    for name in sorted(strays, key=strays.__getitem__):
        if strays[name] < min(strays.values()) + _TOGETHER:
            gaps_m = raw[episode].poses.centres_m - expected.poses.centres_m
            gaps_m = gaps_m[: int(strays[name]) + _PLAIN + 1, scene.bodies[name]]
            first = _beginning(gaps_m @ gaps_m[-_PLAIN:].mean(axis=0))
            pairs = cache(partial(Pairs, footage, trial.kinds, scene.things[name].kind))
            yield Onset(episode, name, first, expected, raw, pairs)


def _beginning(gaps_m: Floats) -> int:
    """Return the first frame of the parabola, line or jump that best ends a series."""
    firsts = np.arange(max(len(gaps_m) - _LOOK_BACK, 1), len(gaps_m))
    ages = (np.arange(len(gaps_m)) - firsts[:, None] + 1.0).clip(0)
    shapes = np.array([ages**2, ages, ages > 0])
    gains = (shapes @ gaps_m) ** 2 / (shapes**2).sum(axis=-1)
    return int(firsts[gains.max(axis=0).argmax()]) if len(firsts) else 0
