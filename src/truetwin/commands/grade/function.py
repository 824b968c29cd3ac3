"""`grade`: a controller or a policy in a world, over many seeds."""

import inspect
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from truetwin.commands.grade.courier import CourierGrade, grade_courier
from truetwin.commands.grade.pickplace import PickPlaceGrade, grade_pick_place
from truetwin.commands.grade.report import render_grade
from truetwin.commands.grade.report_file import publish_report, report_output
from truetwin.core.progress import Progress, silent
from truetwin.errors import GradeError
from truetwin.worlds.grading.controller import ClassLocation
from truetwin.worlds.grading.ladder import Grade, choose_seeds
from truetwin.worlds.grading.seeds import run_seeds
from truetwin.worlds.grading.worker import Agent, InProcess, Worker
from truetwin.worlds.pickup.world import PickupWorld

CONTROLLERS = {
    "pd": "PD",
    "pid": "PID",
    "computed-torque": "ComputedTorque",
    "adaptive": "Adaptive",
}

_SEEDS_FOR_A_VERDICT = 100


@dataclass(frozen=True, eq=False)
class GradeResult:
    """How a controller did. `grade` has the shares, the gate and each seed's outcome."""

    world: str
    scenario: str
    controller: str
    public: bool
    grade: Grade
    step_seconds_p99: float | None
    report: Path | None

    @property
    def split(self) -> str:
        """Which seeds were used, in a word."""
        return "public" if self.public else "held-out"

    @property
    def passed(self) -> bool:
        """Whether the gate is met."""
        return self.grade.passed

    @property
    def notes(self) -> list[str]:
        """What weakens the verdict."""
        few = len(self.grade.outcomes) < _SEEDS_FOR_A_VERDICT
        weak = f"The gate is meant for {_SEEDS_FOR_A_VERDICT} or more held-out seeds."
        return [weak] if few or self.public else []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "world": self.world,
            "scenario": self.scenario,
            "controller": self.controller,
            "split": self.split,
            "step_seconds_p99": self.step_seconds_p99,
            "notes": self.notes,
            "report": self.report and str(self.report),
            **self.grade.to_dict(),
        }


def grade(
    world: str,
    controller: str | os.PathLike[str] | Callable[[Any], Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    policy: str | os.PathLike[str] | None = None,
    task: str | os.PathLike[str] | None = None,
    mechanisms: Sequence[str | os.PathLike[str]] = (),
    scenario: str | None = None,
    seeds: int | None = None,
    public: bool = False,
    success_mode: str | None = None,
    timeout: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> GradeResult | CourierGrade | PickPlaceGrade:
    """Grade a controller in a pickup world, or a `policy` in another. `out` is for a report.

    A controller is a built-in one's name, a file with a `Controller` class, or a class. A class
    runs in this process, where a hang cannot be stopped, so it cannot go to a `cluster`.
    None stands for the world's own default, and an option that the world lacks is refused.
    """
    # A world's options are the parameters of its function.
    graders: dict[str, Callable[..., GradeResult | CourierGrade | PickPlaceGrade]] = {
        "pickup-lag": partial(_grade_controller, world),
        "panda-pickup": partial(_grade_controller, world),
        "courier": grade_courier,
        "pick-place": grade_pick_place,
    }
    if world not in graders:
        raise GradeError(f"There is no world {world!r}. Choose from {', '.join(graders)}.")
    options = {
        "controller": controller,
        "policy": policy,
        "task": task,
        "mechanisms": mechanisms or None,
        "scenario": scenario,
        "seeds": seeds,
        "public": public or None,
        "success_mode": success_mode,
        "timeout": timeout,
        "workers": workers,
        "cluster": cluster,
    }
    given = {name: value for name, value in options.items() if value is not None}
    known = [name for name in options if name in inspect.signature(graders[world]).parameters]
    if foreign := [name for name in given if name not in known]:
        raise GradeError(f"{world} does not take {_flags(foreign)}. It takes {_flags(known)}.")
    return graders[world](out=out, seed=seed, force=force, progress=progress, **given)


def _flags(names: list[str]) -> str:
    return ", ".join(
        f"--{name.replace('_', '-').replace('mechanisms', 'mechanism')}" for name in names
    )


def _grade_controller(
    world: str,
    *,
    controller: str | os.PathLike[str] | Callable[[Any], Any] = "adaptive",
    out: str | os.PathLike[str] | None,
    scenario: str = "nominal",
    seeds: int = 200,
    public: bool = False,
    success_mode: str | None = None,
    timeout: float = 5.0,
    seed: int,
    workers: int | None = None,
    cluster: str | None = None,
    force: bool,
    progress: Progress,
) -> GradeResult:
    task, chosen = PickupWorld.named(world, scenario), choose_seeds(seeds, public, seed)
    ladder = replace(task.ladder, gate_rung=success_mode or task.ladder.gate_rung)
    if ladder.gate_rung not in ladder.rungs:
        raise GradeError(
            f"There is no rung {success_mode!r}. Choose from {', '.join(ladder.rungs)}."
        )
    if not 0 < timeout < math.inf:
        raise GradeError(f"--timeout must be a positive number of seconds, not {timeout}.")
    report = report_output(out, force)

    name, new_agent = _agent(controller, timeout)
    if callable(controller) and cluster is not None:
        raise GradeError(f"The class {name} runs in this process. For a cluster, pass its file.")
    workers = 1 if callable(controller) else workers or None
    trials = run_seeds(replace(task, ladder=ladder), new_agent, chosen, workers, cluster, progress)
    result = GradeResult(
        world,
        scenario,
        name,
        public,
        trials.grade,
        trials.step_seconds_p99,
        report.path if report else None,
    )
    if report:
        page = render_grade(f"{name} on {world}, {scenario}", result.split, trials, result.notes)
        publish_report(report, page)
    return result


def _agent(
    controller: str | os.PathLike[str] | Callable[[Any], Any], timeout_s: float
) -> tuple[str, Callable[[], Agent]]:
    if callable(controller):
        return getattr(controller, "__name__", "controller"), partial(InProcess, controller)
    if not isinstance(controller, str | os.PathLike):
        raise GradeError(
            "Pass the controller's class, not an instance: each episode gets a new one."
        )
    name = os.fspath(controller)
    if name in CONTROLLERS:
        return name, partial(
            Worker, ClassLocation("truetwin.control", CONTROLLERS[name]), timeout_s
        )
    if not Path(name).is_file():
        raise GradeError(
            f"The controller {name} is not a file, nor one of {', '.join(CONTROLLERS)}."
        )
    path = Path(name).absolute()
    try:
        source = ClassLocation(str(path), "Controller", path.read_bytes())
    except OSError as error:
        raise GradeError(f"Cannot load {path}: {error.strerror}.") from error
    return name, partial(Worker, source, timeout_s)
