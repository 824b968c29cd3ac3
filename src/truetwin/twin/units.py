"""The units of mechanisms' parameters, and how each follows the size and kind of its joint."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from truetwin.core.inference.parameter import Parameter
from truetwin.twin.mechanism import AnyMechanism, Landmark, NearLandmark, Relative


class _Dimension(NamedTuple):
    on_slide: str
    travel: int  # power of the joint's travel
    torque: int  # power of its torque


_DIMENSIONS = {
    "rad": _Dimension("m", 1, 0),
    "rad/s": _Dimension("m/s", 1, 0),
    "rad/s^2": _Dimension("m/s^2", 1, 0),
    "N m": _Dimension("N", 0, 1),
    "N m/rad": _Dimension("N/m", -1, 1),
    "N m s/rad": _Dimension("N s/m", -1, 1),
    "N m s^2/rad^2": _Dimension("N s^2/m^2", -2, 1),
    "N m/(rad s)": _Dimension("N/(m s)", -1, 1),
    "kg m^2": _Dimension("kg", -1, 1),
}


def unit_at(unit: str, slides: bool) -> str:
    """Return a parameter's unit at a joint. Mechanisms declare the unit for a hinge."""
    return _DIMENSIONS[unit].on_slide if slides and unit in _DIMENSIONS else unit


def scales_with_gain(unit: str) -> bool:
    """Tell the quantities whose common scale positions alone cannot reveal."""
    return unit in _DIMENSIONS and _DIMENSIONS[unit].torque == 1


def scaled(mechanism: AnyMechanism, values: Mapping[str, float], factor: float) -> dict[str, float]:
    """Return a mechanism's values with its torques and inertias multiplied."""
    return {
        key: values[key] * (factor if scales_with_gain(parameter.unit) else 1.0)
        for key, parameter in mechanism.parameters().items()
    }


def per_gain_unit(unit: str) -> str | None:
    """Return the unit of a torque-like quantity divided by its servo's gain."""
    hinge = {"N m": "rad", "N m s/rad": "s", "kg m^2": "s^2", "N m/(rad s)": "1/s"}
    return (hinge | {"N": "m", "N s/m": "s", "N/(m s)": "1/s"}).get(unit)


def spell_position(value: float, slides: bool) -> str:
    """Write a joint position as people read it, in degrees or millimetres."""
    return f"{1000 * value:.1f} mm" if slides else f"{math.degrees(value):.1f}°"


@dataclass(frozen=True)
class JointSize:
    """Rough magnitudes of a joint and its motion. They spare the user from giving bounds."""

    travel: float  # 1 rad for a hinge; metres for a slide
    torque: float
    landmarks: Mapping[Landmark, float] = field(default_factory=dict)
    gain: float | None = None  # of a joint with the same motor, where gravity has measured it
    priors: Mapping[tuple[str, str], Parameter] = field(default_factory=dict)  # from its firmware

    def fit(self, parameter: Parameter) -> Parameter:
        """Return the parameter's range at this joint."""
        if not isinstance(parameter, Relative | NearLandmark):
            return parameter
        if self.gain and isinstance(parameter, Relative) and parameter.unit == "N m/rad":
            return Parameter(parameter.unit, self.gain / 3, self.gain * 3, self.gain)
        dimension = _DIMENSIONS.get(parameter.unit, _Dimension("", 0, 0))
        size = self.travel**dimension.travel * self.torque**dimension.torque
        centre = self.landmarks[parameter.landmark] if isinstance(parameter, NearLandmark) else 0.0
        low, high = (centre + size * bound for bound in (parameter.low, parameter.high))
        return Parameter(parameter.unit, low, high, size * parameter.typical, centre)
