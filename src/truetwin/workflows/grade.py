"""`grade`: a controller in a world, over many seeds."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from truetwin import storage
from truetwin.errors import GradeError
from truetwin.progress import Progress, silent
from truetwin.report.grade import MARK, render_grade
from truetwin.trials.controller import Source
from truetwin.trials.ladder import Grade, choose_seeds
from truetwin.trials.seeds import run_seeds
from truetwin.trials.worker import Agent, InProcess, Worker
from truetwin.worlds.pickup.world import PickupWorld

CONTROLLERS = {
    "pd": "PD",
    "pid": "PID",
    "computed-torque": "ComputedTorque",
    "adaptive": "Adaptive",
}

_SEEDS_FOR_A_VERDICT = 100
_is_report = storage.marked_by(MARK.encode())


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
    def notes(self) -> list[str]:
        """What weakens the verdict."""
        few = len(self.grade.outcomes) < _SEEDS_FOR_A_VERDICT
        weak = f"The gate is meant for {_SEEDS_FOR_A_VERDICT} or more held-out seeds."
        return [weak] if few or self.public else []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        grade, ladder = self.grade, self.grade.ladder
        return {
            "world": self.world,
            "scenario": self.scenario,
            "controller": self.controller,
            "seeds": len(grade.outcomes),
            "split": self.split,
            "share": grade.share,
            "interval": grade.interval,
            "median": grade.quantile(0.5),
            "gate": {
                "rung": ladder.gate_rung,
                "needed": ladder.gate_share,
                "share": grade.share[ladder.gate_rung],
                "passed": grade.passed,
            },
            "step_seconds_p99": self.step_seconds_p99,
            "notes": self.notes,
            "report": self.report and str(self.report),
            "episodes": [
                {
                    "seed": outcome.seed,
                    "rungs": ladder.passed(outcome),
                    "reason": ladder.reason(outcome),
                    "metrics": dict(outcome.metrics),
                }
                for outcome in grade.outcomes
            ],
        }


def grade(
    world: str,
    controller: str | os.PathLike[str] | Callable[[Any], Any] = "adaptive",
    out: str | os.PathLike[str] | None = None,
    *,
    scenario: str = "nominal",
    seeds: int = 200,
    public: bool = False,
    success_mode: str | None = None,
    timeout: float = 5.0,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> GradeResult:
    """Grade a controller: a built-in one's name, a file with a `Controller` class, or a class.

    A class runs in this process, where a hang cannot be stopped, so it cannot go to a `cluster`.
    With `out`, write a report there.
    """
    task, chosen = PickupWorld.named(world, scenario), choose_seeds(seeds, public, seed)
    ladder = replace(task.ladder, gate_rung=success_mode or task.ladder.gate_rung)
    if ladder.gate_rung not in ladder.rungs:
        raise GradeError(
            f"There is no rung {success_mode!r}. Choose from {', '.join(ladder.rungs)}."
        )
    if not 0 < timeout < math.inf:
        raise GradeError(f"--timeout must be a positive number of seconds, not {timeout}.")
    report = None if out is None else Path(out)
    report = (
        report if report is None or report.suffix.lower() == ".html" else report / "report.html"
    )
    if report:
        storage.check_output(report, force, _is_report)

    name, new_agent = _agent(controller, timeout)
    if callable(controller) and cluster is not None:
        raise GradeError(f"The class {name} runs in this process. For a cluster, pass its file.")
    workers = 1 if callable(controller) else workers or None
    trials = run_seeds(replace(task, ladder=ladder), new_agent, chosen, workers, cluster, progress)
    result = GradeResult(
        world, scenario, name, public, trials.grade, trials.step_seconds_p99, report
    )
    if report:
        page = render_grade(f"{name} on {world}, {scenario}", result.split, trials, result.notes)
        with storage.publish_file(report, force, _is_report) as draft:
            draft.write_text(page, encoding="utf-8")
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
        return name, partial(Worker, Source("truetwin.control", CONTROLLERS[name]), timeout_s)
    if not Path(name).is_file():
        raise GradeError(
            f"The controller {name} is not a file, nor one of {', '.join(CONTROLLERS)}."
        )
    path = Path(name).absolute()
    try:
        source = Source(str(path), "Controller", path.read_bytes())
    except OSError as error:
        raise GradeError(f"Cannot load {path}: {error.strerror}.") from error
    return name, partial(Worker, source, timeout_s)
