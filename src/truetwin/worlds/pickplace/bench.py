"""The stand-in arm at a table, stepped one command at a time."""

import copy

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.worlds.standin import Faults, Firmware, install


class StandInBench:
    """It has the interface of `TwinBench`, and none of its physics."""

    def __init__(
        self, scene: Tabletop, faults: Faults, arrangement: Arrangement, start: Floats
    ) -> None:
        self.model = install(faults, copy.copy(scene.model))
        self.data, self._period_s = mujoco.MjData(self.model), scene.period_s
        scene.begin(self.data, arrangement, start)
        self._firmware = Firmware(faults, self.model, self.data, start, start)
        self.reading = self._firmware.hold(start, 0.0)
        self.push: Floats = self._firmware.push

    def step(self, command: Floats) -> None:
        """Send a command, and run until the next is due."""
        self.reading = self._firmware.hold(np.asarray(command, dtype=float), self._period_s)
