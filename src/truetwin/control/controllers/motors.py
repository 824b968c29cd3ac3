"""The torque that late, lagging motors give, from the commands that were sent."""

import math
from collections import deque

import numpy as np

from truetwin.core.arrays import Floats

LONGEST_DELAY_S = 1.0


class Motors:
    """A command is held for a period as the input of a first-order lag.

    A delay only shifts that torque in time, so it is left to the caller, who may change its mind.
    Times count back from the end of the last command's period.
    """

    def __init__(self, torque: Floats, lag_s: float, period_s: float) -> None:
        self._lag_s, self._period_s = max(lag_s, 1e-6), period_s
        self._kept = math.exp(-period_s / self._lag_s)
        self.torque, self._impulse = torque, np.zeros_like(torque)
        # For each period, the newest first: its command, and the torque and impulse at its start.
        count = math.ceil(LONGEST_DELAY_S / period_s) + 2
        past = [(torque, torque, -(k + 1) * period_s * torque) for k in range(count)]
        self._periods = deque(past, maxlen=count)

    def send(self, command: Floats) -> None:
        """Add a period."""
        self._periods.appendleft((command, self.torque, self._impulse))
        self.torque, self._impulse = self._at(0.0)

    def between(self, first_ago_s: float, last_ago_s: float) -> tuple[Floats, Floats]:
        """Return the torque's mean over a span, and its mean rate of change."""
        (start, before), (end, after) = self._at(first_ago_s), self._at(last_ago_s)
        span_s = first_ago_s - last_ago_s
        return (after - before) / span_s, (end - start) / span_s

    def command_for(self, wanted: Floats) -> Floats:
        """Invert the lag: return the command that brings the torque to `wanted` in one period."""
        return np.asarray((wanted - self._kept * self.torque) / (1 - self._kept))

    def _at(self, ago_s: float) -> tuple[Floats, Floats]:
        index = int(ago_s / self._period_s)
        command, torque, impulse = self._periods[index]
        held_s = (index + 1) * self._period_s - ago_s
        change = (command - torque) * (1 - math.exp(-held_s / self._lag_s))
        return torque + change, impulse + held_s * command - self._lag_s * change
