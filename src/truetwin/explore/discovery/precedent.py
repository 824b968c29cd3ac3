"""How far a plan takes the features from where they went in practice.

Laws that were never set off lie beyond what has been seen, and a win may have needed what it had.
"""

from collections.abc import Iterator

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab.scene import Scene
from truetwin.explore.workbench import Workbench

Feature = tuple[str, str]  # a kind, and one of its features

_BEYOND, _SHORT, _FREE = 0.5, 0.15, 0.05  # costs of a whole range, twice; and a share of a range
_AT_A_LIMIT = 0.12  # a cost


class Precedent:
    """Knows the least and most that each quantity has been, and its peak in the last win."""

    def __init__(self, bench: Workbench) -> None:
        self._seen: dict[Feature, Floats] = {}
        self._won: dict[Feature, float] = {}
        self._ranges: dict[Feature, list[float]] = {}
        for trace in bench.recordings:
            for feature, series, _ in _readings(trace.scene, trace.observed):
                known = [*series[np.isfinite(series)].tolist(), *self._ranges.get(feature, ())]
                self._ranges |= {feature: [min(known), max(known)]} if known else {}
        tasks = bench.history.tasks
        for k, trace in enumerate(bench.recordings[:-1]):
            for feature, series in _quantities(trace.scene, np.nan_to_num(bench.predict(trace))):
                if np.ptp(series):
                    both = np.append(series, self._seen.get(feature, []))
                    self._seen[feature] = np.array([both.min(), both.max()])
                    if tasks[k + 1] is not tasks[k]:
                        self._won[feature] = float(series.max())

    def beyond(self, scene: Scene, predicted: Floats) -> Floats:
        """Return how far past all that was seen a rollout has gone by each frame, in ranges."""
        found = np.zeros(len(predicted))
        for feature, series, noise in _readings(scene, np.nan_to_num(predicted)):
            low, high = self._ranges.get(feature, (series[0], series[0]))
            gaps = np.maximum(series - max(high, series[0]), min(low, series[0]) - series)
            found = np.maximum(found, (gaps - 3 * noise) / (high - low + 10 * noise + 1e-9))
        return np.asarray(np.maximum.accumulate(found))

    def cost(self, scene: Scene, predicted: Floats) -> float:
        """Return a cost that is small beside that of failing, to choose among plans that win."""
        total = 0.0
        for feature, series in _quantities(scene, predicted) if self._seen else ():
            if feature in self._seen and np.isfinite(series).all():
                low, high = self._seen[feature].tolist()
                beyond = max(
                    series.max() - max(high, series[0]), min(low, series[0]) - series.min()
                )
                # What is added at a limit goes somewhere, and may do harm there.
                total += _AT_A_LIMIT * (series.max() == high and _is_cut_short(series))
                short = self._won.get(feature, low) - series.max()
                for weight, gap in ((_BEYOND, beyond), (_SHORT, short)):
                    total += weight * min(max(gap / (high - low) - _FREE, 0), 1)
        return total


def _is_cut_short(series: Floats) -> bool:
    """Tell whether the step to its peak is shorter than the one before, as at a limit."""
    steps = np.diff(series[: series.argmax() + 1])
    return len(steps) > 1 and bool(steps[-1] < 0.999 * steps[-2])


def _readings(scene: Scene, values: Floats) -> Iterator[tuple[Feature, Floats, float]]:
    """Yield each column of a thing and its noise, but not where the hand may put the thing."""
    for name, thing in scene.things.items():
        for k in scene.columns_of(name):
            word, is_free = scene.columns[k].rpartition(".")[2], scene.columns[k] not in scene.slots
            is_flag = not scene.noise[k] and set(values[:, k].tolist()) <= {0, 1}
            if not is_flag and not (
                is_free and name in scene.free and (thing.grip or scene.is_angle[k])
            ):
                yield (thing.kind, word), values[:, k], float(scene.noise[k])


def _quantities(scene: Scene, values: Floats) -> Iterator[tuple[Feature, Floats]]:
    for name, thing in scene.things.items():
        for feature in thing.features:
            if scene.noise[k := scene.index(f"{name}.{feature}")]:
                yield (thing.kind, feature), values[:, k]
