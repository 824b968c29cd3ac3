"""The stand-in arm moves a cube across a table. No twin has seen its faults, or the cube."""

import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import to_vectors, upright
from truetwin.tasks.scene.referee import Goal
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop, pose_names
from truetwin.worlds.grading.agent import Agent
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.pickplace.bench import StandInBench
from truetwin.worlds.pickplace.operator import REST, Carry, demonstrate
from truetwin.worlds.pickplace.trial import PickPlaceTrial, Replay, ladder, run_trial
from truetwin.worlds.standin import TICK_RAD, Faults

FPS = 30
JOINTS = tuple(f"{name}.pos" for name in SO101_JOINTS)
FEATURES = {
    ACTION: Feature(JOINTS),
    STATE: Feature(JOINTS),
    ENVIRONMENT: Feature(pose_names(["object"])),
}

_CUBE_M = 0.025  # its edge
_FINGERTIP_M = 0.008  # above the table, in a grasp
_USUAL_S = 9.0  # about a demonstration's length
_SPOTS = np.array([(0.21, 0.08, -0.6), (0.21, -0.08, -1.2)])  # x, y and yaw of the cube and target
_REGION = np.array([0.04, 0.04, math.radians(25)])
_SHOWN_SHARE = 0.5  # Demonstrations keep to the middle of the region.
_KIND = "truetwin_standin_"

# LeRobot's units: degrees, and for the gripper a percentage of its calibrated ticks.
_GRIPPER_TICKS = (-114, 1138)
_SCALE = np.append(np.full(5, TICK_RAD * 4095 / 360), TICK_RAD * np.ptp(_GRIPPER_TICKS) / 100)
_OFFSET = np.append(np.zeros(5), TICK_RAD * _GRIPPER_TICKS[0])


@cache
def scene() -> Tabletop:
    """Return the table, the arm and the cube."""
    cube = Item("object", Shape("box", (_CUBE_M,) * 3, color=(0.85, 0.2, 0.15)), 0.7, 1200.0)
    return Tabletop(Gripper(builtin("so101")), [cube], [], 1, 1 / FPS)


@dataclass(frozen=True)
class StandInWorld:
    """`arm` chooses one of many stand-ins."""

    arm: int = 0
    pushes: bool = False

    @classmethod
    def of_dataset(cls, robot_type: str | None) -> "StandInWorld | None":
        """Return the world whose demonstrations a dataset comes from, if any."""
        found = re.fullmatch(_KIND + "([0-9]{1,10})", robot_type or "")
        return cls(int(found[1])) if found else None

    @property
    def robot_type(self) -> str:
        """What its datasets call the arm."""
        return f"{_KIND}{self.arm}"

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""
        return ladder(self.pushes)

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, Replay]:
        """Let a policy try the layout of one seed."""
        return run_trial(
            self._trial(np.random.default_rng([seed, 0]), 1.0), agent, seed, self.pushes
        )

    def demonstration(self, seed: int, number: int) -> dict[str, Floats]:
        """Return the frames of one teleoperated episode, as a LeRobot dataset holds them."""
        rng = np.random.default_rng([seed, number, 2])
        trial = self._trial(rng, _SHOWN_SHARE)
        target = trial.goals[0].target
        lowered = upright([0, 0, _FINGERTIP_M - _CUBE_M / 2], 0)
        carry = Carry(trial.arrangement.objects[0] @ lowered, target @ lowered, _CUBE_M)
        rollout, commands = demonstrate(trial.bench, scene().gripper, [carry], 1 / FPS, rng)
        cube = rollout.objects(scene())[:-1, 0]
        poses = [to_vectors(pose) for pose in (cube, np.broadcast_to(target, cube.shape))]
        state = _in_log_units(rollout.readings[:-1])
        return {ACTION: _in_log_units(commands), STATE: state, ENVIRONMENT: np.hstack(poses)}

    def _trial(self, rng: np.random.Generator, share: float) -> PickPlaceTrial:
        spots = _SPOTS + share * _REGION * rng.uniform(-1, 1, _SPOTS.shape)
        cube, target = (upright([x, y, _CUBE_M / 2], yaw)[None] for x, y, yaw in spots)
        faults, arrangement = Faults.draw(self.arm), Arrangement(0.0, [], cube)
        bench = StandInBench(scene(), faults, arrangement, REST)
        return PickPlaceTrial(
            scene(),
            bench,
            faults.gain,
            arrangement,
            [Goal(0, target[0])],
            _USUAL_S,
            _in_log_units,
            _as_command,
        )


def _in_log_units(position: Floats) -> Floats:
    return np.asarray((position - _OFFSET) / _SCALE)


def _as_command(action: Floats) -> Floats:
    return np.asarray(np.clip(action * _SCALE + _OFFSET, *builtin("so101").limits.T))
