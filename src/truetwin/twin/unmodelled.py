"""What no mechanism models, as a spread of parameters that any simulator has.

The belief says where the best parameters of this model lie. The real arm differs from even those,
by more than the belief's draws differ from each other. So each arm that is drawn also gets a zero
offset, a delay and a friction of its own, all sized by how far the twin misses that joint.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library

LEVEL = 0.9
"""The share of a joint's errors that lie within its miss."""

# How far each moves the reading, in misses, as a standard deviation. With errors like a real
# arm's, 40 draws then hold nine readings in ten, and a draw errs 1.6 times as much as the twin.
_BY_OFFSET, _BY_DELAY, _BY_FRICTION = 0.7, 0.7, 0.3
# A joint that hardly moved, or hardly sticks, would otherwise get any delay or friction.
_MOST_DELAY_SD_S, _MOST_FRICTION_SD = 0.01, 0.4
_MISS_PER_MAE = 2.4  # on the SO-101's recordings, from 1.8 to 3.2


def miss_of(errors: Floats, stalled: Bools) -> Floats:
    """Return each joint's miss, from (frames, joints). A scene has its own objects to stall on."""
    sizes = np.where(stalled & ~stalled.all(axis=0), np.nan, np.abs(errors))
    return np.asarray(np.nanquantile(sizes, LEVEL, axis=0))


def miss_from_means(mae: Floats, arm: Bools, travel: Floats) -> Floats:
    """Estimate the misses from mean errors alone. A gripper's has stalls in it, and is capped."""
    most = np.max(mae / travel, where=arm, initial=0.0) * travel
    return np.asarray(_MISS_PER_MAE * np.where(arm | ~arm.any(), mae, np.minimum(mae, most)))


def with_room(effects: Sequence[Effect], joints: Sequence[str]) -> tuple[Effect, ...]:
    """Return the effects with a delay and a zero offset at every joint, of zero where none was."""
    present = {(effect.joint, effect.name) for effect in effects}
    added = [
        Effect(library()[name], joint, {key: 0.0})
        for joint in joints
        for name, key in (("delay", "time"), ("zero_offset", "angle"))
        if (joint, name) not in present
    ]
    return (*effects, *added)


def scattered(
    values: Mapping[str, Floats],
    joints: Sequence[str],
    miss: Floats,
    top_speed: Floats,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Return draws of the parameters of `with_room`, each (count,), with this spread added."""
    values = dict(values)
    for joint, far, speed in zip(joints, miss.tolist(), top_speed.tolist(), strict=True):
        gain = values[f"{joint}.servo.gain"]
        offset, delay, friction = rng.standard_normal((3, len(gain)))
        name = f"{joint}.zero_offset.angle"
        values[name] = values[name] + _BY_OFFSET * far * offset
        name, sd_s = f"{joint}.delay.time", _BY_DELAY * far / max(speed, 1e-9)
        values[name] = np.maximum(values[name] + min(sd_s, _MOST_DELAY_SD_S) * delay, 0.0)
        if (name := f"{joint}.dry_friction.threshold") in values:
            sd = _BY_FRICTION * far * gain / np.maximum(values[name], 1e-12)
            values[name] = values[name] * np.exp(np.minimum(sd, _MOST_FRICTION_SD) * friction)
    return values
