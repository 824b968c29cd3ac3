"""Bounded parameters with priors, and the coordinates that optimisers move in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats

_WIDENING = 4.0  # the factor by which a bound moves out
_ROUNDING = 1 + 1e-6  # A value on its bound does not move it.


@dataclass(frozen=True)
class Parameter:
    """An unknown number.

    With `low > 0` and no `centre` it is a positive scale, whose prior is log-normal around
    `typical`. Otherwise the prior is around `centre`, and `typical` is a distance that matters.
    """

    unit: str
    low: float
    high: float
    typical: float
    centre: float = 0.0

    @property
    def is_scale(self) -> bool:
        """Whether it is a positive scale."""
        return self.low > 0 and self.centre == 0

    def holding(self, value: float) -> "Parameter":
        """Return it with a bound moved out as far as a value needs. A bound of zero stays."""
        low, high = self.low, self.high
        while 0 < high * _ROUNDING < value:
            high *= _WIDENING
        while value < low * _ROUNDING < 0:
            low *= _WIDENING
        while 0 < value * _ROUNDING < low:
            low /= _WIDENING
        return self if (low, high) == (self.low, self.high) else replace(self, low=low, high=high)

    def __post_init__(self) -> None:
        if not (np.isfinite([self.low, self.high, self.typical]).all() and self.low < self.high):
            raise ValueError(f"bounds must be finite with low < high, not {self.low}, {self.high}")
        if self.typical <= 0:
            raise ValueError(f"typical must be positive, not {self.typical}")


class Space:
    """Coordinates in which a step of 0.1 is a modest change of any parameter.

    Positive scales use log(value / typical), and the others asinh((value - centre) / typical).
    The prior is normal and centred on the origin.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._typical = np.array([p.typical for p in parameters])
        self._centre = np.array([p.centre for p in parameters])
        self._is_scale = np.array([p.is_scale for p in parameters], dtype=bool)
        self.low = self.coordinates(np.array([p.low for p in parameters]))
        self.high = self.coordinates(np.array([p.high for p in parameters]))
        self._low_is_zero = np.array([p.low in (0, p.centre) for p in parameters], dtype=bool)
        self._high_is_zero = np.array([p.high == 0 for p in parameters], dtype=bool)
        self.prior_sd = np.maximum(-self.low, self.high) / 3

    def __len__(self) -> int:
        return len(self._typical)

    def coordinates(self, values: Floats) -> Floats:
        """Map values (..., parameters) to coordinates."""
        ratio = (values - self._centre) / self._typical
        logarithm = np.log(np.maximum(ratio, 1e-30))
        return np.asarray(np.where(self._is_scale, logarithm, np.arcsinh(ratio)))

    def values(self, coordinates: Floats) -> Floats:
        """Map coordinates (..., parameters) to values."""
        ratio = np.where(self._is_scale, np.exp(coordinates), np.sinh(coordinates))
        return np.asarray(self._centre + self._typical * ratio)

    def clip(self, coordinates: Floats) -> Floats:
        """Move coordinates inside the bounds."""
        return np.clip(coordinates, self.low, self.high)

    def stopped(self, coordinates: Floats) -> Bools:
        """Tell which lie on a bound. Zero is an answer; any other bound only stopped a descent."""
        at_low = (coordinates < self.low + 1e-6) & ~self._low_is_zero
        return np.asarray(at_low | ((coordinates > self.high - 1e-6) & ~self._high_is_zero))

    def prior_cost(self, coordinates: Floats) -> Floats:
        """Return the negative log prior, up to a constant."""
        cost: Floats = 0.5 * np.sum((coordinates / self.prior_sd) ** 2, axis=-1)
        return cost
