"""The CSV that `replay` writes."""

import csv
from collections.abc import Sequence
from pathlib import Path

from truetwin import storage
from truetwin.arrays import Floats
from truetwin.formats.text import as_cell
from truetwin.logs.recording import Recording

_LEADING = ("episode", "frame", "time_s")

is_predictions = storage.marked_by(",".join(_LEADING).encode() + b",")


def write_predictions(path: Path, recording: Recording, predictions: Sequence[Floats]) -> None:
    """Write one row a frame, with the joints in the log's own order, names and units."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*_LEADING, *(as_cell(channel.name) for channel in recording.channels)])
        for episode, prediction in zip(recording.episodes, predictions, strict=True):
            name, values = as_cell(episode.name), recording.in_log_units(prediction).tolist()
            times = (episode.time_s - episode.time_s[0]).tolist()
            for frame, time_s, row in zip(episode.frame_numbers, times, values, strict=True):
                writer.writerow([name, frame, f"{time_s:.6f}", *(f"{x:.8g}" for x in row)])
