from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from truetwin.core.arrays import Floats
from truetwin.forecast.method import Context
from truetwin.forecast.prefix import Adapter
from truetwin.forecast.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class Offset:
    """The simulation, plus the offset and the trend that the prefix shows."""

    name: ClassVar[str] = "offset"
    adapter: Adapter

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "Offset":
        return cls(Adapter.fit(training, lambda t: t.simulated, context, ("offset", "drift")))

    def predict(self, trajectory: Trajectory) -> Floats:
        return self.adapter.hidden(trajectory, trajectory.simulated)
