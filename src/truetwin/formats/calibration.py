"""LeRobot's calibration files, in their current and their old layout."""

from pathlib import Path
from typing import Any

from truetwin import storage
from truetwin.errors import LogError
from truetwin.logs.calibration import ServoCalibration
from truetwin.logs.columns import key_of

_MAX_BYTES = storage.MIB


def read_calibration(path: Path) -> dict[str, ServoCalibration]:
    """Return each servo's calibration, by the key of its joint's name."""
    content = storage.read_json(path, _MAX_BYTES, LogError)
    try:
        servos = _old(content, path) if "motor_names" in content else _current(content, path)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise LogError(
            f"{path} is not a LeRobot calibration: each joint needs whole numbers for range_min,"
            " range_max and drive_mode."
        ) from error
    for name, servo in servos.items():
        if not servo.legacy and not 0 < servo.high_tick - servo.low_tick <= 2**16:
            raise LogError(f"In {path}, {name} needs a range_max above its range_min.")
    return {key_of(name): servo for name, servo in servos.items()}


def _current(content: dict[str, Any], path: Path) -> dict[str, ServoCalibration]:
    servos = {}
    for name, entry in content.items():
        low, high = int(entry["range_min"]), int(entry["range_max"])
        # The servo applies homing_offset itself, so it is already in the ticks.
        sign = -1 if int(entry["drive_mode"]) else 1
        servos[name] = ServoCalibration(str(path), low, high, (low + high) / 2, sign)
    return servos


def _old(content: dict[str, Any], path: Path) -> dict[str, ServoCalibration]:
    servos = {}
    for k, name in enumerate(content["motor_names"]):
        sign = -1 if int(content["drive_mode"][k]) else 1
        ends = int(content["start_pos"][k]), int(content["end_pos"][k])
        low, high = ends if content["calib_mode"][k] == "LINEAR" else (0, 0)
        zero_tick = -sign * int(content["homing_offset"][k])
        servos[str(name)] = ServoCalibration(str(path), low, high, zero_tick, sign, legacy=True)
    return servos
