"""The CSV that `replay` writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.text import as_cell, writing_csv
from truetwin.logs.recording import Recording

_LEADING = ("episode", "frame", "time_s")


def write_predictions(
    path: Path,
    recording: Recording,
    predictions: Sequence[Floats],
    bands: Sequence[Floats] | None = None,
) -> None:
    """Write one row a frame, with the joints in the log's own order, names and units.

    Given the bands' half-widths, `<joint>_lo` and `<joint>_hi` columns follow.
    """
    names = [channel.name for channel in recording.channels]
    names += [f"{name}_{end}" for name in names for end in ("lo", "hi")] if bands else []
    with writing_csv(path, [*_LEADING, *map(as_cell, names)]) as writer:
        for k, (episode, position) in enumerate(zip(recording.episodes, predictions, strict=True)):
            values = recording.in_log_units(position)
            if bands:
                ends = [recording.in_log_units(position + sign * bands[k]) for sign in (-1, 1)]
                values = np.hstack([values, np.sort(np.stack(ends, -1)).reshape(len(values), -1)])
            name, times = as_cell(episode.name), (episode.time_s - episode.time_s[0]).tolist()
            for frame, time_s, row in zip(
                episode.frame_numbers, times, values.tolist(), strict=True
            ):
                writer.writerow([name, frame, f"{time_s:.6f}", *(f"{x:.8g}" for x in row)])
