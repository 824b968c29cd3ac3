"""The units that a log can be in, and what is known of a column before its unit is decided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from truetwin.errors import LogError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.recording import SHARE_UNITS, Channel
from truetwin.logs.units.calibration import ServoCalibration
from truetwin.logs.units.survey import Survey

ARM_UNITS = ("rad", "deg", "ticks", "normalized", "old-deg")
LENGTH_UNITS = ("m", "mm", "opening-m")  # the last is between two fingers, twice the joint's travel
UNITS = (*ARM_UNITS, *LENGTH_UNITS, *SHARE_UNITS)
UNKNOWN = "unknown"
FAR_BEYOND = 0.3  # of a joint's range: more than a real arm passes its model's limits by

# The old SO-100 degrees had the arm stretched out level at zero: new = sign * old + shift.
OLD_ZEROS = {"shoulder_lift": (-1, 90.0), "elbow_flex": (1, -90.0)}

_ALIASES = {"degrees": "deg", "radians": "rad", "normalised": "normalized", "%": "percent"}


class AmbiguousUnitsError(LogError):
    """The data fits more than one unit, or none."""


@dataclass(frozen=True, eq=False)
class Column:
    """One joint of a log: its numbers, and what is known of the joint that they describe."""

    name: str
    joint: str
    numbers: Survey
    is_gripper: bool = False
    slides: bool | None = None  # None if there is no model
    low: float = -math.inf  # the model's limits
    high: float = math.inf
    closes_high: bool = False  # a finger that closes towards the high limit
    so101_role: str | None = None  # such as "elbow_flex", if the arm is an SO-100 or SO-101
    forced: str | None = None  # by the user
    stated: str | None = None  # by the file; "si" is radians or metres
    known: Channel | None = None  # from a twin or an earlier log
    calibration: ServoCalibration | None = None
    is_drawn: bool = False  # and not measured, so its steps are no encoder's
    is_lerobot: bool = False  # from a LeRobot dataset

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(abs(self.numbers.smallest), abs(self.numbers.largest))

    @property
    def span(self) -> float:
        """From the smallest number to the largest."""
        return self.numbers.largest - self.numbers.smallest

    @property
    def middle(self) -> float:
        """The middle of the model's range, or zero if it has none."""
        return (self.low + self.high) / 2 if math.isfinite(self.high - self.low) else 0.0

    @property
    def known_unit(self) -> str | None:
        """The unit that a column of this very name had before."""
        return self.known.unit if self.known and self.known.name == self.name else None

    @property
    def opening(self) -> float:
        """The sign of a finger's motion as it opens."""
        return -1.0 if self.closes_high else 1.0

    @property
    def closed(self) -> float:
        """A finger's position when it is closed."""
        limit = self.high if self.closes_high else self.low
        return limit if math.isfinite(limit) else 0.0

    @property
    def fingers_meet(self) -> float:
        """Where an opening counts from: zero if a finger stops short of that, or else `closed`."""
        return 0.0 if self.opening * self.closed > 0 else self.closed

    def within(self, low: float, high: float) -> bool:
        """Tell whether all numbers lie in a range."""
        return low <= self.numbers.smallest and self.numbers.largest <= high


@dataclass(frozen=True)
class Decision:
    """A unit, and why."""

    unit: str
    evidence: str


def parse_units(text: str | None, names: Sequence[str]) -> dict[str | None, str]:
    """Read `--units`, such as "deg" or "rad,gripper=percent", by joint key. None is the arm."""
    forced: dict[str | None, str] = {}
    for part in filter(str.strip, (text or "").split(",")):
        name, _, unit = (word.strip() for word in part.rpartition("="))
        unit = _ALIASES.get(unit.lower(), unit.lower().replace("_", "-"))
        if unit not in (UNITS if name else ARM_UNITS):
            raise LogError(
                f"--units does not know {part!r}. Give one of {', '.join(ARM_UNITS)} for the arm,"
                f" and JOINT=UNIT for exceptions, where also {', '.join(UNITS[5:])} may stand."
            )
        if name and key_of(name) not in map(key_of, names):
            joints = listed(list(dict.fromkeys(names)))
            raise LogError(f"--units names {name!r}, but the joints are {joints}.")
        forced[key_of(name) if name else None] = unit
    return forced
