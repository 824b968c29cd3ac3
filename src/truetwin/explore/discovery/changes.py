"""Find where a feature begins to do what no law says, and what it does there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.laws import Latch, Rate, Theory
from truetwin.explore.discovery.series import Series

_WINDOW, _SURPRISING = 6, 5.0  # frames, and standard errors
_MOST_RAMPS = 4
_LOOK_BACK, _FITS, _SUDDEN = 80, 1.35, 2  # frames; times the noise; frames


@dataclass(frozen=True)
class Change:
    """A thing's feature moves by `size` to `level`, from frame `first` to frame `last`."""

    episode: int
    name: str
    first: int
    last: int
    size: float
    level: float
    effect: Rate | Latch


def changes(series: Series, theory: Theory, exact: bool) -> Iterator[Change]:
    """Yield each thing's first few unexplained changes in each episode, or each flip of a flag."""
    feature, errors = series.feature[1], series.errors(theory, forgiving=exact)
    for (episode, name), row in series.rows.items():
        seen, missed = series.observed[row], errors[row]
        jumps = np.diff(seen, prepend=seen[0])
        sudden = series.is_flag | (np.convolve(jumps != 0, np.ones(3))[1:-1] == 1)
        flips = np.flatnonzero(exact & sudden & (jumps * missed > 1e-6)).tolist()
        for k in flips:
            yield Change(episode, name, k, k, jumps[k], seen[k], Latch(feature, float(seen[k])))
        if flips or series.is_flag:
            continue
        for first, last, height in _ramps(series.errors(theory, forgiving=False)[row]):
            after, size = seen[last : last + 2 * _WINDOW], height * series.noise
            doubt = 3 * series.noise * (not exact) / len(after) ** 0.5
            level = roundest(float(after.mean()), doubt)
            yield Change(episode, name, first, last, size, level, Rate(feature, int(np.sign(size))))
            if last - first < _SUDDEN and not exact:
                yield Change(episode, name, first, first, size, level, Latch(feature, level))


def roundest(value: float, doubt: float) -> float:
    """Return the number with fewest digits within `doubt` of a value. Limits tend to be round."""
    if abs(value) <= doubt:
        return 0.0
    first = -math.floor(math.log10(abs(value)))
    options = (round(value, digits) for digits in range(first - 1, first + 5))
    return next((own for own in options if abs(own - value) <= doubt), value)


def _ramps(errors: Floats) -> Iterator[tuple[int, int, float]]:
    start = 0
    for _ in range(_MOST_RAMPS):
        level = errors[start : start + _WINDOW].mean() if start else 0.0
        if not (ramp := _first_ramp(errors[start:] - level)):
            return
        yield start + ramp[0], start + ramp[1], ramp[2]
        start += ramp[1]


def _first_ramp(errors: Floats) -> tuple[int, int, float] | None:
    """Fit "flat, straight, flat" to as many frames as it explains. Return its ends and height."""
    sums = np.convolve(errors, np.ones(_WINDOW))[: len(errors)] / math.sqrt(_WINDOW)
    if len(errors) < 2 or not len(late := np.flatnonzero(np.abs(sums) > _SURPRISING)):
        return None
    noticed, found, more = int(late[0]), None, _WINDOW
    while True:
        part, best = errors[: noticed + more], (-1.0, 0, 0, 0.0)
        frames = np.arange(len(part))
        for first in range(max(noticed - _LOOK_BACK, 1), max(noticed, 1) + 1):
            lasts = np.arange(first, len(part))[:, None]
            shapes = ((frames - first + 1) / (lasts - first + 1)).clip(0, 1)
            along, norms = shapes @ part, (shapes**2).sum(axis=1)
            k = int(np.argmax(gains := along**2 / norms))
            best = max(best, (float(gains[k]), first, first + k, float(along[k] / norms[k])))
        tail = part[best[1] :]
        if found and (tail @ tail - best[0]) / len(tail) > _FITS**2:
            return found
        found, more = best[1:], 2 * more
        if len(part) == len(errors):
            return found
