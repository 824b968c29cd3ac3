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
from truetwin.twin.scores import Error, Score, score
from truetwin.twin.store import load_twin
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
        }


def replay(
    twin: Twin | str | os.PathLike[str],
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    options: LogOptions | None = None,
    engine: Engine = "kernel",
    workers: int | None = None,
    force: bool = False,
) -> ReplayResult:
    """Predict each episode from its commands and its first state. With `out`, write a CSV."""
    file = None if out is None else Path(out)
    if file:
        storage.check_output(file, force, is_predictions)
    twin = twin if isinstance(twin, Twin) else load_twin(twin)
    opened = open_logs(logs, options, twin.robot, twin.channels)
    warn_or_refuse(opened.findings)
    recording = opened.recording
    episodes = recording.episodes
    if not episodes[0].command.shape[1]:
        raise LogError(f"{recording.source} has no commands, so there is nothing to replay.")

    predictions = twin.predict(episodes, engine=engine, workers=workers)
    _warn_of_limits(twin, recording)
    if file:
        with storage.publish_file(file, force, is_predictions) as draft:
            write_predictions(draft, recording, predictions)
    commands = [episode.command_at(episode.time_s) for episode in episodes]
    scores = score(twin.robot, episodes, predictions), score(twin.robot, episodes, commands)
    return ReplayResult(recording, predictions, *scores, file)


def _warn_of_limits(twin: Twin, recording: Recording) -> None:
    position = np.vstack([episode.position for episode in recording.episodes])
    slack = 0.02 * np.diff(twin.limits, axis=1)[:, 0]
    beyond = (position < twin.limits[:, 0] - slack) | (position > twin.limits[:, 1] + slack)
    for channel in recording.channels:
        if beyond[:, recording.joint_names.index(channel.joint)].any():
            logger.warning(
                "%s passes the twin's limits in this log, and the prediction stops at them."
                " Include such motion in the fit.",
                channel.name,
            )
