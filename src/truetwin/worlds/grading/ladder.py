"""Ladders of success, and what a set of seeds shows about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truetwin.errors import GradeError

PUBLIC_SEEDS = 2**20
"""Seeds below this are for tuning. Held-out ones lie above it."""

_Z95 = 1.959964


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
        return outcome.failure or next(("; ".join(own) for own in excesses if own), None)

    def badness(self, outcome: EpisodeOutcome) -> tuple[int, float]:
        """Rank episodes by the rungs missed, then by the worst metric against its limit."""
        limits = [pair for rung in self.rungs.values() for pair in rung.items() if pair[1] > 0]
        ratios = [outcome.metrics.get(name, math.inf) / most for name, most in limits]
        return len(self.rungs) - self.height(outcome), max(ratios, default=0.0)

    def _excesses(self, outcome: EpisodeOutcome, rung: str) -> list[str]:
        return [
            f"{name} {outcome.metrics[name]:.3g} is above {most:g}"
            for name, most in self.rungs[rung].items()
            if not outcome.metrics[name] <= most
        ]


@dataclass(frozen=True)
class Grade:
    """Outcomes on a ladder."""

    ladder: Ladder
    outcomes: Sequence[EpisodeOutcome] = field(repr=False)

    @property
    def share(self) -> dict[str, float]:
        """The share of seeds that pass each rung."""
        heights = np.array([self.ladder.height(outcome) for outcome in self.outcomes])
        return {rung: float(np.mean(heights > k)) for k, rung in enumerate(self.ladder.rungs)}

    @property
    def interval(self) -> dict[str, tuple[float, float]]:
        """The 95% interval of each share."""
        return {rung: wilson(share, len(self.outcomes)) for rung, share in self.share.items()}

    @property
    def passed(self) -> bool:
        """Whether the gate is met."""
        return self.share[self.ladder.gate_rung] >= self.ladder.gate_share

    def quantile(self, level: float) -> dict[str, float]:
        """Return a quantile of each metric, over the episodes that ran to their end."""
        ended = [outcome.metrics for outcome in self.outcomes if outcome.metrics]
        names = ended[0] if ended else ()
        return {name: float(np.quantile([own[name] for own in ended], level)) for name in names}

    def worst(self, count: int) -> list[EpisodeOutcome]:
        """Return the worst episodes, the very worst first."""
        return sorted(self.outcomes, key=self.ladder.badness, reverse=True)[:count]

    def to_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        ladder = self.ladder
        return {
            "seeds": len(self.outcomes),
            "share": self.share,
            "interval": self.interval,
            "median": self.quantile(0.5),
            "gate": {
                "rung": ladder.gate_rung,
                "needed": ladder.gate_share,
                "share": self.share[ladder.gate_rung],
                "passed": self.passed,
            },
            "episodes": [
                {
                    "seed": outcome.seed,
                    "rungs": ladder.passed(outcome),
                    "reason": ladder.reason(outcome),
                    "metrics": dict(outcome.metrics),
                }
                for outcome in self.outcomes
            ],
        }


def wilson(share: float, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval, which stays honest at none and at all."""
    extra = _Z95**2 / count
    reach = math.sqrt(extra * share * (1 - share) + extra**2 / 4)
    low, high = ((share + extra / 2 + sign * reach) / (1 + extra) for sign in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def choose_seeds(count: int, public: bool, seed: int) -> list[int]:
    """Return public seeds that count up from `seed`, or held-out ones that are drawn with it."""
    if not 1 <= count <= 100_000 or seed < 0:
        raise GradeError(
            f"--seeds must be from 1 to 100,000, not {count}, and --seed not negative."
        )
    if not public:
        drawn = np.random.default_rng([seed, PUBLIC_SEEDS]).integers(PUBLIC_SEEDS, 2**32, 2 * count)
        return list(dict.fromkeys(drawn.tolist()))[:count]
    if seed + count > PUBLIC_SEEDS:
        raise GradeError(f"Public seeds end at {PUBLIC_SEEDS:,}. Lower --seed.")
    return list(range(seed, seed + count))
