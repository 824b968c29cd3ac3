"""Grow a LeRobot v3.0 dataset. Its last files are written anew, longer; none is ever left open.

The bytes depend on the episodes alone, not on the batches in which they were added.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot import tables
from truetwin.logs.formats.lerobot.layout import (
    DATA,
    EPISODES,
    INFO,
    MAX_META_BYTES,
    STATS,
    TASKS,
    VIDEO,
    FileIndex,
    VideoIndex,
    read_info,
)
from truetwin.logs.formats.lerobot.listing import task_rows
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.stats import Statistics, pooled, statistics_of
from truetwin.logs.formats.lerobot.video import join_videos

_ROWS_PER_GROUP = 500  # bounds the memory that rewriting a table takes


@dataclass(frozen=True)
class Filing:
    """Which files hold an episode. Their bounded size bounds the cost of adding to them."""

    episodes_per_file: int = 100
    # Many, because LeRobot's merge misnumbers the rows of a dataset that has several such files.
    rows_per_file: int = 5000

    def __post_init__(self) -> None:
        if not 0 < self.episodes_per_file <= self.rows_per_file:
            raise ValueError("A file must hold an episode.")
        if self.rows_per_file % self.episodes_per_file:
            raise ValueError("A file of rows must end where a file of data does.")

    def file(self, template: str, episode: int, camera: str = "") -> str:
        """Name the file of data, or of a camera's video, that holds an episode."""
        return FileIndex.numbered(episode // self.episodes_per_file).path(template, camera)

    def listing(self, episode: int) -> FileIndex:
        """Say which file of `meta/episodes` lists an episode."""
        return FileIndex.numbered(episode // self.rows_per_file)


class Files(Protocol):
    """Where a growing dataset's files are read from, and their successors written to."""

    def old(self, name: str) -> Path:
        """Return a file as it is."""

    def new(self, name: str) -> Path:
        """Return where to write a file. Put in place in this order, the dataset always loads."""


@dataclass(frozen=True)
class NewEpisode:
    """An episode to add. Its videos are fetched one at a time, to keep memory flat."""

    vectors: tables.Columns
    image_statistics: Mapping[str, Statistics]
    video: Callable[[str], bytes]
    task: str


def start_dataset(files: Files, schema: Schema) -> None:
    """Write a dataset of no episodes."""
    tables.write_json(files.new(INFO), tables.info_document(schema, 0, 0, 1))
    tables.write_parquet(files.new(TASKS), [tables.task_table([schema.task])])


def append_episodes(
    files: Files, schema: Schema, filing: Filing, episodes: Sequence[NewEpisode]
) -> None:
    """Add episodes, all of which must belong in one file."""
    info = read_info(files.old(INFO))
    first, frames = info.total_episodes, info.total_frames
    data_file, earlier = divmod(first, filing.episodes_per_file)
    assert earlier + len(episodes) <= filing.episodes_per_file
    data = filing.file(DATA, first)
    parts = list(read_episodes(files.old(data))) if earlier else []
    overall = storage.read_json(files.old(STATS), MAX_META_BYTES, DatasetError) if first else {}
    # An empty dataset lists the schema's text, which its episodes may never use.
    tasks = read_tasks(files.old(TASKS)) if first else {}

    rows = []
    rows_file = filing.listing(first)
    offset = sum(map(tables.frame_count, parts))
    for number, episode in enumerate(episodes, first):
        task = tasks.setdefault(episode.task, len(tasks))
        parts.append(tables.with_bookkeeping(episode.vectors, number, frames, schema.fps, task))
        length = tables.frame_count(episode.vectors)
        added = statistics_of(parts[-1]) | dict(episode.image_statistics)
        overall = {key: pooled(overall[key], added[key]) for key in added} if overall else added
        start_s, stop_s = offset / schema.fps, (offset + length) / schema.fps
        video = VideoIndex.numbered(data_file, from_timestamp=start_s, to_timestamp=stop_s)
        row = tables.episode_row(parts[-1], data_file, dict.fromkeys(schema.cameras, video))
        rows.append(row.columns(episode.task, added, rows_file))
        frames, offset = frames + length, offset + length

    tables.write_parquet(files.new(TASKS), [tables.task_table(list(tasks))])
    for camera in schema.cameras:
        name = filing.file(VIDEO, first, camera)
        kept: list[Path | bytes] = [files.old(name)] if earlier else []
        videos = (episode.video(camera) for episode in episodes)
        join_videos(chain(kept, videos), schema.fps, files.new(name))
    # Hardly any float repeats, so dictionaries would only cost time.
    tables.write_parquet(files.new(data), map(tables.frame_table, parts), use_dictionary=False)
    is_continued = first % filing.rows_per_file > 0
    extend_table(files, rows_file.path(EPISODES), pa.Table.from_pylist(rows), is_continued)
    tables.write_json(files.new(STATS), overall)
    document = tables.info_document(schema, first + len(rows), frames, len(tasks))
    tables.write_json(files.new(INFO), document)


def write_dataset(folder: Path, schema: Schema, episodes: Sequence[NewEpisode]) -> None:
    """Fill an empty folder at once."""
    files = _InPlace(folder)
    start_dataset(files, schema)
    append_episodes(files, schema, Filing(len(episodes), len(episodes)), episodes)


@dataclass(frozen=True)
class _InPlace:
    folder: Path

    def old(self, name: str) -> Path:
        return self.folder / name

    def new(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name


def read_tasks(file: Path) -> dict[str, int]:
    """Return the `task_index` of each text, in a table that was written here."""
    return {row["task"]: row["task_index"] for row in task_rows(file)}


def read_episodes(file: Path, start: int = 0) -> Iterator[tables.Columns]:
    """Yield the episodes of a data file that was written here, from its `start`-th on."""
    return map(tables.columns_of, row_groups(file, start))


def row_groups(file: Path, start: int = 0) -> Iterator[pa.Table]:
    """Yield a Parquet file in pieces. Without threads, each of which would keep its own memory."""
    with pq.ParquetFile(file, pre_buffer=False) as parquet:
        for group in range(start, parquet.num_row_groups):
            yield parquet.read_row_group(group, use_threads=False)


def extend_table(files: Files, name: str, table: pa.Table, exists: bool) -> None:
    """Write a Parquet file anew, with more rows."""
    old = (part.cast(table.schema) for part in row_groups(files.old(name))) if exists else ()
    tables.write_parquet(files.new(name), _regrouped(chain(old, [table])), use_dictionary=False)


def _regrouped(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    rest = None
    for part in parts:
        rest = pa.concat_tables([rest, part]).combine_chunks() if rest else part
        while len(rest) >= _ROWS_PER_GROUP:
            yield rest[:_ROWS_PER_GROUP]
            rest = rest[_ROWS_PER_GROUP:]
    if rest:
        yield rest
