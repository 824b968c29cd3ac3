"""Read a LeRobot dataset's lists of episodes and tasks, and blame a fault on its file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from truetwin.core import storage
from truetwin.errors import DatasetError, LogError, TruetwinError, first_line
from truetwin.logs.formats.lerobot.arrow_columns import UnreadableFileError, read_columns
from truetwin.logs.formats.lerobot.layout import (
    EPISODES,
    TASKS,
    V2_EPISODES,
    V2_TASKS,
    EpisodeRow,
    FileIndex,
    Info,
)
from truetwin.logs.raw import MAX_EPISODES

_MAX_LINES_BYTES = 256 * storage.MIB  # over 2 kB for each of the most episodes
MAX_ROW_VALUES = 100 * MAX_EPISODES  # An episode has about 8 columns, and 4 more a camera.


@dataclass(frozen=True)
class DatasetProblem:
    """Something wrong with one file of a dataset."""

    file: str  # from the dataset's folder
    message: str  # a sentence that names the file


class FileProblemError(Exception):
    """A problem that ends the check of its file."""

    def __init__(self, problem: DatasetProblem) -> None:
        super().__init__(problem.message)
        self.problem = problem


@contextmanager
def examining(folder: Path, name: str) -> Iterator[Path]:
    """Yield a file, and blame it for what goes wrong. A `ValueError` says the cause."""
    file = folder / name
    try:
        if not file.is_file():
            raise DatasetError(f"{file} is missing.")
        yield file
    except (UnreadableFileError, TruetwinError) as error:
        raise FileProblemError(DatasetProblem(name, str(error))) from error
    except (pa.ArrowException, OSError, RecursionError, OverflowError) as error:
        cause = f"cannot be read: {first_line(error)}"
        raise FileProblemError(DatasetProblem(name, f"{file} {cause}")) from error
    except ValidationError as error:
        cause = f"is wrong at {storage.explain(error)}"
        raise FileProblemError(DatasetProblem(name, f"{file} {cause}")) from error
    except (ValueError, TypeError, LookupError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise FileProblemError(DatasetProblem(name, f"{file} is wrong: {cause}.")) from error


def tables_under(folder: Path, part: str) -> list[str]:
    """Name the Parquet files that LeRobot loads from a part of a dataset, in its order."""
    return [p.relative_to(folder).as_posix() for p in sorted(folder.glob(f"{part}/*/*.parquet"))]


def list_episodes(folder: Path, info: Info) -> Iterator[tuple[str, EpisodeRow]]:
    """Yield each episode's row, after the name of the file that lists it."""
    sources = [V2_EPISODES] if info.is_v2 else tables_under(folder, "meta/episodes")
    if not sources and info.total_episodes:
        sources = [FileIndex.numbered(0).path(EPISODES)]  # to be named as missing
    for source in sources:
        with examining(folder, source) as file:
            for row in _v2_rows(file) if info.is_v2 else _v3_rows(file, info.cameras):
                yield source, row


def count_tasks(folder: Path, info: Info) -> int:
    """Read the list of tasks, which must count from 0 without gaps."""
    with examining(folder, V2_TASKS if info.is_v2 else TASKS) as file:
        if info.is_v2:
            numbers = sorted(row["task_index"] for row in json_lines(file))
        else:
            table = read_columns(file, lambda _: ["task_index"], MAX_ROW_VALUES)
            numbers = table["task_index"].to_pylist()
            if not _text_column(file):
                raise ValueError("the text of the tasks is not its pandas index")
        if numbers != list(range(len(numbers))):
            raise ValueError("task_index does not count from 0")
    return len(numbers)


def task_rows(file: Path) -> list[dict[str, Any]]:
    """Read the tasks of v3.0, each with its `task_index` and its text as `task`."""
    rows = _text_rows(file, "task_index", text := _text_column(file) or "task")
    return [{"task_index": row["task_index"], "task": row[text]} for row in rows]


def listed_tasks(file: Path) -> list[dict[str, Any]]:
    """Read the `episode_index` and `tasks` of each row in a list of episodes of v3.0."""
    return _text_rows(file, "episode_index", "tasks")


def _text_rows(file: Path, *columns: str) -> list[dict[str, Any]]:
    with pq.ParquetFile(file) as parquet:
        if missing := [name for name in columns if name not in parquet.schema_arrow.names]:
            raise KeyError(missing[0])
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
        read = [chunk for chunk in chunks if chunk.path_in_schema.split(".")[0] in columns]
        if (
            sum(chunk.num_values for chunk in read) > MAX_ROW_VALUES
            or sum(chunk.total_uncompressed_size for chunk in read) > _MAX_LINES_BYTES
        ):
            raise ValueError(f"its texts take over {_MAX_LINES_BYTES // storage.MIB} MiB")
        return list(parquet.read(list(columns), use_threads=False).to_pylist())


def _text_column(file: Path) -> str | None:
    """Name the column that pandas makes the index, from which LeRobot takes a task's text."""
    index = (pq.read_schema(file).pandas_metadata or {}).get("index_columns")
    return index[0] if index and isinstance(index[0], str) else None


def _v2_rows(file: Path) -> Iterator[EpisodeRow]:
    for line in json_lines(file):
        yield EpisodeRow(episode_index=line["episode_index"], length=line["length"])


def _v3_rows(file: Path, cameras: list[str]) -> Iterator[EpisodeRow]:
    try:
        table = read_columns(file, EpisodeRow.needed, MAX_ROW_VALUES)
    except LogError:
        raise ValueError(f"it lists over {MAX_EPISODES:,} episodes") from None
    for batch in table.to_batches(1000):
        yield from (EpisodeRow.from_columns(row, cameras) for row in batch.to_pylist())


def json_lines(file: Path) -> Iterator[dict[str, Any]]:
    """Yield the rows of a list of v2.x."""
    lines = storage.read_bytes(file, _MAX_LINES_BYTES, DatasetError).splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield dict(json.loads(line))
            except (ValueError, TypeError):
                raise ValueError(f"line {number} is not a JSON object") from None
