"""Read a motion that is to move an arm, and refuse it by its place in the file if it is unsafe."""

from dataclasses import replace

import numpy as np

from truetwin.errors import LogError
from truetwin.logs.reading import LogOptions, Logs, LoneStream, Paths, open_logs
from truetwin.logs.recording import Episode, Recording
from truetwin.twin.safety.hazard import Hazard
from truetwin.twin.twin import Twin
from truetwin.twin.vetting import vet_for

LONGEST_S = 3600.0
MOST_FRAMES = 1_000_000

# A log may be repaired. A motion that will move hardware must be what its author meant.
_REPAIRS = {"nan", "glitch", "encoder_wrap", "repeated_time", "backward_time"}
_CHECKED_LATER = {"gap", "out_of_range"}


def read_motion(paths: Paths, options: LogOptions | None, twin: Twin, role: LoneStream) -> Logs:
    """Read a table of times and joints as this `role`, or else any log."""
    opened = open_logs(
        paths, options, twin.robot, twin.channels, lone_stream=role, limits=twin.limits
    )
    for finding in opened.findings:
        if finding.kind in _REPAIRS or finding.skips_episode:
            fault = finding.message.split("; ")[0].rstrip(".")  # without its repair
            raise LogError(f"{opened.recording.source} cannot be followed as it is. {fault}.")
    findings = tuple(own for own in opened.findings if own.kind not in _CHECKED_LATER)
    vet_for(twin, replace(opened, findings=findings))
    for episode in opened.recording.episodes:
        if len(episode.command_time_s) > MOST_FRAMES or episode.duration_s > LONGEST_S:
            raise LogError(f"{episode.name} passes the limit of an hour and a million frames.")
    return opened


def refuse(hazard: Hazard | None, recording: Recording, episode: Episode) -> None:
    """Raise a hazard of one episode, if there is one. Its time counts from the episode's start."""
    if hazard is None:
        return
    line = None
    if episode.lines is not None:
        row = int(np.searchsorted(episode.time_s - episode.time_s[0], hazard.time_s - 1e-9))
        line = int(episode.lines[min(row, len(episode.lines) - 1)])
    name = episode.name if len(recording.episodes) > 1 else None
    raise replace(hazard, episode=name, line=line).error(recording.source)
