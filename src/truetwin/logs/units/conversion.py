"""From a decided unit to the scale and offset that give radians or metres."""

import math
from dataclasses import dataclass, replace

from truetwin.errors import LogError
from truetwin.logs.recording import SHARE_UNITS, Channel
from truetwin.logs.units.encoder import TICKS_PER_TURN
from truetwin.logs.units.kinds import LENGTH_UNITS, OLD_ZEROS, Column

_TICK_RAD = math.tau / TICKS_PER_TURN
_LEROBOT_TICK_RAD = math.tau / 4095  # so that its degrees and its -100..100 agree
_FIXED_SCALES = {"rad": 1.0, "deg": math.pi / 180, "m": 1.0, "mm": 1e-3}


@dataclass(frozen=True)
class Conversion:
    """A joint's mapping to SI, and what it rests on."""

    channel: Channel
    assumption: str | None = None  # what had to be taken on trust
    conflict: str | None = None  # how the data contradicts the calibration file
    is_guess: bool = False  # its range or its zero is neither shown nor given


def convert(column: Column, unit: str) -> Conversion:
    """Work out how a column in this unit maps to the robot's joint."""
    if unit not in SHARE_UNITS and column.slides == (unit not in LENGTH_UNITS):
        kind = "slides" if column.slides else "turns"
        raise LogError(f"{column.joint} {kind}, so {column.name} cannot be in {unit}. Fix --units.")
    found, calibration, known = _range_shown(column, unit), column.calibration, column.known
    if known and known.unit == unit and not calibration and not _differ(found, known.range_ticks):
        channel = replace(known, name=column.name, joint=column.joint)
        return Conversion(channel, is_guess=_is_guess(column, unit, known.range_ticks))

    ticks = found or (calibration and calibration.range_ticks) or None
    scale, offset, assumption = _mapping(column, unit, ticks)
    slides = column.slides or unit in LENGTH_UNITS
    channel = Channel(column.name, column.joint, unit, scale, offset, ticks, slides)
    conflict = calibration.conflict(unit, column.numbers.states, found) if calibration else None
    return Conversion(channel, assumption, conflict, _is_guess(column, unit, ticks))


def _is_guess(column: Column, unit: str, ticks: int | None) -> bool:
    if unit == "normalized":
        return not (ticks or column.numbers.states.normalized_range_deg)
    if unit == "percent" and not column.slides:
        return not ticks
    return unit == "ticks" and column.calibration is None


def _differ(ticks: int | None, other: int | None) -> bool:
    return bool(ticks and other and ticks != other)


def _range_shown(column: Column, unit: str) -> int | None:
    if column.is_drawn:
        return None
    if unit == "normalized":
        return column.numbers.states.normalized_range
    if unit in SHARE_UNITS and not column.slides:
        return column.numbers.states.range_ticks(0.0, SHARE_UNITS[unit])
    return None


def _mapping(column: Column, unit: str, ticks: int | None) -> tuple[float, float, str | None]:
    """Return the scale, the offset, and what had to be assumed."""
    if unit == "deg" and _counts_from_middle(column):
        return _FIXED_SCALES[unit], _middle(column), _about_middle(column)
    if unit in _FIXED_SCALES:
        return _FIXED_SCALES[unit], 0.0, None
    if unit == "opening-m":
        return column.opening / 2, column.fingers_meet, None
    if unit == "old-deg":
        return *_from_old_degrees(column, 1.0, 0.0), None
    if unit == "ticks":
        return _from_ticks(column)
    instead = "the model's is used" if math.isfinite(column.low) else "its scale is a guess"
    guess = None if ticks else f"its states do not show its range, so {instead}"
    if unit == "normalized":
        return _from_normalized(column, ticks, guess)
    guess = guess if unit == "percent" and not column.slides else None
    return *_from_share(column, unit, ticks), guess


def _from_normalized(
    column: Column, ticks: int | None, guess: str | None
) -> tuple[float, float, str | None]:
    travel, middle = _model_travel(column, math.pi), _middle(column)
    if ticks:
        travel = ticks * _LEROBOT_TICK_RAD
    elif not column.is_drawn and (range_deg := column.numbers.states.normalized_range_deg):
        # These are the maker's limits too, so one that the model has at zero stays there.
        middle *= math.radians(range_deg) / travel
        travel, guess = math.radians(range_deg), None
    sign = column.calibration.sign if column.calibration else 1
    return sign * travel / 200, middle, guess or _about_middle(column)


def _counts_from_middle(column: Column) -> bool:
    """Tell degrees that LeRobot's servo bus wrote: only it divides a turn by 4095."""
    step_deg = math.degrees(_LEROBOT_TICK_RAD)
    is_of_bus = column.calibration or column.numbers.states.steps_by(step_deg)
    return bool(column.is_lerobot and not column.is_gripper and _middle(column) and is_of_bus)


def _middle(column: Column) -> float:
    """Return where LeRobot's zero is. An SO-101's model must share it, as `play` relies on that."""
    return 0.0 if column.so101_role else column.middle


def _about_middle(column: Column) -> str | None:
    return "its zero is the middle of the model's range" if _middle(column) else None


def _model_travel(column: Column, otherwise: float) -> float:
    return column.high - column.low if math.isfinite(column.high - column.low) else otherwise


def _from_old_degrees(column: Column, scale: float, offset: float) -> tuple[float, float]:
    sign, shift_deg = OLD_ZEROS.get(column.so101_role or "", (1, 0.0))
    return math.radians(sign * scale), math.radians(sign * offset + shift_deg)


def _from_ticks(column: Column) -> tuple[float, float, str | None]:
    calibration = column.calibration
    if column.is_gripper:
        opening_rad = column.opening * _TICK_RAD
        if calibration is None:
            closed_tick = float(column.numbers.states.values.min(initial=column.numbers.largest))
            assumption = f"it is taken to be closed at its lowest reading, {closed_tick:.0f}"
            return opening_rad, column.closed - opening_rad * closed_tick, assumption
        scale = opening_rad * math.copysign(1, calibration.high_tick - calibration.low_tick)
        return scale, column.closed - scale * calibration.low_tick, None
    if calibration is None:
        assumption = "its zero is taken to be tick 2048; --calibration gives the true one"
        return _TICK_RAD, -math.pi, assumption
    if calibration.legacy:
        degrees = calibration.sign * 360 / TICKS_PER_TURN
        return *_from_old_degrees(column, degrees, -degrees * calibration.zero_tick), None
    return _TICK_RAD, -_TICK_RAD * calibration.zero_tick, None


def _from_share(column: Column, unit: str, ticks: int | None) -> tuple[float, float]:
    # LeRobot's percent is of the calibrated ticks. Fractions are of the model's travel, as SAGE
    # and DROID use them in simulation.
    calibrated = unit == "percent" and not column.slides
    travel = ticks * _TICK_RAD if ticks and calibrated else _model_travel(column, 1.0)
    stroke = column.opening * travel
    if unit == "closed-fraction":
        return -stroke, column.closed + stroke
    return stroke / SHARE_UNITS[unit], column.closed
