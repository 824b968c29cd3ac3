"""How wide a prediction's 90% band is.

Most of a good twin's error is not doubt about its parameters, but what no mechanism models. So
the half-width is a sum of signs of difficulty, with weights fitted to the real errors. All signs
come from the commands and the twin, and none has a negative weight, so harder motion than the fit
has seen gets wider bands.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from truetwin.core.arrays import Bools, Floats
from truetwin.core.machine_code import compiled
from truetwin.logs.recording import Episode
from truetwin.twin.engines.kernel.layout import Settings
from truetwin.twin.envelope import command_velocity, frames_in
from truetwin.twin.tuning import OWN, Tuning, tuned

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
    "strain",
    "more_friction",
    "higher_surface",
    "arm_on_higher_surface",
    "other_settings",
)

_MEMORY_S = 0.3  # An error outlasts its cause by about the servo's lag.
_CONTACT_MEMORY_S = 1.0
_MOVED = 0.01
_FORGOTTEN = 0.02  # A joint that sticks keeps its error until it has moved so far.
_MORE_FRICTION, _HIGHER_M = 1.4, 0.025


def rivals(settings: Settings, tunings: Sequence[Tuning]) -> Settings:
    """Return the twin, it with more friction, it above a higher surface, and its other tunings."""
    lanes = np.arange(3 + len(tunings))
    changed = {}
    for site, own in tuned(settings, OWN, OWN, OWN, *tunings).items():
        if site.mechanism.name in ("dry_friction", "load_friction"):
            own = {key: x * np.where(lanes == 1, _MORE_FRICTION, 1.0) for key, x in own.items()}
        elif site.mechanism.name == "surface":
            own = {**own, "height": own["height"] + _HIGHER_M * (lanes == 2)}
        changed[site] = own
    return changed


def signs_of_difficulty(
    episode: Episode,
    spread: Floats,
    rivalry: Floats,
    touching: Bools,
    arm: Bools,
    top_speed: Floats,
) -> Floats:
    """Return (frames, joints, signs), from the belief's spread and the readings of the `rivals`."""

    def lately(values: Floats, seconds: float = _MEMORY_S) -> Floats:
        size = frames_in(episode, seconds)
        return np.asarray(maximum_filter1d(values, size, axis=0, origin=(size - 1) // 2))

    command, velocity = episode.command_at(episode.time_s), command_velocity(episode)
    periods_s = np.diff(episode.time_s, prepend=-np.inf)[:, None]
    acceleration = np.diff(velocity, axis=0, prepend=velocity[:1]) / periods_s
    speed = lately(np.abs(velocity))
    predicted = np.array(rivalry[..., 0], dtype=float)
    apart = np.nan_to_num(np.abs(rivalry - predicted[..., None]), nan=1e3, posinf=1e3)
    kept = np.exp(-np.abs(np.diff(predicted, axis=0, prepend=predicted[:1])) / _FORGOTTEN)
    pushed = lately(apart[..., 2], _CONTACT_MEMORY_S)[:, arm].mean(axis=1, keepdims=True) * arm
    signs = (
        np.ones_like(speed),
        np.minimum(np.maximum.accumulate(np.abs(command - command[0])) / _MOVED, 1),
        lately(spread),
        speed,
        speed**2,
        lately(np.abs(acceleration)),
        speed[:, arm].mean(axis=1, keepdims=True) * arm,
        lately(touching[:, None] * 1.0, _CONTACT_MEMORY_S) * arm,
        np.maximum(speed - top_speed, 0),
        np.abs(command - predicted),
        lately(apart[..., 1]),
        _lasting(lately(apart[..., 2]), kept),
        _lasting(pushed, kept),
        lately(apart[..., 3:].max(axis=-1, initial=0.0)),
    )
    return np.stack(signs, axis=-1, dtype=np.float32)


@compiled(nogil=True)
def _lasting(sizes: Floats, kept: Floats) -> Floats:
    """Let each of (frames, joints) last into the next frame, by the share that is `kept` there."""
    lasting = sizes.copy()
    for frame in range(1, len(sizes)):
        for k in range(sizes.shape[1]):
            lasting[frame, k] = max(sizes[frame, k], kept[frame, k] * lasting[frame - 1, k])
    return lasting
