"""Which files hold an episode's footage. Nothing is decoded or fetched."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from truetwin.logs.footage import CameraFootage, DatasetFiles
from truetwin.logs.formats.decoding import read_video


class FootageFile(NamedTuple):
    """A file of a dataset, which need not be on this machine."""

    dataset: DatasetFiles
    name: str  # from the dataset's folder
    span_s: tuple[float, float] | None = None  # the episode's part of a video that holds several


@dataclass(frozen=True, eq=False)
class ListedFootage(CameraFootage):
    """Footage whose files a dataset's lists name. `locate` raises `VideoError` if they do not."""

    locate: Callable[[], list[FootageFile]] = field(repr=False, kw_only=True)


def files_of(footage: CameraFootage) -> list[FootageFile]:
    """Name the files that the frames are read from."""
    if isinstance(footage, ListedFootage):
        return footage.locate()
    if isinstance(read := footage.read, partial) and read.func is read_video:
        dataset, name = read.args[:2]
        return [FootageFile(dataset, name)]
    return []
