"""A CSV of commands to play on an arm."""

from pathlib import Path

from truetwin.formats.text import as_cell, writing_csv
from truetwin.logs.recording import Recording


def write_commands(path: Path, recording: Recording) -> None:
    """Write `time_s` and one column a joint, after `episode` if there are several."""
    several = len(recording.episodes) > 1
    names = (as_cell(channel.name) for channel in recording.channels)
    with writing_csv(path, [*["episode"] * several, "time_s", *names]) as writer:
        for episode in recording.episodes:
            name, values = [as_cell(episode.name)] * several, recording.as_commands(episode.command)
            for time, row in zip(episode.command_time_s.tolist(), values.tolist(), strict=True):
                writer.writerow([*name, f"{time:.6f}", *(f"{value:.9g}" for value in row)])
