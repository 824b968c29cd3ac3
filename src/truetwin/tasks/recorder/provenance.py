"""`provenance.json`: digests of the videos and calibrations that a dataset does not itself hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Literal

from pydantic import Field, NonNegativeInt

from truetwin.core import storage
from truetwin.errors import DatasetError, VideoError
from truetwin.logs.footage import CameraFootage, cause_of
from truetwin.logs.formats.locating import files_of
from truetwin.logs.recording import Episode
from truetwin.tasks.prototypes.checks import Sha256
from truetwin.tasks.recorder.manifest import ATTACHMENTS, MAX_BYTES, NewerFormatError
from truetwin.tasks.recorder.sparse import Sparse

PROVENANCE = "provenance.json"

_FORMAT = storage.FileFormat("truetwin.provenance", 1, NewerFormatError)

PinKind = Literal["video", "calibration", "twin_cameras", "droid_evidence", "droid_recording"]


class Pin(Sparse, storage.Record):
    """A file by its content. One that was not on the machine has only its name."""

    kind: PinKind
    name: str  # from the folder of its dataset, or else bare; never a path of the machine
    sha256: Sha256 | None = None
    bytes: NonNegativeInt | None = None
    camera: str | None = None
    span_s: tuple[float, float] | None = None  # the source's part of a video that holds several


class Provenance(storage.Record):
    """What a dataset's episodes go back to."""

    format: str = _FORMAT.name
    version: int = _FORMAT.version
    calibrations: tuple[Pin, ...] = ()  # of every episode
    videos: dict[str, tuple[Pin, ...]] = Field(default_factory=dict)  # by bundle

    def write(self, attachments: Path) -> None:
        """Store it among a new dataset's attachments."""
        (attachments / PROVENANCE).write_bytes(self.model_dump_json(indent=1).encode() + b"\n")


def pin_sources(
    origins: Mapping[str, Episode | Sequence[Path]],
    calibrations: Iterable[Path] = (),
    twin: Path | None = None,
) -> Provenance:
    """Hash each file once. A file that is named must be there; an episode's videos need not be.

    Args:
        origins: By each bundle's name among the attachments: the demonstration that it was cut
            from, or the files of that one's videos.
        twin: The attached `twin/twin.json`, if it holds a calibration of cameras.
    """
    pins = _Pins()
    shared = [pins.of_file("calibration", file, file.name) for file in calibrations]
    if twin:
        name = f"{ATTACHMENTS}/{twin.parent.name}/{twin.name}"
        shared.append(pins.of_file("twin_cameras", twin, name))
    videos = {
        bundle: tuple(pin for footage in origin.footage for pin in pins.of_footage(footage))
        if isinstance(origin, Episode)
        else tuple(pins.of_file("video", file, file.name) for file in origin)
        for bundle, origin in sorted(origins.items())
    }
    return Provenance(calibrations=tuple(shared), videos={k: v for k, v in videos.items() if v})


def read_provenance(file: Path) -> Provenance:
    """Read a `provenance.json`."""
    content = _FORMAT.upgraded(storage.read_json(file, MAX_BYTES, DatasetError), file)
    return storage.validated(Provenance, content, file, DatasetError)


class _Pins:
    """One video may hold every demonstration, and takes seconds to hash."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[str, int]] = {}

    def of_file(self, kind: PinKind, file: Path, name: str) -> Pin:
        storage.note_input(file)
        try:
            if not file.is_file():
                raise DatasetError(f"The {kind} {file} is not a file. Correct its path.")
            if (real := file.resolve()) not in self._known:
                self._known[real] = storage.file_digest(real), real.stat().st_size
        except OSError as error:
            raise DatasetError(f"Cannot read {file}: {cause_of(error)}.") from error
        sha256, size = self._known[real]
        return Pin(kind=kind, name=printable(name), sha256=sha256, bytes=size)

    def of_footage(self, footage: CameraFootage) -> Iterator[Pin]:
        with suppress(VideoError):  # Episodes are made without video, so its faults stop nothing.
            for dataset, name, span_s in files_of(footage):
                shown = PurePath(name).name if PurePath(name).anchor else name
                pin = Pin(kind="video", name=printable(shown))
                with suppress(VideoError, DatasetError, OSError):
                    if (dataset.root / name).is_file():  # or `file` would download it
                        pin = self.of_file("video", dataset.file(name), shown)
                yield pin.model_copy(update={"camera": footage.camera, "span_s": span_s})


def printable(name: str) -> str:
    """Return a file's name as JSON can hold it, whatever bytes the system gave it."""
    return name.encode(errors="replace").decode()
