"""LeRobot's calibration files, in their current and their old layout."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from truetwin.core import storage
from truetwin.errors import LogError
from truetwin.logs.columns import key_of
from truetwin.logs.units.calibration import ServoCalibration

_Whole = Annotated[int, Field(ge=-(2**16), le=2**16)]  # A turn has 4,096 ticks.


class _Servo(BaseModel):
    """The servo applies `homing_offset` itself, so that is already in the ticks."""

    range_min: _Whole
    range_max: _Whole
    drive_mode: _Whole

    def calibration(self, source: str) -> ServoCalibration:
        low, high = self.range_min, self.range_max
        return ServoCalibration(source, low, high, (low + high) / 2, -1 if self.drive_mode else 1)


class _OldServos(BaseModel, coerce_numbers_to_str=True):
    motor_names: list[str]
    drive_mode: list[_Whole]
    start_pos: list[_Whole]
    end_pos: list[_Whole]
    calib_mode: list[str]
    homing_offset: list[_Whole]

    def calibration(self, source: str, k: int) -> ServoCalibration:
        sign, ends = -1 if self.drive_mode[k] else 1, (self.start_pos[k], self.end_pos[k])
        low, high = ends if self.calib_mode[k].strip().upper() == "LINEAR" else (0, 0)
        return ServoCalibration(source, low, high, -sign * self.homing_offset[k], sign, legacy=True)


def read_calibration(path: Path) -> dict[str, ServoCalibration]:
    """Return each servo's calibration, by the key of its joint's name."""
    content, source = storage.read_json(path, storage.MIB, LogError), str(path)
    try:
        if isinstance(content, dict) and "motor_names" in content:
            old = _OldServos.model_validate(content)
            return {key_of(n): old.calibration(source, k) for k, n in enumerate(old.motor_names)}
        servos = TypeAdapter(dict[str, _Servo]).validate_python(content)
    except (ValidationError, IndexError) as error:
        raise LogError(
            f"{path} is not a LeRobot calibration: each joint needs whole numbers for range_min,"
            " range_max and drive_mode, or in the old layout for homing_offset and both ends."
        ) from error
    for name, servo in servos.items():
        if servo.range_max <= servo.range_min:
            raise LogError(f"In {path}, {name} needs a range_max above its range_min.")
    return {key_of(name): servo.calibration(source) for name, servo in servos.items()}
