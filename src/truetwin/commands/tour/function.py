"""`tour`: run the whole path on a simulated arm, as a user would type it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.commands.reports.page import render
from truetwin.commands.tour.steps import STEPS, Json, Step
from truetwin.core import storage
from truetwin.core.extras import needing
from truetwin.core.progress import Progress, silent
from truetwin.errors import TaskError

_REPORT = "report.html"


@dataclass(frozen=True)
class TourResult:
    """Each of the `steps` has its `title`, its `command` and a sentence, `said`."""

    report: Path
    steps: list[dict[str, str]]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"report": str(self.report), "simulated": True, "steps": self.steps}


def tour(
    out: str | os.PathLike[str] = "truetwin-tour",
    *,
    force: bool = False,
    progress: Progress = silent,
) -> TourResult:
    """Go from a dataset with video to a graded policy. The folder gets each command's output."""
    with needing("imitate", "The tour", TaskError):
        import optax  # noqa: F401
    output, steps, shown = storage.Output(out, "tour", force, folder=True), [], []
    with output.publish() as draft:
        for k, step in enumerate(STEPS):
            progress(
                step.title, sum(own.work for own in STEPS[:k]) / sum(own.work for own in STEPS)
            )
            said = step.says(_run(step, draft))
            steps.append({"title": step.title, "command": f"truetwin {step.command}", "said": said})
            videos = sorted((draft / step.dataset).glob("videos/*/*/*.mp4")) if step.dataset else []
            films = [own.relative_to(draft).as_posix() for own in videos]
            shown.append(steps[-1] | {"report": step.report, "videos": films})
        (draft / _REPORT).write_text(render("tour/report.html", steps=shown), "utf-8")
    return TourResult(output.path / _REPORT, steps)


def _run(step: Step, folder: Path) -> Json:
    """A verdict of no, which exits with 1, is a result like any other."""
    command = [sys.executable, "-P", "-m", "truetwin", *step.command.split(), "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        raise TaskError(f"`truetwin {step.command}` failed: {done.stderr.strip()[-2000:]}")
    return dict(json.loads(done.stdout))
