"""`compare`: what changed between two twins of one arm, or between two sets of its cameras."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from truetwin.commands.reports.findings import describe, spell_value
from truetwin.commands.reports.wording import name_of, spell, spell_amount
from truetwin.errors import TwinError
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.fitting.attribution import ParameterChange
from truetwin.twin.fitting.compare import MotionChange, differences
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig
from truetwin.vision.moves import CameraMove, rig_changes
from truetwin.vision.store import RIG_FILE, read_rig

_FIELDS = ("name", "joint", "parameter", "before", "after", "unit", "standard_errors", "share")


@dataclass(frozen=True, eq=False)
class Comparison:
    """How each joint's motion differs, and the changes behind those that clearly do."""

    motion: tuple[MotionChange, ...]
    changes: tuple[ParameterChange, ...]
    words: tuple[str, ...]  # one a change
    names: tuple[str, ...]  # of the joints in `motion`, as the later twin's log has them
    cameras: tuple[CameraMove, ...] = ()  # each that either has
    zeros: tuple[str, ...] = ()  # a sentence for each zero from video that has changed

    @property
    def changed(self) -> bool:
        """Whether any joint moves differently or any camera has moved, beyond the uncertainty."""
        moved = any(camera.changed for camera in self.cameras)
        return moved or bool(self.zeros) or any(joint.changed for joint in self.motion)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "changed": self.changed,
            "joints": [asdict(joint) for joint in self.motion],
            "changes": [
                {**{field: getattr(change, field) for field in _FIELDS}, "message": words}
                for change, words in zip(self.changes, self.words, strict=True)
            ],
            "cameras": [asdict(camera) for camera in self.cameras],
            "zeros": list(self.zeros),
        }


def compare(
    first: Twin | str | os.PathLike[str],
    second: Twin | str | os.PathLike[str],
    *,
    mechanisms: MechanismFiles = (),
    seed: int = 0,
) -> Comparison:
    """Find what differs between two twins beyond their uncertainty, such as a worn servo.

    Either may instead be a folder from `cameras`. Then only cameras and zeros are compared.
    """
    before, after = _opened(first, mechanisms), _opened(second, mechanisms)
    old, new = (side if isinstance(side, Rig) else side.rig for side in (before, after))
    cameras, zeros = rig_changes(old, new) if old and new else ((), ())
    if isinstance(before, Rig) or isinstance(after, Rig):
        if not (old and new):
            raise TwinError("One of the two is a twin without cameras. Fit it to logs with video.")
        return Comparison((), (), (), (), cameras, zeros)
    motion, changes = differences(before, after, seed)
    words = tuple(_words(change, before, after) for change in changes)
    names = tuple(name_of(joint.joint, after) for joint in motion)
    return Comparison(tuple(motion), tuple(changes), words, names, cameras, zeros)


def _opened(source: Twin | str | os.PathLike[str], mechanisms: MechanismFiles) -> Twin | Rig:
    if not isinstance(source, Twin):
        file = Path(source) if Path(source).name == RIG_FILE else Path(source) / RIG_FILE
        if file.is_file():
            return read_rig(file)
    return as_twin(source, mechanisms)


def _words(change: ParameterChange, before: Twin, after: Twin) -> str:
    if change.only_in is not None:
        label, twin = ("New", after) if change.appeared else ("Gone", before)
        look_alike = change.only_in.mechanism.look_alike
        doubt = f". It may also be {look_alike}" if look_alike else ""
        return f"{label}: {describe(change.only_in, twin)}{doubt}"
    key, values = change.parameter or "", (change.before or 0.0, change.after or 0.0)
    if change.name == "payload":
        size, way = (
            spell(abs(values[1] - values[0]), "kg"),
            "more" if values[1] > values[0] else "less",
        )
        return f"The arm: the payload at the tool is {size} {way}. It may also be a link's mass"
    (effect,) = (e for e in after.effects if (e.joint, e.name) == (change.joint, change.name))
    old, new = (
        spell_value(value, effect, key, after)
        if key in effect.values
        else spell_amount(value, change.unit, change.joint, after)
        for value in values
    )
    who = name_of(change.joint, after) if change.joint else "The arm"
    what = f"{change.name} {key}".replace("_", " ")
    for twin, side in ((before, "earlier"), (after, "later")):
        if effect.label(key.split(" over ")[0]) in twin.stopped:
            return f"{who}: {what} changed, but the {side} fit could not determine its size"
    if key == "gain over damping":
        return (
            f"{who}: servo gain changed by {values[1] / values[0] - 1:+.0%}, or else its damping"
            " and friction changed the other way together"
        )
    return f"{who}: {what} went from {old} to {new}"
