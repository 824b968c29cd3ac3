"""`cameras`: from a dataset's video to its cameras and the arm's true zeros."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.commands.cameras.report import render_cameras
from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import LogError, VideoError
from truetwin.logs.reading import LogOptions, Paths, open_logs, warn_or_refuse
from truetwin.logs.vetting import ONLY_FOR_A_FIT, vet
from truetwin.vision.calibration import find_rig
from truetwin.vision.camera import Camera, Rig
from truetwin.vision.store import write_rig

logger = logging.getLogger(__name__)

_REPORT = "report.html"


@dataclass(frozen=True, eq=False)
class CamerasResult:
    """The cameras and the zeros, and the folder that holds them and their report."""

    rig: Rig
    folder: Path | None

    @property
    def cameras(self) -> list[Camera]:
        """One for each camera and each run of episodes in which it was not moved."""
        return self.rig.cameras

    @property
    def zeros_rad(self) -> dict[str, float]:
        """By joint: true angle = reading + zero."""
        return self.rig.zeros_rad

    @property
    def determined(self) -> bool:
        """Whether any camera was found."""
        return bool(self.rig.latest())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        folder = self.folder
        return {
            "out": folder and str(folder),
            "report": folder and str(folder / _REPORT),
        } | self.rig.to_dict()


def cameras(
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    robot: str | os.PathLike[str] | None = None,
    options: LogOptions | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> CamerasResult:
    """Find each camera's pose, lens and delay, and the joints' zeros. It needs no commands."""
    folder = None if out is None else Path(out)
    output = folder and storage.Output(folder, "cameras", force, folder=True)
    progress("Reading the logs", 0.0)
    opened = vet(open_logs(logs, options, robot)).logs
    warn_or_refuse([finding for finding in opened.findings if finding.kind not in ONLY_FOR_A_FIT])
    source, episodes = opened.recording.source, opened.recording.episodes
    if not any(len(episode.footage) for episode in episodes):
        raise VideoError(
            f"{source} has no video. It needs a LeRobot dataset or DROID episodes with cameras."
        )
    if not opened.robot.has_geometry:
        raise LogError(f"{source} is of an unknown robot. Pass its MJCF or URDF file as --robot.")
    if output:
        output.check()
    fitted = find_rig(opened.robot, episodes, progress)
    if not fitted.was_filmed:
        raise VideoError(f"No video of {source} can be read. {fitted.read_errors[0]}")
    for cause in fitted.read_errors:
        logger.warning("%s", cause)
    if output:
        with output.publish() as draft:
            write_rig(fitted.rig, opened.robot.name, draft)
            page = render_cameras(fitted, opened.robot, opened.recording)
            (draft / _REPORT).write_text(page, encoding="utf-8")
    return CamerasResult(fitted.rig, folder)
