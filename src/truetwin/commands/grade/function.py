"""`grade`: a controller or a policy in a world, over many seeds."""

import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truetwin.commands.grade.registry import SUITES
from truetwin.core import storage
from truetwin.core.progress import Progress, portion, silent
from truetwin.errors import GradeError
from truetwin.worlds.grading.options import GradeOptions, one_of
from truetwin.worlds.grading.suite import Graded, Suite

if TYPE_CHECKING:
    from truetwin.worlds.tryout.entrants import PolicyLike


@dataclass(frozen=True, eq=False)
class GradeResult:
    """How a controller or a policy did, in each scenario that was run."""

    world: str
    name: str  # of what was graded
    split: str  # public, or held-out
    grades: Mapping[str, Graded] = field(repr=False)
    details: Mapping[str, Any] = field(repr=False)  # the world's own keys of `--json`
    notes: list[str]
    report: Path | None

    @property
    def grade(self) -> Graded:
        """The grade, if only one scenario was run, as in a pickup world."""
        if len(self.grades) > 1:
            raise GradeError(
                f"There is a grade for each of {', '.join(self.grades)}. Use `grades`."
            )
        return next(iter(self.grades.values()))

    @property
    def success(self) -> dict[str, float]:
        """The share of episodes that succeed, by scenario."""
        return {scenario: graded.success for scenario, graded in self.grades.items()}

    @property
    def passed(self) -> bool:
        """Whether every gate is met."""
        return all(graded.passed for graded in self.grades.values())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "world": self.world,
            "split": self.split,
            "notes": self.notes,
            "report": self.report and str(self.report),
            **self.details,
        }


def grade(
    world: str | os.PathLike[str],
    controller: str | os.PathLike[str] | Callable[[Any], Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    policy: "PolicyLike | Sequence[PolicyLike] | None" = None,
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
) -> GradeResult:
    """Grade a controller in a pickup world, or a `policy` in another. `out` is for a report.

    `world` may be a task's file. It takes any policy, or a list of them, which it ranks.
    A controller is a built-in one's name, a file with a `Controller` class, or a class. A class
    runs in this process, where a hang cannot be stopped, so it cannot go to a `cluster`.
    None stands for the world's own default, and an option that the world lacks is refused.
    """
    world = os.fspath(world)
    arguments = {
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
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    if world not in SUITES and (Path(world).exists() or Path(world).suffix):
        from truetwin.commands.grade.task import TAKES, grade_task  # It imports all of a task.

        _check_taken(world, given, TAKES)
        return grade_task(
            world, given, seed, None if out is None else _page(Path(out)), force, progress
        )
    if world not in SUITES:
        raise GradeError(
            f"There is no world {world!r}. Choose from {', '.join(SUITES)}, or pass a task's file."
        )
    kind: type[Suite[Any]] = pkgutil.resolve_name(SUITES[world])
    _check_taken(world, given, kind.takes)
    if isinstance(policy, list | tuple) and len(policy) == 1:
        given["policy"] = policy[0]
    if not isinstance(given.get("policy", ""), str | os.PathLike):
        raise GradeError(
            f"{world} takes the path of one policy. A task's file takes any, and several."
        )
    options = GradeOptions(world, seed, **{**kind.defaults, **given})
    scenarios = list(kind.scenarios)
    if options.scenario is not None:
        scenarios = [one_of(scenarios, options.scenario, "scenario")]
    report = None if out is None else storage.Output(_page(Path(out)), "grade report", force)

    suite = kind(options)
    grades = {
        name: suite.run(name, portion(progress, k / len(scenarios), (k + 1) / len(scenarios)))
        for k, name in enumerate(scenarios)
    }
    if report:
        from truetwin.commands.grade.report import render_grade  # It imports every world.

        with report.publish() as draft:
            draft.write_text(render_grade(suite, options, grades), encoding="utf-8")
    details, path = suite.details(grades), report.path if report else None
    return GradeResult(world, suite.name, options.split, grades, details, suite.notes, path)


def _check_taken(world: str, given: Iterable[str], takes: Sequence[str]) -> None:
    if foreign := [name for name in given if name not in takes]:
        raise GradeError(f"{world} does not take {_flags(foreign)}. It takes {_flags(takes)}.")


def _page(out: Path) -> Path:
    return out if out.suffix.lower() == ".html" else out / "report.html"


def _flags(names: Iterable[str]) -> str:
    spelled = {"mechanisms": "mechanism", "seeds": "count"}
    return ", ".join(f"--{spelled.get(name, name).replace('_', '-')}" for name in names)
