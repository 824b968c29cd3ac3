"""Put a theory on trial against the recordings, by simulating them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.evidence import (
    SURPRISE,
    Numbers,
    excess,
    loss_of,
    remover,
    softened,
    stepped,
    window_means,
)
from truetwin.explore.discovery.guidance import LEAST_NOISE, Guided, guided
from truetwin.explore.discovery.language.laws import Theory, price_of, swapped
from truetwin.explore.discovery.language.source import Source
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer

MOST_STEPS = 300_000  # simulated in one revision, after which no new law is tried

_WINDOW, _DOUBT_DRAWS, _FAILED = 6, 4, 1e3  # frames, draws, and the error of a divergence
_SLIGHT = 0.012  # of what rigid bodies alone leave
_NATS = 60.0  # for each factor of e in a misfit, if that lies in one column


class Trial:
    """Errors are means over short windows, in units of what noise and a doubtful start allow."""

    def __init__(self, traces: Sequence[Trace], kinds: Vocabulary, replayer: Replayer) -> None:
        self.traces, self.kinds, self.replayer = traces, kinds, replayer
        self.steps = 0  # simulated so far. Unlike a clock, this stops every run at the same point.
        self.length = sum(round(own.times_s[-1] / own.scene.period_s) + 1 for own in traces)
        self._observed, self._nats = [own.observed for own in traces], _NATS
        self._doubts = [np.zeros_like(own) for own in self._observed]
        self._moving = [
            np.array([c not in own.scene.slots for c in own.scene.columns]) for own in traces
        ]
        self._models = dict[object, tuple[Source, type[Simulator]]]()
        self.predicted: Callable[..., Floats] = lru_cache(maxsize=300)(self._replay)

    def doubt(self, theory: Theory) -> None:
        """Allow for how far a theory's predictions depend on just where things began."""
        for k, trace in enumerate(self.traces):
            if trace.clock_s is None:
                runs = [self.predicted(theory, k, draw) for draw in range(_DOUBT_DRAWS)]
                gaps = trace.scene.difference(np.array(runs), self.predicted(theory, k))
                self._doubts[k] = np.sqrt((np.nan_to_num(gaps) ** 2).mean(axis=0))
        wrong = sum(excess(own) > _NATS for k in self.episodes for own in self.errors(theory, k).T)
        self._nats = _NATS / math.sqrt(max(wrong, 1))

    def settle(self, theory: Theory) -> None:
        """Fit what trackers' recordings leave open."""
        for k, trace in enumerate(self.traces):
            if circumstances := self.replayer.circumstances(trace):
                circumstances.settle(lambda k=k: self.gaps(self._replay(theory, k), k))  # type: ignore[misc]
                self.predicted.cache_clear()  # type: ignore[attr-defined]

    @property
    def episodes(self) -> range:
        """Their numbers."""
        return range(len(self.traces))

    def guided(self, theory: Theory) -> list[Guided]:
        """Return each episode, replayed on the leash."""
        start = partial(self.replayer.start, *self._model(theory))
        return [
            guided(partial(start, own, None), own, self.predicted(theory, k), self.replayer)
            for k, own in enumerate(self.traces)
        ]

    def gaps(self, predicted: Floats, episode: int) -> Floats:
        """Return (frames, columns): the predicted less the observed, and 0 for exact features."""
        scene, observed = self.traces[episode].scene, self._observed[episode]
        # A doubt lasts from frame to frame, so a mean does not shrink it.
        spreads = np.sqrt(scene.noise**2 + _WINDOW * self._doubts[episode] ** 2 + LEAST_NOISE**2)
        scaled = np.nan_to_num(scene.difference(predicted, observed) / spreads, nan=_FAILED)
        scored = np.isfinite(observed) & (self._moving[episode] | (scene.noise > 0))
        return np.where(scored, scaled.clip(-_FAILED, _FAILED), 0.0)

    def errors(self, theory: Theory, episode: int) -> Floats:
        """Return (windows, columns)."""
        gaps = self.gaps(self.predicted(theory, episode), episode)
        circumstances = self.replayer.circumstances(self.traces[episode])
        return window_means(circumstances.discounted(gaps) if circumstances else gaps, _WINDOW)

    def residuals(self, theory: Theory) -> Floats:
        """Return the errors of all episodes, end to end."""
        return np.concatenate([self.errors(theory, k).ravel() for k in self.episodes])

    def misfits(self, theory: Theory, features: bool = False) -> list[float]:
        """Return the nats beyond noise in each episode's motion, and perhaps its features."""
        return [
            excess(self.errors(theory, k) * (self._moving[k] | features)) for k in self.episodes
        ]

    def is_surprised(self, theory: Theory) -> bool:
        """Tell whether a theory leaves more of the motion than noise, and than is worth a law."""
        pairs = zip(self.misfits(theory), self.misfits(()), strict=True)
        return any(own > SURPRISE + _SLIGHT * bare for own, bare in pairs)

    def cost(self, theory: Theory, episodes: Sequence[int] = ()) -> float:
        """Return a theory's price, and the nats of what it leaves."""
        return self._cost(theory, [self.errors(theory, k) for k in episodes or self.episodes])

    def _cost(self, theory: Theory, errors: Sequence[Floats]) -> float:
        losses = (softened(loss_of(own).sum(axis=0), len(own), self._nats) for own in errors)
        return price_of(theory) + sum(float(own.sum()) for own in losses)

    def costs(self, theories: Sequence[Theory], like: Theory) -> list[float]:
        """Return what each would cost once fitted, if its numbers act like another theory's."""
        shapes, removed = remover(self.numbers(like).slopes(self.residuals))
        found = []
        for theory in theories:
            errors = self.residuals(theory)
            errors, parts = errors - (shapes @ errors * removed) @ shapes, []
            for k in self.episodes:
                size = (own := self.errors(theory, k)).size
                parts.append(errors[:size].reshape(own.shape))
                errors = errors[size:]
            found.append(min(self._cost(theory, parts), self.cost(theory)))
        return found

    def numbers(self, theory: Theory) -> Numbers:
        """Return the numbers that the motion depends on."""
        read = {node.text for law in theory if not law.feature for node in law.nodes()} | {""}
        return Numbers(theory, lambda law: law.feature in read, self.kinds)

    def fitted(self, theory: Theory, iterations: int) -> Theory:
        """Descend on the numbers that have a slope."""
        return self.numbers(theory).fitted(self.residuals, iterations)

    def scanned(self, theory: Theory) -> Theory:
        """Try other values where there is no slope, as at a threshold."""
        for k in (k for k, law in enumerate(theory) if not law.feature):
            for j in range(len(theory[k].constants)):
                options = (swapped(theory, theory[k], own) for own in stepped(theory[k], j))
                best = min(options, key=self.cost, default=theory)
                theory = best if self.cost(best) < self.cost(theory) - 2 else theory
        return theory

    def _model(self, theory: Theory) -> tuple[type[Simulator], dict[str, float]]:
        key = tuple(
            (
                law.skeleton,
                law.cases,
                tuple(
                    own.having({node: j for j, node in enumerate(law.constants)})
                    for own in (*law.when, *law.factors, law.effect)
                ),
            )
            for law in theory
        )
        if key not in self._models:
            self._models[key] = (source := Source(theory)), source.model(all_unknown=True).physics
        source, physics = self._models[key]
        return physics, source.values(theory)

    def _replay(self, theory: Theory, episode: int, draw: int | None = None) -> Floats:
        trace = self.traces[episode]
        self.steps += round(trace.times_s[-1] / trace.scene.period_s)
        return self.replayer.predict(*self._model(theory), trace, draw)
