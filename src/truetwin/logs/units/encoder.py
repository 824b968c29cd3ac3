"""Read a log's unit from the steps that the encoder leaves in its states.

A servo with 4096 ticks a turn reports whole ticks, so its states lie on a lattice. The lattice's
spacing tells the unit, and in LeRobot's -100..100 it also tells the calibrated range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.raw import LARGEST_VALUE

TICKS_PER_TURN = 4096
LEAST_TICKS_PEAK = 400.0  # Smaller whole numbers may as well be degrees.
FULL_SCALE = 100.001  # of -100..100, with room for float32

_SAMPLE_VALUES = 200
_ENOUGH_VALUES = 12  # for a lattice to show, if there is one
_RANGES = np.arange(500, TICKS_PER_TURN + 1)
_MILLIDEGREE_RANGES = 1000 * np.arange(30, 361)  # An industrial arm's limits are whole degrees.
_BY_CHANCE = 1e-3  # the most that a lattice may be likely to fit by luck
_FLOAT32 = 2.5e-7  # relative error after a little arithmetic in it
_STEPS = {  # LeRobot divides a turn by 4095; its older versions and most other code by 4096.
    ("deg", 4095): 360 / 4095,
    ("deg", 4096): 360 / 4096,
    ("rad", 4096): math.tau / 4096,
    ("rad", 4095): math.tau / 4095,
}


@dataclass(frozen=True, eq=False)
class Readings:
    """The distinct values of one joint, and how exactly the file stores them."""

    values: Floats
    rounding: float

    def steps_by(self, step: float) -> bool | None:
        """Tell whether the values lie on a lattice, at any offset; None if too few to say."""
        slack = 2 * self.rounding / step
        if len(self.values) < 2 or slack > 0.3:
            return None
        turns = (self.values - self.values[0]) / step
        if np.abs(turns - np.round(turns)).max() > slack:
            return False
        return True if (2 * slack) ** (len(self.values) - 1) < _BY_CHANCE else None

    @cached_property
    def normalized_range(self) -> int | None:
        """The number of ticks from -100 to 100, if the values determine it."""
        return self.range_ticks(-100.0, 100.0)

    @cached_property
    def normalized_range_deg(self) -> float | None:
        """The degrees from -100 to 100, for an arm that reports millidegrees, as a Piper does."""
        steps = self.range_ticks(-100.0, 100.0, _MILLIDEGREE_RANGES)
        return steps and steps / 1000

    @property
    def may_be_normalized(self) -> bool:
        """Whether two or more values inside -100..100 are whole ticks of some servo's range."""
        shares = (self.values[np.abs(self.values) < 99.999] + 100) / 200
        ticks = np.outer(shares, _RANGES)
        fits = np.abs(ticks - np.round(ticks)) <= self.rounding / 200 * _RANGES
        return len(set(shares)) > 1 and bool(fits.all(axis=0).any())

    def range_ticks(self, low: float, high: float, possible: Ints = _RANGES) -> int | None:
        """Return the number of ticks from `low` to `high`, if the values determine it."""
        shares = (self.values - low) / (high - low)
        shares = shares[np.abs(shares - 0.5) < 0.499995]  # The ends fit any range.
        if len(shares) < 2:
            return None
        slack_a_tick = self.rounding / (high - low)
        ranges = possible[slack_a_tick * possible < 0.2]
        # A few values rule out nearly every range, at a small part of the cost.
        for some in (shares[:: math.ceil(len(shares) / 4)], shares):
            ticks = np.outer(some, ranges)
            ranges = ranges[np.abs(ticks - np.round(ticks)).max(axis=0) <= slack_a_tick * ranges]
        if not len(ranges):
            return None
        best = int(ranges[0])
        by_chance = len(possible) * (2 * slack_a_tick * best) ** len(shares)
        others_are_multiples = not (ranges % best).any()
        # If every value happened to be an even tick, half the true range would fit as well.
        could_be_double = 2 * best <= possible[-1] and len(shares) < 8
        sure = by_chance < _BY_CHANCE and others_are_multiples and not could_be_double
        return best if sure else None


NO_READINGS = Readings(np.empty(0), 0.0)


@dataclass(frozen=True)
class Lattice:
    """What the steps of an arm's values say about their unit."""

    unit: str
    ticks_per_turn: int = TICKS_PER_TURN
    seen_in: str = "states"

    @property
    def step(self) -> float:
        """The spacing, in degrees or radians; otherwise one tick."""
        return _STEPS.get((self.unit, self.ticks_per_turn), 1.0)

    @property
    def evidence(self) -> str:
        """The reason, in words."""
        return {
            "deg": f"the {self.seen_in} step by 360/{self.ticks_per_turn}",
            "rad": f"the {self.seen_in} step by 2π/{self.ticks_per_turn}",
            "ticks": f"the {self.seen_in} are whole numbers, too large for degrees",
            "normalized": f"each joint's {self.seen_in} step by 200 / a whole number of ticks",
        }[self.unit]


def readings_of(columns: Sequence[Floats]) -> list[Readings]:
    """Sample each joint's distinct values, keeping its extremes."""
    distinct = [np.unique(column[np.abs(column) < LARGEST_VALUE]) for column in columns]
    samples = [
        values[np.linspace(0, len(values) - 1, min(len(values), _SAMPLE_VALUES)).astype(int)]
        for values in distinct
    ]
    everything = np.concatenate([[], *samples])
    decimals, digits = _decimals(everything), _significant_digits(everything)
    readings = []
    for values in samples:
        peak = float(np.abs(values).max(initial=0))
        last_place = 10.0**-decimals
        if digits and peak > last_place:
            last_place = max(last_place, 10.0 ** (math.ceil(math.log10(peak)) - digits))
        readings.append(Readings(values, last_place / 2 + _FLOAT32 * peak))
    return readings


def _decimals(values: Floats) -> int:
    """Return the decimals that a text file kept, as with %.3f; at most seven."""
    error = _FLOAT32 / 4 * np.abs(values).max(initial=0)
    return next((d for d in range(7) if (np.abs(values - np.round(values, d)) <= error).all()), 7)


def _significant_digits(values: Floats) -> int | None:
    """Return the digits that a text file kept, as with %g, if it kept fewer than float32 does."""
    sizes = np.abs(values[np.abs(values) > 1e-12])
    leading = sizes / 10.0 ** np.floor(np.log10(sizes))
    fitting = (n for n in range(1, 7) if (np.abs(leading - np.round(leading, n - 1)) < 1e-9).all())
    return next(fitting, None)


def find_lattice(joints: Sequence[Readings]) -> Lattice | None:
    """Return the lattice that all of an arm's joints share, if there is one."""
    values = np.concatenate([[], *(joint.values for joint in joints)])
    if not len(values):
        return None
    peak = np.abs(values).max()
    if (values == np.round(values)).all() and LEAST_TICKS_PEAK < peak <= 2 * TICKS_PER_TURN:
        return Lattice("ticks")
    for (unit, ticks), step in _STEPS.items():
        verdicts = [joint.steps_by(step) for joint in joints]
        if True in verdicts and False not in verdicts:
            return Lattice(unit, ticks)
    if peak <= FULL_SCALE and any(joint.normalized_range for joint in joints):
        rich = [joint for joint in joints if len(joint.values) >= _ENOUGH_VALUES]
        if all(joint.normalized_range for joint in rich):
            return Lattice("normalized")
    if peak <= FULL_SCALE:
        # Any one range may be a decimal step in degrees. Several different ones cannot be.
        rich = [joint for joint in joints if len(joint.values) >= _ENOUGH_VALUES]
        fine = all(joint.normalized_range_deg for joint in rich)
        if fine and len({joint.normalized_range_deg for joint in rich}) > 1:
            return Lattice("normalized")
    return None


def step_alike(joints: Sequence[Readings]) -> bool:
    """Tell whether several joints share one step, which ranges swept by hand never do."""
    ranges = [joint.normalized_range for joint in joints if joint.normalized_range]
    return len(ranges) > 1 and len(set(ranges)) == 1 and ranges[0] < TICKS_PER_TURN - 1
