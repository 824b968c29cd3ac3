"""Angles that wrap: their jumps, and one turn for all episodes."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from truetwin.arrays import Bools, Floats
from truetwin.logs.recording import Recording
from truetwin.logs.units import UNKNOWN

WRAP_RAD = (4.5, 7.0)  # A leader's calibrated range may be short of the full turn.
_INWARD_RAD = math.pi - 0.3  # from a limit to the centre of the turn that ends a little past it


def jumps_a_turn(steps_rad: Floats) -> Bools:
    """Tell which steps from one frame to the next are wraps."""
    return np.asarray((np.abs(steps_rad) > WRAP_RAD[0]) & (np.abs(steps_rad) < WRAP_RAD[1]))


def on_one_turn(recording: Recording, wrapped: Collection[str], limits: Floats) -> Recording:
    """Shift episodes by whole turns to lie together, since unwrapping keeps each first reading.

    That is done for the `wrapped` joints, and those whose `limits`, (joints, 2), pass half a turn
    on one side: a twin's do so once it has seen a wrap, and a later log must join it there.
    """
    below, above = limits[:, 0] < -math.pi, limits[:, 1] > math.pi
    hinges = {own.joint for own in recording.channels if not own.slides and own.unit != UNKNOWN}
    joints = [
        k
        for k, name in enumerate(recording.joint_names)
        if name in hinges
        and (name in wrapped or (below[k] != above[k] and np.ptp(limits[k]) < 3 * math.pi))
    ]
    if not joints:
        return recording
    middles = np.array([np.nanmean(episode.position, axis=0) for episode in recording.episodes])
    shifts = np.zeros_like(middles)
    for k in joints:
        # Logs wrap at 0 or at half a turn. Either lies well inside the turn around a quarter.
        centre = math.pi / 2
        if below[k] != above[k]:
            centre = limits[k, 1] - _INWARD_RAD if above[k] else limits[k, 0] + _INWARD_RAD
        common = float(np.angle(np.nansum(np.exp(1j * middles[:, k]))))
        common = centre + math.remainder(common - centre, math.tau)
        if recording.joint_names[k] in wrapped:
            shifts[:, k] = math.tau * np.round((common - middles[:, k]) / math.tau)
        else:
            shifts[:, k] = math.tau * np.round((centre - middles[:, k]) / math.tau)
    if not np.nan_to_num(shifts, copy=False).any():
        return recording
    return recording.with_episodes(
        [
            replace(e, position=e.position + shift, command=e.command + shift[: e.command.shape[1]])
            for e, shift in zip(recording.episodes, shifts, strict=True)
        ]
    )
