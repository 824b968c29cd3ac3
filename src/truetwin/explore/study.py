"""The half of the workbench that looks back: a model, its fit, and what it leaves unexplained."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.user_code import blaming
from truetwin.errors import WorkbenchError
from truetwin.explore.claims import Holding, groundings
from truetwin.explore.comparison import Residual, ScoredPrediction
from truetwin.explore.fitting import Fit, fit_model
from truetwin.explore.history import Event
from truetwin.explore.lab.engine import DIVERGES
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Predicate
from truetwin.explore.lab.trace import Trace
from truetwin.explore.models import ResidualModel, Source, load_model, load_predicates
from truetwin.explore.replay import Replayer
from truetwin.twin.engines.plain import no_log_file

_LOGGER = logging.getLogger(__name__)


class Study:
    """Until a model is loaded, the base simulator stands in for one."""

    def __init__(self, recordings: Sequence[Trace], seed: int) -> None:
        self.recordings, self.events = recordings, list[Event]()
        self.listener: Callable[[Event], None] = lambda event: None
        self.replayer = Replayer(seed)
        self._model: ResidualModel | None = None
        self._fit: Fit | None = None
        self._predicates: dict[str, Predicate] = {}

    @property
    def rollouts(self) -> int:
        """How many replays and rehearsals have been simulated."""
        return self.replayer.rollouts

    @property
    def model(self) -> ResidualModel | None:
        """The model as it now stands."""
        if self._model and self._model.file and self._model.has_changed():
            self.load(self._model.file)
        return self._model

    @property
    def believed(self) -> Fit:
        """The last fit of that model, or else its prior."""
        return self._current_fit() or Fit.prior(self._physics)

    @property
    def stale(self) -> bool:
        """Whether the model has unknowns, and has not been fitted as it now stands."""
        return bool(self._physics.parameters()) and self._current_fit() is None

    def load(self, model: Source | ResidualModel) -> None:
        """Take a subclass of `Simulator`, or a file with one, which is reloaded when edited."""
        loaded = load_model(model)
        with blaming(loaded.file, WorkbenchError), no_log_file():  # now, and not in a fit
            for scene in dict.fromkeys(trace.scene for trace in self.recordings):
                (sim := loaded.physics(scene)).step(sim.action)
        versions = [event["digest"] for event in self.events if event["event"] == "model"]
        self._model = loaded
        if versions[-1:] != [loaded.digest]:
            self.log("model", digest=loaded.digest, text=loaded.text)

    def learn(self, *predicates: Predicate | str | os.PathLike[str]) -> None:
        """Add predicates, or files of them. Those in the model's own file are there already."""
        for own in predicates:
            self._predicates |= (
                {own.name: own} if isinstance(own, Predicate) else load_predicates(own)
            )

    def fit(
        self,
        *,
        quiet: bool = False,
        near: Mapping[str, float] | None = None,
        recordings: Sequence[Trace] | None = None,
    ) -> Fit:
        """Fit the unknowns to all recordings, or to some. Unless `quiet`, it logs its `warnings`.

        With `near`, it looks only around those values, which is several times faster.
        """
        if not (traces := [trace for trace in recordings or self.recordings if trace.actions]):
            raise WorkbenchError("Nothing has been recorded yet, so there is nothing to fit.")
        with self._simulating() as physics:
            hint = near or (self._fit.values if self._fit else {})
            fit = fit_model(physics, traces, self.replayer, hint, trusted=near is not None)
            found = [
                one
                for own in traces
                for one in ScoredPrediction(own, physics.scored).residuals(
                    self.replayer.predict(physics, fit.values, own)
                )
            ]
        if diverged := [own for own in found if own.rms == np.inf]:
            raise WorkbenchError(f"No values were found that work. {diverged[0]}. {DIVERGES}")
        self._fit = replace(fit, digest=self._digest, warnings=tuple(_warnings(fit, found)))
        self.log("fit", **self._fit.to_dict())
        for warning in () if quiet else self._fit.warnings:
            _LOGGER.warning(warning)
        return self._fit

    def predict(self, recording: Trace) -> Floats:
        """Replay a recording's actions with the best values. Return (frames, columns)."""
        with self._simulating() as physics:
            return self.replayer.predict(physics, self.believed.values, recording)

    def validate(self, recordings: Sequence[Trace] | None = None) -> dict[str, dict[str, float]]:
        """Return each recording's RMS error by column, in units of the noise.

        A right model leaves about 1. Pass recordings that the fit has not seen to test it.
        """
        return {own.trace.name: own.rms(made) for own, made in self._compared(recordings)}

    def residuals(self, recordings: Sequence[Trace] | None = None) -> list[Residual]:
        """Say what the model does not explain, and where that begins."""
        return [found for own, made in self._compared(recordings) for found in own.residuals(made)]

    def predicates(self) -> list[Holding]:
        """Say when each learned predicate holds in each recording."""
        found = []
        with self._simulating() as physics:
            for trace in self.recordings:
                sim = self.replayer.start(physics, self.believed.values, trace, None)
                claims = groundings(self._learned.values(), trace.scene)
                frames = self.replayer.follow(sim, trace)
                truths = [[claim.holds(sim) for claim in claims] for _ in frames]
                for claim, own in zip(claims, np.transpose(truths), strict=True):
                    changes = tuple((np.flatnonzero(np.diff(own)) + 1).tolist())
                    found.append(Holding(trace.name, str(claim), bool(own[0]), changes))
        return found

    @property
    def _physics(self) -> type[Simulator]:
        return model.physics if (model := self.model) else Simulator

    @property
    def _digest(self) -> str:
        return self._model.digest if self._model else ""

    @property
    def _learned(self) -> dict[str, Predicate]:
        return {**(self._model.predicates if self._model else {}), **self._predicates}

    def _current_fit(self) -> Fit | None:
        physics, digest = self._physics, self._digest
        if self._fit is None or self._fit.digest != digest:
            # This version may have been fitted earlier, in this run or before it was resumed.
            fits = [own for own in self.events if own["event"] == "fit" and own["digest"] == digest]
            if not fits:
                return None
            self._fit = Fit.from_dict(fits[-1], physics)
        return self._fit

    def _compared(
        self, recordings: Sequence[Trace] | None
    ) -> Iterator[tuple[ScoredPrediction, Floats]]:
        for trace in self.recordings if recordings is None else as_recordings(recordings):
            yield ScoredPrediction(trace, self._physics.scored), self.predict(trace)

    @contextmanager
    def _simulating(self) -> Iterator[type[Simulator]]:
        physics = self._physics
        with blaming(self._model.file if self._model else None, WorkbenchError), no_log_file():
            yield physics

    def log(self, event: str, **facts: Any) -> None:
        """Add an event to the journal."""
        self.events.append({"event": event, **facts, "rollouts": self.rollouts})
        self.listener(self.events[-1])


def as_recordings(given: Trace | Sequence[Trace]) -> Sequence[Trace]:
    """Take one recording or several."""
    traces = [given] if isinstance(given, Trace) else given
    if not (isinstance(traces, Sequence) and traces and all(isinstance(t, Trace) for t in traces)):
        raise WorkbenchError('Pass recordings, as in [read_trace("run.csv", scene)].')
    return traces


def _warnings(fit: Fit, residuals: Sequence[Residual]) -> Iterator[str]:
    if residuals:
        yield (
            f"The model does not explain the recordings, so its values may mislead. {residuals[0]}."
            " A mechanism may be missing. Check too the units (m and rad), period_s, the noise,"
            " and that each recording begins at rest."
        )
    if at_bounds := fit.at_bounds:
        yield f"At a bound, so the truth may lie beyond it: {', '.join(at_bounds)}."
    if undetermined := [name for name in fit.undetermined if name not in at_bounds]:
        yield f"Not determined by the recordings: {', '.join(undetermined)}."
