"""Beliefs about parameters that have no slope, such as thresholds and counts.

Their cost is a staircase, so a curvature says nothing. Each gets the posterior along its own axis,
while the parameters that have a slope follow it: a longer delay trades off with a faster rate.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.belief import Belief
from truetwin.core.inference.loss import block_losses, influence
from truetwin.core.inference.objective import Objective

_FIRST_POINTS, _MOST_POINTS, _MOST_NESTED_POINTS, _FINE = 7, 26, 14, 8
_SETTLED = 0.02  # of the posterior's mass, which the coarsest interval may leave in doubt
_PROBE, _LONGEST_SHIFT = 0.01, 0.7  # in coordinates
_INTERVAL_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Scan:
    """A distribution of one coordinate."""

    points: Floats  # ascending
    below: Floats  # the probability of lying below each
    shifts: Floats  # (points, parameters): how far the others move to suit each

    def quantile(self, level: Floats | float) -> Floats:
        """Return the coordinate below which this share lies."""
        return np.asarray(np.interp(level, self.below, self.points))

    def shift(self, coordinate: Floats) -> Floats:
        """Return (..., parameters) for (...) coordinates."""
        return np.stack([np.interp(coordinate, self.points, own) for own in self.shifts.T], -1)

    @property
    def sd(self) -> float:
        """The standard deviation."""
        return float(self.quantile(np.linspace(0.005, 0.995, 100)).std())


class Scanner:
    """Scans axes through a point. The `smooth` parameters follow by one linear step."""

    def __init__(
        self, objective: Objective, point: Floats, smooth: Bools, temperature: float = 1.0
    ) -> None:
        self._objective, self._point, self._temperature = objective, point.copy(), temperature
        space, probes = objective.space, _PROBE * np.eye(len(point))[smooth]
        above, below = space.clip(point + probes), space.clip(point - probes)
        predict = objective.model(space.values(np.vstack([above, below, point])))
        to_axes, self._prior = np.linalg.pinv(above - below), smooth * space.prior_sd**-2.0
        self._slopes, self._pulls = list[Floats](), list[Floats]()
        precision = np.diag(space.prior_sd**-2.0)
        for group in objective.groups:
            predicted = predict(group.inputs)
            slope = (predicted[:, : len(probes)] - predicted[:, len(probes) : -1]) @ to_axes.T
            error = (predicted[:, -1] - group.observed) / group.scale
            weight = group.weight * influence(error) / group.scale**2 / temperature
            self._slopes.append(slope)
            self._pulls.append(weight * slope.T)
            precision += self._pulls[-1] @ slope
        self._inverse = np.linalg.inv(precision)

    def scan(self, axis: int, follower: int | None = None) -> tuple[Scan, Floats]:
        """Return the posterior along one axis, and a central point of it.

        A `follower` is another axis without a slope. It is scanned anew at each coordinate.
        """
        return self._scan(self._point, axis, follower)[:2]

    def _scan(self, base: Floats, axis: int, follower: int | None) -> tuple[Scan, Floats, float]:
        """Return also the loss with this axis summed out."""
        space, tried = self._objective.space, dict[float, tuple[float, Floats]]()

        def loss_at(coordinate: float) -> float:
            if coordinate not in tried:
                point = np.where(np.arange(len(base)) == axis, coordinate, base)
                if follower is None:
                    tried[coordinate] = self._followed(point)
                else:
                    _, central, loss = self._scan(point, follower, None)
                    tried[coordinate] = loss, central - point
            return tried[coordinate][0]

        first = np.linspace(space.low[axis], space.high[axis], _FIRST_POINTS)
        most = _MOST_POINTS if follower is None else _MOST_NESTED_POINTS
        grid, loss = _bisected(loss_at, np.unique([*first, base[axis]]), most)
        fine = np.interp(np.arange((len(grid) - 1) * _FINE + 1) / _FINE, np.arange(len(grid)), grid)
        density = np.interp(fine, grid, np.exp(loss.min() - loss))
        density *= np.exp(-0.5 * (fine / space.prior_sd[axis]) ** 2)
        mass = np.cumsum(np.append(0, np.diff(fine) * (density[1:] + density[:-1] + 1e-12)))
        scan = Scan(grid, mass[::_FINE] / mass[-1], np.array([tried[own][1] for own in grid]))
        # The median may lie between two points that were tried, where nothing is known to fit.
        median = float(scan.quantile(0.5))
        central_at = median if loss_at(median) < loss.min() + 1 else float(grid[loss.argmin()])
        point = base + tried[central_at][1]
        point[axis] = central_at
        return scan, space.clip(point), float(loss.min() - np.log(mass[-1]))

    def _followed(self, point: Floats) -> tuple[float, Floats]:
        """Return the loss near a point, and the shift of the smooth parameters that gives it."""
        objective = self._objective
        predict = objective.model(objective.space.values(point[None]))
        parts = [(group, predict(group.inputs)) for group in objective.groups]
        gradient = self._prior * point
        for (group, predicted), pull in zip(parts, self._pulls, strict=True):
            gradient += pull @ (predicted[:, 0] - group.observed)
        step = -self._inverse @ gradient
        # Far from the point, the slopes no longer hold.
        shift = step / max(np.abs(step).max() / _LONGEST_SHIFT, 1)
        loss = 0.0
        for (group, predicted), slope in zip(parts, self._slopes, strict=True):
            moved = np.ascontiguousarray(predicted + slope @ shift[:, None], np.float32)
            loss += block_losses(
                moved, group.observed, group.scale, group.weight, group.edges
            ).sum()
        return loss / self._temperature + 0.5 * self._prior @ (point + shift) ** 2, shift


def _bisected(loss_at: Callable[[float], float], grid: Floats, most: int) -> tuple[Floats, Floats]:
    """Halve the interval that leaves most mass in doubt, again and again."""
    loss = np.array(list(map(loss_at, grid)))
    while len(grid) < most:
        density, widths = np.exp(loss.min() - loss), np.diff(grid)
        doubt = widths * np.abs(np.diff(density))
        if doubt.max() <= _SETTLED * widths @ (density[1:] + density[:-1]):
            break
        k = int(doubt.argmax()) + 1
        middle = grid[k - 1] + widths[k - 1] / 2
        grid, loss = np.insert(grid, k, middle), np.insert(loss, k, loss_at(middle))
    return grid, loss


@dataclass(frozen=True, eq=False)
class ScannedBelief(Belief):
    """Some coordinates follow a scan in place of the normal distribution."""

    scans: Mapping[int, Scan] = field(default_factory=dict)

    def intervals(self, level: float = 0.95) -> Floats:
        if not self.scans:
            return super().intervals(level)
        draws = self.draws(_INTERVAL_DRAWS, np.random.default_rng(0))
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0).T

    def _values(self, offsets: Floats) -> Floats:
        moved, centre = offsets.copy(), self.space.coordinates(self.best)
        moved[..., list(self.scans)] = 0
        for axis, scan in self.scans.items():
            coordinate = scan.quantile(ndtr(offsets[..., axis] / max(self.sd[axis], 1e-12)))
            moved += scan.shift(coordinate) - scan.shift(centre[axis])
            moved[..., axis] += coordinate - centre[axis]
        return super()._values(moved)
