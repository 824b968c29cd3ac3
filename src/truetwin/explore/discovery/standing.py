"""Whether a theory may be said to explain what it is about. A patch is never called that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.explore.comparison import ScoredPrediction
from truetwin.explore.discovery.evidence import SURPRISE
from truetwin.explore.discovery.language.laws import Theory
from truetwin.explore.discovery.trial import Trial

TOLERANCE = 2.0  # times the noise: the RMS error of a prediction that counts as right


@dataclass(frozen=True)
class Standing:
    """A theory `fits` if it leaves only noise. It `explains` if no doubt of substance is left."""

    fits: bool
    explains: bool
    words: str


def standing_of(fault: str, doubts: Sequence[str]) -> Standing:
    """Sum up where a theory fails, if anywhere, and what else stands against it."""
    if fault:
        return Standing(
            False,
            False,
            f"Nothing that was tried explains it: {fault}. Any law below is only a patch.",
        )
    if doubts:
        return Standing(
            True,
            False,
            f"The laws fit what was recorded, but are not established: {'; '.join(doubts)}.",
        )
    return Standing(
        True,
        True,
        "The laws explain what was recorded, and predicted what they were not fitted to.",
    )


def worst_error(trial: Trial, theory: Theory, episode: int) -> tuple[float, str]:
    """Return the largest RMS error of a column, in units of its noise and doubt, and its name."""
    scored = ScoredPrediction(trace := trial.traces[episode], None)
    errors = scored.errors(trial.predicted(theory, episode))
    if circumstances := trial.replayer.circumstances(trace):
        errors = circumstances.discounted(errors)
    doubted = trial.gaps(trial.predicted(theory, episode), episode)
    errors = np.where((doubted != 0) & (abs(doubted) < abs(errors)), doubted, errors)
    sizes = np.sqrt((errors**2).sum(axis=0) / scored.seen.sum(axis=0).clip(1))
    return float(sizes.max()), trace.scene.columns[sizes.argmax()]


def fault_of(trial: Trial, theory: Theory) -> str:
    """Say where a theory leaves more than noise, if it does."""
    found = [
        (*worst_error(trial, theory, k), trial.traces[k].name, misfit)
        for k, misfit in enumerate(trial.misfits(theory, features=True))
        if trial.traces[k].actions
    ]
    wrong = [own for own in found if own[0] > TOLERANCE or own[3] > 3 * SURPRISE]
    size, column, name, _ = max(wrong, default=(0, "", "", 0))
    return column and f"in {name}, {column} is off by {size:.1f} times its noise"
