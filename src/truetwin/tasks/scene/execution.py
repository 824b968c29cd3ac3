"""Run an arm in a tabletop's contact physics. Nothing but friction holds an object."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import from_vectors
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.twin.engines.compiled_runner import CompiledTwin
from truetwin.twin.engines.plain import no_log_file
from truetwin.twin.twin import Twin


@dataclass(frozen=True, eq=False)
class Rollout:
    """What was measured in simulation: before each command, and once after the last."""

    readings: Floats  # (commands + 1, joints) as the encoders show them
    qpos: Floats  # (commands + 1, nq) of the scene

    def objects(self, scene: Tabletop) -> Floats:
        """Return (samples, objects, 4, 4)."""
        vectors = self.qpos[:, scene.object_qpos].reshape(-1, 7)
        return from_vectors(vectors).reshape(len(self.qpos), -1, 4, 4)

    def links(self, scene: Tabletop) -> Floats:
        """Return the true positions of the driven joints."""
        return self.qpos[:, scene.gripper.robot.qpos_ids]

    @property
    def stable(self) -> bool:
        """Whether the simulation stayed in bounds."""
        return bool((np.abs(self.qpos) < 1e3).all())


class ArmSimulation(Protocol):
    """An arm in a scene, stepped one command at a time."""

    model: mujoco.MjModel
    data: mujoco.MjData
    reading: Floats  # of the encoders, now
    push: Floats  # torques from outside on the driven joints; set them in place

    def step(self, command: Floats) -> None:
        """Send a command, and run until the next is due."""


class TwinBench:
    """A twin whose links are at rest at `start`."""

    def __init__(
        self, scene: Tabletop, twin: Twin, arrangement: Arrangement, start: Floats
    ) -> None:
        self.model = copy.copy(scene.model)
        self.reading: Floats = start - twin.zeros
        self.data = mujoco.MjData(self.model)
        self._arm = CompiledTwin(self.model, twin, scene.steps_a_command, scratch=self.data)
        self.push: Floats = self._arm.push
        mujoco.mj_resetData(self.model, self.data)
        scene.begin(self.data, arrangement, start)

    def step(self, command: Floats) -> None:
        """Send a command, and run until the next is due."""
        self.reading = self._arm.hold(self.data, command)


def execute(bench: ArmSimulation, commands: Iterable[Floats]) -> Rollout:
    """Send commands in turn. They may come from a generator that watches the bench."""
    readings, qpos = [bench.reading], [bench.data.qpos.copy()]
    with no_log_file():
        for command in commands:
            bench.step(command)
            readings.append(bench.reading)
            qpos.append(bench.data.qpos.copy())
    return Rollout(np.array(readings), np.array(qpos))
