"""The stand-in arm at one of its chores. No twin has seen its faults, or its things."""

import math
import re
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature
from truetwin.logs.formats.lerobot.video import Video
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.poses import to_vectors, upright
from truetwin.tasks.scene.naming import pose_names
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.worlds.grading.agent import Agent
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.pickplace.bench import StandInBench
from truetwin.worlds.pickplace.chores import CHORES, FPS, Assignment, scene_of
from truetwin.worlds.pickplace.footage import Cameras
from truetwin.worlds.pickplace.operator import REST, demonstrate
from truetwin.worlds.pickplace.trial import PickPlaceTrial, Replay, ladder, run_trial
from truetwin.worlds.standin import TICK_RAD, Faults

JOINTS = tuple(f"{name}.pos" for name in SO101_JOINTS)

_USUAL_S = 9.0  # about a demonstration's length
_REGION = np.array([0.04, 0.04, math.radians(25)])
_SHOWN_SHARE = 0.5  # Demonstrations keep to the middle of the region.
_KIND = "truetwin_standin_"

# LeRobot's units: degrees, and for the gripper a percentage of its calibrated ticks.
_GRIPPER_TICKS = (-114, 1138)
_SCALE = np.append(np.full(5, TICK_RAD * 4095 / 360), TICK_RAD * np.ptp(_GRIPPER_TICKS) / 100)
_OFFSET = np.append(np.zeros(5), TICK_RAD * _GRIPPER_TICKS[0])


@dataclass(frozen=True)
class StandInWorld:
    """`arm` chooses one of many stand-ins."""

    arm: int = 0
    pushes: bool = False
    skill: str = "place"

    @classmethod
    def of_dataset(cls, robot_type: str | None) -> "StandInWorld | None":
        """Return the world whose demonstrations a dataset comes from, if any."""
        found = re.fullmatch(f"{_KIND}([0-9]{{1,10}})(?:_({'|'.join(CHORES)}))?", robot_type or "")
        return cls(int(found[1]), skill=found[2] or "place") if found else None

    @property
    def robot_type(self) -> str:
        """What its datasets call the arm."""
        return f"{_KIND}{self.arm}" + f"_{self.skill}" * (self.skill != "place")

    @property
    def scene(self) -> Tabletop:
        """The table, the arm and the things."""
        return scene_of(self.skill)

    @property
    def features(self) -> dict[str, Feature]:
        """The vectors of its datasets."""
        poses = Feature(pose_names([item.name for item in self.scene.items]))
        return {ACTION: Feature(JOINTS), STATE: Feature(JOINTS), ENVIRONMENT: poses}

    @property
    def ladder(self) -> Ladder:
        """Its rungs and its gate."""
        return ladder(self.pushes)

    def run(self, seed: int, agent: Agent) -> tuple[EpisodeOutcome, Replay]:
        """Let a policy try the layout of one seed."""
        assignment = self._assignment(np.random.default_rng([seed, 0]), 1.0)
        return run_trial(self._trial(assignment), agent, seed, self.pushes)

    def demonstration(self, seed: int, number: int) -> dict[str, Floats]:
        """Return the frames of one teleoperated episode, as a LeRobot dataset holds them."""
        return self.filmed(seed, number, None)[0]

    def filmed(
        self, seed: int, number: int, cameras: Cameras | None
    ) -> tuple[dict[str, Floats], dict[str, Video]]:
        """Return a demonstration, and what any cameras saw of it."""
        rng, scene = np.random.default_rng([seed, number, 2]), self.scene
        assignment = self._assignment(rng, _SHOWN_SHARE)
        bench, stops = self._trial(assignment).bench, assignment.stops(rng)
        rollout, commands = demonstrate(bench, scene.gripper, stops, 1 / FPS, rng)
        objects = rollout.objects(scene)[:-1]
        targets = np.tile(objects[0], (len(objects), 1, 1, 1))
        targets[:, 0] = assignment.goal.target
        poses = to_vectors(np.hstack([objects, targets]).reshape(-1, 4, 4)).reshape(
            len(objects), -1
        )
        state = _in_log_units(rollout.readings[:-1])
        videos = cameras.film(rollout.qpos[:-1], assignment.arrangement) if cameras else {}
        return {ACTION: _in_log_units(commands), STATE: state, ENVIRONMENT: poses}, videos

    def _assignment(self, rng: np.random.Generator, share: float) -> Assignment:
        chore = CHORES[self.skill]
        spots = chore.spots + share * _REGION * rng.uniform(-1, 1, (2, 3))
        first, second = (upright([x, y, 0], yaw) for x, y, yaw in spots)
        return chore.assign(first, second)

    def _trial(self, assignment: Assignment) -> PickPlaceTrial:
        faults, arrangement = Faults.draw(self.arm), assignment.arrangement
        return PickPlaceTrial(
            self.scene,
            StandInBench(self.scene, faults, arrangement, REST),
            faults.gain,
            arrangement,
            [assignment.goal],
            _USUAL_S,
            _in_log_units,
            _as_command,
        )


def _in_log_units(position: Floats) -> Floats:
    return np.asarray((position - _OFFSET) / _SCALE)


def _as_command(action: Floats) -> Floats:
    return np.asarray(np.clip(action * _SCALE + _OFFSET, *builtin("so101").limits.T))
