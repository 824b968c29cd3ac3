"""Set a model's predictions against a recording, in units of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.arm import READINGS
from truetwin.explore.lab.trace import Trace

_EXACT = 0.15  # of its range: what stands in for the noise of a feature that has none
_WINDOW, _SURPRISING = 6, 5.5
_FAILED = 1e3  # the error of a prediction that diverged


@dataclass(frozen=True)
class Residual:
    """A column that the model does not explain. `step` and `skill` say where that begins."""

    recording: str
    column: str
    step: int
    skill: str
    rms: float  # from there on, in units of the noise; infinite if the simulation diverged

    def __str__(self) -> str:
        during = f", during {self.skill}" if self.skill else ""
        if self.rms == np.inf:
            return f"{self.recording}: the simulation diverges at step {self.step}{during}"
        return (
            f"{self.recording}: {self.column} departs at step {self.step}{during}, by"
            f" {self.rms:.1f} times its noise"
        )


class ScoredPrediction:
    """The scored columns of one recording, as it is now."""

    def __init__(self, trace: Trace, scored: Sequence[str] | None) -> None:
        scene, self.trace, self.observed = trace.scene, trace, trace.observed
        names = [{column, column.rpartition(".")[2]} for column in scene.columns]
        wanted = [
            column not in (*READINGS, *scene.inputs) and (scored is None or bool(own & set(scored)))
            for column, own in zip(scene.columns, names, strict=True)
        ]
        self.seen = np.isfinite(self.observed) & wanted
        if not self.seen.any():
            raise WorkbenchError(
                f"{trace.name} observes nothing that the model scores ({', '.join(scored or ())})."
                f" The scene has: {', '.join(scene.columns)}."
            )
        ranges = np.ptp(np.nan_to_num(self.observed), axis=0)
        self.noise: Floats = np.where(
            scene.noise > 0, scene.noise, _EXACT * np.where(ranges, ranges, 1)
        )

    def errors(self, predicted: Floats) -> Floats:
        """Return (frames, columns), which is 0 where nothing is scored."""
        scaled = self.trace.scene.difference(predicted, self.observed) / self.noise
        return np.where(self.seen, np.nan_to_num(scaled, nan=_FAILED).clip(-_FAILED, _FAILED), 0.0)

    def rms(self, predicted: Floats) -> dict[str, float]:
        """Return each scored column's error. Noise alone gives 1, or 0 in an exact column."""
        squares, counts = (self.errors(predicted) ** 2).sum(axis=0), self.seen.sum(axis=0)
        columns = self.trace.scene.columns
        return {columns[k]: float(np.sqrt(squares[k] / counts[k])) for k in np.flatnonzero(counts)}

    def residuals(self, predicted: Floats) -> list[Residual]:
        """Return the columns whose errors noise cannot explain, the earliest first."""
        if len(failed := np.flatnonzero(np.isnan(predicted).any(axis=1))):
            step = int(failed[0])
            return [Residual(self.trace.name, "", step, self.trace.skill_at(step), np.inf)]
        errors, found = self.errors(predicted), []
        for k, column in enumerate(self.trace.scene.columns):
            sums = np.convolve(errors[:, k], np.ones(_WINDOW))[: len(errors)]
            limit = _SURPRISING * np.sqrt(_WINDOW) if self.trace.scene.noise[k] else 1.0
            if len(late := np.flatnonzero(np.abs(sums) > limit)):
                step, rms = int(late[0]), float(np.sqrt(np.mean(errors[late[0] :, k] ** 2)))
                found.append(
                    Residual(self.trace.name, column, step, self.trace.skill_at(step), rms)
                )
        return sorted(found, key=lambda own: own.step)

    def excess(self, predicted: Floats) -> float:
        """Return the squared error of short means, beyond all that noise could give."""
        edges = np.arange(0, len(self.seen), _WINDOW)
        counts = np.add.reduceat(self.seen.astype(int), edges)
        squares = np.add.reduceat(self.errors(predicted), edges) ** 2 / np.maximum(counts, 1)
        noisy = (counts > 0).sum(axis=0) * (self.trace.scene.noise > 0)
        return float(np.maximum(squares.sum(axis=0) - noisy - 4 * np.sqrt(2 * noisy), 0).sum())
