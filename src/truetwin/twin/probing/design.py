"""Choose a probe stretch by stretch, each for what it adds to the ones before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.information import disagreement, information
from truetwin.core.progress import Progress
from truetwin.errors import TwinError
from truetwin.logs.recording import Episode
from truetwin.twin.engines.kernel.layout import Settings
from truetwin.twin.probing.margins import Margins
from truetwin.twin.probing.moves import Limits, straight, wander
from truetwin.twin.safety.check import SafetyCheck

_STRETCH_S, _SHORTEST_STRETCH_S = 3.0, 0.8
_PAUSE_S = 0.4  # at rest at either end, and before each candidate so that it can settle
_RAMP_PACE = 0.75  # of the limits
_CANDIDATES = 64
_HOME_TRIES = 400
_MIXES = 40
_INDEPENDENT_S = 0.2  # Readings closer in time than this share their noise.


@dataclass(frozen=True, eq=False)
class Design:
    """Commands, (frames, joints), and what they are expected to teach."""

    command: Floats
    information_nats: float


@dataclass(frozen=True, eq=False)
class ProbePlanner:
    """An arm, what is in doubt about it, and what it may do."""

    check: SafetyCheck  # of the twin
    doubt: Settings  # draws of the twin's parameters
    noise: Floats  # (joints,) the size of the errors that a fit will not explain
    limits: Limits
    margins: Margins | None
    rest: Floats
    rate_hz: float

    def design(self, seconds: float, seed: int, progress: Progress) -> Design:
        """Return a motion of this length, from the rest pose and back to it."""
        rng, total = np.random.default_rng(seed), round(seconds * self.rate_hz)
        pause = np.tile(self.rest, (round(_PAUSE_S * self.rate_hz), 1))
        ramp = self._ramp_to_a_clear_pose(rng)
        home, parts = ramp[-1], [pause, ramp]
        left = total - 2 * (len(pause) + len(ramp))
        if left < (shortest := round(2 * _SHORTEST_STRETCH_S * self.rate_hz)):
            least_s = np.ceil((total - left + shortest) / self.rate_hz)
            raise TwinError(
                f"{seconds:g} s is too short to leave the rest pose and come back at this speed."
                f" Pass --seconds {least_s:g} or more."
            )

        known = self._disagreement([ramp], self.rest)[0]
        while (frames := self._next_length(parts[-1][-1], home, left)) > 0:
            progress("Designing the motion", 1 - left / total)
            stretch = self._best_stretch(parts[-1][-1], home, frames, left - frames, known, rng)
            known = known + self._disagreement([stretch], parts[-1][-1])[0]
            parts.append(stretch)
            left -= frames
        parts.append(straight(parts[-1][-1], home, self.limits, self.rate_hz, left))
        command = np.vstack([*parts, ramp[-2::-1], self.rest, pause])
        return Design(command, float(information(known).sum()))

    def _ramp_to_a_clear_pose(self, rng: np.random.Generator) -> Floats:
        """Find the nearest pose that is inside the limits and clear, with a clear way to it."""
        limits = self.limits
        gentle = replace(
            limits, speed=_RAMP_PACE * limits.speed, acceleration=limits.acceleration / 2
        )
        nearest = np.clip(self.rest, limits.low, limits.high)
        anywhere = rng.uniform(limits.low, limits.high, (_HOME_TRIES, len(nearest)))
        shares = np.linspace(0, 1, _HOME_TRIES)[:, None]
        for home in nearest + shares * (anywhere - nearest):
            ramp = straight(self.rest, home, gentle, self.rate_hz)
            if self.margins is None:
                return ramp
            if self.margins.are_kept(home[None]) and self.margins.are_kept(ramp, self.rest):
                both_ways = np.vstack([self.rest, ramp, ramp[::-1], self.rest])
                time_s = np.arange(len(both_ways)) / self.rate_hz
                if not (
                    self.check.collision(time_s, both_ways)
                    or self.check.of_prediction(*self.check.predict(time_s, both_ways))
                ):
                    return ramp
        raise TwinError(
            "There is no clear way out of the rest pose. Check --rest and --table-height."
        )

    def _next_length(self, here: Floats, home: Floats, left: int) -> int:
        spare = left - len(straight(here, home, self.limits, self.rate_hz))
        frames = min(round(_STRETCH_S * self.rate_hz), spare)
        return frames if frames >= _SHORTEST_STRETCH_S * self.rate_hz else 0

    def _best_stretch(
        self,
        here: Floats,
        home: Floats,
        frames: int,
        after: int,
        known: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        # Whatever comes next, there must be time to get home.
        limits = self.limits
        reach = np.maximum(
            limits.speed * (after / self.rate_hz - limits.speed / limits.acceleration), 0
        )
        candidates = np.array(
            [wander(here, frames, limits, self.rate_hz, rng) for _ in range(_CANDIDATES)]
        )
        scores = information(known + np.array(self._disagreement(list(candidates), here)))
        scores[np.abs(candidates[:, -1] - home) > reach] = -np.inf
        staying = np.tile(here, (frames, 1))
        for stretch in _mixes(candidates, scores, staying, rng):
            way_home = straight(stretch[-1], home, limits, self.rate_hz)
            if len(way_home) <= after and self._is_clear(stretch, way_home):
                return stretch
        return staying

    def _is_clear(self, stretch: Floats, way_home: Floats) -> bool:
        margins = self.margins
        return margins is None or (margins.are_kept(stretch[::-1]) and margins.are_kept(way_home))

    def _disagreement(self, stretches: list[Floats], here: Floats) -> list[Floats]:
        """Return for each stretch (joints, draws, draws): how the draws' readings differ on it."""
        settle = round(_PAUSE_S * self.rate_hz)
        noise = self.noise * np.sqrt(max(_INDEPENDENT_S * self.rate_hz, 1))

        def summarise(readings: Floats) -> Floats:
            moved = np.nan_to_num(readings[settle:].astype(float), posinf=0, neginf=0)
            return disagreement(np.clip(moved, -10, 10).transpose(1, 0, 2) / noise[:, None, None])

        episodes = [as_episode(np.vstack([[here] * settle, s]), self.rate_hz) for s in stretches]
        return self.check.twin.roll_out(self.doubt, episodes, summarise)


def as_episode(command: Floats, rate_hz: float) -> Episode:
    """Return commands as an episode that starts at rest at the first."""
    time_s = np.arange(len(command)) / rate_hz
    return Episode("probe", time_s, command, time_s, command)


def _mixes(
    candidates: Floats, scores: Floats, staying: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """Combine each joint's best moves, then ever more ordinary ones in case those collide.

    Each joint's information depends mostly on its own moves, so they can be chosen apart.
    """
    order, joints = np.argsort(-scores, axis=0, kind="stable"), np.arange(scores.shape[1])
    possible = np.isfinite(scores).sum(axis=0)
    for attempt in range(_MIXES):
        ranks = rng.integers(np.clip(possible, 1, 1 + attempt**2 // 8 + attempt // 2))
        yield np.where(possible > 0, candidates[order[ranks, joints], :, joints].T, staying)
