"""A CSV of commands to play on an arm."""

import csv
from collections.abc import Sequence
from pathlib import Path

from truetwin.arrays import Floats
from truetwin.formats.text import as_cell


def write_commands(path: Path, names: Sequence[str], time_s: Floats, values: Floats) -> None:
    """Write `time_s`, and then one column a joint."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time_s", *map(as_cell, names)])
        for time, row in zip(time_s.tolist(), values.tolist(), strict=True):
            writer.writerow([f"{time:.6f}", *(f"{value:.9g}" for value in row)])
