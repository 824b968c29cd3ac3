"""A trajectory controller's own clock, which speed scaling slows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.ros.bag import Topic
from truetwin.logs.formats.ros.messages import FACTOR, NUMBER

_SLOWEST = 1e-6  # stands for a pause, so that the clock can be read both ways


@dataclass(frozen=True, eq=False)
class ScaledClock:
    """A clock that advances by factor * dt, and at full speed outside its knots."""

    time_s: Floats
    lost_s: Floats  # how far it is behind at each knot

    def scaled(self, time_s: Floats) -> Floats:
        """Return what the clock shows at these times."""
        return time_s - np.interp(time_s, self.time_s, self.lost_s)

    def unscaled(self, scaled_s: Floats) -> Floats:
        """Return the times at which it shows these values."""
        return scaled_s + np.interp(scaled_s, self._knots_scaled_s, self.lost_s)

    @cached_property
    def _knots_scaled_s(self) -> Floats:
        return self.time_s - self.lost_s


FULL_SPEED = ScaledClock(np.zeros(1), np.zeros(1))


def is_scaling(topic: Topic) -> bool:
    """Tell the controller's own input, or a broadcast of the hardware's factor."""
    return topic.type == FACTOR or (topic.type == NUMBER and "speed_scaling" in topic.name)


def pace_of(topic: Topic, time_s: Floats, factor: Floats, end_s: float) -> ScaledClock:
    """Integrate a topic's factors, each of which holds until the next."""
    order = np.argsort(time_s, kind="stable")
    order = order[np.isfinite(factor[order]) & (factor[order] >= 0) & (time_s[order] < end_s)]
    time_s, factor = np.append(time_s[order], end_s), factor[order]
    if topic.type == NUMBER and (factor > 1).any():
        factor = factor / 100  # Universal Robots broadcasts per cent in ROS 2, and 0..1 in ROS 1.
    lost_s = np.cumsum(np.diff(time_s) * (1 - np.maximum(factor, _SLOWEST)))
    return ScaledClock(time_s, np.append(0.0, lost_s)) if lost_s.any() else FULL_SPEED
