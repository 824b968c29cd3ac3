"""Bring trajectories in any units to those of a typical arm: about a radian, at about 50 Hz."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.forecast.method import at_times, evenly
from truetwin.forecast.trajectory import Trajectory

_PERIOD_S, _LONGEST_LAG_S = 0.02, 0.14
_SPREAD = 0.35  # a joint's standard deviation
_OTHER_UNIT, _FAR = 30.0, 15.0  # times the period; standard deviations
_LONGEST_GAP = 50  # periods; any servo has settled by then
_SHIFTS = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 55, 75, 100])
_SAMPLE_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class Scale:
    """The real states' centre and unit, and the map of the simulation onto them. All (joints,)."""

    period: float  # between rows, in the user's time
    period_s: float  # the same, scaled
    centre: Floats
    unit: Floats
    simulated_gain: Floats  # 1, unless the simulation has another unit or sign
    simulated_offset: Floats

    @classmethod
    def fit(cls, training: Sequence[Trajectory]) -> "Scale":
        """Measure the training trajectories."""
        steps = np.concatenate([np.diff(t.time) for t in training])
        period = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
        real = np.vstack([t.observed for t in training])
        simulated = np.vstack([t.simulated for t in training])
        spread = real.std(axis=0)
        unit = np.where(spread > 1e-12 * np.abs(real).max(axis=0), spread, _SPREAD) / _SPREAD

        sample = evenly(training, _SAMPLE_ROWS)
        a, b = (
            np.vstack([_centred(getattr(t, k)) for t in sample]) for k in ("simulated", "observed")
        )
        aa, ab, bb = ((x * y).sum(axis=0) for x, y in ((a, a), (a, b), (b, b)))
        slope = np.sign(ab) * np.sqrt(bb / np.maximum(aa, 1e-300))
        gain = np.where((ab**2 > 0.5 * aa * bb) & (np.abs(slope - 1) > 0.25), slope, 1.0)
        offset = np.median(real - gain * simulated, axis=0)

        usual = cls(period, _PERIOD_S, real.mean(axis=0), unit, gain, offset)
        # At a high rate, a servo's lag spans many rows.
        lag_s = float(np.median(np.abs(lags_s([usual.inward(t) for t in sample]))))
        period_s = _PERIOD_S * _LONGEST_LAG_S / max(lag_s, _LONGEST_LAG_S)
        return cls(period, period_s, usual.centre, unit, gain, offset)

    def inward(self, trajectory: Trajectory) -> Trajectory:
        """Scale a trajectory. A time that stands still or goes back counts as one period."""
        steps = np.diff(trajectory.time) / self.period
        steps /= self.other_clock(trajectory) or 1.0
        steps = np.where(steps > 0, np.clip(steps, 0.05, _LONGEST_GAP), 1.0)
        simulated = trajectory.simulated * self.simulated_gain + self.simulated_offset
        return Trajectory(
            trajectory.name,
            np.append(0.0, np.cumsum(steps)) * self.period_s,
            (simulated - self.centre) / self.unit,
            (trajectory.observed - self.centre) / self.unit,
        )

    def other_clock(self, trajectory: Trajectory) -> float | None:
        """Return a trajectory's period over the training's, if only another unit can explain it."""
        ratio = (
            float(np.median(np.diff(trajectory.time))) / self.period
            if len(trajectory.time) > 4
            else 1
        )
        return ratio if ratio > 0 and not 1 / _OTHER_UNIT < ratio < _OTHER_UNIT else None

    def is_far_outside(self, trajectory: Trajectory) -> bool:
        """Tell whether most joints lie far from all that the training had, as in another unit."""
        return bool(
            np.median(np.abs(self.inward(trajectory).simulated).max(axis=0)) > _FAR * _SPREAD
        )

    def outward(self, states: Floats) -> Floats:
        """Return states in the user's units."""
        return np.asarray(states * self.unit + self.centre)


def lags_s(training: Sequence[Trajectory]) -> Floats:
    """Return how far each real joint lags its simulation; negative if it leads."""
    sample = evenly(training, _SAMPLE_ROWS)
    period_s = float(np.median(np.concatenate([np.diff(t.time) for t in sample])))
    shifts = period_s * np.column_stack([_SHIFTS, -_SHIFTS]).ravel()[1:]

    def misfit(t: Trajectory, shift: float) -> Floats:
        shifted = at_times(t.time[::3] - shift, t.time, t.simulated)
        return np.asarray(np.abs(_centred(t.observed[::3] - shifted)).sum(axis=0))

    misfits = np.array([np.sum([misfit(t, shift) for t in sample], axis=0) for shift in shifts])
    # Stiction looks like a long lag in slow motion, so the shortest lag that nearly fits is taken.
    best = misfits.min(axis=0)
    return np.asarray(shifts[np.argmax(misfits <= best + 0.1 * (misfits[0] - best), axis=0)])


def _centred(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=0))
