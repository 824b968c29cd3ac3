"""Angles that wrap: their jumps, and one turn for all episodes."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Recording
from truetwin.logs.units.kinds import UNKNOWN

WRAP_RAD = (4.5, 7.0)  # A leader's calibrated range may be short of the full turn.
_INWARD_RAD = math.pi - 0.3  # from a limit to the centre of the turn that ends a little past it


def jumps_a_turn(steps_rad: Floats) -> Bools:
    """Tell which steps from one frame to the next are wraps."""
    return np.asarray((np.abs(steps_rad) > WRAP_RAD[0]) & (np.abs(steps_rad) < WRAP_RAD[1]))


def on_one_turn(recording: Recording, wrapped: Collection[str], limits: Floats | None) -> Recording:
    """Shift episodes by whole turns to lie together, since unwrapping keeps each first reading.

    That is done for the `wrapped` joints. Given a twin's `limits`, (joints, 2), episodes go on its
    turn, and also for joints whose limits show that the twin has seen a wrap.
    """
    centres = {k: math.nan for k, name in enumerate(recording.joint_names) if name in wrapped}
    hinges = {own.joint for own in recording.channels if not own.slides and own.unit != UNKNOWN}
    for k, (low, high) in enumerate(() if limits is None else limits.tolist()):
        one_sided = (low < -math.pi) != (high > math.pi) and high - low < 3 * math.pi
        if one_sided and recording.joint_names[k] in hinges:
            centres[k] = high - _INWARD_RAD if high > math.pi else low + _INWARD_RAD
        elif k in centres:
            centres[k] = (low + high) / 2
    if not centres:
        return recording
    # Commands come first, since a prediction must owe nothing to later readings.
    streams = (e.command if e.command.size else e.position for e in recording.episodes)
    middles = np.array([np.nanmean(own, axis=0) for own in streams])
    shifts = np.zeros_like(middles)
    for k, centre in centres.items():
        if not math.isfinite(centre):
            # Logs wrap at 0 or at half a turn. Either lies well inside the turn around a quarter.
            common = float(np.angle(np.nansum(np.exp(1j * middles[:, k]))))
            centre = math.pi / 2 + math.remainder(common - math.pi / 2, math.tau)
        shifts[:, k] = math.tau * np.round((centre - middles[:, k]) / math.tau)
    if not np.nan_to_num(shifts, copy=False).any():
        return recording
    return recording.with_episodes(
        [
            replace(e, position=e.position + shift, command=e.command + shift[: e.command.shape[1]])
            for e, shift in zip(recording.episodes, shifts, strict=True)
        ]
    )
