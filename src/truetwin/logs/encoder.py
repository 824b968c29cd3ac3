"""Read a log's unit from the steps that the encoder leaves in its states.

A servo with 4096 ticks a turn reports whole ticks, so its states lie on a lattice. The lattice's
spacing tells the unit, and in LeRobot's -100..100 it also tells the calibrated range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.arrays import Floats

TICKS_PER_TURN = 4096

_SAMPLE_FRAMES = 20_000
_SAMPLE_VALUES = 200
_RANGES = np.arange(500, TICKS_PER_TURN + 1)
_BY_CHANCE = 1e-3  # the most that a lattice may be likely to fit by luck
_STEPS = {  # LeRobot divides a turn by 4095; its older versions and most other code by 4096.
    ("deg", 4095): 360 / 4095,
    ("deg", 4096): 360 / 4096,
    ("rad", 4096): math.tau / 4096,
    ("rad", 4095): math.tau / 4095,
}


@dataclass(frozen=True)
class Readings:
    """The distinct states of one joint, and how exactly the file stores them."""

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

    def range_ticks(self, low: float, high: float) -> int | None:
        """Return the number of ticks from `low` to `high`, if the values determine it."""
        inside = self.values[np.abs(self.values - (low + high) / 2) < (high - low) / 2 * 0.99999]
        if len(inside) < 2:
            return None
        ticks = np.outer(_RANGES, (inside - low) / (high - low))
        slack = self.rounding * _RANGES / (high - low)
        fits = (np.abs(ticks - np.round(ticks)).max(axis=1) <= slack) & (slack < 0.2)
        if not fits.any():
            return None
        first = int(np.argmax(fits))
        by_chance = len(_RANGES) * (2 * slack[first]) ** len(inside)
        others_are_multiples = not (_RANGES[fits] % _RANGES[first]).any()
        # If every value happened to be an even tick, half the true range would fit as well.
        could_be_double = 2 * _RANGES[first] <= _RANGES[-1] and len(inside) < 8
        sure = by_chance < _BY_CHANCE and others_are_multiples and not could_be_double
        return int(_RANGES[first]) if sure else None


@dataclass(frozen=True)
class Lattice:
    """What the states' steps say about their unit."""

    unit: str
    ticks_per_turn: int = TICKS_PER_TURN

    @property
    def step(self) -> float:
        """The spacing, in degrees or radians; otherwise one tick."""
        return _STEPS.get((self.unit, self.ticks_per_turn), 1.0)

    @property
    def evidence(self) -> str:
        """The reason, in words."""
        return {
            "deg": f"the states step by 360/{self.ticks_per_turn}",
            "rad": f"the states step by 2π/{self.ticks_per_turn}",
            "ticks": "the states are whole numbers, too large for degrees",
            "normalized": "each joint's states step by 200 / a whole number of ticks",
        }[self.unit]


def sample_rows(arrays: Sequence[Floats]) -> Floats:
    """Return a bounded number of rows, spread over several (rows, columns) arrays."""
    stride = max(sum(map(len, arrays)) // _SAMPLE_FRAMES, 1)
    return np.concatenate([array[::stride] for array in arrays]).astype(float)


def readings_of(states: Sequence[Floats]) -> list[Readings]:
    """Sample each joint of several episodes' states, keeping its extremes."""
    columns = [np.unique(column[np.abs(column) < 1e9]) for column in sample_rows(states).T]
    columns = [
        c[np.linspace(0, len(c) - 1, min(len(c), _SAMPLE_VALUES)).round().astype(int)]
        for c in columns
    ]
    everything = np.concatenate([[], *columns])
    # Text files round to some decimals, and datasets to float32, sometimes after arithmetic in it.
    float32 = 2.5e-7 * float(np.abs(everything).max(initial=0))
    decimals = next(
        (
            d
            for d in range(7)
            if (np.abs(everything - np.round(everything, d)) <= float32 / 4).all()
        ),
        7,
    )
    rounding = 0.5 * 10.0**-decimals
    return [Readings(c, rounding + 2.5e-7 * float(np.abs(c).max(initial=0))) for c in columns]


def find_lattice(joints: list[Readings]) -> Lattice | None:
    """Return the lattice that all of an arm's joints share, if there is one."""
    values = np.concatenate([[], *(joint.values for joint in joints)])
    if not len(values):
        return None
    if (values == np.round(values)).all() and np.abs(values).max() > 400:
        return Lattice("ticks")
    for (unit, ticks), step in _STEPS.items():
        verdicts = [joint.steps_by(step) for joint in joints]
        if True in verdicts and False not in verdicts:
            return Lattice(unit, ticks)
    if np.abs(values).max() <= 100.001:
        found = [joint.range_ticks(-100, 100) is not None for joint in joints]
        rich = [len(joint.values) >= 12 for joint in joints]
        if any(found) and all(ok or not many for ok, many in zip(found, rich, strict=True)):
            return Lattice("normalized")
    return None
