"""`truetwin/manifest.json`: what a dataset was made from, and the digest of each of its files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.stream import Filing

HOME = "truetwin"
MANIFEST = f"{HOME}/manifest.json"
JOURNAL = f"{HOME}/journal.jsonl"
LINEAGE = HOME + "/lineage/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
ATTACHMENTS = f"{HOME}/attachments"
PENDING = f"{HOME}/pending"
STAGING = f"{HOME}/staging"
LOCK = f"{HOME}/lock"

VERSION = 1
MAX_BYTES = 64 * storage.MIB


class NewerFormatError(DatasetError):
    """A dataset may be whole, but this truetwin cannot tell."""


class DatasetManifest(disk.SealedRecord):
    """The dataset as of the last change to LeRobot's files. The journal may be ahead."""

    format: Literal["truetwin-dataset"] = "truetwin-dataset"
    version: int = VERSION
    identity: dict[str, str]
    layout: dict[str, str]  # the schema, in the same form as the identity
    filing: Filing
    finished: bool = False
    attempts: NonNegativeInt = 0
    episodes: NonNegativeInt = 0
    journal_bytes: NonNegativeInt = 0
    journal_sha256: str = storage.digest(b"")
    files: dict[disk.Name, str] = Field(default_factory=dict)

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
    if (manifest := disk.unseal(DatasetManifest, data)) and manifest.version == VERSION:
        return manifest
    if disk.is_sealed(data) and (version := json.loads(data).get("version")) != VERSION:
        raise NewerFormatError(
            f"{file} has format version {version}; this truetwin reads {VERSION}. Upgrade truetwin."
        )
    raise DatasetError(f"{file} has changed since it was recorded.")


def names_under(folder: Path, part: str = "") -> Iterator[str]:
    """Name everything but folders, in a dataset or in a part of it."""
    for path in sorted((folder / part).rglob("*")):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(folder).as_posix()
