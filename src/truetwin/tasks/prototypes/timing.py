"""From a recording's clock to the control grid, with the hard events kept exact."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import array
from truetwin.tasks.prototypes.trajectory import Real2SimTrajectory

_ROUNDING_S = 1e-12  # k / 30 and k * (1 / 30) are the same time.


@dataclass(frozen=True, eq=False)
class TrajectoryTimeMap:
    """Sample k is `(1 - weight[k]) * source[left[k]] + weight[k] * source[right[k]]`.

    The events are the start of each phase and the last sample. Each is copied, not blended, from
    `source_event_indices` to `execution_event_indices`, and moves by `max_event_error_s` at most.
    """

    left: Annotated[Ints, array("M", dtype=np.int64)]
    right: Annotated[Ints, array("M", dtype=np.int64)]
    weight: Annotated[Floats, array("M")]
    source_event_indices: Annotated[Ints, array("E", dtype=np.int64)]
    execution_event_indices: Annotated[Ints, array("E", dtype=np.int64)]
    max_event_error_s: checks.Tolerance

    def __post_init__(self) -> None:
        with checks.within("The time map"):
            checks.fields(self)
            left, right, weight = self.left, self.right, self.weight
            if ((left < 0) | (right < left) | (weight < 0) | (weight > 1)).any():
                raise PrototypeError("it needs 0 <= left <= right, and weights from 0 to 1.")

    def blend(self, rows: Floats) -> Floats:
        """Carry a stream of shape (N, width) from the source's samples to the grid."""
        before = rows[self.left]
        return before + self.weight[:, None] * (rows[self.right] - before)


def count_ticks(source: Real2SimTrajectory, control_dt: float, max_samples: int) -> int:
    """Return the length of the control grid, without making it."""
    duration_s = (float(source.timestamps[-1]) - float(source.timestamps[0])) / _per_second(source)
    # A tiny period makes the quotient infinite, and that cannot be rounded.
    count = round(min(duration_s / control_dt, 2.0**62)) + 1
    if count > max_samples:
        raise PrototypeError(
            f"{duration_s:g} s in steps of {control_dt:g} s is more than max_samples"
            f" ({max_samples:,}). Check time_unit and control_dt, or raise the limit."
        )
    return count


def map_to_grid(
    source: Real2SimTrajectory, control_dt: float, event_tolerance_s: float
) -> tuple[TrajectoryTimeMap, int]:
    """Return the time map, and the number of duplicate samples that it leaves out."""
    time_s = (source.timestamps - source.timestamps[0]) / _per_second(source)
    events = np.array([*(phase.start for phase in source.phases), len(time_s) - 1])
    kept = _without_duplicates(source, time_s, events)
    ticks, error_s = _snap_events(source, time_s[events], control_dt, event_tolerance_s)

    wanted_s = np.arange(ticks[-1] + 1) * control_dt
    wanted_s[ticks] = time_s[events]
    place = np.searchsorted(time_s[kept], wanted_s + _ROUNDING_S, side="right") - 1
    left = kept[place]
    left[ticks] = events
    past_s = wanted_s - time_s[left]
    between = past_s > _ROUNDING_S
    right, weight = left.copy(), np.zeros(len(left))
    right[between] = kept[place[between] + 1]
    weight[between] = past_s[between] / (time_s[right] - time_s[left])[between]
    return TrajectoryTimeMap(left, right, weight, events, ticks, error_s), len(time_s) - len(kept)


def _per_second(source: Real2SimTrajectory) -> int:
    return 1000 if source.time_unit == "ms" else 1


def _without_duplicates(source: Real2SimTrajectory, time_s: Floats, events: Ints) -> Ints:
    repeats = np.flatnonzero(np.diff(time_s) == 0) + 1

    def refuse(samples: Ints, cause: str) -> None:
        if samples.size:
            raise PrototypeError(
                f"samples {samples[0] - 1} and {samples[0]} have a duplicate timestamp, but"
                f" {cause}. Repair the clock, or remove one of them."
            )

    refuse(repeats[np.isin(repeats, events) | np.isin(repeats - 1, events)], "one is a hard event")
    # The last sample is an event, so even N - 1 commands have a row for each repeat that is left.
    for name in ("qpos", "qvel", "eef_poses", "commands"):
        if (rows := getattr(source, name)) is not None:
            refuse(repeats[(rows[repeats] != rows[repeats - 1]).any(axis=1)], f"differ in {name}")
    return np.delete(np.arange(len(time_s)), repeats)


def _snap_events(
    source: Real2SimTrajectory, event_s: Floats, control_dt: float, tolerance_s: float
) -> tuple[Ints, float]:
    ticks = np.rint(event_s / control_dt).astype(np.int64)
    for k, phase in enumerate(source.phases):
        if ticks[k] == ticks[k + 1]:
            raise PrototypeError(
                f"phase {phase.name!r} is too short: its {event_s[k + 1] - event_s[k]:.3g} s vanish"
                f" on a control grid of {control_dt:.3g} s. Lengthen it, or lower control_dt."
            )
    errors_s = np.abs(ticks * control_dt - event_s)
    worst = int(errors_s.argmax())
    if errors_s[worst] > tolerance_s + _ROUNDING_S:
        labels = [*(f"the start of {phase.name!r}" for phase in source.phases), "the last sample"]
        raise PrototypeError(
            f"{labels[worst]}, a hard event at {event_s[worst]:g} s, is {errors_s[worst]:.3g} s off"
            f" the control grid of {control_dt:.3g} s. Move it, or raise event_tolerance_s."
        )
    return ticks, float(errors_s[worst])
