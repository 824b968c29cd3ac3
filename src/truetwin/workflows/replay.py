"""`replay`: predict logged episodes with a twin, and score the predictions."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin import storage
from truetwin.arrays import Floats
from truetwin.errors import LogError
from truetwin.formats.predictions import is_predictions, write_predictions
from truetwin.logs.recording import Recording
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.envelope import excursions
from truetwin.twin.scores import Error, Score, score
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Engine, Twin
from truetwin.workflows.logs import LogOptions, Paths, open_logs, warn_or_refuse

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReplayResult:
    """Predictions in SI units and the twin's joint order, one (frames, joints) an episode."""

    recording: Recording
    predictions: Sequence[Floats]
    score: Score
    command_score: Score  # of taking each command for the prediction
    file: Path | None
    bands: Sequence[Floats] | None = None  # half-widths, like the predictions
    warnings: tuple[str, ...] = ()

    @property
    def coverage(self) -> dict[str, float] | None:
        """The share of each joint's measured frames that its band holds."""
        if self.bands is None:
            return None
        errors = np.vstack(self.predictions) - np.vstack(
            [e.position for e in self.recording.episodes]
        )
        shares = np.sum(np.abs(errors) <= np.vstack(self.bands), axis=0) / np.isfinite(errors).sum(
            axis=0
        )
        return dict(zip(self.recording.joint_names, shares.tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        in_log_units = {
            c.name: Error(
                mae=self.score.joints[c.joint].mae / abs(c.scale),
                rmse=self.score.joints[c.joint].rmse / abs(c.scale),
                unit=c.unit,
            ).model_dump()
            for c in self.recording.channels
        }
        return {
            "out": self.file and str(self.file),
            "episodes": len(self.recording.episodes),
            "frames": self.recording.frames,
            "errors": self.score.model_dump(),
            "errors_in_log_units": in_log_units,
            "command_errors": self.command_score.model_dump(),
            "band_coverage": self.coverage,
            "warnings": list(self.warnings),
        }


def replay(
    twin: Twin | str | os.PathLike[str],
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    options: LogOptions | None = None,
    bands: bool = False,
    mechanisms: MechanismFiles = (),
    engine: Engine = "kernel",
    workers: int | None = None,
    force: bool = False,
) -> ReplayResult:
    """Predict each episode from its commands and its first state. With `out`, write a CSV."""
    file = None if out is None else Path(out)
    if file:
        storage.check_output(file, force, is_predictions)
    twin = as_twin(twin, mechanisms)
    opened = open_logs(logs, options, twin.robot, twin.channels)
    warn_or_refuse(opened.findings)
    recording = opened.recording
    episodes = recording.episodes
    if not episodes[0].command.shape[1]:
        raise LogError(f"{recording.source} has no commands, so there is nothing to replay.")

    predictions = twin.predict(episodes, engine=engine, workers=workers)
    widths = twin.bands(episodes) if bands else None
    warnings = _beyond_limits(twin, recording) + (_beyond_the_fit(twin, recording) if bands else [])
    for warning in warnings:
        logger.warning("%s", warning)
    if file:
        with storage.publish_file(file, force, is_predictions) as draft:
            write_predictions(draft, recording, predictions, widths)
    commands = [episode.command_at(episode.time_s) for episode in episodes]
    scores = score(twin.robot, episodes, predictions), score(twin.robot, episodes, commands)
    return ReplayResult(recording, predictions, *scores, file, widths, tuple(warnings))


def _beyond_limits(twin: Twin, recording: Recording) -> list[str]:
    position = np.vstack([episode.position for episode in recording.episodes])
    slack = 0.02 * np.diff(twin.limits, axis=1)[:, 0]
    beyond = (position < twin.limits[:, 0] - slack) | (position > twin.limits[:, 1] + slack)
    return [
        f"{channel.name} passes the twin's limits in this log, and the prediction stops at them."
        " Include such motion in the fit."
        for channel in recording.channels
        if beyond[:, twin.joint_names.index(channel.joint)].any()
    ]


def _beyond_the_fit(twin: Twin, recording: Recording) -> list[str]:
    names = {channel.joint: channel.name for channel in recording.channels}
    return [
        f"The commands of {names[twin.joint_names[found.joint]]} leave the {found.kind}s that the"
        f" fit has seen in {found.share:.1%} of the frames, furthest in episode"
        f" {found.episode} at {found.time_s:.1f} s. The band may be too narrow there."
        for found in (excursions(twin.envelope, recording.episodes) if twin.envelope else [])
    ]
