"""One slider a joint, in the user's own names and units."""

import math
from typing import Any, TypeVar

import numpy as np
import viser

from truetwin.commands.view.subject import Subject
from truetwin.core.arrays import Floats
from truetwin.logs.recording import Channel

_LEAST_STEPS = 400  # along a slider; a step is a power of ten

_Value = TypeVar("_Value")


class JointSliders:
    """`handles` are in the order of the subject's channels."""

    def __init__(self, gui: viser.GuiApi, subject: Subject) -> None:
        self._channels = subject.channels
        self._joints = [subject.robot.joint_names.index(own.joint) for own in self._channels]
        # A joint without stops gets a turn either way, or a metre.
        free = np.where(subject.robot.slides, 1.0, 2 * np.pi)[:, None] * [-1, 1]
        limits = np.where(np.isfinite(subject.limits), subject.limits, free)
        self.handles = [
            _slider(gui, channel, limits[joint])
            for channel, joint in zip(self._channels, self._joints, strict=True)
        ]
        self._shown = [handle.value for handle in self.handles]

    def show(self, readings: Floats) -> None:
        """Follow the arm."""
        for k, (channel, handle) in enumerate(zip(self._channels, self.handles, strict=True)):
            value = (readings[self._joints[k]] - channel.offset) / channel.scale
            value = round(float(value), _decimals(handle.step))
            self._shown[k] = assign(handle, min(max(value, handle.min), handle.max))

    def moved(self) -> dict[int, float]:
        """Return the SI reading of each joint whose slider the user has moved since last asked."""
        readings = {}
        for k, (channel, handle) in enumerate(zip(self._channels, self.handles, strict=True)):
            if (value := handle.value) != self._shown[k] and math.isfinite(value):
                self._shown[k], within = value, min(max(value, handle.min), handle.max)
                readings[self._joints[k]] = channel.scale * within + channel.offset
        return readings


def assign(control: Any, value: _Value) -> _Value:
    """Set a control, and return the value. mypy takes viser's setter for absent."""
    control.value = value
    return value


def _slider(gui: viser.GuiApi, channel: Channel, limits: Floats) -> viser.GuiSliderHandle[float]:
    low, high = np.sort((limits - channel.offset) / channel.scale).tolist()
    step = 10.0 ** math.floor(math.log10(max(high - low, 1e-6) / _LEAST_STEPS))
    low, high = round(low, _decimals(step)), round(high, _decimals(step))
    label = channel.name if channel.unit in channel.name else f"{channel.name} ({channel.unit})"
    return gui.add_slider(label, low, high, step, low)


def _decimals(step: float) -> int:
    return -round(math.log10(step))
