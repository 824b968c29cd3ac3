"""From a decided unit to the scale and offset that give radians or metres."""

import math
from dataclasses import dataclass, replace

from truetwin.errors import LogError
from truetwin.logs.encoder import TICKS_PER_TURN
from truetwin.logs.recording import Channel
from truetwin.logs.units import LENGTH_UNITS, OLD_ZEROS, SHARE_UNITS, Column

_TICK_RAD = math.tau / TICKS_PER_TURN
_LEROBOT_TICK_RAD = math.tau / 4095  # so that its degrees and its -100..100 agree
_FIXED_SCALES = {"rad": 1.0, "deg": math.pi / 180, "m": 1.0, "mm": 1e-3}


@dataclass(frozen=True)
class Conversion:
    """A joint's mapping to SI, and what it rests on."""

    channel: Channel
    assumption: str | None = None  # what had to be taken on trust
    conflict: str | None = None  # how the data contradicts the calibration file


def convert(column: Column, unit: str) -> Conversion:
    """Work out how a column in this unit maps to the robot's joint."""
    if unit not in SHARE_UNITS and column.slides == (unit not in LENGTH_UNITS):
        kind = "slides" if column.slides else "turns"
        raise LogError(f"{column.joint} {kind}, so {column.name} cannot be in {unit}. Fix --units.")
    ends = (-100.0, 100.0) if unit == "normalized" else (0.0, SHARE_UNITS.get(unit, 0.0))
    found = column.readings.range_ticks(*ends) if ends[1] and not column.slides else None
    calibration, known = column.calibration, column.known
    conflict = calibration.conflict(unit, column.readings, found) if calibration else None
    if known and known.unit == unit and found in (None, known.range_ticks) and not calibration:
        return Conversion(replace(known, name=column.name, joint=column.joint))

    ticks = found or (calibration.range_ticks if calibration and calibration.range_ticks else None)
    assumption = None
    if unit in _FIXED_SCALES:
        scale, offset = _FIXED_SCALES[unit], 0.0
    elif unit == "old-deg":
        scale, offset = _from_old_degrees(column, 1.0, 0.0)
    elif unit == "ticks":
        scale, offset, assumption = _from_ticks(column)
    elif unit == "normalized":
        travel = ticks * _LEROBOT_TICK_RAD if ticks else _model_travel(column, math.pi)
        scale, offset = travel / 200 * (calibration.sign if calibration else 1), 0.0
        assumption = None if ticks else "its states do not show its range, so the model's is used"
    else:
        scale, offset = _from_share(column, unit, ticks)
    slides = column.slides or unit in LENGTH_UNITS
    channel = Channel(column.name, column.joint, unit, scale, offset, ticks, slides)
    return Conversion(channel, assumption, conflict)


def _model_travel(column: Column, otherwise: float) -> float:
    return column.high - column.low if math.isfinite(column.high - column.low) else otherwise


def _closed(column: Column) -> float:
    return column.low if math.isfinite(column.low) else 0.0


def _from_old_degrees(column: Column, scale: float, offset: float) -> tuple[float, float]:
    sign, shift_deg = OLD_ZEROS.get(column.so101_role or "", (1, 0.0))
    return math.radians(sign * scale), math.radians(sign * offset + shift_deg)


def _from_ticks(column: Column) -> tuple[float, float, str | None]:
    calibration = column.calibration
    if column.is_gripper:
        if calibration is None:
            closed_tick = float(column.readings.values.min(initial=column.largest))
            assumption = f"it is taken to be closed at its lowest reading, {closed_tick:.0f}"
            return _TICK_RAD, _closed(column) - _TICK_RAD * closed_tick, assumption
        scale = math.copysign(_TICK_RAD, calibration.high_tick - calibration.low_tick)
        return scale, _closed(column) - scale * calibration.low_tick, None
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
    if unit == "closed-fraction":
        return -travel, _closed(column) + travel
    return travel / SHARE_UNITS[unit], _closed(column)
