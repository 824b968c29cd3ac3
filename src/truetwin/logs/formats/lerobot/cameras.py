"""A LeRobot dataset's footage: videos, or images that its data files hold or name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from truetwin.core import storage
from truetwin.core.arrays import Ints, Pixels
from truetwin.errors import LogError, VideoError
from truetwin.logs.footage import CameraFootage, DatasetFiles, Frames, cause_of
from truetwin.logs.formats.decoding import RowStretch, decode_image, read_video
from truetwin.logs.formats.lerobot.arrow_columns import (
    MAX_VALUES,
    UnreadableFileError,
    as_matrix,
    read_columns,
)
from truetwin.logs.formats.lerobot.layout import (
    INFO,
    EpisodeRow,
    FeatureEntry,
    Info,
    VideoIndex,
    VideoSpan,
)
from truetwin.logs.formats.lerobot.listing import MAX_ROW_VALUES
from truetwin.logs.formats.locating import FootageFile, ListedFootage

_PREFIX = re.compile(r"^observation\.images?\.(?=.)")  # of a key, and no part of a camera's name
_LISTS = "meta/episodes"  # where v3.0 says which video holds each episode
_MAX_IMAGE_BYTES = 512 * storage.MIB  # the largest frame, uncompressed at 16 bits with alpha
_IMAGES_AT_ONCE = 16  # A row group may be a whole file, so it is read in pieces.


class Cameras:
    """The cameras of one dataset, shared by all its episodes."""

    def __init__(self, files: DatasetFiles, info: Info) -> None:
        self._files, self._info = files, info
        self._lists: dict[str, pa.Table] = {}  # the tables of episodes that were read so far
        entries = {key: info.feature(key) for key in info.features}
        keys = [key for key, entry in entries.items() if _is_camera(key, entry)]
        names = [_PREFIX.sub("", key) for key in keys]
        uses = Counter(names)
        self._cameras = [
            (name if uses[name] == 1 else key, key, entries[key].dtype == "video")
            for name, key in zip(names, keys, strict=True)
        ]

    def __len__(self) -> int:
        return len(self._cameras)

    def __getstate__(self) -> dict[str, Any]:
        """Keep an episode small on its way to a worker."""
        return vars(self) | {"_lists": {}}

    def footage(self, episode: int, rows: int, data: Sequence[Path]) -> tuple[CameraFootage, ...]:
        """Return the footage of an episode whose `rows` are in the files `data`."""
        return tuple(
            ListedFootage(
                name,
                partial(self._video, key, episode, rows),
                locate=partial(self._video_file, key, episode, rows),
            )
            if is_video
            else ListedFootage(
                name,
                partial(self._images, key, episode, data),
                locate=partial(self._data_files, data),
            )
            for name, key, is_video in self._cameras
        )

    def _video(self, key: str, episode: int, rows: int, numbers: Ints) -> Frames:
        if not len(numbers):
            return
        (span, is_whole_file), fps = self._span(key, episode, rows), self._info.fps
        frames = round((span.stop_s - span.start_s) * fps)
        stretch = RowStretch(span.start_s, frames, fps, is_whole_file=is_whole_file)
        yield from read_video(self._files, span.file, stretch, numbers)

    def _video_file(self, key: str, episode: int, rows: int) -> list[FootageFile]:
        span, is_whole_file = self._span(key, episode, rows)
        span_s = None if is_whole_file else (span.start_s, span.stop_s)
        return [FootageFile(self._files, span.file, span_s)]

    def _data_files(self, data: Sequence[Path]) -> list[FootageFile]:
        names = (file.relative_to(self._files.root).as_posix() for file in data)
        return [FootageFile(self._files, name) for name in names]

    def _span(self, key: str, episode: int, rows: int) -> tuple[VideoSpan, bool]:
        """Say where an episode's video lies, and whether that is a whole file."""
        info, row = self._info, EpisodeRow(episode_index=episode, length=rows)
        # A description without a version still shows its layout in its template.
        if "{file_index" in (info.video_path or ""):
            row.videos[key] = self._listed(key, episode)
        with self._blaming(INFO):
            if not info.fps:
                raise ValueError("fps is not a positive number")
            return info.video_span(row, key), not row.videos

    def _listed(self, key: str, episode: int) -> VideoIndex:
        """Find an episode's row of v3.0. A damaged table costs only the episodes that it lists."""
        failure = VideoError(f"{self._files.shown(_LISTS)} does not list episode {episode}.")
        for name in self._lists_in_order():
            try:
                with self._blaming(name):
                    if name not in self._lists:
                        file = self._files.file(name)
                        self._lists[name] = read_columns(file, EpisodeRow.needed, MAX_ROW_VALUES)
                    table = self._lists[name]
                    for place in np.flatnonzero(table["episode_index"].to_numpy() == episode):
                        row = table.slice(place, 1).to_pylist()[0]
                        video = VideoIndex.from_columns(row, f"videos/{key}")
                        if not 0 <= video.from_timestamp < video.to_timestamp < 2**31:
                            raise ValueError(f"episode {episode} has no stretch of video")
                        return video
            except VideoError as error:
                failure = error
        raise failure

    def _lists_in_order(self) -> Iterator[str]:
        """Name the tables at hand first, since naming the others may take a request to the Hub."""
        known = list(self._lists)
        yield from known
        yield from (name for name in self._files.tables(_LISTS) if name not in known)

    def _images(self, key: str, episode: int, data: Sequence[Path], numbers: Ints) -> Frames:
        wanted, first = np.unique(numbers).astype(int), 0
        for file in data if len(wanted) else ():
            name = file.relative_to(self._files.root).as_posix()
            with self._blaming(name):
                rows = _rows_of(self._files.file(name), episode)
                here = wanted[(wanted >= first) & (wanted < first + len(rows))]
                cells = _cells(file, key, rows[here - first])
                for number, cell in zip(here.tolist(), cells, strict=True):
                    shown = f"Frame {number} of {key} in {self._files.shown(name)}"
                    yield number, self._image(cell, shown)
            first += len(rows)

    def _image(self, cell: object, shown: str) -> Pixels:
        """Decode an image that is given by its bytes, its path, or a record of both."""
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, str):
            file, shown = self._files.file(cell), self._files.shown(cell)
            cell = storage.read_bytes(file, _MAX_IMAGE_BYTES, VideoError)
        if not isinstance(cell, bytes):
            raise VideoError(f"{shown} is neither an image nor the path of one.")
        return decode_image(cell, shown)

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        shown = self._files.shown(name)
        try:
            yield
        except UnreadableFileError as error:
            raise VideoError(str(error).replace(str(self._files.root / name), shown)) from error
        except LogError as error:
            raise VideoError(f"{shown} has too many rows.") from error
        except ValidationError as error:
            raise VideoError(f"{shown} is wrong at {storage.explain(error)}") from error
        except KeyError as error:
            raise VideoError(f"{shown} has no column {error}.") from error
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            raise VideoError(f"{shown} is damaged: {cause_of(error)}.") from error


class EpisodeFootage(Sequence[CameraFootage]):
    """One episode's footage, made when first used. For all at once, it would slow reading."""

    __slots__ = ("_cameras", "_data", "_episode", "_made", "_rows")

    def __init__(self, cameras: Cameras, episode: int, rows: int, data: Sequence[Path]) -> None:
        self._cameras, self._episode, self._rows, self._data = cameras, episode, rows, data
        self._made: tuple[CameraFootage, ...] = ()

    def __len__(self) -> int:
        return len(self._cameras)

    @overload
    def __getitem__(self, index: int) -> CameraFootage: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[CameraFootage]: ...
    def __getitem__(self, index: int | slice) -> CameraFootage | Sequence[CameraFootage]:
        self._made = self._made or self._cameras.footage(self._episode, self._rows, self._data)
        return self._made[index]

    def __repr__(self) -> str:
        return repr(tuple(self))


def _is_camera(key: str, entry: FeatureEntry) -> bool:
    """Depth maps are told by their flag or, since most recorders set none, by their name."""
    about = entry.video_info | entry.info
    words = set(re.findall("[a-z]+", key.lower()))
    is_flagged = about.get("is_depth_map") or about.get("video.is_depth_map")
    is_depth = is_flagged or (words & {"depth", "depths"} and not words & {"rgb", "color"})
    return entry.dtype in ("video", "image") and not is_depth


def _rows_of(file: Path, episode: int) -> Ints:
    """Return an episode's rows in a data file. One without the column holds a single episode."""
    table = read_columns(file, lambda names: list({"episode_index"} & set(names)), MAX_VALUES)
    if not table.num_columns:
        return np.arange(pq.read_metadata(file).num_rows)
    return np.flatnonzero(as_matrix(table["episode_index"]) == episode)


def _cells(file: Path, key: str, rows: Ints) -> Iterator[object]:
    """Yield a column's values in increasing rows, reading only the row groups that have some."""
    with pq.ParquetFile(file, pre_buffer=False, buffer_size=storage.MIB) as parquet:
        if key not in parquet.schema_arrow.names:
            raise KeyError(key)
        stop = 0
        for group in range(parquet.num_row_groups):
            start, stop = stop, stop + parquet.metadata.row_group(group).num_rows
            if not len(here := rows[(rows >= start) & (rows < stop)]):
                continue
            for batch in parquet.iter_batches(_IMAGES_AT_ONCE, [group], [key], use_threads=False):
                for row in here[(here >= start) & (here < start + len(batch))].tolist():
                    yield batch[key][row - start].as_py()
                if (start := start + len(batch)) > here[-1]:
                    break
