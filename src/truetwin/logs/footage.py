"""What one camera filmed of one episode, whatever format holds it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from truetwin.core import storage
from truetwin.core.arrays import Ints, Pixels
from truetwin.errors import VideoError, first_line

Frames = Iterator[tuple[int, Pixels]]
"""Each frame's number, and its RGB image of (height, width, 3)."""

_LFS_MARK = b"version https://git-lfs"  # how a pointer to a file that was not pulled begins


@dataclass(frozen=True, eq=False)
class CameraFootage:
    """Nothing is opened until frames are asked for."""

    camera: str  # as the user knows it: "front" for LeRobot's observation.images.front
    read: Callable[[Ints], Frames] = field(repr=False)
    """Given increasing frame numbers, yield each that exists with its RGB image. It raises
    `VideoError` if the video is absent, damaged or too large."""
    rows_a_frame: int = 1  # Frame k was taken with row k * rows_a_frame of the episode.


@dataclass(frozen=True)
class DatasetFiles:
    """A dataset's files, by their names from its folder."""

    root: Path  # absolute, since frames may be read much later, and by another process

    def shown(self, name: str) -> str:
        """Return what a message calls a file."""
        return str(self.root / name)

    def tables(self, part: str) -> list[str]:
        """Name the Parquet files in the folders of a part, such as meta/episodes."""
        found = sorted(self.root.glob(f"{part}/*/[!.]*.parquet"))
        return [file.relative_to(self.root).as_posix() for file in found]

    def file(self, name: str) -> Path:
        """Return a file that is there and has content, or raise `VideoError`."""
        file, shown = self.root / name, self.shown(name)
        # Links are followed: the Hub's cache and git-annex keep every file behind one.
        if ".." in Path(name).parts or not file.is_relative_to(self.root):
            raise VideoError(f"{shown} is outside the dataset.")
        try:
            if not file.is_file():
                self.fetch(file.relative_to(self.root).as_posix())
            storage.note_input(file)
            with file.open("rb") as stream:
                head = stream.read(len(_LFS_MARK))
        except (OSError, ValueError) as error:
            raise VideoError(f"{shown} cannot be read: {cause_of(error)}.") from error
        if not head:
            raise VideoError(f"{shown} is empty.")
        if head == _LFS_MARK:
            raise VideoError(f"{shown} is a Git LFS pointer; run `git lfs pull`.")
        return file

    def fetch(self, name: str) -> None:
        """Bring a file that is not in the folder. A plain folder has nowhere to get it from."""
        raise VideoError(f"{self.shown(name)} is missing.")


def cause_of(error: Exception) -> str:
    """Return a library's reason for a failure, to end a sentence with."""
    return str(getattr(error, "strerror", None) or first_line(error)).rstrip(".")
