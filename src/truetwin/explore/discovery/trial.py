"""Put a theory's motion on trial against the recordings, or against their beginnings."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.evidence import excess, loss_of, window_means
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.laws import STEPWISE, Setting, Theory, moves_things
from truetwin.explore.discovery.source import Source
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer

WINDOW = 6  # frames

Slot = tuple[int, str]  # a law's place in a theory, and one of its values

_DOUBT_DRAWS, _SLACK = 4, 0.01  # The slack is a share of how far a thing has gone.
_FAILED, _LEAST_NOISE = 1e3, 1e-4
_NUDGE, _TETHER, _FURTHEST = 0.006, 1.5, 4.0  # in logarithms


@dataclass
class Effort:
    """Steps simulated so far. Unlike a clock, this stops every run at the same point."""

    steps: int = 0


class Trial:
    """Errors are means over short windows, in units of what noise and a doubtful start allow."""

    def __init__(self, traces: Sequence[Trace], kinds: Vocabulary, replayer: Replayer) -> None:
        self.traces, self.kinds, self.effort = traces, kinds, Effort()
        self.frames = [len(own.observations) for own in traces]
        self.replayer, self._observed = replayer, [own.observed for own in traces]
        self._columns = [
            [k for k, name in enumerate(own.scene.columns) if name not in own.scene.slots]
            for own in traces
        ]
        self._doubts = [np.zeros_like(own) for own in self._observed]
        self._compiled = lru_cache(maxsize=64)(self._compile)
        self._replayed: Callable[..., Floats] = lru_cache(maxsize=600)(self._replay)

    def until(self, episode: int, frames: int, alone: bool = False) -> "Trial":
        """Return the trial with one episode cut short, and without the later ones or all others."""
        cut = copy.copy(self)
        cut.frames = [own * (k < episode and not alone) for k, own in enumerate(self.frames)]
        cut.frames[episode] = min(frames, self.frames[episode])
        return cut

    def doubt(self, theory: Theory) -> None:
        """Allow for how far a theory's predictions depend on just where things began."""
        for k, frames in enumerate(self.frames):
            if frames:
                scene, best = self.traces[k].scene, self.predicted(theory, k)
                runs = [self.predicted(theory, k, draw) for draw in range(_DOUBT_DRAWS)]
                gaps = np.nan_to_num(scene.difference(np.array(runs), best))
                self._doubts[k][:frames] = np.sqrt((gaps**2).mean(axis=0))

    def predicted(self, theory: Theory, episode: int, draw: int | None = None) -> Floats:
        """Return (frames, columns)."""
        source, physics = self._compiled(theory, tuple(_form(theory)))
        values = tuple(source.values(theory).items())
        return self._replayed(physics, values, episode, self.frames[episode], draw)

    def footage(self, theory: Theory) -> dict[int, Footage]:
        """Return each episode that is on trial, with the noise that a theory can remove."""
        shown = (k for k, frames in enumerate(self.frames) if frames)
        return {k: Footage.of(self.traces[k], self.predicted(theory, k)) for k in shown}

    def errors(self, theory: Theory, episode: int) -> Floats:
        """Return (windows, columns): the observed less the predicted, and 0 for features."""
        scene, frames = self.traces[episode].scene, self.frames[episode]
        if not frames:
            return np.zeros((0, len(scene.columns)))
        observed = self._observed[episode][:frames]
        gaps = scene.difference(observed, self.predicted(theory, episode))
        gone = _SLACK * scene.difference(observed, observed[0])
        # These two last from frame to frame, so a mean does not shrink them.
        lasting = WINDOW * (self._doubts[episode][:frames] ** 2 + gone**2)
        scaled = gaps / np.sqrt(scene.noise**2 + lasting + _LEAST_NOISE**2)
        errors = np.zeros_like(scaled)
        columns = self._columns[episode]
        errors[:, columns] = np.nan_to_num(scaled[:, columns], nan=_FAILED)
        return window_means(errors, WINDOW)

    def unexplained(self, theory: Theory) -> list[Floats]:
        """Return the nats beyond noise in each window of each episode."""
        return [excess(self.errors(theory, k)).sum(axis=1) for k in range(len(self.traces))]

    def left(self, theory: Theory) -> float:
        """Return their sum."""
        return float(sum(own.sum() for own in self.unexplained(theory)))

    def residuals(self, theory: Theory) -> Floats:
        """Return numbers whose halved squares add up to the loss."""
        errors = np.concatenate([self.errors(theory, k).ravel() for k in range(len(self.traces))])
        return np.asarray(np.sign(errors) * np.sqrt(2 * loss_of(errors)))

    def loss(self, theory: Theory) -> float:
        """Return the loss in nats."""
        return float((self.residuals(theory) ** 2).sum() / 2)

    def slopes(self, theory: Theory) -> Floats:
        """Return (residuals, smooth values), by logarithm."""
        here, slots = self.residuals(theory), smooth_slots(theory)
        moved = [self.residuals(scaled(theory, [own], [_NUDGE])) - here for own in slots]
        return np.reshape(moved, (len(slots), len(here))).T / _NUDGE

    def fitted(self, theory: Theory, iterations: int) -> Theory:
        """Descend on the values that have a slope. A weak tether holds those that do not matter."""
        if not (slots := smooth_slots(theory)):
            return theory
        # Forces and masses can often grow together unseen, so a mass is tied to the scene's.
        masses = np.array([theory[k].effect == Setting("mass") for k, _ in slots])
        sizes = [theory[k].values[own] / self.kinds[theory[k].subject].mass_kg for k, own in slots]
        tether, away = np.diag(1 / np.where(masses, _TETHER / 2, _TETHER)), masses * np.log(sizes)

        def residuals(logs: Floats) -> Floats:
            return np.append(self.residuals(scaled(theory, slots, logs)), tether @ (logs + away))

        def slopes(logs: Floats) -> Floats:
            return np.vstack([self.slopes(scaled(theory, slots, logs)), tether])

        def stop_once_idle(intermediate_result: object) -> None:
            costs.append(intermediate_result.cost)  # type: ignore[attr-defined]
            if len(costs) > 2 and costs[-3] - costs[-1] < 0.7:
                raise StopIteration

        costs = [(residuals(np.zeros(len(slots))) ** 2).sum() / 2]
        found = least_squares(
            residuals,
            np.zeros(len(slots)),
            slopes,
            x_scale=1.0,
            xtol=1e-3,
            max_nfev=2 * iterations,
            callback=stop_once_idle,
        )
        return scaled(theory, slots, found.x)

    def _compile(self, theory: Theory, _: object) -> tuple[Source, type[Simulator]]:
        return (source := Source(theory, self.kinds)), source.model().physics

    def _replay(
        self,
        physics: type[Simulator],
        values: tuple[tuple[str, float], ...],
        episode: int,
        frames: int,
        draw: int | None,
    ) -> Floats:
        self.effort.steps += frames
        return self.replayer.predict(physics, dict(values), self.traces[episode], draw, frames)


def smooth_slots(theory: Theory) -> list[Slot]:
    """Return the values of the laws of motion that have a slope."""
    return [
        (k, slot)
        for k, law in enumerate(theory)
        for slot in law.values
        if moves_things(law) and slot not in STEPWISE
    ]


def scaled(theory: Theory, slots: Sequence[Slot], logs: Sequence[float] | Floats) -> Theory:
    """Multiply some values, each by the exponential of a number."""
    laws = list(theory)
    for (k, slot), own in zip(slots, logs, strict=True):
        factor = math.exp(min(max(own, -_FURTHEST), _FURTHEST))
        laws[k] = laws[k].having({slot: laws[k].values[slot] * factor})
    return tuple(laws)


def _form(theory: Theory) -> list[object]:
    """Return what the text depends on, beyond the laws' equality."""
    return [(tuple(law.values), tuple(law.known.items())) for law in theory]
