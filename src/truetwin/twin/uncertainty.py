"""What a fit does not know about its twin."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.belief import Belief
from truetwin.core.inference.parameter import Parameter


@dataclass(frozen=True)
class Interval:
    """A parameter's 95% interval."""

    low: float
    high: float
    determined: bool  # false if it is the prior, rather than the data, that bounds it


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The spread of the parameters, the weights of the bands, and the size of what is left."""

    priors: Mapping[str, Parameter]  # by name, as in `Twin.parameters`
    covariance: Floats  # of their coordinates, in that order
    blur: Floats  # likewise; see `Belief`
    band_weights: Floats  # (joints, signs); see `twin.bands`
    miss: Floats  # (joints,) see `twin.unmodelled`

    def belief(self, values: Mapping[str, float]) -> tuple[list[str], Belief]:
        """Return the belief around some values, and the names of the parameters that it covers."""
        kept = [k for k, name in enumerate(self.priors) if name in values]
        names = [name for name in self.priors if name in values]
        best = np.array([values[name] for name in names])
        priors = [self.priors[name] for name in names]
        return names, Belief(priors, best, self.covariance[np.ix_(kept, kept)], self.blur[kept])
