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
            numbers = sorted(row["task_index"] for row in _lines(file))
        else:
            table = read_columns(file, lambda _: ["task_index"], MAX_ROW_VALUES)
            numbers = table["task_index"].to_pylist()
            index = (pq.read_schema(file).pandas_metadata or {}).get("index_columns")
            if not index or not isinstance(index[0], str):
                raise ValueError("the text of the tasks is not its pandas index")
        if numbers != list(range(len(numbers))):
            raise ValueError("task_index does not count from 0")
    return len(numbers)


def _v2_rows(file: Path) -> Iterator[EpisodeRow]:
    for line in _lines(file):
        yield EpisodeRow(episode_index=line["episode_index"], length=line["length"])


def _v3_rows(file: Path, cameras: list[str]) -> Iterator[EpisodeRow]:
    try:
        table = read_columns(file, EpisodeRow.needed, MAX_ROW_VALUES)
    except LogError:
        raise ValueError(f"it lists over {MAX_EPISODES:,} episodes") from None
    for batch in table.to_batches(1000):
        yield from (EpisodeRow.from_columns(row, cameras) for row in batch.to_pylist())


def _lines(file: Path) -> Iterator[dict[str, Any]]:
    lines = storage.read_bytes(file, _MAX_LINES_BYTES, DatasetError).splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield dict(json.loads(line))
            except (ValueError, TypeError):
                raise ValueError(f"line {number} is not a JSON object") from None
