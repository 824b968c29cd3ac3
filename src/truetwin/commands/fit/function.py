"""`fit`: from logs to a twin's folder."""

import itertools
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.cameras.report import video_section
from truetwin.commands.fit.diagnosis import Diagnosis, diagnose
from truetwin.commands.fit.report import render_fit
from truetwin.commands.inspect.function import Inspection, examine
from truetwin.commands.reports.errors import verdict
from truetwin.commands.reports.findings import findings
from truetwin.core import storage
from truetwin.core.progress import Progress, portion, silent
from truetwin.errors import LogError, TwinError
from truetwin.logs.raw import Finding
from truetwin.logs.reading import LogOptions, Logs, Paths, open_logs, warn_or_refuse
from truetwin.logs.recording import Recording
from truetwin.twin.custom import MechanismFiles, load_mechanisms
from truetwin.twin.fitting.fit import Calibration, calibrate
from truetwin.twin.fitting.stalls import stalls
from truetwin.twin.fitting.start import fingerprint
from truetwin.twin.scores import HeldOutScores
from truetwin.twin.store import REPORT, as_twin, write_twin
from truetwin.twin.twin import Twin
from truetwin.vision.calibration import RigFit, find_rig

logger = logging.getLogger(__name__)

TWIN = "twin"  # the kind of output that `fit` and `demo` share
DEMO_LOGS = "logs"  # within the demo's folder, where fitting again must leave them

MODEL_FREE = (
    "There is no model of this robot, so the twin is model-free: each joint is fitted on its own."
    " That gives up gravity sag that changes with the pose, coupling between joints, errors in mm"
    " and contacts, and its gains and torques are only right relative to each other. Pass --robot"
    " with an MJCF or URDF file to gain them."
)


@dataclass(frozen=True, eq=False)
class FitResult:
    """A twin, how good it is, and what it was made from."""

    calibration: Calibration = field(repr=False)
    logs: Inspection
    folder: Path | None

    @property
    def twin(self) -> Twin:
        """The twin, fitted to all the logs."""
        return self.calibration.twin

    @property
    def validation(self) -> HeldOutScores:
        """Its errors on held-out motion."""
        return self.calibration.validation

    @property
    def findings(self) -> list[Diagnosis]:
        """What the model lacked: each cause once, the one that moves the gripper most first."""
        return diagnose(self.twin, self.calibration.costs)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        intervals = self.twin.intervals
        return {
            "twin": self.folder and str(self.folder),
            "report": self.folder and str(self.folder / REPORT),
            "robot": self.logs.robot,
            "episodes": self.logs.episodes,
            "frames": self.logs.frames,
            "verdict": verdict(self.validation),
            "held_out": self.validation.model_dump(),
            "findings": [finding.to_dict() for finding in self.findings],
            "mechanisms": [finding.to_dict() for finding in findings(self.twin)],
            "unexplained": [stretch.model_dump() for stretch in self.twin.unexplained],
            "parameters": [
                {
                    "name": effect.label(key),
                    "value": effect.values[key],
                    "unit": unit,
                    **asdict(intervals[effect.label(key)]),
                }
                for effect in self.twin.effects
                for key, unit in effect.units(self.twin.robot).items()
                if effect.is_measured
            ],
            "groups": [
                asdict(group.tuning) | {"episodes": list(group.episodes)}
                for group in self.twin.groups
            ],
            "video": self.twin.rig and self.twin.rig.to_dict(),
            "notes": list(self.twin.notes),
            "logs": self.logs.to_dict(),
        }


def fit(
    logs: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    start: Twin | str | os.PathLike[str] | None = None,
    robot: str | os.PathLike[str] | None = None,
    options: LogOptions | None = None,
    search: bool = True,
    video: bool = True,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> FitResult:
    """Fit a twin to logs. With `out`, save it and its report in that folder.

    With `video`, any that the logs have gives the twin its cameras and its true zeros. `start` is
    an earlier twin of the arm, which spares most of the work if the logs still hold its episodes.
    """
    if start is not None and robot is not None:
        raise TwinError("--from takes the earlier twin's robot. Leave out --robot, or --from.")
    folder = None if out is None else Path(out)
    if folder and isinstance(start, str | os.PathLike):
        _check_apart(Path(start), folder)
    output = folder and storage.Output(folder, TWIN, force, folder=True, leaves=DEMO_LOGS)
    extra = load_mechanisms(mechanisms)
    progress("Reading the logs", 0.0)
    earlier = None if start is None else as_twin(start, mechanisms)
    opened = (
        _open_for(earlier, logs, options)
        if earlier
        else open_logs(logs, options, robot, for_a_fit=True)
    )
    inspection, opened = examine(opened)
    # The fit may have more to say of a stop, and then says it alone.
    stops = [f for f in inspection.findings if f.kind == "joint_stop" and not f.fatal]
    warn_or_refuse([finding for finding in inspection.findings if finding not in stops])
    if output:
        output.check()
    notes = [
        f"The robot is {opened.robot.name}: {opened.robot_evidence}."
        if opened.robot.has_geometry
        else MODEL_FREE,
        *inspection.unit_notes,
    ]
    filmed = None
    if video and any(len(episode.footage) for episode in opened.recording.episodes):
        filmed, progress = (
            _filmed(opened, notes, portion(progress, 0.0, 0.3)),
            portion(progress, 0.3, 1.0),
        )
    calibration = calibrate(
        opened.robot,
        opened.recording,
        start=earlier,
        rig=filmed.rig if filmed else earlier.rig if earlier else None,
        search=search,
        extra=extra,
        seed=seed,
        workers=workers,
        progress=progress,
    )
    warn_or_refuse(_unexplained(stops, calibration, opened.recording))
    twin = replace(calibration.twin, notes=(*notes, *calibration.twin.notes))
    if earlier and {(c.joint, c.unit) for c in earlier.channels} - {
        (c.joint, c.unit) for c in twin.channels
    }:
        twin = replace(twin, channels=earlier.channels)  # The first log has other units.
    result = FitResult(replace(calibration, twin=twin), inspection, folder)
    if output:
        with output.publish() as draft:
            section = video_section(filmed, opened.robot, opened.recording) if filmed else None
            write_fit(result.calibration, draft, section)
    return result


def _check_apart(start: Path, out: Path) -> None:
    if out.resolve() in (start.resolve(), start.resolve().parent if start.is_file() else None):
        raise TwinError(f"--from reads {start}, so it cannot be replaced. Choose another --out.")


def _open_for(earlier: Twin, logs: Paths, options: LogOptions | None) -> Logs:
    """Read logs as the twin's own. Those of another robot's type must be ones that it knows."""
    opened = open_logs(
        logs, options, earlier.robot, earlier.channels, limits=earlier.limits, for_a_fit=True
    )
    known = {episode.fingerprint for episode in earlier.fitted_episodes}
    strange = [finding for finding in opened.findings if finding.kind == "robot_type"]
    if strange and known.isdisjoint(map(fingerprint, opened.recording.episodes)):
        raise LogError(f"{strange[0].message} If not, leave out --from, and pass --robot.")
    return replace(opened, robot_evidence="it is the earlier twin's")


def _filmed(logs: Logs, notes: list[str], progress: Progress) -> RigFit | None:
    """Find the cameras, or else add a note that says why there are none."""
    if not logs.robot.has_geometry:
        notes.append("The twin has no cameras, since finding them needs a model of the robot.")
        return None
    filmed = find_rig(logs.robot, logs.recording.episodes, progress)
    for cause in filmed.read_errors:
        logger.warning("%s", cause)
    if not filmed.was_filmed:
        notes.append("The twin has no cameras, since the logs' video is absent or damaged.")
        return None
    return filmed


def _unexplained(
    stops: Sequence[Finding], calibration: Calibration, recording: Recording
) -> list[Finding]:
    """Return the stops that the fit reports neither as a mechanism nor as a held object."""
    twin = calibration.twin
    held = np.vstack(stalls(recording.episodes, twin.robot)).sum(axis=0)
    told = {e.joint for c in calibration.costs for e in c.effects if e.mechanism.fills("stops")}
    told |= set(itertools.compress(twin.joint_names, held))
    names = {channel.name for channel in recording.channels if channel.joint in told}
    return [stop for stop in stops if stop.joint not in names]


def write_fit(calibration: Calibration, folder: Path, video: dict[str, Any] | None = None) -> None:
    """Write a twin and its report into a draft folder."""
    write_twin(calibration.twin, folder)
    (folder / REPORT).write_text(render_fit(calibration, video), encoding="utf-8")
