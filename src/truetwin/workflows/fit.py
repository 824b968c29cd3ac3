"""`fit`: from logs to a twin's folder."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from truetwin import storage
from truetwin.calibrate.fit import Calibration, calibrate
from truetwin.progress import Progress, silent
from truetwin.report.fit import render_fit
from truetwin.twin.scores import Validation
from truetwin.twin.store import REPORT, files_of_twin, write_twin
from truetwin.twin.twin import Twin
from truetwin.workflows.inspect import Inspection, examine
from truetwin.workflows.logs import LogOptions, Paths, open_logs, warn_or_refuse

MODEL_FREE = (
    "There is no model of this robot, so the twin is model-free: each joint is fitted on its own."
    " That gives up gravity sag that changes with the pose, coupling between joints, errors in mm"
    " and contacts, and its gains and torques are only right relative to each other. Pass --robot"
    " with an MJCF or URDF file to gain them."
)


@dataclass(frozen=True, eq=False)
class FitResult:
    """A twin, how good it is, and what it was made from."""

    twin: Twin
    validation: Validation
    logs: Inspection
    folder: Path | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "twin": self.folder and str(self.folder),
            "report": self.folder and str(self.folder / REPORT),
            "robot": self.logs.robot,
            "episodes": self.logs.episodes,
            "frames": self.logs.frames,
            "held_out": self.validation.model_dump(),
            "mechanisms": [
                {"name": effect.name, "joint": effect.joint, "parameters": dict(effect.values)}
                for effect in self.twin.effects
                if not effect.assumed
            ],
            "notes": list(self.twin.notes),
            "logs": self.logs.to_dict(),
        }


def fit(
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    robot: str | os.PathLike[str] | None = None,
    options: LogOptions | None = None,
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> FitResult:
    """Fit a twin to logs. With `out`, save it and its report in that folder."""
    folder = None if out is None else Path(out)
    if folder:
        storage.check_output(folder, force, files_of_twin, folder=True)
    calibration, inspection = fit_logs(logs, robot, options, seed, workers, progress)
    if folder:
        with storage.publish_folder(folder, force, files_of_twin) as draft:
            write_fit(calibration, draft)
    return FitResult(calibration.twin, calibration.validation, inspection, folder)


def fit_logs(
    logs: Paths,
    robot: str | os.PathLike[str] | None,
    options: LogOptions | None,
    seed: int,
    workers: int | None,
    progress: Progress,
) -> tuple[Calibration, Inspection]:
    """Read, check and fit, writing nothing."""
    progress("Reading the logs", 0.0)
    opened = open_logs(logs, options, robot)
    inspection, recording = examine(opened)
    warn_or_refuse(inspection.findings)
    notes = [
        f"The robot is {opened.robot.name}: {opened.robot_evidence}."
        if opened.robot.has_geometry
        else MODEL_FREE,
        *inspection.unit_notes,
    ]
    calibration = calibrate(opened.robot, recording, seed=seed, workers=workers, progress=progress)
    twin = replace(calibration.twin, notes=(*notes, *calibration.twin.notes))
    return replace(calibration, twin=twin), inspection


def write_fit(calibration: Calibration, folder: Path) -> None:
    """Write a twin and its report into a draft folder."""
    write_twin(calibration.twin, folder)
    (folder / REPORT).write_text(render_fit(calibration), encoding="utf-8")
