"""What a fit leaves behind, and how it predicts."""

from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.forecast.bands import half_widths
from truetwin.forecast.method import Method
from truetwin.forecast.scale import Scale
from truetwin.forecast.trajectory import Trajectory

LEAST_PREFIX = 2


@dataclass(frozen=True, eq=False)
class Forecast:
    """A trajectory's hidden rows and their 90% band, each (hidden rows, joints)."""

    name: str
    states: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Model:
    """The chosen methods, with all that surrounds them."""

    choice: str
    scale: Scale
    methods: tuple[Method, ...]
    weights: Floats  # one a method
    band_weights: Floats  # (joints, signs)
    bare_band_weights: Floats  # the same, for a trajectory without a prefix

    def states(self, scaled: Trajectory) -> Floats:
        """Return a scaled trajectory's hidden rows, in the user's units."""
        predictions = [method.predict(scaled) for method in self.methods]
        return self.scale.outward(np.tensordot(self.weights, predictions, 1))

    def forecast(self, trajectory: Trajectory) -> Forecast:
        """Predict with bands. Too short a prefix is not used at all."""
        scaled, weights = self.scale.inward(trajectory), self.band_weights
        if trajectory.prefix == len(trajectory.time):
            return Forecast(trajectory.name, *[trajectory.simulated[:0]] * 3)
        if trajectory.prefix < LEAST_PREFIX:
            scaled, weights = without_prefix(scaled), self.bare_band_weights
        hidden = slice(trajectory.prefix - scaled.prefix, None)
        states, width = self.states(scaled)[hidden], half_widths(weights, scaled)[hidden]
        return Forecast(trajectory.name, states, states - width, states + width)


def without_prefix(trajectory: Trajectory) -> Trajectory:
    """Hide every real state."""
    return replace(trajectory, observed=trajectory.observed[:0])
