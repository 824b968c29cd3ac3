"""What is known about parameters: a normal distribution in their coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.inference.least_squares import block_slopes
from truetwin.core.inference.objective import Objective, Slopes
from truetwin.core.inference.parameter import Parameter, Space

_UNDETERMINED_SD = 0.35  # for a positive scale, a 95% interval that spans a factor of four
_BLOCKS_A_STRETCH = 2
_OVERCLAIMED = 4.0  # A curvature is trusted for half the precision that it claims.
_LEFT_OUT = 0.9  # of a part's weight. With all of it, what one part alone shows would be unknown.


@dataclass(frozen=True, eq=False)
class Belief:
    """A joint distribution, so that draws keep the trade-offs between parameters."""

    parameters: Sequence[Parameter]
    best: Floats  # values
    covariance: Floats  # of the coordinates
    blur: Floats | float = 0.0
    """How far a coordinate may lie from its physical namesake even when the model predicts
    perfectly, as a standard deviation. It widens the intervals, and leaves the draws alone."""

    @cached_property
    def space(self) -> Space:
        """The coordinates."""
        return Space(self.parameters)

    @property
    def sd(self) -> Floats:
        """The standard deviation of each coordinate."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0) + self.blur**2)

    @property
    def stopped(self) -> Bools:
        """Which values are a bound of the search, and so no estimate."""
        return self.space.stopped(self.space.coordinates(self.best))

    @property
    def determined(self) -> Bools:
        """Which parameters the data pins down, as opposed to the prior or a bound."""
        narrow = self.sd < np.minimum(_UNDETERMINED_SD, self.space.prior_sd / 2)
        return np.asarray(narrow & ~self.stopped)

    def intervals(self, level: float = 0.95) -> Floats:
        """Return (parameters, 2) values that hold the truth with this probability."""
        reach = ndtri((1 + level) / 2) * self.sd
        return self._values(np.array([-reach, reach])).T

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Return (count, parameters) values."""
        return self._values(rng.standard_normal((count, len(self._root))) @ self._root)

    @cached_property
    def _root(self) -> Floats:
        # The symmetric root is the same on every machine, though eigenvectors' signs are not.
        variances, axes = np.linalg.eigh(self.covariance)
        return np.asarray((axes * np.sqrt(np.maximum(variances, 0))) @ axes.T)

    def _values(self, offsets: Floats) -> Floats:
        centre = self.space.coordinates(self.best)
        low, high = np.minimum(self.space.low, centre), np.maximum(self.space.high, centre)
        return self.space.values(np.clip(centre + offsets, low, high))


def covariance_at(objective: Objective, optimum: Floats) -> Floats:
    """Estimate the covariance from how the optimum moves when data is left out.

    Errors are correlated in time, so the curvature alone would claim far too much. The spread is
    the mean of two jackknives: over episodes, which sees errors that last, and over short
    stretches, which sees an effect that lies in one episode. The prior adds what neither can see.
    """
    slopes = block_slopes(objective, optimum)
    prior = np.diag(objective.space.prior_sd**-2.0)
    precision = slopes.curvature.sum(axis=0) + prior
    stretches = np.arange(len(objective.episodes)) // _BLOCKS_A_STRETCH
    spreads = [_jackknife(slopes, precision, labels) for labels in (objective.episodes, stretches)]
    inverse = np.linalg.inv(precision)
    covariance = np.mean(spreads, axis=0) + inverse @ prior @ inverse
    # No direction can be less certain than it was before the data.
    sd = objective.space.prior_sd
    variances, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    return np.asarray((axes * np.clip(variances, 0, 1)) @ axes.T * np.outer(sd, sd))


def narrowed(covariance: Floats, objective: Objective, optimum: Floats) -> Floats:
    """Add some more data to a covariance. It is too little for a jackknife of its own."""
    information = block_slopes(objective, optimum).curvature.sum(axis=0) / _OVERCLAIMED
    after = np.linalg.solve(np.eye(len(optimum)) + covariance @ information, covariance)
    return np.asarray((after + after.T) / 2)


def _jackknife(slopes: Slopes, precision: Floats, labels: Ints) -> Floats:
    parts = slopes.summed(labels)
    count = len(parts.gradient)
    pulls = parts.gradient - parts.gradient.mean(axis=0)
    pairs = zip(parts.curvature, pulls, strict=True)
    moves = np.array([np.linalg.solve(precision - _LEFT_OUT * own, pull) for own, pull in pairs])
    # A spread from few parts is itself uncertain, as in Student's t.
    widening = stdtrit(max(count - 1, 2), 0.975) / ndtri(0.975)
    return np.asarray(moves.T @ moves * widening**2)
