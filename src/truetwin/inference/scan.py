"""Beliefs about parameters that have no slope, such as thresholds and counts.

Their cost is a staircase, so a curvature says nothing. Each gets the posterior along its own axis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from truetwin.arrays import Floats
from truetwin.inference.belief import Belief
from truetwin.inference.objective import Objective

_FIRST_POINTS, _MOST_POINTS, _FINE = 7, 26, 8
_SETTLED = 0.02  # of the posterior's mass, which the coarsest interval may leave in doubt


@dataclass(frozen=True, eq=False)
class Scan:
    """A distribution of one coordinate."""

    points: Floats  # ascending
    below: Floats  # the probability of lying below each

    def quantile(self, level: Floats | float) -> Floats:
        """Return the coordinate below which this share lies."""
        return np.asarray(np.interp(level, self.below, self.points))

    @property
    def sd(self) -> float:
        """The standard deviation."""
        return float(self.quantile(np.linspace(0.005, 0.995, 100)).std())


def scan_axis(
    objective: Objective, point: Floats, axis: int, temperature: float = 1.0
) -> tuple[Scan, float]:
    """Return the posterior along one axis through a point, and a central coordinate of it."""
    space = objective.space

    def losses(coordinates: Floats) -> Floats:
        points = np.tile(point, (len(coordinates), 1))
        points[:, axis] = coordinates
        return np.asarray(objective.losses(points).sum(axis=0) / temperature)

    first = np.linspace(space.low[axis], space.high[axis], _FIRST_POINTS)
    grid, loss = _bisected(losses, np.unique([*first, point[axis]]))
    fine = np.interp(np.arange((len(grid) - 1) * _FINE + 1) / _FINE, np.arange(len(grid)), grid)
    density = np.interp(fine, grid, np.exp(loss.min() - loss))
    density *= np.exp(-0.5 * (fine / space.prior_sd[axis]) ** 2)
    mass = np.cumsum(np.append(0, np.diff(fine) * (density[1:] + density[:-1] + 1e-12)))
    scan = Scan(fine, mass / mass[-1])
    # The median may lie between two points that were tried, where nothing is known to fit.
    median = float(scan.quantile(0.5))
    fits = losses(np.array([median]))[0] < loss.min() + 1
    return scan, median if fits else float(grid[loss.argmin()])


def _bisected(losses: Callable[[Floats], Floats], grid: Floats) -> tuple[Floats, Floats]:
    """Halve the interval that leaves most mass in doubt, again and again."""
    loss = losses(grid)
    while len(grid) < _MOST_POINTS:
        density, widths = np.exp(loss.min() - loss), np.diff(grid)
        doubt = widths * np.abs(np.diff(density))
        if doubt.max() <= _SETTLED * widths @ (density[1:] + density[:-1]):
            break
        k = int(doubt.argmax()) + 1
        middle = grid[k - 1 : k] + widths[k - 1] / 2
        grid, loss = np.insert(grid, k, middle), np.insert(loss, k, losses(middle))
    return grid, loss


@dataclass(frozen=True, eq=False)
class ScannedBelief(Belief):
    """Some coordinates follow a scan in place of the normal distribution."""

    scans: Mapping[int, Scan] = field(default_factory=dict)

    def _values(self, offsets: Floats) -> Floats:
        offsets, centre = offsets.copy(), self.space.coordinates(self.best)
        for axis, scan in self.scans.items():
            level = ndtr(offsets[..., axis] / max(self.sd[axis], 1e-12))
            offsets[..., axis] = scan.quantile(level) - centre[axis]
        return super()._values(offsets)
