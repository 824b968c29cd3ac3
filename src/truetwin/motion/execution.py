"""Run an arm in a tabletop's contact physics. Nothing but friction holds an object."""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.motion.poses import from_vectors
from truetwin.motion.tabletop import Arrangement, Tabletop
from truetwin.twin.compiled_runner import CompiledTwin
from truetwin.twin.plain import no_log_file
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


def execute(
    scene: Tabletop, twin: Twin, arrangement: Arrangement, start: Floats, commands: Floats
) -> Rollout:
    """Send (commands, joints) to a twin whose links are at rest at `start`."""
    model = copy.copy(scene.model)
    arm, data = CompiledTwin(model, twin, scene.steps_a_command), mujoco.MjData(model)
    scene.arrange(data, arrangement)
    data.qpos = scene.qpos(start[None], arrangement.objects[None])[0]
    readings: list[Floats] = [start - twin.zeros]
    qpos = [data.qpos.copy()]
    with no_log_file():
        for command in commands:
            readings.append(arm.hold(data, command))
            qpos.append(data.qpos.copy())
    return Rollout(np.array(readings), np.array(qpos))
