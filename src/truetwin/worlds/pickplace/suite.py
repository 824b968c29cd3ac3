"""Picking and placing, as `grade` runs it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from truetwin.core.progress import Progress
from truetwin.errors import GradeError, PolicyError
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.tasks.briefing import brief_of, open_task
from truetwin.tasks.generation.generator import Generator
from truetwin.tasks.policies.expectations import Expectations
from truetwin.tasks.policies.policy import Description
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.worlds.grading.candidates import open_arm_policy
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.seeds import run_seeds
from truetwin.worlds.grading.suite import Suite
from truetwin.worlds.pickplace.chores import FPS
from truetwin.worlds.pickplace.rehearsal import TwinWorld
from truetwin.worlds.pickplace.world import StandInWorld


class PickPlaceSuite(Suite[Grade]):
    """An arm's policy, in its `task` on the twin, or else on the stand-in of its data."""

    takes = ("policy", "task", "mechanisms", "scenario", "seeds", "public", "workers", "cluster")
    scenarios = ("nominal", "pushes")
    figure = "tabletop"

    def __init__(self, options: GradeOptions) -> None:
        self._options = options
        self._candidate, about = open_arm_policy(options)
        self._world, self.scene, self._arm = _world_for(about, options)
        self.name = self._candidate.name
        self.notes = [
            f"It ran on {self._arm}. That is a simulation, and no evidence of transfer to hardware."
        ]

    def run(self, scenario: str, progress: Progress) -> Grade:
        world = replace(self._world, pushes=scenario == "pushes")
        return run_seeds(world, self._candidate, self._options, progress)

    def details(self, grades: Mapping[str, Grade]) -> dict[str, Any]:
        return {
            "arm": self._arm,
            "success": {name: grade.success for name, grade in grades.items()},
            "passed": all(grade.passed for grade in grades.values()),
            "scenarios": {name: grade.to_dict() for name, grade in grades.items()},
        }


def _world_for(
    about: Description, options: GradeOptions
) -> tuple[StandInWorld | TwinWorld, Tabletop, str]:
    """Return the world, its scene, and its arm in words."""
    if (task := options.task) is None:
        if (world := StandInWorld.of_dataset(about.robot_type)) is None:
            raise GradeError(
                "The policy's data is not of a stand-in arm. Pass --task with the task that it was"
                " expanded from, to grade it on that task's twin."
            )
        _check_fit(about, world.features, FPS)
        return world, world.scene, f"stand-in arm {world.arm}"
    content, _, twin = open_task(Path(task), None, options.mechanisms)
    brief = brief_of(content, Path(task).parent, twin)
    generator = Generator(brief)
    for script in generator.scripts:
        if len({step.item for step in script.steps}) < len(script.steps):
            raise GradeError(
                f"{task} moves an object more than once; pick-place grades one move of each."
            )
    _check_fit(about, brief.schema.vectors, content.fps)
    # A copy of the twin has none of its cached, compiled parts, and so can go to a worker.
    on_twin = TwinWorld(replace(brief, twin=replace(twin)))
    return on_twin, generator.scene, "the task's twin, with its assumed object"


def _check_fit(about: Description, features: Mapping[str, Feature], fps: int) -> None:
    try:
        Expectations.of(about).check_features(features, fps)
    except PolicyError as error:
        raise GradeError(str(error)) from error
