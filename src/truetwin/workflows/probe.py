"""`probe`: design the next motion to record."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.arrays import Floats
from truetwin.calibrate.probe.design import Planner, as_episode
from truetwin.calibrate.probe.ensemble import from_prior
from truetwin.calibrate.probe.moves import Limits
from truetwin.calibrate.probe.safety import clearance_for, safe_limits
from truetwin.errors import TwinError
from truetwin.formats.commands import write_commands
from truetwin.formats.lerobot_writer import Feature, write_lerobot
from truetwin.logs.ranges import calibrated_ranges
from truetwin.logs.recording import Channel, Recording
from truetwin.progress import Progress, silent
from truetwin.report.preview import render_preview
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin
from truetwin.workflows import previews
from truetwin.workflows.identify import open_robot, so101_roles
from truetwin.workflows.probe_units import output_channels, rest_of

MAX_SECONDS = 600.0

_DRAWS = 32
_NOTABLE_OVERLAP_M = 0.002
_LEAST_NOISE = 1e-3  # of the travel: about a hobby servo's encoder step


@dataclass(frozen=True, eq=False)
class ProbeResult:
    """A motion to play on the arm. `command` is (frames, joints), in SI and the robot's order."""

    command: Floats
    rate_hz: int
    channels: tuple[Channel, ...]
    limits: Limits
    information_nats: float
    notes: tuple[str, ...]
    out: Path | None
    preview: Path | None
    top_speeds: str  # in words

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "out": self.out and str(self.out),
            "preview": self.preview and str(self.preview),
            "frames": len(self.command),
            "rate_hz": self.rate_hz,
            "joints": [{"name": channel.name, "unit": channel.unit} for channel in self.channels],
            "limits_si": {key: row.tolist() for key, row in vars(self.limits).items()},
            "information_nats": self.information_nats,
            "notes": list(self.notes),
        }


def probe(
    twin: Twin | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    seconds: float = 30.0,
    robot: str | os.PathLike[str] | None = None,
    rest: str | Sequence[float] | None = None,
    table_height: float = 0.0,
    max_speed: float | None = None,
    max_acceleration: float | None = None,
    rate: int = 30,
    units: str | None = None,
    calibration: str | os.PathLike[str] | None = None,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> ProbeResult:
    """Design the motion that should teach the most, from a twin's belief or else from the prior.

    `out` becomes a CSV file if it ends in .csv, and a LeRobot dataset otherwise.
    """
    if not (0 < seconds <= MAX_SECONDS and 10 <= rate <= 200):
        raise TwinError(f"--seconds must be up to {MAX_SECONDS:g}, and --rate from 10 to 200.")
    path = None if out is None else Path(out)
    for_lerobot = path is not None and path.suffix.lower() != ".csv"
    output = path and previews.PreviewedOutput(path, force, folder=for_lerobot)
    fitted = None if twin is None else as_twin(twin, mechanisms)
    model = _robot(fitted, robot)
    channels = output_channels(model, fitted, for_lerobot, units, calibration)
    start, rest_source = rest_of(rest, model, fitted, channels)
    limits = safe_limits(
        model,
        fitted,
        calibrated_ranges(model.joint_names, channels, model.arm_joints),
        max_speed,
        max_acceleration,
    )

    planner = _planner(fitted, model, limits, table_height, start, rate, seed)
    design = planner.design(seconds, seed, progress)
    recording = Recording(model.joint_names, (as_episode(design.command, rate),), channels)
    notes = _notes(recording, model, rest_source, table_height, path if for_lerobot else None)
    notes = (*notes[:3], *_exceptions(planner), *notes[3:])
    if output:
        (predicted,) = planner.twin.predict(recording.episodes)
        _publish(output, recording, model, predicted, table_height, notes, rate)
    preview = path and previews.preview_of(path)
    kinds = (("rad/s", ~model.slides), ("m/s", model.slides))
    speeds = " and ".join(f"{limits.speed[of].max():.2g} {unit}" for unit, of in kinds if of.any())
    return ProbeResult(
        design.command,
        rate,
        channels,
        limits,
        design.information_nats,
        notes,
        path,
        preview,
        speeds,
    )


def _robot(twin: Twin | None, name: str | os.PathLike[str] | None) -> Robot:
    if twin and name:
        raise TwinError("A twin has its own robot. Pass a twin or --robot, not both.")
    if twin:
        return twin.robot
    robot = open_robot(os.fspath(name or "so101"))
    return driving(robot, robot.joint_names)


def _planner(
    twin: Twin | None,
    robot: Robot,
    limits: Limits,
    table_m: float,
    rest: Floats,
    rate: int,
    seed: int,
) -> Planner:
    clearance = clearance_for(robot, table_m, rest)
    noise = _LEAST_NOISE * np.where(robot.slides, limits.high - limits.low + 1e-3, 1.0)
    if twin is None:
        poses = np.random.default_rng(seed).uniform(limits.low, limits.high, (60, len(rest)))
        twin, doubt = from_prior(robot, poses, _DRAWS, seed)
    else:
        doubt = twin.ensemble(_DRAWS, seed)
        if twin.validation:
            noise = np.maximum(
                noise, [error.mae for error in twin.validation.after.joints.values()]
            )
    return Planner(twin, doubt, noise, limits, clearance, rest, rate)


def _notes(
    recording: Recording, robot: Robot, rest_source: str, table_m: float, dataset: Path | None
) -> tuple[str, ...]:
    first = recording.in_log_units(recording.episodes[0].command[:1])[0]
    pose = ", ".join(
        f"{c.name} {x:.3g} {c.unit}" for c, x in zip(recording.channels, first, strict=True)
    )
    notes = [
        "This will move real hardware. Watch the preview first, and keep the power within reach.",
        f"Put the arm in the rest pose first ({rest_source}; --rest changes it): {pose}.",
        f"It keeps clear of itself and of a table {100 * table_m:g} cm above the base plane."
        " It knows of no camera, cable or other object, and takes any joint that it does not move"
        " to stand at zero."
        if robot.has_geometry
        else "There is no model of this arm, so collisions are NOT checked. Each joint only stays"
        " within what its logs covered.",
    ]
    if len(robot.tool_sites) > 1:
        notes.append("The distance between the arms is assumed. Check that they cannot meet.")
    if dataset and len(so101_roles(robot)) == 6:
        degrees = str(recording.channels[0].unit == "deg").lower()
        notes.append(
            "Play it with: lerobot-replay --robot.type=so101_follower --robot.port=PORT"
            f" --robot.id=ID --robot.use_degrees={degrees} --dataset.repo_id=local/probe"
            f" --dataset.root={shlex.quote(str(dataset))} --dataset.episode=0"
        )
        notes.append(
            "lerobot-replay records nothing. docs/probe.md shows how to play and record it."
        )
    return tuple(notes)


def _exceptions(planner: Planner) -> list[str]:
    """Say where the promise of clearance does not hold."""
    if planner.clearance is None:
        return []
    overlaps = [
        f"{first} is {-1000 * distance:.0f} mm inside {second}"
        for (first, second), distance in planner.clearance.distances(planner.rest).items()
        if distance < -_NOTABLE_OVERLAP_M
    ]
    note = (
        f"The rest pose itself is not clear in the model: {'; '.join(overlaps)}. The ramps from"
        " and to it go no deeper. If the real arm is clear there, its zeros or --table-height"
        " differ from the model's by that much."
    )
    return [note] if overlaps else []


def _publish(
    output: previews.PreviewedOutput,
    recording: Recording,
    robot: Robot,
    predicted: Floats,
    table_m: float,
    notes: Sequence[str],
    rate: int,
) -> None:
    (episode,) = recording.episodes
    curves = {"command": episode.command, "predicted": predicted}
    page = render_preview("Probe", recording, robot, curves, table_m, notes)
    with output.publish(page) as draft:
        if output.path.suffix.lower() == ".csv":
            write_commands(draft, recording)
            return
        kind = "so101_follower" if len(so101_roles(robot)) == 6 else None
        features = {"action": Feature(tuple(channel.name for channel in recording.channels))}
        frames = [{"action": recording.as_commands(episode.command)}]
        write_lerobot(draft, features, frames, fps=rate, task="Probe the arm", robot_type=kind)
