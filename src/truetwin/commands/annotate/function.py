"""`annotate`: from demonstrations to a task that a person can check and edit."""

import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.annotate.report import render_annotation
from truetwin.core import storage
from truetwin.errors import OutputError, TaskError
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.reading import LogOptions, Paths
from truetwin.robots.grippers.gripper import Gripper
from truetwin.tasks.annotation.defaults import proposed_cameras, proposed_planning
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.proposal import annotate_all
from truetwin.tasks.briefing import read_demonstrations
from truetwin.tasks.task import SourceLogs, TaskSpec
from truetwin.tasks.task_file import dump_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

INSTRUCTION = "Pick up the object and place it on the target."

_INFERRED = (
    *("fps", "width_m", "frames", "held_width_m", "xy_m", "yaw_deg", "onto"),
    *("support_height_m", "table_height_m", "speed_limits", "acceleration_limits"),
)
_ASSUMED = (
    *("shape", "length_m", "height_m", "color", "friction", "density_kg_m3", "least_mass_kg"),
    *("fingertip_height_m", "position_m", "look_at_m", "fov_deg"),
)


@dataclass(frozen=True, eq=False)
class AnnotateResult:
    """What was proposed. `out` is the task file, and `plot` the page that shows it."""

    _task: TaskSpec = field(repr=False)
    out: Path
    plot: Path

    @property
    def sound(self) -> list[str]:
        """The episodes that will be expanded."""
        return [shown.episode for shown in self._task.used]

    @property
    def flagged(self) -> dict[str, tuple[str, ...]]:
        """The others, and why."""
        return {shown.episode: shown.flags for shown in self._task.demonstrations if not shown.use}

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        content = self._task.model_dump(mode="json", exclude_none=True)
        return {
            "out": str(self.out),
            "plot": str(self.plot),
            "episodes": len(self._task.demonstrations),
            "sound": len(self.sound),
            "flagged": {name: list(flags) for name, flags in self.flagged.items()},
            "objects": content["objects"],
            "demonstrations": content["demonstrations"],
        }


def annotate(
    logs: Paths,
    twin: Twin | str | os.PathLike[str],
    out: str | os.PathLike[str] = "task.yaml",
    *,
    table_height: float | None = None,
    instruction: str = INSTRUCTION,
    options: LogOptions | None = None,
    mechanisms: MechanismFiles = (),
    force: bool = False,
) -> AnnotateResult:
    """Find the picks and places in demonstrations, and write them as a task for `expand`.

    `table_height` is a measured height of the table in the model's frame, in metres.
    """
    if table_height is not None and not abs(table_height) <= 2:
        raise TaskError(f"--table-height is in metres, within ±2, not {table_height}.")
    if not 0 < len(instruction.strip()) <= 2000:
        raise TaskError("--instruction must have from 1 to 2,000 characters.")
    file = Path(out)
    if file.is_dir() or file.suffix.lower() not in (".yaml", ".yml"):
        raise OutputError(f"--out must be a file that ends in .yaml, not {file}.")
    plot = file.with_suffix(".html")
    task_output = storage.Output(file, "task", force)
    plot_output = storage.Output(plot, "task plot", force)

    opened, options = as_twin(twin, mechanisms), options or LogOptions()
    gripper = Gripper(opened.robot)
    recording = read_demonstrations(logs, opened, options)
    everything = [Seen(episode, gripper, opened.zeros) for episode in recording.episodes]
    objects, demonstrations = annotate_all(everything, table_height)
    sound = [seen for seen, shown in zip(everything, demonstrations, strict=True) if shown.use]
    given = {key: value for key, value in asdict(options).items() if value not in (None, (), [])}
    if options.calibration:
        given["calibration"] = [_from(file, path) for path in options.calibration]
    paths = [logs] if isinstance(logs, str | os.PathLike) else logs
    task = TaskSpec(
        instruction=instruction,
        fps=int(np.clip(round(1 / np.median([seen.period_s for seen in everything])), 5, 1000)),
        twin=None if isinstance(twin, Twin) else _from(file, twin),
        logs=SourceLogs(paths=tuple(_from(file, path) for path in paths), options=given),
        robot_geometry_sha256=gripper.digest,
        objects=objects,
        planning=proposed_planning(opened, sound or everything),
        cameras=proposed_cameras(gripper, demonstrations),
        demonstrations=tuple(demonstrations),
    )
    origins = dict.fromkeys(_INFERRED, "inferred") | dict.fromkeys(_ASSUMED, "assumed")
    if table_height is not None:
        origins |= dict.fromkeys(("support_height_m", "table_height_m"), "measured")
    with plot_output.publish() as page, task_output.publish() as draft:
        draft.write_bytes(dump_task(task, origins).encode())
        page.write_text(render_annotation(task, everything, table_height is None), encoding="utf-8")
    return AnnotateResult(task, file, plot)


def _from(task: Path, path: str | os.PathLike[str]) -> str:
    """Write a path from the task's folder, so that they can be moved together."""
    if hub.is_address(os.fspath(path)):
        return os.fspath(path)
    full, folder = Path(path).resolve(), task.resolve().parent
    ups = next(
        (k for k, up in enumerate([folder, *folder.parents]) if full.is_relative_to(up)), math.inf
    )
    shares_a_folder = ups < len(folder.parents) and ups <= 3
    return Path(os.path.relpath(full, folder) if shares_a_folder else full).as_posix()
