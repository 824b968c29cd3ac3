"""Rank policies that met the same layouts, and tell the differences that are only noise."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binom

from truetwin.core.arrays import Bools
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.tryout.attempts import Tried
from truetwin.worlds.tryout.mishaps import STAGES

_LEVEL = 0.05  # the chance that any difference of a family is called real, though none is


@dataclass(frozen=True, eq=False)
class Standing:
    """How one policy did. Scenarios that cannot matter to it are left out."""

    name: str
    grades: Mapping[str, Grade] = field(repr=False)  # by scenario; the first is what ranks it
    episodes: Mapping[str, Sequence[Tried]] = field(repr=False)  # likewise, in the seeds' order
    rank: int  # one more than the number of policies that are surely better
    tied_with: tuple[str, ...]  # the policies from which it differs only by noise
    brittle_to: tuple[str, ...]  # the scenarios in which it is surely worse than in the first

    @property
    def success(self) -> dict[str, float]:
        """The share of episodes that succeed, by scenario."""
        return {scenario: grade.success for scenario, grade in self.grades.items()}

    def interval(self, scenario: str) -> tuple[float, float]:
        """Return the 95% interval of a scenario's success."""
        grade = self.grades[scenario]
        return grade.interval[grade.ladder.gate_rung]

    def failures(self, scenario: str) -> dict[str, int]:
        """Count a scenario's failures by their stage."""
        counts = Counter(own.mishap.stage for own in self.episodes[scenario] if own.mishap)
        return {stage: counts[stage] for stage in STAGES}

    def to_dict(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        return {
            "name": self.name,
            "rank": self.rank,
            "tied_with": list(self.tied_with),
            "brittle_to": list(self.brittle_to),
            "success": self.success,
            "scenarios": {
                scenario: {
                    "seeds": len(episodes),
                    "success": self.success[scenario],
                    "interval": self.interval(scenario),
                    "share": self.grades[scenario].share,
                    "failures": self.failures(scenario),
                    "episodes": [_described(own) for own in episodes],
                }
                for scenario, episodes in self.episodes.items()
            },
        }


def ranked(
    episodes: Mapping[str, Mapping[str, Sequence[Tried]]], grades: Mapping[str, Mapping[str, Grade]]
) -> list[Standing]:
    """Return the best first. Both arguments are by policy, and then by scenario."""
    wins = {
        name: {s: np.array([own.mishap is None for own in tried]) for s, tried in by.items()}
        for name, by in episodes.items()
    }
    first = {name: next(iter(by.values())) for name, by in wins.items()}
    order = sorted(first, key=lambda name: -first[name].sum())
    pairs = list(combinations(order, 2))
    sure = {
        pair
        for pair, real in zip(pairs, differ([(first[a], first[b]) for a, b in pairs]), strict=True)
        if real
    }
    standings = []
    for name in order:
        _, *stresses = wins[name]
        falls = differ([(first[name], wins[name][stress]) for stress in stresses])
        brittle = [
            s
            for s, real in zip(stresses, falls, strict=True)
            if real and wins[name][s].sum() < first[name].sum()
        ]
        tied = [
            other for other in order if other != name and not {(name, other), (other, name)} & sure
        ]
        rank = 1 + sum(worse == name for _, worse in sure)
        standings.append(Standing(name, grades[name], episodes[name], rank, (*tied,), (*brittle,)))
    return standings


def differ(pairs: Sequence[tuple[Bools, Bools]]) -> list[bool]:
    """Tell which pairs of outcomes on the same layouts differ by more than luck.

    Only the layouts that one passes and the other fails say anything: that is McNemar's exact
    test. Holm's correction allows for making many such comparisons.
    """
    chances = []
    for one, other in pairs:
        only_one, only_other = np.sum(one & ~other), np.sum(other & ~one)
        chances.append(2 * binom.cdf(min(only_one, only_other), only_one + only_other, 0.5))
    real = [False] * len(pairs)
    for place, k in enumerate(np.argsort(chances).tolist()):
        if chances[k] > _LEVEL / (len(pairs) - place):
            break
        real[k] = True
    return real


def _described(tried: Tried) -> dict[str, Any]:
    return {
        "seed": tried.outcome.seed,
        "success": tried.mishap is None,
        "object_m": tried.object_m,
        "target_m": tried.target_m,
        "failure": tried.mishap and asdict(tried.mishap),
        "metrics": dict(tried.outcome.metrics),
    }
