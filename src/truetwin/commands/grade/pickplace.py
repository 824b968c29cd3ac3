"""`demonstrate pick-place` and `grade pick-place`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from truetwin.commands.grade.pickplace_report import render_pick_place
from truetwin.commands.grade.report_file import publish_report, report_output
from truetwin.core.progress import Progress, portion
from truetwin.errors import GradeError
from truetwin.logs.columns import key_of
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature
from truetwin.tasks.briefing import brief_of, open_task
from truetwin.tasks.generation.generator import Generator
from truetwin.tasks.policies.policy import Policy, load_policy
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.twin.custom import MechanismFiles
from truetwin.worlds.grading.ladder import Grade, choose_seeds
from truetwin.worlds.grading.seeds import run_seeds
from truetwin.worlds.grading.worker import InProcess
from truetwin.worlds.pickplace import world as standin
from truetwin.worlds.pickplace.rehearsal import TwinWorld
from truetwin.worlds.pickplace.world import StandInWorld

SCENARIOS = ("nominal", "pushes")


@dataclass(frozen=True, eq=False)
class PickPlaceGrade:
    """How a policy did in each scenario. `arm` says in words what it ran on."""

    arm: str
    public: bool
    grades: Mapping[str, Grade]
    report: Path | None

    @property
    def split(self) -> str:
        """Which seeds were used, in a word."""
        return "public" if self.public else "held-out"

    @property
    def success(self) -> dict[str, float]:
        """The share of layouts that pass every rung."""
        return {name: own.share[own.ladder.gate_rung] for name, own in self.grades.items()}

    @property
    def passed(self) -> bool:
        """Whether each scenario's gate is met."""
        return all(own.passed for own in self.grades.values())

    @property
    def notes(self) -> list[str]:
        """What the grade does and does not show."""
        return [
            f"It ran on {self.arm}. That is a simulation, and no evidence of transfer to hardware."
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "world": "pick-place",
            "arm": self.arm,
            "split": self.split,
            "success": self.success,
            "passed": self.passed,
            "notes": self.notes,
            "report": self.report and str(self.report),
            "scenarios": {name: own.to_dict() for name, own in self.grades.items()},
        }


def grade_pick_place(
    *,
    policy: str | os.PathLike[str] | None = None,
    task: str | os.PathLike[str] | None = None,
    mechanisms: MechanismFiles = (),
    scenario: str | None = None,
    seeds: int = 200,
    public: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    out: str | os.PathLike[str] | None,
    seed: int,
    force: bool,
    progress: Progress,
) -> PickPlaceGrade:
    """Run a policy in its `task` on the twin, or else on the stand-in that its data came from."""
    if policy is None:
        raise GradeError("pick-place needs --policy: the folder that `imitate arm` wrote.")
    if scenario not in (None, *SCENARIOS):
        raise GradeError(f"There is no scenario {scenario!r}. Choose from {', '.join(SCENARIOS)}.")
    chosen, report, opened = (
        choose_seeds(seeds, public, seed),
        report_output(out, force),
        load_policy(policy),
    )
    world, scene, arm = _world_for(opened, task, mechanisms)
    names, runs = [scenario] if scenario else SCENARIOS, {}
    new_agent = partial(InProcess, partial(_fresh, opened))
    for k, name in enumerate(names):
        own = portion(progress, k / len(names), (k + 1) / len(names))
        runs[name] = run_seeds(
            replace(world, pushes=name == "pushes"), new_agent, chosen, workers, cluster, own
        )
    grades = {name: own.grade for name, own in runs.items()}
    result = PickPlaceGrade(arm, public, grades, report.path if report else None)
    if report:
        page = render_pick_place(
            f"{os.fspath(policy)} on pick-place", result.split, runs, scene, result.notes
        )
        publish_report(report, page)
    return result


def _world_for(
    policy: Policy, task: str | os.PathLike[str] | None, mechanisms: MechanismFiles
) -> tuple[StandInWorld | TwinWorld, Tabletop, str]:
    if task is None:
        if (world := StandInWorld.of_dataset(policy.description.robot_type)) is None:
            raise GradeError(
                "The policy's data is not of a stand-in arm. Pass --task with the task that it was"
                " expanded from, to grade it on that task's twin."
            )
        _check_fit(policy, standin.FEATURES, standin.FPS)
        return world, standin.scene(), f"stand-in arm {world.arm}"
    content, _, twin = open_task(Path(task), None, mechanisms)
    brief = brief_of(content, Path(task).parent, twin)
    generator = Generator(brief)
    if any(len({s.item for s in own.steps}) < len(own.steps) for own in generator.scripts):
        raise GradeError(
            f"{task} moves an object more than once; pick-place grades one move of each."
        )
    _check_fit(policy, brief.schema.vectors, content.fps)
    return (
        TwinWorld(replace(brief, twin=replace(twin))),
        generator.scene,
        "the task's twin, with its assumed object",
    )


def _check_fit(policy: Policy, features: Mapping[str, Feature], fps: int) -> None:
    about = policy.description
    for key, names in (
        (STATE, about.state),
        (ENVIRONMENT, about.environment),
        (ACTION, about.action),
    ):
        if list(map(key_of, names)) != list(map(key_of, features[key].names)):
            raise GradeError(
                f"The policy's {key} is {', '.join(names)}, but here it is"
                f" {', '.join(features[key].names)}. Train on a dataset of this task."
            )
    if about.fps != fps:
        raise GradeError(f"The policy acts at {about.fps:g} fps, but this task runs at {fps}.")


def _fresh(policy: Policy, _: object) -> Policy:
    policy.reset()
    return policy
