"""Change several files of a dataset so that a crash leaves the change undone, or easy to complete.

New files are written under `truetwin/staging/`. Once they are on the disk, a plan lists them: from
then on the change is made, by whoever next finds the plan.
"""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.core.storage.sealed import SealedRecord
from truetwin.errors import DatasetError, OutputError
from truetwin.tasks.recorder.manifest import (
    JOURNAL,
    MANIFEST,
    MAX_BYTES,
    STAGING,
    DatasetManifest,
    InnerPath,
    names_under,
)

PLAN = f"{STAGING}/plan.json"
_DRAFTS = f"{STAGING}/new"


class _Plan(SealedRecord):
    move: list[InnerPath]
    remove: list[InnerPath]


class Transaction:
    """One change to the files that a manifest lists."""

    def __init__(self, folder: Path, manifest: DatasetManifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._names: list[str] = []

    def old(self, name: str) -> Path:
        """Return a recorded file. One that has changed is refused: its copy would look whole."""
        storage.check_digest(self._folder / name, self._manifest.files[name], DatasetError)
        return self._folder / name

    def new(self, name: str) -> Path:
        """Return where to write a file. Files are put in place in the order they were asked for."""
        self._names.append(name)
        disk.make_folder(self.draft(name).parent)
        return self.draft(name)

    def new_folder(self, name: str) -> Path:
        """Return an empty folder to fill. Its files are put in place last."""
        disk.make_folder(self.draft(name))
        return self.draft(name)

    def draft(self, name: str) -> Path:
        """Return where a new file is until the change is made."""
        return self._folder / _DRAFTS / name

    def commit(self, remove: Collection[str] = (), **changes: Any) -> DatasetManifest:
        """Make the change, and return the new manifest, which has these `changes` too."""
        names = list(dict.fromkeys([*self._names, *names_under(self._folder / _DRAFTS)]))
        for name in names:
            ours = name in self._manifest.files or name == JOURNAL
            if not ours and (self._folder / name).exists():
                raise OutputError(
                    f"{self._folder / name} is not truetwin's, and would be replaced. Move it."
                )
            disk.sync(self.draft(name))
        files = {
            name: digest for name, digest in self._manifest.files.items() if name not in remove
        }
        files |= {name: storage.file_digest(self.draft(name)) for name in names if name != JOURNAL}
        manifest = self._manifest.model_copy(
            update=changes | {"files": dict(sorted(files.items()))}
        )
        disk.write_from(self.new(MANIFEST), 0, manifest.sealed(indent=1))
        drafts = self._folder / _DRAFTS
        for path in (drafts, *filter(Path.is_dir, drafts.rglob("*"))):
            disk.sync(path)
        plan = _Plan(move=[*names, MANIFEST], remove=sorted(set(remove) - set(names)))
        disk.write(self._folder / PLAN, plan.sealed())
        complete(self._folder)
        return manifest


def complete(folder: Path) -> None:
    """Carry out the change that has a plan, or discard the one that has none."""
    if (file := folder / PLAN).exists():
        plan = _Plan.unseal(storage.read_bytes(file, MAX_BYTES, DatasetError))
        if plan is None:
            raise DatasetError(f"{file} is damaged, so {folder} cannot be resumed. Record anew.")
        for parent in {(folder / name).parent for name in (*plan.move, *plan.remove)}:
            if not parent.resolve().is_relative_to(folder.resolve()):
                raise DatasetError(
                    f"{parent} is a link out of {folder}. Put the folder itself there."
                )
        for name in plan.move:
            if (folder / _DRAFTS / name).exists():
                disk.move(folder / _DRAFTS / name, folder / name)
            elif (folder / name).exists():  # moved just before a crash
                disk.sync((folder / name).parent)
        _remove(folder, plan.remove)
        file.unlink()
        disk.sync(file.parent)
    if (folder / STAGING).exists():
        shutil.rmtree(folder / STAGING)


def _remove(folder: Path, names: Collection[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
    above = {folder / parent for name in names for parent in Path(name).parents}
    for path in filter(Path.is_dir, sorted(above, reverse=True)):
        if any(path.iterdir()):
            disk.sync(path)
        else:
            path.rmdir()
