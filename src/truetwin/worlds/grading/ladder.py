"""Ladders of success, and how high an episode gets on one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class EpisodeOutcome:
    """One seed's episode."""

    seed: int
    metrics: Mapping[str, float] = field(default_factory=dict)  # none if it ended early
    failure: str | None = None  # why it did


@dataclass(frozen=True)
class Ladder:
    """Rungs in order, each with the most that some metrics may be. A rung needs those below it."""

    rungs: Mapping[str, Mapping[str, float]]
    gate_rung: str
    gate_share: float

    @property
    def limits(self) -> list[tuple[str, float]]:
        """Each metric that a rung names, with the most that it may be."""
        return [pair for rung in self.rungs.values() for pair in rung.items()]

    def height(self, outcome: EpisodeOutcome) -> int:
        """Return how many rungs an episode passes."""
        if outcome.failure:
            return 0
        missed = (k for k, rung in enumerate(self.rungs) if self._excesses(outcome, rung))
        return next(missed, len(self.rungs))

    def passed(self, outcome: EpisodeOutcome) -> list[str]:
        """Name the rungs that an episode passes."""
        return list(self.rungs)[: self.height(outcome)]

    def reason(self, outcome: EpisodeOutcome) -> str | None:
        """Say why an episode gets no higher."""
        excesses = (self._excesses(outcome, rung) for rung in self.rungs)
        return outcome.failure or next(("; ".join(found) for found in excesses if found), None)

    def badness(self, outcome: EpisodeOutcome) -> tuple[int, float]:
        """Rank episodes by the rungs missed, then by the worst metric against its limit."""
        ratios = [outcome.metrics.get(name, math.inf) / most for name, most in self.limits if most]
        return len(self.rungs) - self.height(outcome), max(ratios, default=0.0)

    def _excesses(self, outcome: EpisodeOutcome, rung: str) -> list[str]:
        return [
            f"{name} {outcome.metrics[name]:.3g} is above {most:g}"
            for name, most in self.rungs[rung].items()
            if not outcome.metrics[name] <= most
        ]
