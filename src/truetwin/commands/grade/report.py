"""A grade in words and rows, and its report."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.worlds.grading.ladder import EpisodeOutcome, Grade
from truetwin.worlds.grading.seeds import Trials
from truetwin.worlds.pickup.episode import PickupEpisode
from truetwin.worlds.pickup.rules import PERIOD_S

_MOST_FAILURES = 5


def gate_verdict(grade: Grade, split: str) -> str:
    """Say whether the gate is met."""
    ladder = grade.ladder
    return (
        f"Gate {'passed' if grade.passed else 'missed'}: {grade.share[ladder.gate_rung]:.1%} of"
        f" {len(grade.outcomes)} {split} seeds pass the rung {ladder.gate_rung}, and"
        f" {ladder.gate_share:.0%} must."
    )


def rung_rows(grade: Grade) -> list[list[str]]:
    """Return a header, and a row for each rung."""
    shares = zip(grade.share.items(), grade.interval.values(), strict=True)
    return [["rung", "passed", "95% interval"]] + [
        [rung, f"{share:.1%}", f"{low:.1%} to {high:.1%}"] for (rung, share), (low, high) in shares
    ]


def metric_rows(grade: Grade) -> list[list[str]]:
    """Return a header, and a row for each metric."""
    limits = {
        name: f"{most:g}" for rung in grade.ladder.rungs.values() for name, most in rung.items()
    }
    columns = [grade.quantile(level) for level in (0, 0.5, 1)]
    return [["metric, SI", "least", "median", "most", "limit"]] + [
        [name, *(f"{column[name]:.3g}" for column in columns), limits.get(name, "")]
        for name in columns[0]
    ]


def failure_lines(grade: Grade) -> list[str]:
    """Say why seeds missed the gate's rung: the faults, grouped, and then the worst of the rest."""
    seeds: dict[str, list[int]] = defaultdict(list)
    for outcome in grade.worst(len(grade.outcomes)):
        if grade.ladder.gate_rung not in grade.ladder.passed(outcome):
            seeds[grade.ladder.reason(outcome) or ""].append(outcome.seed)
    return [
        f"Seed {own[0]}{f' and {len(own) - 1} more' if own[1:] else ''}: {reason.rstrip('.')}."
        for reason, own in list(seeds.items())[:_MOST_FAILURES]
    ]


def render_grade(title: str, split: str, trials: Trials, notes: Sequence[str]) -> str:
    """Return the page."""
    grade = trials.grade
    return render(
        "grade/report.html",
        title=title,
        verdict=gate_verdict(grade, split),
        passed=grade.passed,
        notes=[*notes, *failure_lines(grade)],
        tables=[rung_rows(grade), metric_rows(grade)],
        period_s=PERIOD_S,
        episodes=[_episode(grade, *pair) for pair in trials.worst],
    )


def _episode(grade: Grade, outcome: EpisodeOutcome, episode: PickupEpisode) -> dict[str, Any]:
    limit, path = np.array(episode.plant.torque_limit), episode.reference[1:, 0]
    commands = np.clip(np.reshape(episode.commands, (-1, len(limit))), -limit, limit)
    return {
        "title": f"seed {outcome.seed}: {grade.ladder.reason(outcome) or 'passes every rung'}",
        "seed": outcome.seed,
        "error_mm": packed(1000 * np.array(episode.errors)),
        "torques": [packed(joint) for joint in commands.T],
        "skeleton": packed(np.array(episode.skeletons)),
        "path": packed(path[:, [0, -1]]),
    }
