"""`compensate`: from a desired path to the commands that make the real arm follow it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from truetwin.commands.compensate.report import describe_shortfall, render_compensation
from truetwin.commands.reports import preview_file as previews
from truetwin.commands.reports.findings import describe_excursions
from truetwin.commands.reports.preview import describe_check
from truetwin.control.compensation.learner import Compensation, Learner
from truetwin.control.compensation.shortfalls import Shortfall, shortfalls
from truetwin.control.motions import MOST_FRAMES, read_motion, refuse
from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, silent
from truetwin.errors import LogError
from truetwin.logs.columns import listed
from truetwin.logs.formats.commands import write_commands
from truetwin.logs.reading import LogOptions, Paths
from truetwin.logs.recording import Episode, Recording
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.scores import Score, score
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

logger = logging.getLogger(__name__)

_RATES_HZ, _USUAL_RATE_HZ = (10.0, 1000.0), 50.0
_JITTER = 0.3  # of the period


@dataclass(frozen=True, eq=False)
class CompensateResult:
    """In `recording`, each episode's positions are the path and its commands are the answer.

    Both scores are of draws from the twin's belief, against the path. Nothing was measured.
    """

    recording: Recording
    predictions: Sequence[Compensation] = field(repr=False)
    before: Score  # of sending the path itself
    after: Score
    cannot_follow: tuple[Shortfall, ...]
    warnings: tuple[str, ...]
    out: Path | None
    checked: str  # what the commands were checked against, in words

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "out": self.out and str(self.out),
            "preview": self.out and str(previews.preview_of(self.out)),
            "frames": self.recording.frames,
            "joints": [{"name": c.name, "unit": c.unit} for c in self.recording.channels],
            "predicted_errors": {
                "path": self.before.model_dump(),
                "commands": self.after.model_dump(),
            },
            "cannot_follow": [shortfall.model_dump() for shortfall in self.cannot_follow],
            "warnings": list(self.warnings),
        }


def compensate(
    twin: Twin | str | os.PathLike[str],
    path: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    send_rate: float | None = None,
    table_height: float | None = None,
    max_speed: float | None = None,
    options: LogOptions | None = None,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> CompensateResult:
    """Find the commands for a path: a table of times and joints, or the states of any log.

    An unsafe path raises `UnsafeMotionError`, and nothing is written.
    """
    if send_rate is not None and not _RATES_HZ[0] <= send_rate <= _RATES_HZ[1]:
        raise LogError(f"--send-rate must be from 10 to 1000 Hz, not {send_rate}.")
    file = None if out is None else Path(out)
    output = file and previews.PreviewedOutput(file, force)
    twin = as_twin(twin, mechanisms)
    wanted = _read_path(path, options, twin)
    if output:
        output.check()
    check = SafetyCheck(twin, table_height, max_speed, wanted.channels)

    episodes, found, missed = [], [], list[Shortfall]()
    for number, given in enumerate(wanted.episodes):
        progress("Finding the commands", number / len(wanted.episodes))
        refuse(check.of_rows(given.time_s - given.time_s[0], given.position), wanted, given)
        episode = _at_rate(given, send_rate)
        time_s, poses = episode.time_s, episode.position
        refuse(check.of_path(time_s, poses), wanted, given)
        period_s = episode.duration_s / (len(time_s) - 1)
        learner = Learner(twin, poses.mean(axis=0), period_s, wanted.channels, seed)
        logged = given.command_at(given.time_s[0] + time_s) if given.command.shape[1] else None
        found.append(learner.solve(time_s, poses, check.pace, logged))
        refuse(check.of_commands(time_s, found[-1].command), wanted, given)
        episodes.append(replace(episode, command=found[-1].command))
        missed += shortfalls(twin, episode, found[-1], learner.low, learner.high)

    recording = wanted.with_episodes(episodes)
    warnings = [describe_shortfall(own, twin, len(episodes) > 1) for own in missed]
    warnings += describe_excursions(twin, recording, "The twin is guessing there.")
    for warning in warnings[:10]:
        logger.warning("%s", warning)
    before = _over_draws(twin, episodes, [own.uncompensated for own in found])
    after = _over_draws(twin, episodes, [own.reached for own in found])
    if output:
        with output.publish(render_compensation(recording, check, found[0], warnings)) as draft:
            write_commands(draft, recording)
    return CompensateResult(
        recording, found, before, after, tuple(missed), tuple(warnings), file, describe_check(check)
    )


def _over_draws(twin: Twin, paths: Sequence[Episode], readings: Sequence[Floats]) -> Score:
    draws = range(readings[0].shape[-1])
    each = [own[..., draw] for draw in draws for own in readings]
    return score(twin.geometry, [*paths] * len(draws), each)


def _read_path(path: Paths, options: LogOptions | None, twin: Twin) -> Recording:
    recording = read_motion(path, options, twin, "path").recording
    if recording.episodes[0].command.shape[1]:
        logger.warning("The log has commands and states. Its states are taken as the path.")
    logged = {channel.joint: channel.unit for channel in twin.channels}
    if other := [c for c in recording.channels if c.unit != logged.get(c.joint, c.unit)]:
        logger.warning(
            "The path has %s in %s, and so will its commands. The twin's logs had %s.",
            listed([c.name for c in other if c.unit == other[0].unit]),
            other[0].unit,
            logged[other[0].joint],
        )
    return recording


def _at_rate(episode: Episode, rate_hz: float | None) -> Episode:
    """Keep the path's own times if they are even and close; else fill in without overshoot."""
    time_s, path = episode.time_s - episode.time_s[0], episode.position
    period_s = time_s[-1] / (len(time_s) - 1)
    even = np.abs(np.diff(time_s) / period_s - 1).max() < _JITTER
    if time_s[-1] * (rate_hz or 0) > MOST_FRAMES:
        raise LogError(f"At that --send-rate, {episode.name} passes the limit of a million frames.")
    if rate_hz or not (even and 0.99 * _RATES_HZ[0] < 1 / period_s < 1.01 * _RATES_HZ[1]):
        rate_hz = rate_hz or _USUAL_RATE_HZ
        filled_s = np.arange(max(np.ceil(time_s[-1] * rate_hz - 1e-6), 1) + 1) / rate_hz
        time_s, path = filled_s, PchipInterpolator(time_s, path)(np.minimum(filled_s, time_s[-1]))
    return Episode(episode.name, time_s, path, time_s, path)
