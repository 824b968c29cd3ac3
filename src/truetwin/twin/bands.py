"""How wide a prediction's 90% band is.

Most of a good twin's error is not doubt about its parameters, but what no mechanism models. So
the half-width is a sum of signs of difficulty, with weights fitted to the real errors. All signs
come from the commands and the twin, and none has a negative weight, so harder motion than the fit
has seen gets wider bands.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Episode
from truetwin.twin.envelope import command_velocity, frames_in

LEVEL = 0.9
SIGNS = (
    "always",
    "has_moved",
    "spread",
    "speed",
    "speed_squared",
    "acceleration",
    "arm_speed",
    "contact",
    "unseen_speed",
)

_MEMORY_S = 0.3  # An error outlasts its cause by about the servo's lag.
_CONTACT_MEMORY_S = 1.0
_MOVED = 0.01


def signs_of_difficulty(
    episode: Episode, spread: Floats, touching: Bools, arm: Bools, top_speed: Floats
) -> Floats:
    """Return (frames, joints, signs), given the spread of the belief's predictions."""

    def lately(values: Floats, seconds: float) -> Floats:
        size = frames_in(episode, seconds)
        return np.asarray(maximum_filter1d(values, size, axis=0, origin=(size - 1) // 2))

    command, velocity = episode.command_at(episode.time_s), command_velocity(episode)
    periods_s = np.diff(episode.time_s, prepend=-np.inf)[:, None]
    acceleration = np.diff(velocity, axis=0, prepend=velocity[:1]) / periods_s
    speed = lately(np.abs(velocity), _MEMORY_S)
    signs = (
        np.ones_like(speed),
        np.minimum(np.maximum.accumulate(np.abs(command - command[0])) / _MOVED, 1),
        lately(spread, _MEMORY_S),
        speed,
        speed**2,
        lately(np.abs(acceleration), _MEMORY_S),
        speed[:, arm].mean(axis=1, keepdims=True) * arm,
        lately(touching[:, None] * 1.0, _CONTACT_MEMORY_S) * arm,
        np.maximum(speed - top_speed, 0),
    )
    return np.stack(signs, axis=-1, dtype=np.float32)
