"""A Kalman filter's innovations, for many inputs at once.

Integrating a force twice makes every small fault grow without end. Innovations forget, at a pace
that the noise sets, and are white where nothing is missing. They are linear in the input, so a
regression on them weighs each candidate nearly as a simulation would.
"""

from typing import NamedTuple

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.machine_code import compiled

_UNKNOWN = 1e4  # a variance, in units of the noise's


class Filter(NamedTuple):
    """Its arrays are (axes, frames, ...). The innovations are summed over windows."""

    table: Floats
    windows: Ints  # (frames,)
    watched: Ints  # the flat places at which the input itself is wanted too

    def responses(self, shapes: Floats, basis: Floats, index: Ints) -> tuple[Floats, Floats]:
        """Filter each of (shapes, pairs' frames) times a (pairs' frames, axes) basis.

        `index` has each frame's place. Return (shapes, windows), and (shapes, watched) inputs.
        """
        offsets, basis = np.zeros(self.table.shape[:2]), np.ascontiguousarray(basis, float)
        return _filtered(shapes, basis, index, offsets, *self)

    def innovations(self, offsets: Floats, inputs: Floats) -> Floats:
        """Filter one input, with offsets added to what is observed. Both are (frames, axes)."""
        ones, index = np.ones((1, len(inputs))), np.arange(len(inputs))
        inputs, offsets = np.ascontiguousarray(inputs, float), np.ascontiguousarray(offsets.T)
        return np.asarray(_filtered(ones, inputs, index, offsets, *self)[0][0])


def filter_for(
    motion: Floats,
    shares: Floats,
    doubts: Floats,
    noise: Floats,
    first: Bools,
    window: int,
    moving: bool = False,
) -> Filter:
    """Make the filter of a state with two parts, of which the first is observed.

    Args:
        motion: (axes, frames, 2, 3): the state, from the last one and the input.
        shares: (axes, frames, 2): the input's weights in the last frame, and in this one.
        doubts: (axes, frames): the standard deviation of an input that nothing predicts.
        noise: (axes, frames), infinite where nothing is observed.
        first: Where each episode of a thing begins.
        window: In frames.
        moving: Whether the second part begins unknown.
    """
    starts = np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))
    windows = np.cumsum((np.arange(len(first)) - starts) % window == 0) - 1
    table = np.zeros((*noise.shape, 11))
    table[..., :6] = motion.reshape(*noise.shape, 6) * ~first[:, None]
    table[..., 6:8] = shares
    _gains(table, np.ascontiguousarray(doubts), np.ascontiguousarray(noise), first, moving)
    table[..., 10] /= np.sqrt(np.bincount(windows))[windows]
    return Filter(table, windows, np.zeros(0, np.int64))


@compiled()
def _gains(table: Floats, doubts: Floats, noise: Floats, first: Bools, moving: bool) -> None:
    for axis in range(len(table)):
        usual, xx, xv, vv = min(noise[axis].min(), 1e6) ** 2, 0.0, 0.0, 0.0
        for frame in range(len(first)):
            a, b, f, c, d, g = table[axis, frame, :6]
            q = doubts[axis, frame] ** 2
            xx, xv, vv = (
                a * a * xx + 2 * a * b * xv + b * b * vv + f * f * q,
                a * c * xx + (a * d + b * c) * xv + b * d * vv + f * g * q,
                c * c * xx + 2 * c * d * xv + d * d * vv + g * g * q,
            )
            if first[frame]:
                xx, xv, vv = usual, 0.0, usual * _UNKNOWN * moving
            total = xx + noise[axis, frame] ** 2
            table[axis, frame, 8:] = xx / total, xv / total, total**-0.5
            xx, xv, vv = xx - xx * xx / total, xv - xx * xv / total, vv - xv * xv / total


@compiled(fastmath=True)
def _filtered(
    shapes: Floats,
    basis: Floats,
    index: Ints,
    offsets: Floats,
    table: Floats,
    windows: Ints,
    watched: Ints,
) -> tuple[Floats, Floats]:
    axes, frames, count = table.shape[0], table.shape[1], windows[-1] + 1
    found, inputs = np.zeros((len(shapes), axes * count)), np.empty((len(shapes), len(watched)))
    for k in range(len(shapes)):
        drive = np.zeros(axes * frames)
        for place in range(len(index)):
            if shapes[k, place] != 0:
                for axis in range(axes):
                    drive[axis * frames + index[place]] += shapes[k, place] * basis[place, axis]
        inputs[k] = drive[watched]
        for axis in range(axes):
            x = v = last = 0.0
            for frame in range(frames):
                t, now = table[axis, frame], drive[axis * frames + frame]
                u, last = t[6] * last + t[7] * now, now
                x, v = t[0] * x + t[1] * v + t[2] * u, t[3] * x + t[4] * v + t[5] * u
                innovation = x + offsets[axis, frame]
                x, v = x - t[8] * innovation, v - t[9] * innovation
                found[k, axis * count + windows[frame]] += t[10] * innovation
    return found, inputs
