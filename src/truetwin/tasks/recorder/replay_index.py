"""The replay index: every attempt of a verified dataset, and where its evidence is."""

import json
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import OutputError
from truetwin.logs.formats.lerobot.layout import DATA, VIDEO
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.tasks.recorder.journal import Entry, Journal
from truetwin.tasks.recorder.lineage import read_lineage
from truetwin.tasks.recorder.manifest import (
    ATTACHMENTS,
    JOURNAL,
    LINEAGE,
    MANIFEST,
    DatasetManifest,
    read_manifest,
)
from truetwin.tasks.recorder.provenance import PROVENANCE, Pin, Provenance, read_provenance
from truetwin.tasks.recorder.sources import EVIDENCE, RECORDING, read_recording


def check_index_path(path: Path, folder: Path) -> None:
    """Refuse a place where the index cannot be written. Call it before the work."""
    if path.exists() or path.is_symlink():
        raise OutputError(f"{path} exists, and an index is never replaced. Choose another --index.")
    if path.resolve().is_relative_to(folder.resolve()):
        raise OutputError(
            f"{path} would be a stray file in {folder}. Choose an --index outside it."
        )
    storage.Output(path)


def write_index(folder: Path, path: Path) -> None:
    """Write the index as read-only JSON, one attempt a line."""
    manifest, schema = read_manifest(folder), Schema.of_dataset(folder, "")
    sources = _sources(folder, manifest)
    head = json.dumps(_head(folder, manifest), indent=1).removesuffix("\n}")
    with (
        storage.Output(path).publish() as draft,
        draft.open("w", encoding="ascii", newline="\n") as file,
    ):
        file.write(head + ',\n "attempts": [')
        for entry in Journal(folder, manifest):
            row = entry.model_dump() | _evidence(entry, manifest, schema, sources)
            file.write(("," if entry.number else "") + "\n  " + json.dumps(row))
        file.write("\n ]\n}\n")
    path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))


def _sources(folder: Path, manifest: DatasetManifest) -> Iterator[dict[str, Any]]:
    """Yield the bundles of each episode's calls, and the pins of what those were made from."""
    name = f"{ATTACHMENTS}/{PROVENANCE}"
    provenance = read_provenance(folder / name) if name in manifest.files else Provenance()
    pins = {
        bundle: [*provenance.videos.get(bundle, ()), *_droid_pins(folder, manifest, bundle)]
        for bundle in manifest.bundles
    }
    for first in range(0, manifest.episodes, manifest.filing.episodes_per_file):
        for row in read_lineage(folder / manifest.filing.file(LINEAGE, first)):
            bundles = [call["source"] for call in row["calls"]]
            own = dict.fromkeys(pin for bundle in bundles for pin in pins[bundle])
            yield {
                "sources": [f"{ATTACHMENTS}/{bundle}" for bundle in bundles],
                "pins": [pin.model_dump() for pin in (*own, *provenance.calibrations)],
            }


def _droid_pins(folder: Path, manifest: DatasetManifest, bundle: str) -> Iterator[Pin]:
    if (name := f"{ATTACHMENTS}/{bundle}/{EVIDENCE}") in manifest.files:
        size = (folder / name).stat().st_size
        yield Pin(kind="droid_evidence", name=name, sha256=manifest.files[name], bytes=size)
        yield read_recording(folder / ATTACHMENTS / bundle / RECORDING)


def _head(folder: Path, manifest: DatasetManifest) -> dict[str, Any]:
    unlisted = {name: storage.file_digest(folder / name) for name in (MANIFEST, JOURNAL)}
    return {
        "format": "truetwin-replay-index",
        "version": 1,
        "dataset": str(folder.resolve()),
        "identity": manifest.identity,
        "episodes": manifest.episodes,
        "files": unlisted | manifest.files,
    }


def _evidence(
    entry: Entry, manifest: DatasetManifest, schema: Schema, sources: Iterator[dict[str, Any]]
) -> dict[str, Any]:
    if entry.receipt is None:
        return {"episode": None}
    filing, episode = manifest.filing, entry.receipt.episode
    return {
        "episode": episode,
        "task": entry.receipt.task or manifest.task,
        "data": filing.file(DATA, episode),
        "videos": {key: filing.file(VIDEO, episode, key) for key in schema.cameras},
        "lineage": filing.file(LINEAGE, episode),
        **next(sources),
    }
