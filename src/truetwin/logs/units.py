"""Decide each joint's unit, with the evidence, and how it converts to SI."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.errors import LogError
from truetwin.logs.calibration import ServoCalibration
from truetwin.logs.encoder import TICKS_PER_TURN, Lattice, Readings, find_lattice
from truetwin.logs.recording import Channel

ARM_UNITS = ("rad", "deg", "ticks", "normalized", "old-deg")
LENGTH_UNITS = ("m", "mm")
SHARE_UNITS = {"fraction": 1.0, "percent": 100.0, "closed-fraction": 1.0}  # and each one's full
UNITS = (*ARM_UNITS, *LENGTH_UNITS, *SHARE_UNITS)

_MOST_RADIANS = 2 * math.tau + 0.1
_MOST_DEGREES = 800.0
# The old SO-100 degrees had the arm stretched out level at zero: new = sign * old + shift.
OLD_ZEROS = {"shoulder_lift": (-1, 90.0), "elbow_flex": (1, -90.0)}


class AmbiguousUnitsError(LogError):
    """The data fits more than one unit."""


@dataclass(frozen=True)
class Column:
    """One joint of a log: its numbers, and what is known of the joint that they describe."""

    name: str
    joint: str
    readings: Readings
    smallest: float  # over commands and states
    largest: float
    is_gripper: bool = False
    slides: bool | None = None  # None if there is no model
    low: float = -math.inf  # the model's limits
    high: float = math.inf
    so101_role: str | None = None  # such as "elbow_flex", if the arm is an SO-100 or SO-101
    forced: str | None = None  # by the user
    stated: str | None = None  # by the file; "si" is radians or metres
    known: Channel | None = None  # from a twin or an earlier log
    calibration: ServoCalibration | None = None

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(abs(self.smallest), abs(self.largest))

    def within(self, low: float, high: float) -> bool:
        """Tell whether all numbers lie in a range."""
        return low <= self.smallest and self.largest <= high


@dataclass(frozen=True)
class Decision:
    """A unit, and why."""

    unit: str
    evidence: str


def parse_units(text: str | None, names: Sequence[str]) -> Mapping[str | None, str]:
    """Read `--units`, such as "deg" or "rad,gripper=percent". None is the key of the arm's."""
    aliases = {"degrees": "deg", "radians": "rad", "normalised": "normalized", "%": "percent"}
    forced: dict[str | None, str] = {}
    for part in filter(None, (text or "").replace(" ", "").split(",")):
        name, _, unit = part.rpartition("=")
        unit = aliases.get(unit.lower(), unit.lower().replace("_", "-"))
        if unit not in (UNITS if name else ARM_UNITS):
            raise LogError(
                f"--units does not know {part!r}. Give one of {', '.join(ARM_UNITS)} for the arm,"
                f" and JOINT=UNIT for exceptions, where also {', '.join(UNITS[5:])} may stand."
            )
        if name and name not in names:
            raise LogError(f"--units names {name!r}, but the joints are {', '.join(names)}.")
        forced[name or None] = unit
    return forced


def decide_units(columns: Sequence[Column], forced: str | None, lerobot: bool) -> list[Decision]:
    """Decide on one unit for the arm's hinges, and then on each gripper's and slide's."""
    given = [_given(column) for column in columns]
    hinges = [c for c in columns if not c.is_gripper and not c.slides] or list(columns)
    open_hinges = [c for c in hinges if _given(c) is None]
    lattice = find_lattice([column.readings for column in open_hinges or hinges])
    if forced:
        arm = Decision(forced, "set by --units")
    elif open_hinges:
        arm = _arm_unit(open_hinges, lattice, lerobot)
    else:
        arm = given[columns.index(hinges[0])] or Decision("rad", "")

    decisions = []
    for column, decision in zip(columns, given, strict=True):
        in_arm = column in hinges and not column.slides
        if in_arm and not column.forced and (forced or decision is None):
            decision = arm
        decisions.append(decision or _other_unit(column, arm.unit, lattice, lerobot))
    return decisions


def _given(column: Column) -> Decision | None:
    if column.forced:
        return Decision(column.forced, "set by --units")
    if column.stated:
        si = "m" if column.slides else "rad"
        return Decision(si if column.stated == "si" else column.stated, "the file says so")
    return None


def _arm_unit(columns: Sequence[Column], lattice: Lattice | None, lerobot: bool) -> Decision:
    peak = max(column.peak for column in columns)
    so101 = all(column.so101_role for column in columns)
    known = {c.known.unit if c.known and c.known.name == c.name else None for c in columns}
    reach = {"rad": _MOST_RADIANS, "normalized": 110.0, "ticks": math.inf}
    if len(known) == 1 and (unit := known.pop()) and peak <= reach.get(unit, _MOST_DEGREES):
        agrees = lattice and unit.removeprefix("old-") == lattice.unit
        if agrees or (lattice is None and (peak > _MOST_RADIANS / 2 or unit == "rad")):
            return Decision(unit, "as in the twin or the first log")

    if so101 and peak > _MOST_RADIANS and (reason := _old_zeros(columns, lattice, lerobot)):
        return Decision("old-deg", reason)
    if lattice:
        return Decision(lattice.unit, lattice.evidence)
    if peak > _MOST_DEGREES:
        if all(column.within(-200, TICKS_PER_TURN + 200) for column in columns):
            return Decision("ticks", f"values reach {peak:.0f}, and stay within 0..4096")
        raise AmbiguousUnitsError(
            f"Values reach {peak:.4g}, which fits no unit that truetwin knows. Check the columns,"
            " or pass --units."
        )
    if peak <= _MOST_RADIANS and all(c.within(c.low - 1.5, c.high + 1.5) for c in columns):
        return Decision("rad", f"no value passes {peak:.2f}")
    if so101 and peak <= 100.001:
        raise AmbiguousUnitsError(
            "The units are ambiguous: the values fit both degrees and LeRobot's -100..100, and the"
            " states show no encoder steps to tell by. Pass --units deg or --units normalized."
        )
    reason = "too large for radians" + (", and do not step like -100..100" if peak <= 100 else "")
    return Decision("deg", f"values reach {peak:.1f}, {reason}")


def _old_zeros(columns: Sequence[Column], lattice: Lattice | None, lerobot: bool) -> str | None:
    """Give the reason to read an SO-100's degrees by the zeros from before June 2025."""
    if lattice not in (None, Lattice("deg")) or max(c.peak for c in columns) > _MOST_DEGREES:
        return None
    if all(column.name.startswith("main_") for column in columns):
        return "the names begin with main_, as before June 2025"
    if any(column.name.endswith(".pos") for column in columns):
        return None
    moved = [column for column in columns if column.so101_role in OLD_ZEROS]
    fits_old = all(column.within(-30, 210) for column in moved)
    if fits_old and not all(column.within(-120, 120) for column in moved):
        return "shoulder_lift or elbow_flex passes 120°, which only the old zeros allow"
    if fits_old and lerobot and lattice:
        return "the states step by 360/4096, as LeRobot's did before June 2025"
    return None


def _other_unit(column: Column, arm: str, lattice: Lattice | None, lerobot: bool) -> Decision:
    """Decide for a gripper or a slide, whose unit need not be the arm's."""
    known = column.known
    if known and known.name == column.name and _same_scale(column, known):
        return Decision(known.unit, "as in the twin or the first log")
    if column.slides:
        slack = 0.25 * (column.high - column.low)
        if column.within(column.low - slack, column.high + slack):
            return Decision("m", "the values fit the model's travel in metres")
        if not column.is_gripper:
            return Decision("mm", "the values pass the model's travel in metres")
    else:
        angle = "deg" if arm in ("old-deg", "normalized") else arm
        if arm == "ticks" and column.peak > 110:
            return Decision("ticks", "as the arm")
        if lattice and lattice.unit in ("deg", "rad") and column.readings.steps_by(lattice.step):
            return Decision(angle, "it steps as the arm does")
    for unit in ("fraction", "percent"):
        full = SHARE_UNITS[unit]
        if not column.within(-0.1 * full, 1.1 * full):
            continue
        if ticks := column.readings.range_ticks(0, full):
            return Decision(unit, f"the states step by {full:g}/{ticks}")
        usual = arm in ("normalized", "old-deg") or (column.so101_role and lerobot and arm == "deg")
        if usual and (unit == "percent" or column.largest - column.smallest < 0.05):
            return Decision("percent", "LeRobot logs this gripper in percent")
        if column.slides or (
            arm != "rad" if unit == "fraction" else column.peak > 7 and arm == "rad"
        ):
            return Decision(unit, f"the values stay within 0..{full:g}")
    if column.slides:
        raise AmbiguousUnitsError(
            f"Cannot tell the unit of {column.name}. Pass --units {column.name}=UNIT."
        )
    if column.so101_role and arm == "deg" and column.within(0, 100):
        return Decision("percent", "assumed, as LeRobot does: the values stay within 0..100")
    return Decision("deg" if arm in ("old-deg", "normalized") else arm, "assumed to be the arm's")


def _same_scale(column: Column, known: Channel) -> bool:
    """Tell whether an earlier mapping takes this column's numbers to sensible positions."""
    ends = known.scale * np.array([column.smallest, column.largest]) + known.offset
    span = min(column.high - column.low, math.tau)
    too_small = known.unit not in ("rad", "m") and "fraction" not in known.unit and column.peak < 2
    return bool(
        ends.min() > column.low - span and ends.max() < column.high + span and not too_small
    )
