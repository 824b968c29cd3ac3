"""Speed and acceleration checks, and changing the pace of a path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, spline_filter1d

from truetwin.core.arrays import Bools, Floats
from truetwin.robots.poses import ease

_RAMP_S = 0.15  # over which the pace changes
_ROUNDS = 8  # of slowing down and checking again
_HEADROOM = 1.08  # Each round slows down more than it must, so that few are needed.
_FINE = 8  # steps an interval, over which the pace is summed
_SLOWEST = 6.0  # times a path's own time


@dataclass(frozen=True, eq=False)
class MotionLimits:
    """One value for each joint of a path."""

    speed: Floats
    acceleration: Floats

    def ratios(self, path: Floats, period_s: float) -> Floats:
        """Return (2, samples, joints): speed and acceleration as shares of their limits.

        These are differences of samples, from rest to rest; they say nothing of the time between.
        """
        steps = np.diff(path, axis=0, prepend=path[:1], append=path[-1:]) / period_s
        speed = np.maximum(np.abs(steps[:-1]), np.abs(steps[1:])) / self.speed
        return np.array([speed, np.abs(np.diff(steps, axis=0)) / period_s / self.acceleration])


def resample(path: Floats, clock: Floats) -> Floats:
    """Read a path's cubic spline at fractional samples. Whole samples come back exactly."""
    # Evaluated here, and not by SciPy, for the sake of the last bits; see `poses`.
    knots = np.pad(spline_filter1d(path, axis=0, mode="mirror"), ((1, 2), (0, 0)), "reflect")
    whole, part = clock.astype(int), clock[:, None] % 1
    rest = 1 - part
    shares = rest**3, 4 - 3 * part**2 * (2 - part), 4 - 3 * rest**2 * (2 - rest), part**3
    smooth = sum(share * knots[whole + k] for k, share in enumerate(shares)) / 6
    return np.where(part == 0, path[whole], smooth)


def stretched(
    samples: int, period_s: float, stretches: Sequence[tuple[int, int]], scale: float
) -> Floats:
    """Return a clock: for each new sample, its place among the old ones.

    Each stretch, from its first sample to its last, becomes `scale` times as long. Its end samples
    and those next to them stay on the grid, as does everything outside.
    """
    slowness, freedom = np.ones(samples - 1), np.zeros(samples - 1)  # of each interval
    for first, last in stretches:
        free = freedom[first:last] = _freedom(last - first, period_s)
        if free.any():
            slowness[first:last] += (scale - 1) * (last - first) * free / free.sum()
    return _clock(np.maximum(slowness, 0.25), freedom, stretches)


def slowed(path: Floats, period_s: float, limits: MotionLimits, may_slow: Bools) -> Floats:
    """Return a clock that slows a path down where it breaks a limit. Check the result.

    `may_slow` marks the intervals between its samples that may take longer.
    """
    slowness, samples = np.ones(len(path) - 1), np.arange(len(path), dtype=float)
    clock, width = samples, max(_RAMP_S / period_s, 1)
    freedom = gaussian_filter1d(may_slow.astype(float), width / 2, mode="nearest") * may_slow
    for _ in range(_ROUNDS):
        speed, acceleration = limits.ratios(resample(path, clock), period_s).max(axis=2)
        haste = np.maximum(speed, np.sqrt(acceleration))
        if haste.max() <= 1:
            break
        needed, near = np.ones(len(slowness)), np.minimum(clock.astype(int), len(slowness) - 1)
        np.maximum.at(needed, near, np.where(haste > 1, haste * _HEADROOM, 1))
        spread = gaussian_filter1d(
            maximum_filter1d(needed, round(3 * width) | 1), width, mode="nearest"
        )
        slowness = np.minimum(slowness * (1 + (spread - 1) * freedom), _SLOWEST)
        extra = (slowness - 1).sum()
        whole = 1 + (slowness - 1) * math.ceil(extra) / max(extra, 1e-9)
        ends = np.cumsum(np.append(0, whole))
        clock = CubicSpline(ends, samples)(np.arange(round(ends[-1]) + 1)).clip(0, samples[-1])
    return clock


def _freedom(intervals: int, period_s: float) -> Floats:
    """Return how far each interval may be stretched: not at all at the ends, fully in between."""
    from_an_end = np.minimum(np.arange(intervals), np.arange(intervals)[::-1])
    return ease(from_an_end / min(2 * _RAMP_S / period_s, max(intervals / 2 - 1, 1)))


def _clock(slowness: Floats, freedom: Floats, stretches: Sequence[tuple[int, int]]) -> Floats:
    parts, done = [], 0
    for first, last in sorted(stretches):
        slow, free = slowness[first:last], freedom[first:last]
        if not free.any() or (slow == 1).all():
            continue
        intervals = max(math.ceil(slow.sum() - 1e-9), 3)
        slow = slow + (intervals - slow.sum()) * free / free.sum()
        # The pace changes within each interval too, since a kink in the clock jolts the path.
        fine = np.arange((last - first) * _FINE + 1) / _FINE
        pace = np.interp(fine[1:] - 0.5 / _FINE, np.arange(1, len(slow) - 1) + 0.5, slow[1:-1])
        ends = np.cumsum(np.append(0, pace[_FINE:-_FINE]))
        ends *= (intervals - 2) / ends[-1]
        inner = np.interp(np.arange(1, intervals - 2), ends, first + fine[_FINE:-_FINE])
        parts += [np.arange(done, first + 2), inner]
        done = last - 1
    return np.concatenate([*parts, np.arange(done, len(slowness) + 1)]).astype(float)
