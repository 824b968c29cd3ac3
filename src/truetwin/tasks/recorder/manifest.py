"""`truetwin/manifest.json`: what a dataset was made from, and the digest of each of its files."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt

from truetwin.core import storage
from truetwin.core.storage.sealed import SealedRecord, is_sealed
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.stream import Filing
from truetwin.tasks.recorder.sparse import Sparse

HOME = "truetwin"
MANIFEST = f"{HOME}/manifest.json"
JOURNAL = f"{HOME}/journal.jsonl"
LINEAGE = HOME + "/lineage/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
ATTACHMENTS = f"{HOME}/attachments"
PENDING = f"{HOME}/pending"
STAGING = f"{HOME}/staging"
LOCK = f"{HOME}/lock"

TASK_TEXT = "task text"  # its key in the layout

VERSION = 1
MAX_BYTES = 64 * storage.MIB  # half a million files


def _inside(name: str) -> str:
    if not name or ".." in PureWindowsPath(name).parts or PureWindowsPath(name).anchor:
        raise ValueError(f"{name!r} is not a path inside the dataset")
    return str(PurePosixPath(name))


InnerPath = Annotated[str, AfterValidator(_inside)]
"""A file's path from the dataset's folder, with forward slashes."""


class NewerFormatError(DatasetError):
    """A dataset may be whole, but this truetwin cannot tell."""


class DatasetManifest(Sparse, SealedRecord):
    """The dataset as of the last change to LeRobot's files. The journal may be ahead."""

    format: Literal["truetwin-dataset"] = "truetwin-dataset"
    version: int = VERSION
    identity: dict[str, str]
    layout: dict[str, str]  # the schema, in the same form as the identity
    filing: Filing
    own_checks: tuple[str, ...] | None = None  # that a user's loop requires; None for `expand`
    finished: bool = False
    attempts: NonNegativeInt = 0
    episodes: NonNegativeInt = 0
    journal_bytes: NonNegativeInt = 0
    journal_sha256: str = storage.digest(b"")
    files: dict[InnerPath, str] = Field(default_factory=dict)

    @property
    def task(self) -> str:
        """The text of the episodes that have none of their own."""
        return self.layout[TASK_TEXT]

    @property
    def extras(self) -> set[str]:
        """The files that `finish` added, such as the report."""
        return {name for name in self.files if "/" not in name}

    @property
    def bundles(self) -> set[str]:
        """The prototype bundles among the attachments."""
        start, end = f"{ATTACHMENTS}/", "/prototype.json"
        inside = (name.removeprefix(start) for name in self.files if name.startswith(start))
        return {name.removesuffix(end) for name in inside if name.endswith(end)}


def read_manifest(folder: Path) -> DatasetManifest:
    """Read a dataset's manifest, which vouches for itself."""
    file = folder / MANIFEST
    data = storage.read_bytes(file, MAX_BYTES, DatasetError)
    if is_sealed(data):
        version = storage.parse_json(data, file, DatasetError).get("version")
        storage.check_version(version, VERSION, file, NewerFormatError)
    if manifest := DatasetManifest.unseal(data):
        return manifest
    raise DatasetError(f"{file} has changed since it was recorded.")


def payload_name(episode: int) -> str:
    """Name the file in which an episode waits to enter LeRobot's files."""
    return f"{PENDING}/episode-{episode:06d}.npz"


def names_under(folder: Path, part: str = "") -> Iterator[str]:
    """Name everything but folders, in a dataset or in a part of it."""
    for path in sorted((folder / part).rglob("*")):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(folder).as_posix()
