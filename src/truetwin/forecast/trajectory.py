"""A simulated run, with the real states of its first part."""

from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import LogError


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Any units will do, if all trajectories share them. For training, all rows are observed."""

    name: str
    time: Floats  # (rows,) possibly uneven
    simulated: Floats  # (rows, joints)
    observed: Floats  # (prefix rows, joints); it ends at its first row with a NaN

    def __post_init__(self) -> None:
        try:
            time, simulated, observed = (
                np.asarray(a, dtype=float) for a in (self.time, self.simulated, self.observed)
            )
        except (TypeError, ValueError) as error:
            raise LogError(f"Trajectory {self.name} must be made of arrays of numbers.") from error
        if not observed.size:
            observed = simulated[:0]
        if (
            simulated.ndim != 2
            or not simulated.size
            or time.shape != simulated.shape[:1]
            or observed.shape[1:] != simulated.shape[1:]
            or len(observed) > len(time)
        ):
            raise LogError(
                f"Trajectory {self.name} needs time (rows,), simulated (rows, joints) and observed"
                f" (up to rows, joints), not {time.shape}, {simulated.shape} and {observed.shape}."
            )
        if not (np.isfinite(time).all() and np.isfinite(simulated).all()):
            raise LogError(f"Trajectory {self.name} has a time or simulated state that is missing.")
        prefix = int(np.argmin(np.append(np.isfinite(observed).all(axis=1), False)))
        vars(self).update(time=time, simulated=simulated, observed=observed[:prefix])

    @property
    def prefix(self) -> int:
        """The number of rows whose real state is known."""
        return len(self.observed)

    def showing(self, share: float) -> "Trajectory":
        """Hide all but a share of the rows, leaving at least two shown and one hidden."""
        rows = len(self.time)
        return replace(self, observed=self.observed[: min(max(round(share * rows), 2), rows - 1)])
