"""`export`: a twin as a file for another simulator, or a task as a simulator for LeRobot."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import TwinError
from truetwin.tasks.task_file import is_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.export import FORMATS
from truetwin.twin.export.draws import draws_files
from truetwin.twin.export.native import left_out
from truetwin.twin.scores import Score
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

LEROBOT = "lerobot"

_BY_SUFFIX = {".urdf": "urdf", ".py": "isaaclab", ".mjcf": "mjcf"}


@dataclass(frozen=True)
class ExportResult:
    """What was written, what it lacks, and what that costs on the fit's held-out motion."""

    file: Path
    format: str
    left_out: tuple[str, ...]
    notes: tuple[str, ...]
    twin_score: Score | None
    export_score: Score | None  # measured with the MJCF export, in plain MuJoCo
    draws: Path | None = None  # the table of arms to randomise over

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "out": str(self.file),
            "format": self.format,
            "left_out": list(self.left_out),
            "notes": list(self.notes),
            "draws": self.draws and str(self.draws),
            "twin_errors": self.twin_score and self.twin_score.model_dump(),
            "export_errors": self.export_score and self.export_score.model_dump(),
        }


def export(
    twin: Twin | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: str | None = None,
    cameras: Sequence[str] = (),
    mechanisms: MechanismFiles = (),
    force: bool = False,
) -> ExportResult:
    """Write the part of a twin that the format can express, with meshes and draws beside it.

    To "lerobot", pass a task in place of the twin, and a folder as `out`. It films the task's
    `cameras`; by default the dataset's, or all if that has none.
    """
    file, task = Path(out), None if isinstance(twin, Twin) else Path(twin)
    if task and not is_task(task):
        task = None
    implied = _BY_SUFFIX.get(file.suffix.lower())
    to = to or implied or (LEROBOT if task and file.suffix.lower() != ".xml" else "mjcf")
    if to not in (*FORMATS, LEROBOT):
        raise TwinError(f"Cannot export to {to!r}. Choose from {', '.join(FORMATS)}, {LEROBOT}.")
    if implied not in (None, to):
        raise TwinError(f"{file} is named like {implied}, not {to}. Change --out or --to.")
    if to == LEROBOT:
        return _to_lerobot(task, file, cameras, mechanisms, force)
    if task or cameras:
        raise TwinError(
            f"A task, and --cameras, are for --to {LEROBOT}. To {to}, export the twin's folder."
        )
    output = storage.Output(file, "export", force)
    twin = as_twin(twin, mechanisms)
    # With the suffix in its name, twin.xml and twin.urdf do not replace each other's meshes.
    stem = file.name.replace(".", "_")
    folder = file.with_name(f"{stem}_assets")
    exported = FORMATS[to](twin, folder.name)

    draws = draws_files(twin)
    beside = {folder: exported.assets, folder.with_name(f"{stem}_draws"): draws}
    folders = [
        (storage.Output(path, "export assets", force, folder=True), files)
        for path, files in beside.items()
        if files
    ]

    with output.publish() as draft:
        draft.write_text(exported.text, encoding="utf-8")
        for other, files in folders:
            with other.publish() as place:
                for name, data in files.items():
                    (place / name).write_bytes(data)
    validation = twin.validation
    own, exports = (validation.after, validation.exported) if validation else (None, None)
    lacking, table = (*exported.also_left_out, *left_out(twin)), [*beside][1] / "draws.csv"
    return ExportResult(file, to, lacking, exported.notes, own, exports, table if draws else None)


def _to_lerobot(
    task: Path | None, folder: Path, cameras: Sequence[str], mechanisms: MechanismFiles, force: bool
) -> ExportResult:
    from truetwin.commands.export.lerobot import write_environment  # It imports all of a task.
    from truetwin.tasks.environment.opening import open_as_dataset

    if task is None:
        raise TwinError(
            f"--to {LEROBOT} takes a task's file, and not a twin. `annotate` makes one."
        )
    output = storage.Output(folder, "LeRobot environment", force, folder=True)
    opened = open_as_dataset(task, None, mechanisms)
    files = [
        Path(own)
        for own in ([mechanisms] if isinstance(mechanisms, str | os.PathLike) else mechanisms)
    ]
    with output.publish() as draft:
        notes = write_environment(opened, cameras, files, draft)
    return ExportResult(folder, LEROBOT, (), tuple(notes), None, None)
