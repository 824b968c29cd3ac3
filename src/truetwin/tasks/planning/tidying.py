"""Cut a demonstration's failed tries and hesitations short, and leave its brisk motion as it was.

A policy that sees one state at a time cannot tell how long the operator has waited. From long
pauses it learns to wait for ever, and from unlike ones to act at any moment.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from truetwin.core.arrays import Floats
from truetwin.robots.poses import ease
from truetwin.tasks.annotation.holds import SHORTEST_PHASE

_TREND_S = 0.25  # Motion that goes nowhere within about this long is a hesitation.
_SLOW = 0.35  # of the episode's brisk speed
_FASTEST = 0.12  # No pause is cut to less than this share.
_KEPT_S = 0.2  # at either end of a phase, where the arm starts and stops


def brisk_speed(rows: Floats, period_s: float) -> float:
    """Return a usual speed of an episode's motion, in its rows' units a sample."""
    speeds = _speeds(gaussian_filter1d(rows, _TREND_S / period_s, axis=0, mode="nearest"))
    return max(float(speeds @ speeds / max(speeds.sum(), 1e-12)), 1e-9)


def without_tries(
    rows: Floats, skipped: Sequence[tuple[int, int]], speed: float, period_s: float
) -> tuple[Floats, Floats]:
    """Bridge each stretch of a phase. Return the rows, and each one's place among the old."""
    places = np.arange(len(rows), dtype=float)
    for first, last in sorted(skipped, reverse=True):
        count = max(round(1.5 * np.abs(rows[last] - rows[first]).max() / speed), SHORTEST_PHASE)
        bridge = np.linspace(rows[first], rows[last], count + 2)[1:-1]
        rows = np.vstack([rows[: first + 1], bridge, rows[last:]])
        places = np.concatenate([places[: first + 1], np.full(count, first), places[last:]])
        from_seam_s = (np.abs(np.arange(len(rows)) - first - count / 2) - count / 2) * period_s
        rows = _calmed(rows, 1 - ease(from_seam_s / (2 * _TREND_S) - 0.5), period_s)
    return rows, places


def without_pauses(
    rows: Floats, places: Floats, speed: float, period_s: float
) -> tuple[Floats, Floats]:
    """Return a free phase's rows and places, with its first and last as they were."""
    trend = gaussian_filter1d(rows, _TREND_S / period_s, axis=0, mode="nearest")
    slowness = 1 - np.clip(_speeds(trend) / (_SLOW * speed), _FASTEST, 1)
    slowness = gaussian_filter1d(slowness, 0.1 / period_s) * _inside(len(slowness), period_s)
    clock = np.cumsum(np.append(0, 1 - slowness))
    count = max(round(clock[-1]), min(len(slowness), SHORTEST_PHASE))
    if count == len(slowness):
        return rows, places
    rows = _calmed(rows, np.minimum(3 * np.append(slowness, 0), 1), period_s)
    return resampled(
        rows, places, np.interp(np.linspace(0, clock[-1], count + 1), clock, range(len(rows)))
    )


def resampled(rows: Floats, places: Floats, samples: Floats) -> tuple[Floats, Floats]:
    """Read rows and their places at fractional samples."""
    table = np.column_stack([rows, places])
    table = np.column_stack([np.interp(samples, range(len(rows)), column) for column in table.T])
    return table[:, :-1], table[:, -1]


def _calmed(rows: Floats, shares: Floats, period_s: float) -> Floats:
    trend = gaussian_filter1d(rows, _TREND_S / period_s, axis=0, mode="nearest")
    return np.asarray(rows + (shares * _inside(len(rows), period_s))[:, None] * (trend - rows))


def _inside(count: int, period_s: float) -> Floats:
    from_an_end = np.minimum(np.arange(count), np.arange(count)[::-1])
    return ease(from_an_end * period_s / _KEPT_S - 0.5)


def _speeds(rows: Floats) -> Floats:
    return np.asarray(np.abs(np.diff(rows, axis=0)).max(axis=1))
