"""`probe`: design the next motion to record."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.probe.units import output_channels, rest_of
from truetwin.commands.reports import preview_file as previews
from truetwin.commands.reports.preview import CAUTION, describe_check, render_preview
from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, silent
from truetwin.errors import TwinError
from truetwin.logs.formats.commands import write_commands
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.logs.identify import open_robot, so101_roles
from truetwin.logs.recording import Channel, Recording
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.probing.design import ProbePlanner, as_episode
from truetwin.twin.probing.ensemble import from_prior
from truetwin.twin.probing.limits import clear_rest, gentle_limits
from truetwin.twin.probing.margins import Margins
from truetwin.twin.probing.moves import Limits
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

MAX_SECONDS = 600.0

_DRAWS = 32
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
    table_height: float | None = None,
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
        raise TwinError(f"--seconds must be up to {MAX_SECONDS:g}, and --send-rate from 10 to 200.")
    path = None if out is None else Path(out)
    for_lerobot = path is not None and path.suffix.lower() != ".csv"
    output = path and previews.PreviewedOutput(path, force, folder=for_lerobot)
    fitted = None if twin is None else as_twin(twin, mechanisms)
    model = _robot(fitted, robot)
    channels = output_channels(model, fitted, for_lerobot, units, calibration)
    arm, doubt = (
        (fitted, fitted.ensemble(_DRAWS, seed)) if fitted else from_prior(model, _DRAWS, seed)
    )
    check = SafetyCheck(arm, table_height, max_speed, channels)
    limits = gentle_limits(check, max_speed, max_acceleration)
    start, rest_source = rest_of(rest, model, fitted, channels)
    if rest is None and (clear := clear_rest(check, start)) is not start:
        start, rest_source = clear, f"the nearest clear pose to {rest_source}"
    if hazard := check.of_commands(np.arange(2) / rate, np.array([start, start])):
        raise hazard.error("The rest pose")

    margins = Margins(arm.geometry, check.clearance) if check.clearance else None
    planner = ProbePlanner(check, doubt, _noise(arm, limits), limits, margins, start, rate)
    design = planner.design(seconds, seed, progress)
    episode = as_episode(design.command, rate)
    if hazard := check.of_commands(episode.time_s, episode.command):
        raise hazard.error("The probe")
    recording = Recording(model.joint_names, (episode,), channels)
    notes = _notes(recording, check, rest_source, path if for_lerobot else None)
    if output:
        _publish(output, recording, check, notes, rate)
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


def _noise(twin: Twin, limits: Limits) -> Floats:
    """Return the size of the errors that a fit will not explain."""
    noise = _LEAST_NOISE * np.where(twin.robot.slides, limits.high - limits.low + 1e-3, 1.0)
    if twin.validation:
        noise = np.maximum(noise, [error.mae for error in twin.validation.after.joints.values()])
    return noise


def _notes(
    recording: Recording, check: SafetyCheck, rest_source: str, dataset: Path | None
) -> tuple[str, ...]:
    first, robot = recording.in_log_units(recording.episodes[0].command[:1])[0], check.twin.robot
    pose = ", ".join(
        f"{c.name} {x:.3g} {c.unit}" for c, x in zip(recording.channels, first, strict=True)
    )
    notes = [
        CAUTION,
        f"It starts and ends in the rest pose ({rest_source}; --rest changes it): {pose}.",
        describe_check(check),
    ]
    if dataset and len(so101_roles(robot)) == 6:
        degrees = str(recording.channels[0].unit == "deg").lower()
        notes.append(
            "LeRobot plays it too: lerobot-replay --robot.type=so101_follower --robot.port=PORT"
            f" --robot.id=ID --robot.use_degrees={degrees} --dataset.repo_id=local/probe"
            f" --dataset.root={shlex.quote(str(dataset))} --dataset.episode=0"
        )
        notes.append(
            "lerobot-replay records nothing, and has no ramp. Put the arm in the rest pose first."
        )
    return tuple(notes)


def _publish(
    output: previews.PreviewedOutput,
    recording: Recording,
    check: SafetyCheck,
    notes: Sequence[str],
    rate: int,
) -> None:
    (episode,), robot = recording.episodes, check.twin.geometry
    curves = {"command": episode.command, "predicted": check.twin.predict([episode])[0]}
    page = render_preview("Probe", recording, robot, curves, check.table_m, notes)
    with output.publish(page) as draft:
        if output.path.suffix.lower() == ".csv":
            write_commands(draft, recording)
            return
        kind = "so101_follower" if len(so101_roles(robot)) == 6 else None
        features = {"action": Feature(tuple(channel.name for channel in recording.channels))}
        frames = [{"action": recording.as_commands(episode.command)}]
        units = {"action": [channel.unit for channel in recording.channels]}
        write_lerobot(
            draft, features, frames, fps=rate, task="Probe the arm", robot_type=kind, units=units
        )
