"""`cameras.json`: a rig by itself, as `truetwin cameras` leaves it."""

from pathlib import Path

from truetwin.core import storage
from truetwin.errors import VideoError
from truetwin.vision.camera import Rig

RIG_FILE = "cameras.json"

_FORMAT = storage.FileFormat("truetwin.cameras", 1, VideoError)
_MAX_BYTES = 64 * storage.MIB


class _StoredRig(storage.Record):
    format: str
    version: int
    robot: str
    rig: Rig


def write_rig(rig: Rig, robot: str, folder: Path) -> None:
    """Write a rig into a draft folder."""
    text = _StoredRig(**_FORMAT.head, robot=robot, rig=rig).model_dump_json(indent=2)
    (folder / RIG_FILE).write_text(text + "\n", encoding="utf-8")


def read_rig(file: Path) -> Rig:
    """Open a `cameras.json`."""
    content = _FORMAT.upgraded(storage.read_json(file, _MAX_BYTES, VideoError), file)
    return storage.validated(_StoredRig, content, file, VideoError).rig
