"""Angles that wrap: their jumps, and one turn for all episodes."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from truetwin.arrays import Bools, Floats
from truetwin.logs.recording import Recording

WRAP_RAD = (4.5, 7.0)  # A leader's calibrated range may be short of the full turn.


def jumps_a_turn(steps_rad: Floats) -> Bools:
    """Tell which steps from one frame to the next are wraps."""
    return np.asarray((np.abs(steps_rad) > WRAP_RAD[0]) & (np.abs(steps_rad) < WRAP_RAD[1]))


def on_one_turn(recording: Recording, wrapping: Collection[int], limits: Floats) -> Recording:
    """Shift each episode of the `wrapping` joints by whole turns, to lie with the others.

    Unwrapping keeps an episode's first reading, so two may end up a turn apart. Of the turns that
    they could share, the one nearest to the middle of `limits`, (joints, 2), is taken.
    """
    if not wrapping:
        return recording
    middles = np.array([np.nanmean(episode.position, axis=0) for episode in recording.episodes])
    shifts = np.zeros_like(middles)
    for joint in wrapping:
        common = float(np.angle(np.exp(1j * middles[:, joint]).sum()))
        wanted = float(limits[joint].mean()) if np.isfinite(limits[joint]).all() else 0.0
        common = wanted + math.remainder(common - wanted, math.tau)
        shifts[:, joint] = math.tau * np.round((common - middles[:, joint]) / math.tau)
    return recording.with_episodes(
        [
            replace(e, position=e.position + shift, command=e.command + shift[: e.command.shape[1]])
            for e, shift in zip(recording.episodes, shifts, strict=True)
        ]
    )
