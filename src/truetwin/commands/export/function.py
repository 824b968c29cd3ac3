"""`export`: a twin as a file for another simulator."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import TwinError
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.export import FORMATS
from truetwin.twin.export.native import left_out
from truetwin.twin.scores import Score
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin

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

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "out": str(self.file),
            "format": self.format,
            "left_out": list(self.left_out),
            "notes": list(self.notes),
            "twin_errors": self.twin_score and self.twin_score.model_dump(),
            "export_errors": self.export_score and self.export_score.model_dump(),
        }


def export(
    twin: Twin | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: str | None = None,
    mechanisms: MechanismFiles = (),
    force: bool = False,
) -> ExportResult:
    """Write the part of a twin that the format can express. Meshes go in a folder beside it."""
    file = Path(out)
    implied = _BY_SUFFIX.get(file.suffix.lower())
    to = to or implied or "mjcf"
    if to not in FORMATS:
        raise TwinError(f"Cannot export to {to!r}. Choose from {', '.join(FORMATS)}.")
    if implied not in (None, to):
        raise TwinError(f"{file} is named like {implied}, not {to}. Change --out or --to.")
    output = storage.Output(file, "export", force)
    twin = as_twin(twin, mechanisms)
    # With the suffix in its name, twin.xml and twin.urdf do not replace each other's meshes.
    folder = file.with_name(f"{file.name.replace('.', '_')}_assets")
    exported = FORMATS[to](twin, folder.name)

    with output.publish() as draft:
        draft.write_text(exported.text, encoding="utf-8")
        if exported.assets:
            with storage.Output(folder, "export assets", force, folder=True).publish() as assets:
                for name, data in exported.assets.items():
                    (assets / name).write_bytes(data)
    validation = twin.validation
    scores = (validation.after, validation.exported) if validation else (None, None)
    lacking = (*exported.also_left_out, *left_out(twin))
    return ExportResult(file, to, lacking, exported.notes, *scores)
