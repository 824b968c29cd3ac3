"""`score`: a submission against the truth."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.errors import ForecastError
from truetwin.forecast.contest import read_states
from truetwin.forecast.score import mean_score, row_errors, score_interval


@dataclass(frozen=True)
class ScoreResult:
    """The contest's score, and the errors behind it in the files' own units."""

    score: float
    interval: tuple[float, float]  # 95%, over trajectories like these
    rows: int
    rmse: float  # the mean over rows
    rmse_by_joint: list[float]
    score_by_trajectory: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)


def score(submission: str | os.PathLike[str], truth: str | os.PathLike[str]) -> ScoreResult:
    """Score a submission, which must have exactly the truth's rows, in any order."""
    if Path(submission).suffix.lower() == ".zip":
        raise ForecastError(f"{submission} is an archive. Pass one of its submission_*.csv files.")
    given, true = read_states(Path(submission)), read_states(Path(truth))
    for one, other in ((given, true), (true, given)):
        if lacking := [key for key in other.row_of if key not in one.row_of]:
            raise ForecastError(
                f"{one.path} lacks {len(lacking):,} of the rows of {other.path}, the first being"
                f" task {lacking[0][0]}, frame {lacking[0][1]}. Both need just the hidden rows."
            )
    if (joints := given.values.shape[1]) != true.values.shape[1]:
        raise ForecastError(
            f"{submission} has {joints} joints, and {truth} {true.values.shape[1]}."
        )
    pairs: dict[str, list[tuple[int, int]]] = {}
    for key, row in true.row_of.items():
        pairs.setdefault(key[0], []).append((given.row_of[key], row))
    rows = {task: np.array(own).T for task, own in pairs.items()}
    errors = [given.values[ours] - true.values[theirs] for ours, theirs in rows.values()]
    every = np.vstack(errors)
    return ScoreResult(
        mean_score(errors),
        score_interval(errors, seed=0),
        len(every),
        float(row_errors(every).mean()),
        row_errors(every.T).tolist(),
        {task: mean_score([own]) for task, own in zip(rows, errors, strict=True)},
    )
