"""Decide what a folder is for: a new dataset, one to resume, one to replace, or not ours."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.errors import DatasetError, OutputError
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.stream import Filing, start_dataset
from truetwin.tasks.recorder.advice import Advice
from truetwin.tasks.recorder.journal import Journal
from truetwin.tasks.recorder.manifest import (
    ATTACHMENTS,
    HOME,
    JOURNAL,
    LOCK,
    MANIFEST,
    PENDING,
    STAGING,
    TASK_TEXT,
    DatasetManifest,
    names_under,
    read_manifest,
)
from truetwin.tasks.recorder.transaction import PLAN, Transaction, complete

FILING = Filing()
"""For new datasets. Each keeps the one it was started with."""


def new_manifest(
    schema: Schema, identity: Mapping[str, str], own_checks: Sequence[str] | None
) -> DatasetManifest:
    """Describe a dataset of no episodes."""
    return DatasetManifest(
        identity=dict(sorted(identity.items())),
        layout=_layout(schema),
        filing=FILING,
        own_checks=None if own_checks is None else tuple(sorted(set(own_checks))),
    )


def locked(folder: Path, advice: Advice) -> AbstractContextManager[None]:
    """Be the only writer of a folder that is new, or ours."""
    _refuse_foreign(folder, advice)  # before the lock, which is a file
    disk.make_folder(folder / HOME)
    busy = f"Another process is recording into {folder}. Wait for it, or choose {advice.elsewhere}."
    return disk.locked(folder / LOCK, DatasetError(busy))


def prepare(
    folder: Path,
    schema: Schema,
    fresh: DatasetManifest,
    attachments: Callable[[Path], None],
    force: bool,
    inputs: Collection[Path],
    advice: Advice,
) -> None:
    """Leave in a locked folder a sound dataset that began as `fresh`."""
    complete(folder)
    old = fresh
    if (folder / MANIFEST).exists():
        old = _our_manifest(folder, advice)
        if old.own_checks is not None and fresh.own_checks is None:
            raise DatasetError(
                f"{folder} was recorded by a DatasetRecorder, and its episodes may not be made"
                f" again, so it is {advice.kept}. Choose {advice.elsewhere}."
            )
        obstacle = _difference(folder, old, fresh) or _damage(folder, old)
        if not obstacle:
            return
        storage.spare_inputs((folder / name for name in old.files), inputs)
        if not force:
            raise DatasetError(f"{obstacle} {advice.start_over}")
    change = Transaction(folder, old)
    start_dataset(change, schema)
    change.new(JOURNAL).touch()
    attachments(change.new_folder(ATTACHMENTS))
    change.commit([*old.files, *names_under(folder, PENDING)], **dict(fresh))


def _refuse_foreign(folder: Path, advice: Advice) -> None:
    if not folder.exists() or (folder / PLAN).exists() or (folder / MANIFEST).exists():
        return
    if folder.is_dir():
        # Only what a run leaves that died before it had made the dataset. A new file system has
        # lost+found.
        entries = [*folder.glob("*"), *folder.glob(f"{HOME}/*")]
        leftovers = {folder / name for name in (HOME, LOCK, STAGING, "lost+found")}
        if leftovers.issuperset(entries) or (folder / MANIFEST).exists():
            return
    raise OutputError(
        f"{folder} exists, and has no {MANIFEST} to show that truetwin recorded it, so it is"
        f" {advice.kept}. Choose {advice.elsewhere}."
    )


def _our_manifest(folder: Path, advice: Advice) -> DatasetManifest:
    """Read the manifest, unless replacing the files it lists could lose the user's work."""
    kept = f"{folder} is {advice.kept}. Choose {advice.elsewhere}."
    try:
        manifest = read_manifest(folder)
    except DatasetError as error:
        raise DatasetError(f"{error} {kept}") from error
    changed = [INFO] if storage.fault(folder / INFO, manifest.files.get(INFO, "")) else []
    tables = (*names_under(folder, "data"), *names_under(folder, "meta/episodes"))
    changed += [name for name in tables if name.endswith(".parquet") and name not in manifest.files]
    if changed := [name for name in changed if (folder / name).exists()]:
        raise DatasetError(
            f"{folder / changed[0]} is not as truetwin left it, as when LeRobot has recorded into"
            f" a dataset. {kept}"
        )
    for name, sha256 in manifest.files.items():
        # Damage cannot be told from an edit.
        if (file := folder / name).exists() and (fault := storage.fault(file, sha256)):
            raise DatasetError(
                f"{file} {fault}, and may hold your edits, so it is {advice.kept}. Restore it,"
                f" move it away, or choose {advice.elsewhere}."
            )
    return manifest


def _layout(schema: Schema) -> dict[str, str]:
    return {
        "frame rate": str(schema.fps),
        "robot type": str(schema.robot_type),
        TASK_TEXT: schema.task,
        "set of features": storage.digest(json.dumps(schema.features()).encode()),
    }


def _difference(folder: Path, old: DatasetManifest, new: DatasetManifest) -> str | None:
    if old.own_checks is None and new.own_checks is not None:
        return f"{folder} was recorded by `expand`, under rules of its own."
    checks = [{"set of required checks": ", ".join(m.own_checks or ["none"])} for m in (old, new)]
    for was, now in ((old.identity, new.identity), (old.layout, new.layout), checks):
        if keys := [key for key in was | now if was.get(key) != now.get(key)]:
            values = (
                "set of " * (key == "cameras")
                + key
                + _change(was.get(key, "none"), now.get(key, "none"))
                for key in keys
            )
            return f"{folder} was recorded with another {' and '.join(values)}."
    return None


def _change(was: str, now: str) -> str:
    """Show both values, unless one is long, as a digest is."""
    return f" ({was}, now {now})" if max(len(was), len(now)) <= 40 else ""


def _damage(folder: Path, manifest: DatasetManifest) -> str | None:
    for name in sorted(manifest.files.keys() - manifest.extras):  # `finish` writes those again
        if not (folder / name).exists():
            return f"{folder / name} is missing."
    try:
        journal = Journal(folder, manifest)
    except DatasetError as error:
        return str(error)
    for name, sha256 in journal.payloads.items():
        if fault := storage.fault(folder / name, sha256):
            return f"{folder / name} {fault}."
    return None
