"""What a forecasting method is. All of them work on trajectories in `scale.Scale`'s units."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self, TypeVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.sampling import evenly_spaced
from truetwin.core.workers.threads import Threads
from truetwin.forecast.trajectory import Trajectory

Result = TypeVar("Result")


class OutOfTimeError(Exception):
    """The budget ran out during a fit."""


@dataclass(frozen=True)
class Context:
    """What a fit may use besides its data."""

    threads: Threads
    prefix_share: float  # of the rows, in the trajectories to come
    seed: int
    deadline: float = math.inf  # on `time.monotonic`
    unit: Floats | None = None  # (joints,) of the scaled states, in the user's units

    def check_time(self) -> None:
        """Give up if the deadline has passed."""
        if time.monotonic() > self.deadline:
            raise OutOfTimeError

    def each_joint(self, fit: Callable[[int], Result], joints: int) -> tuple[Result, ...]:
        """Fit the joints side by side."""

        def checked(joint: int) -> Result:
            self.check_time()
            return fit(joint)

        return tuple(self.threads.map(checked, range(joints)))


class Method(Protocol):
    """A frozen dataclass of arrays, numbers and further such classes, so that it can be stored."""

    name: ClassVar[str]

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> Self:
        """Learn from trajectories whose rows are all observed."""

    def predict(self, trajectory: Trajectory) -> Floats:
        """Return the rows after the prefix, (hidden rows, joints). The prefix may be empty."""


def rate_of(values: Floats, time: Floats) -> Floats:
    """Return the derivative of (rows, joints)."""
    if len(time) < 2:
        return np.zeros_like(values)
    return np.asarray(np.gradient(values, axis=0) / np.gradient(time)[:, None])


def at_times(wanted: Floats, time: Floats, values: Floats) -> Floats:
    """Interpolate (rows, joints), holding the ends. `wanted` may have one column a joint."""
    columns = np.broadcast_to(wanted.T, (values.shape[1], len(wanted)))
    return np.column_stack([np.interp(t, time, v) for t, v in zip(columns, values.T, strict=True)])


def evenly(training: Sequence[Trajectory], most_rows: float, least: int = 2) -> list[Trajectory]:
    """Return evenly spaced trajectories with at most about `most_rows` in all."""
    return evenly_spaced(training, most_rows / sum(len(t.time) for t in training), least)


def stride_for(training: Sequence[Trajectory], most_rows: int) -> int:
    """Return the step that thins the rows to `most_rows`. Neighbours are nearly alike anyway."""
    return math.ceil(sum(len(t.time) for t in training) / most_rows)
