"""A CSV of commands to play on an arm, and the log of playing it. Both state their units."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from truetwin.core.arrays import Floats
from truetwin.core.text import as_cell, writing_csv
from truetwin.logs.recording import Recording

SIMULATED = "played_in_twin"
"""The last column of a log that no real arm made."""


def write_commands(path: Path, recording: Recording) -> None:
    """Write `time_s` and one column a joint, after `episode` if there are several."""
    several = len(recording.episodes) > 1
    # In a table, `_pos` would mark a column as measured.
    names = (re.sub(r"[_ ]pos(ition)?$", "", c.name, flags=re.I) for c in recording.channels)
    header = [as_cell(f"{n} ({c.unit})") for n, c in zip(names, recording.channels, strict=True)]
    with writing_csv(path, [*["episode"] * several, "time_s", *header]) as writer:
        for episode in recording.episodes:
            name, values = [as_cell(episode.name)] * several, recording.as_commands(episode.command)
            for time, row in zip(episode.command_time_s.tolist(), values.tolist(), strict=True):
                writer.writerow([*name, f"{time:.6f}", *(f"{value:.9g}" for value in row)])


class LogWriter:
    """Write states and commands row by row, in the channels of `units`. No row, no header."""

    def __init__(
        self, file: TextIO, units: Recording, episodes: Sequence[str], is_simulated: bool
    ) -> None:
        self._mark = {SIMULATED: 1} if is_simulated else {}
        self._writer, self._units = csv.writer(file, lineterminator="\n"), units
        self._names = [[as_cell(name)] * (len(episodes) > 1) for name in episodes]
        self.rows = 0

    def __call__(self, episode: int, time_s: float, reading: Floats, command: Floats) -> None:
        """Add a row to one of the episodes."""
        if not self.rows:
            channels = self._units.channels
            joints = (as_cell(f"{c.name}_{k} ({c.unit})") for k in ("pos", "cmd") for c in channels)
            self._writer.writerow(
                [*["episode"] * len(self._names[0]), "time_s", *joints, *self._mark]
            )
        values = (x for row in (reading, command) for x in self._units.in_log_units(row[None])[0])
        cells = f"{time_s:.6f}", *(f"{value:.9g}" for value in values), *self._mark.values()
        self._writer.writerow([*self._names[episode], *cells])
        self.rows += 1
