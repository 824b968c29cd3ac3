"""`expand`: from a task to a dataset of episodes that succeeded in the twin."""

import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from truetwin.commands.expand.report import cautions, render_expansion
from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.core.storage import explain
from truetwin.core.workers.pool import Pool
from truetwin.errors import DatasetError, TaskError
from truetwin.logs.recording import Episode
from truetwin.tasks.briefing import brief_of, identity_of, looks_of, open_task
from truetwin.tasks.generation.generator import Generator
from truetwin.tasks.generation.tally import Tally
from truetwin.tasks.generation.workcell import Brief
from truetwin.tasks.packing import keep_sources
from truetwin.tasks.recorder.provenance import pin_sources
from truetwin.tasks.recorder.recorder import Recorder
from truetwin.tasks.task import Region, TaskSpec
from truetwin.tasks.task_file import dump_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.twin import Twin

logger = logging.getLogger(__name__)

USUAL_COUNT = 200

_PATIENCE = 100  # attempts in a row without an episode


@dataclass(frozen=True, eq=False)
class ExpandResult:
    """The whole dataset's figures, over all the runs that made it."""

    out: Path
    requested: int | None  # None for all that the listed layouts give
    accepted: int  # the episodes in the dataset
    attempted: int  # the layouts within the arm's reach, including those that had no plan
    unreachable: int  # the other layouts
    failures: dict[str, int]  # how many attempts failed for each reason, the commonest first
    warnings: tuple[str, ...]
    _tally: Tally = field(repr=False)

    @property
    def complete(self) -> bool:
        """Whether the dataset has the episodes that were asked for."""
        return self.accepted >= (self.requested or 1)

    @property
    def report(self) -> Path:
        """The page that shows the run."""
        return self.out / "report.html"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        tally = self._tally
        return {
            "out": str(self.out),
            "report": str(self.report),
            "requested": self.requested,
            "complete": self.complete,
            "accepted": self.accepted,
            "attempted": self.attempted,
            "unreachable": self.unreachable,
            "failures": self.failures,
            "examples": tally.examples,
            "frames": tally.frames,
            "recoveries": tally.recoveries,
            "levelled": tally.levelled,
            "by": {
                kind: {
                    name: {"accepted": a, "attempted": b} for name, (a, b) in sorted(group.items())
                }
                for kind, group in tally.groups.items()
            },
            "warnings": list(self.warnings),
        }


def expand(
    task: str | os.PathLike[str],
    out: str | os.PathLike[str] = "dataset",
    *,
    count: int | None = None,
    twin: Twin | str | os.PathLike[str] | None = None,
    xy_range: float | None = None,
    yaw_range: float | None = None,
    recovery: float = 0.0,
    cameras: Sequence[str] = (),
    vary_looks: bool = False,
    source_features: bool = False,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> ExpandResult:
    """Record `count` accepted episodes: by default 200, or all that the listed layouts give.

    The same call resumes a run, and a larger count extends one. `twin`, `xy_range` in metres and
    `yaw_range` in degrees replace the task's own. In a share `recovery` of the attempts, the arm
    is pushed, stalls or misses, and the episode shows the way back.
    """
    if (count is not None and not 1 <= count <= 10**7) or seed < 0:
        raise TaskError(
            f"--count must be from 1 to ten million, not {count}, and --seed not negative."
        )
    if not 0 <= recovery <= 1:
        raise TaskError(f"--recovery is a share from 0 to 1, not {recovery}.")
    file, folder, inputs = Path(task), Path(out), storage.Inputs()
    content, origins, opened = open_task(file, twin, mechanisms)
    content = _with_ranges(content, xy_range, yaw_range)
    names = list(dict.fromkeys(cameras.split(",") if isinstance(cameras, str) else cameras))
    try:
        brief = brief_of(
            content, file.parent, opened, names, source_features, vary_looks, seed, recovery
        )
        generator = Generator(brief)
    except TaskError as error:
        raise TaskError(f"{file}: {error}") from error

    listed = len(content.layouts.listed) * len(content.recipes) * len(content.used)
    wanted = count or (None if listed else USUAL_COUNT)
    attach = partial(_attach, file, brief, generator)
    identity, read = identity_of(brief), tuple(inputs.files)
    with Recorder.open(folder, brief.schema, identity, attach, force, read) as recorder:
        if wanted and recorder.accepted > wanted:
            raise DatasetError(
                f"{folder} already has {recorder.accepted} episodes, and none is ever removed."
                " Raise --count, or choose another --out."
            )
        numbers = (
            range(recorder.attempted, listed) if listed else itertools.count(recorder.attempted)
        )
        if recorder.accepted != wanted and (not listed or recorder.attempted < listed):
            most = wanted and wanted - recorder.accepted
            with Pool(
                partial(Generator, brief), workers, cluster, most=most, ready=generator
            ) as pool:
                _record(recorder, pool.map(numbers), wanted, listed, progress)
        tally = Tally.of(recorder.attempts())
        warnings = cautions(tally, brief, generator.scene)
        if listed and tally.accepted < (count or 0):
            warnings.append(f"The listed layouts give only {listed:,} attempts. List more.")
        counts = tally.accepted, tally.attempted, tally.unreachable
        failures = dict(tally.failures.most_common())
        result = ExpandResult(folder, wanted, *counts, failures, tuple(warnings), tally)
        summary = {k: v for k, v in result.to_dict().items() if k not in ("out", "report")}
        looks = partial(looks_of, content, file.parent)
        page = render_expansion(tally, generator, looks, origins, warnings, result.complete)
        recorder.finish(
            {"report.html": page.encode(), "expand.json": json.dumps(summary, indent=2).encode()}
        )
    for warning in result.warnings:
        logger.warning("%s", warning)
    return result


def _record(
    recorder: Recorder, attempts: Iterable[Any], wanted: int | None, listed: int, progress: Progress
) -> None:
    fruitless = 0
    try:
        for attempt in attempts:
            recorder.commit(attempt)
            fruitless = 0 if attempt.outcome == "accepted" else fruitless + 1
            share = recorder.accepted / wanted if wanted else recorder.attempted / listed
            progress(f"{recorder.accepted} episodes of {recorder.attempted} tried", share)
            if recorder.accepted == wanted or (fruitless >= _PATIENCE and not listed):
                return
    except KeyboardInterrupt:
        logger.info("Stopped at %d episodes. The same command resumes.", recorder.accepted)
        raise


def _with_ranges(task: TaskSpec, xy_m: float | None, yaw_deg: float | None) -> TaskSpec:
    given = {k: limit for k, limit in (("xy_m", xy_m), ("yaw_deg", yaw_deg)) if limit is not None}
    if given and task.layouts.listed:
        raise TaskError("The task lists its layouts, so --xy-range and --yaw-range do not apply.")
    try:
        regions = {
            key: Region(**getattr(task.layouts, key).model_dump() | given)
            for key in ("object", "target")
        }
    except ValidationError as error:
        cause = (
            explain(error)
            .replace("xy_m", "--xy-range, in metres")
            .replace("yaw_deg", "--yaw-range")
        )
        raise TaskError(cause) from error
    return task.model_copy(update={"layouts": task.layouts.model_copy(update=regions)})


def _attach(file: Path, brief: Brief, generator: Generator, folder: Path) -> None:
    """Keep what the episodes were made from: the task as written and as used, and its sources."""
    shutil.copyfile(file, folder / "task.yaml")
    used = keep_sources(brief, folder)
    (folder / "task-as-used.yaml").write_bytes(dump_task(used, {}).encode())
    origins: dict[str, Episode | list[Path]] = {}
    for script, episode in zip(generator.scripts, brief.recording.episodes, strict=True):
        for unit in (unit for step in script.steps for unit in step.units):
            if unit.name not in origins:
                unit.save(folder)
                origins[unit.name] = unit.supplied.videos if unit.supplied else episode
    calibrations = [file.parent / path for path in brief.task.logs.options.get("calibration", ())]
    twin = folder / "twin/twin.json" if brief.twin.rig else None
    pin_sources(origins, calibrations, twin).write(folder)
