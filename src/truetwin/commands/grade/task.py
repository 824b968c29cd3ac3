"""`grade` of a task: any policies, in its twin."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truetwin.commands.grade.function import GradeResult
from truetwin.commands.grade.task_report import render_tryout, video_name
from truetwin.core import storage
from truetwin.core.progress import Progress
from truetwin.errors import GradeError
from truetwin.tasks.environment.opening import open_as_dataset
from truetwin.worlds.grading.options import GradeOptions, one_of
from truetwin.worlds.tryout.standings import Standing
from truetwin.worlds.tryout.tryout import SCENARIOS, Tryout

TAKES = ("policy", "mechanisms", "scenario", "seeds", "public", "timeout", "workers", "cluster")

_DEFAULTS = {"seeds": 100, "timeout": 120.0}  # A large model takes many seconds on a CPU.
_SIMULATED = (
    "This is the task's twin, with its assumed object. How well that predicts a real arm has been"
    " measured only from simulation to simulation."
)


@dataclass(frozen=True, eq=False)
class TaskGradeResult(GradeResult):
    """`name`, `grades` and `success` are those of the best of the `policies`. There is no gate."""

    policies: list[Standing] = field(repr=False)  # the best first


def grade_task(
    task: str | os.PathLike[str],
    given: Mapping[str, Any],
    seed: int,
    page: Path | None,
    force: bool,
    progress: Progress,
) -> TaskGradeResult:
    """`given` has the options that were set. The report's videos also go in a folder beside it."""
    policies = given.get("policy") or []
    policies = list(policies) if isinstance(policies, list | tuple) else [policies]
    if not policies:
        raise GradeError(
            "A task needs --policy: a LeRobot checkpoint's folder or Hub name, a Python file, or"
            " the folder that `imitate arm` wrote."
        )
    options = GradeOptions(os.fspath(task), seed, **{**_DEFAULTS, **given, "policy": None})
    asked = options.scenario.split(",") if options.scenario is not None else SCENARIOS
    scenarios = sorted(
        {one_of(SCENARIOS, name.strip(), "scenario") for name in asked}, key=SCENARIOS.index
    )
    outputs = page and (
        storage.Output(page, "grade report", force),
        storage.Output(page.with_name(f"{page.stem}_videos"), "grade videos", force, folder=True),
    )
    opened = open_as_dataset(task, None, options.mechanisms)
    tryout = Tryout(opened, policies, options)
    standings, films = tryout.run(scenarios, bool(outputs), progress)
    notes, best = [*tryout.notes, _SIMULATED], standings[0]
    if outputs:
        report, videos = outputs
        with report.publish() as draft, videos.publish() as folder:
            draft.write_text(render_tryout(options, standings, films, notes), encoding="utf-8")
            for film in films:
                (folder / video_name(film, standings)).write_bytes(film.video)
    details = {"success": best.success, "policies": [own.to_dict() for own in standings]}
    return TaskGradeResult(
        options.world, best.name, options.split, best.grades, details, notes, page, standings
    )
