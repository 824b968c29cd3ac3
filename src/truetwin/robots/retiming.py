"""Speed and acceleration checks, and slowing a path down while its events stay exact."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, spline_filter1d

from truetwin.core.arrays import Floats
from truetwin.robots.poses import ease

_RAMP_S = 0.15  # over which the pace changes
_ROUNDS = 5  # of slowing down and checking again
_HEADROOM = 1.08  # Each round slows down more than it must, so that few are needed.
_FINE = 8  # steps an interval, over which the pace is summed
_SLOWEST = 6.0  # times a phase's own length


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


def retime(
    path: Floats, period_s: float, limits: MotionLimits, scales: Mapping[tuple[int, int], float]
) -> Floats:
    """Return a clock: for each new sample, its place among the old ones.

    `scales` has the first and last sample of each stretch that may change, and its new length as a
    multiple of the old. Stretches are slowed further where they break a limit. Their end samples
    and those next to them stay on the grid, as does everything outside. Check the result.
    """
    slowness = np.ones(len(path) - 1)  # of each interval
    freedom = np.zeros(len(slowness))
    for (first, last), scale in scales.items():
        free = freedom[first:last] = _freedom(last - first, period_s)
        if free.any():
            slowness[first:last] += (scale - 1) * (last - first) * free / free.sum()
    width = max(round(_RAMP_S / period_s), 1)
    for _ in range(_ROUNDS):
        clock = _clock(np.maximum(slowness, 0.25), freedom, scales)
        speed, acceleration = limits.ratios(resample(path, clock), period_s).max(axis=2)
        haste = np.maximum(speed, np.sqrt(acceleration))
        if haste.max() <= 1 or not freedom.any():
            break
        needed = np.ones(len(slowness))
        np.maximum.at(needed, np.minimum(clock.astype(int), len(needed) - 1), haste * _HEADROOM)
        spread = gaussian_filter1d(maximum_filter1d(needed, 4 * width + 1), width, mode="nearest")
        slowness = np.minimum(slowness * (1 + (spread - 1) * freedom), _SLOWEST)
    return clock


def _freedom(intervals: int, period_s: float) -> Floats:
    """Return how far each interval may be stretched: not at all at the ends, fully in between."""
    from_an_end = np.minimum(np.arange(intervals), np.arange(intervals)[::-1])
    return ease(from_an_end / min(2 * _RAMP_S / period_s, max(intervals / 2 - 1, 1)))


def _clock(slowness: Floats, freedom: Floats, stretches: Mapping[tuple[int, int], float]) -> Floats:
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
