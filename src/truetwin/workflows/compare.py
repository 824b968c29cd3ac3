"""`compare`: what changed between two twins of one arm."""

import os
from dataclasses import asdict, dataclass
from typing import Any

from truetwin.calibrate.compare import Change, MotionChange, differences
from truetwin.report.findings import describe, spell
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin


@dataclass(frozen=True, eq=False)
class Comparison:
    """How each joint's motion differs, and the changes behind those that clearly do."""

    motion: tuple[MotionChange, ...]
    changes: tuple[Change, ...]
    words: tuple[str, ...]  # one a change

    @property
    def changed(self) -> bool:
        """Whether any joint moves differently, beyond the twins' uncertainty."""
        return any(joint.changed for joint in self.motion)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        fields = ("name", "joint", "parameter", "before", "after", "unit", "standard_errors")
        return {
            "changed": self.changed,
            "joints": [asdict(joint) for joint in self.motion],
            "changes": [
                {**{field: getattr(change, field) for field in fields}, "message": words}
                for change, words in zip(self.changes, self.words, strict=True)
            ],
        }


def compare(
    first: Twin | str | os.PathLike[str],
    second: Twin | str | os.PathLike[str],
    *,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
) -> Comparison:
    """Find what differs between two twins beyond their uncertainty, such as a worn servo."""
    before, after = as_twin(first, mechanisms), as_twin(second, mechanisms)
    motion, changes = differences(before, after, seed)
    return Comparison(
        tuple(motion), tuple(changes), tuple(_words(c, before, after) for c in changes)
    )


def _words(change: Change, before: Twin, after: Twin) -> str:
    if change.only_in is not None:
        label, twin = ("New", after) if change.appeared else ("Gone", before)
        return f"{label}: {describe(change.only_in, twin)}"
    old, new = (spell(value or 0.0, change.unit) for value in (change.before, change.after))
    what = f"{change.name} {change.parameter}".replace("_", " ")
    return f"{change.joint or 'The arm'}: {what} went from {old} to {new}"
