"""LeRobot's calibration files, in their current and their old layout."""

from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import LogError
from truetwin.logs.columns import key_of
from truetwin.logs.units.calibration import ServoCalibration

_MAX_BYTES = storage.MIB
_MOST_TICKS = 2**16


def read_calibration(path: Path) -> dict[str, ServoCalibration]:
    """Return each servo's calibration, by the key of its joint's name."""
    content = storage.read_json(path, _MAX_BYTES, LogError)
    try:
        servos = _old(content, path) if "motor_names" in content else _current(content, path)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise LogError(
            f"{path} is not a LeRobot calibration: each joint needs whole numbers for range_min,"
            " range_max and drive_mode, or in the old layout for homing_offset and both ends."
        ) from error
    for name, servo in servos.items():
        if not servo.legacy and servo.high_tick <= servo.low_tick:
            raise LogError(f"In {path}, {name} needs a range_max above its range_min.")
    return {key_of(name): servo for name, servo in servos.items()}


def _current(content: dict[str, Any], path: Path) -> dict[str, ServoCalibration]:
    servos = {}
    for name, entry in content.items():
        low, high = _whole(entry["range_min"]), _whole(entry["range_max"])
        # The servo applies homing_offset itself, so it is already in the ticks.
        sign = -1 if _whole(entry["drive_mode"]) else 1
        servos[name] = ServoCalibration(str(path), low, high, (low + high) / 2, sign)
    return servos


def _old(content: dict[str, Any], path: Path) -> dict[str, ServoCalibration]:
    servos = {}
    for k, name in enumerate(content["motor_names"]):
        sign = -1 if _whole(content["drive_mode"][k]) else 1
        ends = _whole(content["start_pos"][k]), _whole(content["end_pos"][k])
        low, high = ends if content["calib_mode"][k].strip().upper() == "LINEAR" else (0, 0)
        zero_tick = -sign * _whole(content["homing_offset"][k])
        servos[str(name)] = ServoCalibration(str(path), low, high, zero_tick, sign, legacy=True)
    return servos


def _whole(value: Any) -> int:
    number = float(value)
    if not number.is_integer() or abs(number) > _MOST_TICKS:
        raise ValueError(value)
    return int(number)
