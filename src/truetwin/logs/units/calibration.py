"""A servo's calibration, as LeRobot records it."""

from dataclasses import dataclass

import numpy as np

from truetwin.logs.units.encoder import Readings

_TICK_DEG = 360 / 4095
_OVERSHOOT_TICKS = 100  # The range is swept by hand, so a real arm passes it a little.


@dataclass(frozen=True)
class ServoCalibration:
    """The ticks at the ends of a joint's travel, and its zero."""

    source: str
    low_tick: int
    high_tick: int
    zero_tick: float
    sign: int = 1
    legacy: bool = False  # from before June 2025: no range for arm joints, and other zeros

    @property
    def range_ticks(self) -> int:
        """The travel."""
        return abs(self.high_tick - self.low_tick)

    def conflict(self, unit: str, readings: Readings, found_ticks: int | None) -> str | None:
        """Say how the data contradicts this calibration, if it does."""
        if unit in (("normalized", "deg") if self.legacy else ("old-deg",)):
            era = "old" if self.legacy else "current"
            return f"it is in LeRobot's {era} format, which does not go with {unit} data"
        if found_ticks is not None and found_ticks != self.range_ticks:
            return (
                f"its range is {self.range_ticks} ticks, but the states step as for {found_ticks}"
            )
        if self.legacy or unit not in ("ticks", "deg") or not len(readings.values):
            return None
        ticks = readings.values if unit == "ticks" else readings.values / _TICK_DEG + self.zero_tick
        beyond = float(np.maximum(self.low_tick - ticks, ticks - self.high_tick).max())
        if beyond > _OVERSHOOT_TICKS:
            return (
                f"the states pass its range {self.low_tick}..{self.high_tick} by {beyond:.0f} ticks"
            )
        # The middle of a range is a whole tick or a half, and degrees count from it.
        if unit == "deg" and readings.steps_by(_TICK_DEG) and abs(ticks[0] % 1 - 0.5) < 0.2:
            return f"the states do not count from the middle of {self.low_tick}..{self.high_tick}"
        return None
