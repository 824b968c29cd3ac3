"""`replay`: predict logged episodes with a twin, and score the predictions; or replay a task."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from truetwin.commands.replay.task import TaskReplayResult, replay_task
from truetwin.commands.reports.findings import describe_excursions
from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats
from truetwin.core.progress import Progress, silent
from truetwin.core.workers.threads import Threads
from truetwin.errors import LogError, TaskError, TwinError
from truetwin.logs.formats.predictions import write_predictions
from truetwin.logs.reading import LogOptions, Paths, open_logs
from truetwin.logs.recording import Episode, Recording
from truetwin.tasks.task_file import is_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.fitting.adapt import Adaptation, adapt
from truetwin.twin.scores import Error, Score, score
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Engine, Twin
from truetwin.twin.vetting import vet_for

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReplayResult:
    """Predictions in SI units and the twin's joint order, one (frames, joints) an episode."""

    recording: Recording
    predictions: Sequence[Floats]
    score: Score | None  # None if no frame after the first, or after the prefix, was measured
    command_score: Score | None  # of taking each command for the prediction
    file: Path | None
    bands: Sequence[Floats] | None = None  # half-widths, like the predictions
    warnings: tuple[str, ...] = ()
    coverage: dict[str, float] | None = None  # the share of each joint's frames inside its band
    adaptations: tuple[Adaptation, ...] = ()  # with a prefix, one an episode

    @property
    def passed(self) -> bool:
        """A prediction has no verdict."""
        return True

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        score, joints = self.score, self.recording.joint_names
        in_log_units = score and {
            c.name: Error(
                mae=score.joints[c.joint].mae / abs(c.scale),
                rmse=score.joints[c.joint].rmse / abs(c.scale),
                unit=c.unit,
            ).model_dump()
            for c in self.recording.channels
        }
        return {
            "out": self.file and str(self.file),
            "episodes": len(self.recording.episodes),
            "frames": self.recording.frames,
            "errors": score and score.model_dump(),
            "errors_in_log_units": in_log_units,
            "command_errors": self.command_score and self.command_score.model_dump(),
            "band_coverage": self.coverage,
            "adaptations": [
                {
                    "episode": own.episode,
                    "prefix_frames": own.frames,
                    "offsets": dict(zip(joints, own.offsets.tolist(), strict=True)),
                    "payload_kg": own.payload_kg,
                    "group": own.group,
                }
                for own in self.adaptations
            ],
            "warnings": list(self.warnings),
        }


@overload
def replay(
    twin: Twin | str | os.PathLike[str],
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    **flags: Any,
) -> ReplayResult: ...
@overload
def replay(twin: str | os.PathLike[str], **flags: Any) -> TaskReplayResult: ...
def replay(  # type: ignore[misc]
    twin: Twin | str | os.PathLike[str],
    logs: Paths | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    options: LogOptions | None = None,
    bands: bool = False,
    prefix: float | None = None,
    mechanisms: MechanismFiles = (),
    engine: Engine = "kernel",
    workers: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> ReplayResult | TaskReplayResult:
    """Predict each episode from its commands and its first state. With `out`, write a CSV.

    A file of commands alone starts at its first. With `prefix`, that share of each episode is
    not scored, but updates settings, offsets, payload and state.

    Given a task's file in place of a twin, and no logs, send its demonstrations' commands to the
    twin in its scene, and tell which succeed. `out` is then the report.
    """
    if not isinstance(twin, Twin) and is_task(Path(twin)):
        options = options or LogOptions()
        own_flags = replace(options, episodes=None) != LogOptions()
        if logs or own_flags or bands or prefix is not None or engine != "kernel":
            raise TaskError(
                f"{twin} is a task, which names its own logs and runs in its scene. Leave out the"
                " logs, --bands, --prefix, --engine, and all flags that read logs but --episodes."
            )
        return replay_task(Path(twin), out, options.episodes, mechanisms, force, progress)
    if not logs:
        raise LogError("Name the logs to replay after the twin, or give a task's file alone.")
    if prefix is not None and not (0 < prefix < 1 and engine == "kernel"):
        raise TwinError("--prefix is a share between 0 and 1, and works with the kernel only.")
    file = None if out is None else Path(out)
    output = file and storage.Output(file, "predictions", force)
    twin = as_twin(twin, mechanisms)
    opened = open_logs(
        logs, options, twin.robot, twin.channels, lone_stream="commands", limits=twin.limits
    )
    faulty = vet_for(twin, opened)
    recording = opened.recording
    if opened.is_drawn:
        recording = recording.with_episodes([_unmeasured(own) for own in recording.episodes])
    episodes = recording.episodes
    if not episodes[0].command.shape[1]:
        raise LogError(f"{recording.source} has no commands, so there is nothing to replay.")

    # With a prefix these are replaced, but this is the call that refuses an unstable twin.
    predictions = twin.predict(episodes, engine=engine, workers=workers)
    adaptations: tuple[Adaptation, ...] = ()
    if prefix is not None:
        with Threads(workers) as threads:
            adaptations = tuple(threads.map(lambda e: adapt(twin, e, prefix), episodes))
        predictions = [own.prediction for own in adaptations]
    widths = twin.bands(episodes) if bands else None
    warnings = _beyond_limits(twin, recording, faulty) + (
        describe_excursions(twin, recording, "The band may be too narrow there.") if bands else []
    )
    for warning in warnings:
        logger.warning("%s", warning)
    if output:
        with output.publish() as draft:
            write_predictions(draft, recording, predictions, widths)

    result = ReplayResult(recording, predictions, None, None, file, widths, tuple(warnings))
    return _scored(replace(result, adaptations=adaptations), twin, faulty)


def _unmeasured(commands: Episode) -> Episode:
    """Of commands alone, nothing is known but that the arm waits at the first."""
    position = np.full_like(commands.position, np.nan)
    position[0] = commands.command[0]
    return replace(commands, position=position)


def _scored(result: ReplayResult, twin: Twin, faulty: Sequence[Bools]) -> ReplayResult:
    """Add the errors on the frames that are neither faulty nor part of a prefix."""
    episodes, given = result.recording.episodes, [own.frames for own in result.adaptations]
    tested = [replace(episode, position=episode.position.copy()) for episode in episodes]
    for episode, frames in zip(tested, given, strict=False):
        episode.position[:frames] = np.nan
    for episode, marked in zip(tested, faulty, strict=True):
        episode.position[marked] = np.nan
    if not any(episode.has_reading[1:].any() for episode in tested):
        return result
    commands = [episode.command_at(episode.time_s) for episode in episodes]
    own, plain = (score(twin.geometry, tested, each) for each in (result.predictions, commands))
    coverage = None
    if result.bands is not None:
        errors = np.abs(np.vstack(result.predictions) - np.vstack([e.position for e in tested]))
        shares = np.sum(errors <= np.vstack(result.bands), axis=0) / np.isfinite(errors).sum(axis=0)
        coverage = dict(zip(twin.joint_names, shares.tolist(), strict=True))
    return replace(result, score=own, command_score=plain, coverage=coverage)


def _beyond_limits(twin: Twin, recording: Recording, faulty: Sequence[Bools]) -> list[str]:
    position = np.vstack([episode.position for episode in recording.episodes])
    position = position[~np.concatenate(faulty)]
    slack = 0.02 * np.diff(twin.limits, axis=1)[:, 0]
    beyond = (position < twin.limits[:, 0] - slack) | (position > twin.limits[:, 1] + slack)
    return [
        f"{channel.name} passes the twin's limits in this log, and the prediction stops at them."
        " Include such motion in the fit."
        for channel in recording.channels
        if beyond[:, twin.joint_names.index(channel.joint)].any()
    ]
