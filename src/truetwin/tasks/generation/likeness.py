"""How fast and how smoothly an episode moves, to set generated ones beside recorded ones."""

import numpy as np

from truetwin.core.arrays import Floats

MEASURES = {
    "duration_s": "length, s",
    "usual_speed": "usual speed, rad/s",
    "top_speed": "top speed, rad/s",
    "acceleration": "acceleration, RMS, rad/s²",
    "command_acceleration": "the commands', likewise",
}

_MOVING = 0.1  # rad/s. Slower frames are pauses, which plans cut short.


def likeness(readings: Floats, commands: Floats | None, period_s: float) -> dict[str, float]:
    """Measure the arm's joints, each (frames, joints). A speed is that of the fastest joint."""
    speeds = np.abs(readings[2:] - readings[:-2]).max(axis=1) / (2 * period_s)
    moving = speeds > min(_MOVING, speeds.max() / 2)
    found = {
        "duration_s": len(readings) * period_s,
        "usual_speed": np.median(speeds[moving]) if moving.any() else 0.0,
        "top_speed": speeds.max(),
    }
    for key, rows in (("acceleration", readings), ("command_acceleration", commands)):
        if rows is not None and moving.any():
            changes = np.diff(rows[: len(readings)], 2, axis=0)[moving] / period_s**2
            found[key] = np.sqrt(np.mean(changes**2))
    return {key: round(float(value), 3) for key, value in found.items()}
