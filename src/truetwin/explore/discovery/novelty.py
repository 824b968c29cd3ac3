"""What an experiment could reveal of laws that are not even suspected yet.

Any condition may drive a law, beyond some time and within some reach. An experiment is worth the
share of those possibilities that it would trigger, and that nothing before it has.
"""

import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.pairs import lengths
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import HELD

_LONGEST = 200  # steps
_COVERED = np.log1p(np.arange(_LONGEST + 1)) / np.log1p(_LONGEST)
_REACHES_M = np.geomspace(0.008, 0.1, 10)[:, None]
_SWITCH_NATS, _AFTER_NATS, _NEAR_NATS = 4.0, 1.5, 4.0
_ORIGIN, _LEVEL = 0.15, 0.3  # An author names a site for a reason; and height usually matters.
_CARRIED_M = 0.05
_CHANGED = 0.3  # of a quantity, from the start


class Novelty:
    """Knows the longest that each condition has held so far."""

    def __init__(self, footage: Sequence[Footage], kinds: Vocabulary) -> None:
        self._kinds, self._seen = kinds, dict[Hashable, Floats]()
        for own in footage:
            for key, _, runs in self._runs(own):
                self._seen[key] = np.maximum(self._seen.get(key, 0), runs[:, -1])

    def nats(self, footage: Footage) -> Floats:
        """Return the worth of a rollout up to each frame."""
        total = np.zeros(len(footage))
        for key, weight, runs in self._runs(footage):
            seen = self._seen.get(key, np.zeros(len(runs)))
            total += weight * (_covered(runs) - _covered(seen)[:, None]).clip(0).mean(axis=0)
        return total

    def _runs(self, footage: Footage) -> Iterator[tuple[Hashable, float, Floats]]:
        """Yield each condition, its worth, and (reaches, frames): its longest run so far."""
        found: dict[Hashable, tuple[float, Bools]] = {}
        for key, weight, gates in self._conditions(footage):
            found[key] = weight, np.atleast_2d(gates) | found.get(key, (0, False))[1]
        for key, (weight, gates) in found.items():
            yield key, weight, np.maximum.accumulate(_run_lengths(gates), axis=1)

    def _conditions(self, footage: Footage) -> Iterator[tuple[Hashable, float, Bools]]:
        things, states = footage.scene.things, {}
        for name, thing in things.items():
            kind = self._kinds[thing.kind]
            looks = tuple(footage.column(name, own)[0] for own in kind.traits)
            changed = {
                own: np.abs((series := footage.column(name, own)) - series[0]) > _CHANGED
                for own in kind.features
                if own != HELD
            }
            states[name] = {own: gate for own, gate in changed.items() if gate.any()}
            for own, gate in states[name].items():
                if own in kind.driven:
                    yield (thing.kind, looks, own), _SWITCH_NATS, gate
                    yield (
                        (thing.kind, own, "after"),
                        _AFTER_NATS,
                        np.maximum.accumulate(gate) & ~gate,
                    )
        carried = {n for n in things if np.ptp(footage.point_m(n), axis=0).max() > _CARRIED_M}
        for name, other in itertools.permutations(things, 2):
            kinds = things[name].kind, things[other].kind
            if name not in carried:
                continue
            mine, theirs = ([(None, True), *states[own].items()] for own in (name, other))
            for near, weight in self._nearness(*kinds):
                line_m = footage.point_m(name, near[0]) - footage.point_m(other, near[1])
                distances_m = lengths(line_m[:, : near[2]])
                if distances_m.min() < min(_REACHES_M[-1, 0], distances_m[0] - _REACHES_M[0, 0]):
                    within = (distances_m < _REACHES_M) & (distances_m[0] >= _REACHES_M)
                    for (a, one), (b, two) in itertools.product(mine, theirs):
                        yield (kinds, near, a, b), weight, within & one & two

    def _nearness(self, kind: str, other: str) -> Iterator[tuple[tuple[str, str, int], float]]:
        """Yield two sites, and the number of axes along which their distance counts."""
        sites = [
            [*((site, 1.0) for site in own), ("", _ORIGIN if own else 1.0)]
            for own in (self._kinds[kind].sites, self._kinds[other].sites)
        ]
        for (site, weight), (other_site, other_weight) in itertools.product(*sites):
            yield (site, other_site, 3), _NEAR_NATS * weight * other_weight
            yield (site, other_site, 2), _NEAR_NATS * weight * other_weight * _LEVEL


def _covered(runs: Floats) -> Floats:
    """A law's delay is as likely to be of any order of magnitude."""
    return np.asarray(_COVERED[np.minimum(runs, _LONGEST).astype(int)])


def _run_lengths(gates: Bools) -> Floats:
    """Count the frames in a row, up to each, for which a gate has been open."""
    frames = np.arange(gates.shape[-1])
    return np.asarray(frames - np.maximum.accumulate(np.where(gates, -1, frames), axis=-1))
