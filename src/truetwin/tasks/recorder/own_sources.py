"""What a user's episodes were made from: files to keep, bundles to keep, and files to pin."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, StrictBytes

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.footage import cause_of
from truetwin.tasks.prototypes.bundles import load_prototype
from truetwin.tasks.recorder.provenance import Provenance, pin_sources
from truetwin.tasks.recorder.sources import BUNDLE_MANIFEST, attach_bundle, events_of, manifest_of

FILES, SOURCES = "files", "sources"  # among the attachments


def _plain(name: str) -> str:
    if name.strip(". ") == "" or not name.isprintable() or set(name) & set("/\\:"):
        raise ValueError(f"{name!r} cannot be the name of a file")
    return name


_Name = Annotated[str, AfterValidator(_plain)]


class SourceBundle(storage.Record):
    """A prototype bundle, and what it was cut from."""

    folder: Path
    videos: tuple[Path, ...] = ()
    evidence: Path | None = None
    recording: Path | None = None


def _as_fields(given: Any) -> Any:
    return given if isinstance(given, Mapping) else {"folder": given}


class OwnSources(storage.Record):
    """The arguments of `DatasetRecorder` that tie a dataset to its origin."""

    identity: dict[str, str | int | float]
    required_checks: tuple[str, ...]
    attachments: dict[_Name, StrictBytes | Path]
    bundles: dict[_Name, Annotated[SourceBundle, BeforeValidator(_as_fields)]]
    calibrations: tuple[Path, ...]

    def events(self) -> dict[str, Sequence[int]]:
        """Load each bundle, and return the samples that a trace of it must fall on."""
        return {name: events_of(load_prototype(own.folder)) for name, own in self.bundles.items()}

    def pinned(self) -> Provenance:
        """Hash the videos and calibrations."""
        videos = {f"{SOURCES}/{name}": own.videos for name, own in self.bundles.items()}
        return pin_sources(videos, self.calibrations)

    def fingerprint(self, provenance: Provenance, dataset: Path) -> dict[str, str]:
        """Name all that must be the same to resume. Where the files lie does not matter."""
        for given in self.attachments.values():
            if isinstance(given, Path) and dataset.resolve().is_relative_to(given.resolve()):
                raise DatasetError(f"{given} cannot be attached, since the dataset lies within it.")
        parts = {f"attachment {name}": _digest(content) for name, content in self._files()}
        for name, own in self.bundles.items():
            parts[f"bundle {name}"] = _digest(manifest_of(own.folder))
            if own.evidence:
                parts[f"evidence of {name}"] = _digest(own.evidence)
        pins = {f"video of {k.partition('/')[2]}": own for k, own in provenance.videos.items()}
        for what, own_pins in (pins | {"calibration": provenance.calibrations}).items():
            if own_pins:
                parts[what] = storage.digest(repr(sorted(str(p.sha256) for p in own_pins)).encode())
        named = {key: str(value) for key, value in self.identity.items()}
        if taken := named.keys() & parts.keys():
            raise DatasetError(f"The recorder itself sets identity[{min(taken)!r}]. Leave it out.")
        return named | parts

    def attach(self, provenance: Provenance, folder: Path) -> None:
        """Fill a new dataset's attachments."""
        for name, content in self._files():
            (file := folder / FILES / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                file.write_bytes(content)
            else:
                shutil.copyfile(content, file)
        for name, own in self.bundles.items():
            attach_bundle(own.folder, folder / SOURCES / name, own.evidence, own.recording)
        if provenance != Provenance():
            provenance.write(folder)

    def _files(self) -> Iterator[tuple[str, bytes | Path]]:
        for name, given in self.attachments.items():
            found: dict[str, bytes | Path] = {name: given}
            if isinstance(given, Path) and given.is_dir():
                files = filter(Path.is_file, sorted(given.rglob("*")))
                found = {f"{name}/{file.relative_to(given).as_posix()}": file for file in files}
            if bundled := [inner for inner in found if Path(inner).name == BUNDLE_MANIFEST]:
                raise DatasetError(
                    f"The attachment {bundled[0]} is of a bundle. Give it in bundles."
                )
            if unfit := [inner for inner in found if not inner.isprintable() or "\\" in inner]:
                raise DatasetError(f"The attachment {unfit[0]!r} cannot be stored. Rename it.")
            yield from found.items()


def _digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return storage.digest(content)
    try:
        if not content.is_file():
            raise DatasetError(f"{content} is not a file to attach. Correct its path.")
        return storage.file_digest(content)
    except OSError as error:
        raise DatasetError(f"Cannot read {content}: {cause_of(error)}.") from error
