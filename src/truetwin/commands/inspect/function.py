"""`inspect`: what a log holds, and what is wrong with it."""

import math
import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from truetwin.errors import VideoError
from truetwin.logs.footage import CameraFootage
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.raw import Finding
from truetwin.logs.reading import LogOptions, Logs, NothingUsableError, Paths, open_logs
from truetwin.logs.recording import Channel, Recording
from truetwin.logs.tracking import Tracking
from truetwin.logs.vetting import vet

LEAST_MOTION_S = 2.0
LEAST_FRAMES = 20


@dataclass(frozen=True)
class JointReport:
    """One joint of a log. `tracking_error` is the RMS of command minus state, in `unit`."""

    name: str
    joint: str
    unit: str
    evidence: str
    range_ticks: int | None
    lag_s: float | None
    tracking_error: float | None


@dataclass(frozen=True)
class Inspection:
    """A description of some logs."""

    format: str
    robot: str | None  # None if there is no model of it
    robot_evidence: str
    episodes: int
    frames: int
    duration_s: float
    rate_hz: float | None
    joints: tuple[JointReport, ...]
    findings: tuple[Finding, ...]
    cameras: dict[str, str] = field(default_factory=dict)  # each one's size, or why it has none

    @property
    def fittable(self) -> bool:
        """Whether `fit` would accept the logs."""
        return not any(finding.fatal for finding in self.findings)

    @property
    def unit_notes(self) -> list[str]:
        """Each decision on a unit, with its evidence."""
        groups: dict[tuple[str, str], list[str]] = {}
        for joint in self.joints:
            groups.setdefault((joint.unit, joint.evidence), []).append(joint.name)
        return [
            f"{', '.join(names)}: read as {unit} ({why})." for (unit, why), names in groups.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {**asdict(self), "fittable": self.fittable}


def inspect(
    logs: Paths, *, robot: str | os.PathLike[str] | None = None, options: LogOptions | None = None
) -> Inspection:
    """Describe logs: their format, robot and units, how the joints track, and any faults."""
    try:
        inspection, opened = examine(open_logs(logs, options, robot, for_a_fit=True))
    except NothingUsableError as error:
        # A file without its footer is a diagnosis; an empty or foreign file is just bad input.
        if all(
            f.kind in ("damaged_episode", "damaged_file", "meta_mismatch") for f in error.findings
        ):
            raise
        findings = (*error.findings, Finding("no_episodes", "No episode is left.", fatal=True))
        return Inspection("unknown", None, "no episode is usable", 0, 0, 0.0, None, (), findings)
    paths = [logs] if isinstance(logs, str | os.PathLike) else logs
    is_local = not any(hub.is_address(os.fspath(path)) for path in paths)
    firsts = {own.camera: own for e in opened.recording.episodes[::-1] for own in e.footage}
    cameras = {name: _size(own) if is_local else "not fetched" for name, own in firsts.items()}
    return replace(inspection, cameras=cameras)


def examine(logs: Logs) -> tuple[Inspection, Logs]:
    """Return the description, and the logs as a fit may use them."""
    vetted = vet(logs)
    recording, robot, tracking = logs.recording, vetted.logs.robot, vetted.tracking
    usable, measured = vetted.logs.recording, vetted.sound
    # A model that is this far from the readings is not the arm's, and nothing has explained why.
    findings = [
        replace(f, fatal=True) if f.kind == "out_of_range" else f for f in vetted.logs.findings
    ]
    if measured.frames < LEAST_FRAMES or measured.duration_s < LEAST_MOTION_S:
        message = (
            f"{recording.source} is too short: {measured.frames} usable frames in"
            f" {measured.duration_s:.1f} s. A fit needs {LEAST_FRAMES} and {LEAST_MOTION_S:g} s,"
            " and does well from a minute."
        )
        findings.append(Finding("too_short", message, fatal=True))

    inspection = Inspection(
        format=", ".join(logs.formats),
        robot=robot.name if robot.has_geometry else None,
        robot_evidence=logs.robot_evidence,
        episodes=len(usable.episodes),
        frames=usable.frames,
        duration_s=usable.duration_s,
        rate_hz=_rate_hz(recording),
        joints=tuple(
            _report(channel, evidence, tracking[recording.joint_names.index(channel.joint)])
            for channel, evidence in zip(recording.channels, logs.unit_evidence, strict=True)
        ),
        findings=tuple(sorted(findings, key=lambda f: not f.fatal)),
    )
    return inspection, replace(vetted.logs, recording=measured)


def _size(footage: CameraFootage) -> str:
    """Open one frame. `verify` reads them all."""
    try:
        images = [image for _, image in footage.read(np.array([0]))]
    except VideoError as error:
        return str(error).rstrip(".")
    return f"{images[0].shape[1]} x {images[0].shape[0]}" if images else "no frames"


def _rate_hz(recording: Recording) -> float:
    some = recording.episodes[:: math.ceil(len(recording.episodes) / 100)]
    return float(1 / np.median(np.concatenate([np.diff(e.time_s[:10_000]) for e in some])))


def _report(channel: Channel, evidence: str, tracking: Tracking) -> JointReport:
    error = None if tracking.error_rms is None else tracking.error_rms / abs(channel.scale)
    return JointReport(
        channel.name,
        channel.joint,
        channel.unit,
        evidence,
        channel.range_ticks,
        tracking.lag_s,
        error,
    )
