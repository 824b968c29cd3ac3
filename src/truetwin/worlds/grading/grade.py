"""What a set of seeds shows about a ladder, in numbers and in words."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.grading.suite import Rows

_Z95 = 1.959964  # standard deviations to each side of a normal 95% interval
_MOST_FAILURES = 5  # `--json` has them all.


@dataclass(frozen=True)
class Grade:
    """Outcomes on a ladder."""

    ladder: Ladder
    outcomes: Sequence[EpisodeOutcome] = field(repr=False)
    traces: Sequence[tuple[EpisodeOutcome, Any]] = field(repr=False)  # of the worst few
    step_seconds_p99: float | None  # of the agent's calls, if it answered any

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
    def success(self) -> float:
        """The share of seeds that pass the gate's rung."""
        return self.share[self.ladder.gate_rung]

    @property
    def passed(self) -> bool:
        """Whether the gate is met."""
        return self.success >= self.ladder.gate_share

    def quantile(self, level: float) -> dict[str, float]:
        """Return a quantile of each metric, over the episodes that ran to their end."""
        ended = [outcome.metrics for outcome in self.outcomes if outcome.metrics]
        names = ended[0] if ended else ()
        return {
            name: float(np.quantile([metrics[name] for metrics in ended], level)) for name in names
        }

    def verdict(self, split: str) -> str:
        """Say whether the gate is met."""
        return (
            f"Gate {'passed' if self.passed else 'missed'}: {self.success:.1%} of"
            f" {len(self.outcomes)} {split} seeds pass the rung {self.ladder.gate_rung}, and"
            f" {self.ladder.gate_share:.0%} must."
        )

    def tables(self) -> list[Rows]:
        """Return a table of the rungs, and one of the metrics if any episode ran to its end."""
        rungs = [["rung", "passed", "95% interval"]]
        for rung, (low, high) in self.interval.items():
            rungs.append([rung, f"{self.share[rung]:.1%}", f"{low:.1%} to {high:.1%}"])
        limits = {name: f"{most:g}" for name, most in self.ladder.limits}
        columns = [self.quantile(level) for level in (0, 0.5, 1)]
        metrics = [["metric, SI", "least", "median", "most", "limit"]] + [
            [name, *(f"{column[name]:.3g}" for column in columns), limits.get(name, "")]
            for name in columns[0]
        ]
        return [rungs, metrics] if columns[0] else [rungs]

    def failures(self) -> list[str]:
        """Say why seeds missed the gate's rung: the faults, grouped, then the worst of the rest."""
        ladder, seeds = self.ladder, defaultdict(list)
        for outcome in sorted(self.outcomes, key=ladder.badness, reverse=True):
            if ladder.gate_rung not in ladder.passed(outcome):
                seeds[ladder.reason(outcome) or ""].append(outcome.seed)
        return [
            f"Seed {first}{f' and {len(more)} more' if more else ''}: {reason.rstrip('.')}."
            for reason, (first, *more) in list(seeds.items())[:_MOST_FAILURES]
        ]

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
                "share": self.success,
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
