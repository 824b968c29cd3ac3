"""What the player needs of an arm, and the twin as one."""

from typing import Protocol

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.twin import Twin


class PlayableArm(Protocol):
    """Positions are readings in SI units, in the twin's order. The clock is the arm's own."""

    def read(self) -> Floats:
        """Return the encoders' readings."""

    def goal(self) -> Floats:
        """Return the command in force. For a joint without torque, that is where it is."""

    def engage(self) -> None:
        """Switch the torque on, without moving."""

    def send(self, command: Floats) -> None:
        """Send a command, which holds until the next."""

    def release(self) -> None:
        """Switch the torque off."""

    def now_s(self) -> float:
        """Return the time."""

    def wait_until(self, time_s: float) -> None:
        """Let the time come, if it has not."""


class TwinArm:
    """The twin in MuJoCo. Waiting runs it, as fast as it can."""

    def __init__(self, twin: Twin, start: Floats) -> None:
        (self._arm, self._data), self._step_s = twin.alone(), twin.step_s
        self._arm.reset(self._data, start)
        self._reading = self._command = start
        self._steps = 0

    def read(self) -> Floats:
        return self._reading

    def goal(self) -> Floats:
        return self._command

    def engage(self) -> None:
        pass

    def send(self, command: Floats) -> None:
        self._command = command

    def release(self) -> None:
        pass

    def now_s(self) -> float:
        return self._steps * self._step_s

    def wait_until(self, time_s: float) -> None:
        for _ in range(self._steps, int(np.rint(time_s / self._step_s))):
            self._reading = self._arm.step(self._data, self._command)
            self._steps += 1
