"""Where a LeRobot dataset says that its episodes are, in v2.x or v3.0."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from truetwin.core import storage
from truetwin.errors import DatasetError, LogError, TruetwinError, first_line
from truetwin.logs.formats.lerobot.arrow_columns import UnreadableFileError, read_columns
from truetwin.logs.formats.lerobot.schema import INFO
from truetwin.logs.formats.lerobot.tables import TASKS
from truetwin.logs.raw import MAX_EPISODES

_MAX_LINES_BYTES = 256 * storage.MIB
_MAX_ROW_VALUES = 100 * MAX_EPISODES
_TEMPLATE = re.compile(r"(?:[^{}]|\{[a-z_]+(?::0\dd)?\}){1,300}")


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


@dataclass(frozen=True)
class VideoSpan:
    """An episode's stretch of a video file."""

    file: str
    start_s: float
    stop_s: float


@dataclass(frozen=True)
class ListedEpisode:
    """An episode, as `meta/` lists it."""

    number: int
    first_row: int
    length: int
    data: str
    clips: Mapping[str, VideoSpan]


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
    except (ValueError, TypeError, LookupError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise FileProblemError(DatasetProblem(name, f"{file} is wrong: {cause}.")) from error


def tables_under(folder: Path, part: str) -> list[str]:
    """Name the Parquet files that LeRobot loads from a part of a dataset, in its order."""
    return [p.relative_to(folder).as_posix() for p in sorted(folder.glob(f"{part}/*/*.parquet"))]


def list_episodes(folder: Path, info: Mapping[str, Any]) -> list[ListedEpisode]:
    """Read the list of episodes, which must count from 0 without gaps."""
    cameras = [key for key, entry in info["features"].items() if entry["dtype"] == "video"]
    old = info["codebase_version"] != "v3.0"
    sources = ["meta/episodes.jsonl"] if old else tables_under(folder, "meta/episodes")
    if not sources and info.get("total_episodes"):
        sources = ["meta/episodes/chunk-000/file-000.parquet"]  # to be named as missing
    episodes: list[ListedEpisode] = []
    for source in sources:
        with examining(folder, source) as file:
            for row in _lines(file) if old else _rows(file, cameras):
                first_row = episodes[-1].first_row + episodes[-1].length if episodes else 0
                _check_row(row, len(episodes), first_row)
                data, clips = (_old_places if old else _places)(folder, info, row, cameras)
                episodes.append(ListedEpisode(len(episodes), first_row, row["length"], data, clips))
    return episodes


def count_tasks(folder: Path, info: Mapping[str, Any]) -> int:
    """Read the list of tasks, which must count from 0 without gaps."""
    old = info["codebase_version"] != "v3.0"
    with examining(folder, "meta/tasks.jsonl" if old else TASKS) as file:
        if old:
            numbers = sorted(row["task_index"] for row in _lines(file))
        else:
            table = read_columns(file, lambda _: ["task_index"], _MAX_ROW_VALUES)
            numbers = table["task_index"].to_pylist()
            index = (pq.read_schema(file).pandas_metadata or {}).get("index_columns")
            if not index or not isinstance(index[0], str):
                raise ValueError("the text of the tasks is not its pandas index")
        if numbers != list(range(len(numbers))):
            raise ValueError("task_index does not count from 0")
    return len(numbers)


def _lines(file: Path) -> Iterator[dict[str, Any]]:
    lines = storage.read_bytes(file, _MAX_LINES_BYTES, DatasetError).splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield dict(json.loads(line))
            except (ValueError, TypeError):
                raise ValueError(f"line {number} is not a JSON object") from None


def _rows(file: Path, cameras: list[str]) -> Iterator[dict[str, Any]]:
    places = "chunk_index", "file_index"
    spans = *places, "from_timestamp", "to_timestamp"
    wanted = [
        *("episode_index", "length", "dataset_from_index", "dataset_to_index"),
        *(f"data/{name}" for name in places),
        *(f"videos/{key}/{name}" for key in cameras for name in spans),
    ]
    try:
        table = read_columns(file, lambda own: [c for c in wanted if c in own], _MAX_ROW_VALUES)
    except LogError:
        raise ValueError(f"it lists over {MAX_EPISODES:,} episodes") from None
    if missing := [name for name in wanted if name not in table.column_names]:
        raise KeyError(missing[0])
    for batch in table.to_batches(1000):
        yield from batch.to_pylist()


def _check_row(row: Mapping[str, Any], number: int, first_row: int) -> None:
    if number >= MAX_EPISODES:
        raise ValueError(f"it lists over {MAX_EPISODES:,} episodes")
    if row["episode_index"] != number:
        raise ValueError(f"episode {row['episode_index']} stands where {number} belongs")
    if not isinstance(row["length"], int) or row["length"] < 1:
        raise ValueError(f"episode {number} has the length {row['length']}")
    rows = first_row, first_row + row["length"]
    given = row.get("dataset_from_index", rows[0]), row.get("dataset_to_index", rows[1])
    if given != rows:
        raise ValueError(f"episode {number} has the rows {given}, not {rows}")


def _places(
    folder: Path, info: Mapping[str, Any], row: Mapping[str, Any], cameras: list[str]
) -> tuple[str, dict[str, VideoSpan]]:
    def path(template: str, prefix: str, key: str = "") -> str:
        place = {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        return _fill(folder, info, template, video_key=key, **place)

    def clip(key: str) -> VideoSpan:
        span = (float(row[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to"))
        return VideoSpan(path("video_path", f"videos/{key}", key), *span)

    return path("data_path", "data"), {key: clip(key) for key in cameras}


def _old_places(
    folder: Path, info: Mapping[str, Any], row: Mapping[str, Any], cameras: list[str]
) -> tuple[str, dict[str, VideoSpan]]:
    def path(template: str, key: str = "") -> str:
        number, size = int(row["episode_index"]), info.get("chunks_size")
        chunk = number // size if isinstance(size, int) and size > 0 else 0
        place = {"episode_index": number, "episode_chunk": chunk}
        return _fill(folder, info, template, video_key=key, **place)

    seconds = row["length"] / info["fps"]
    return path("data_path"), {
        key: VideoSpan(path("video_path", key), 0, seconds) for key in cameras
    }


def _fill(folder: Path, info: Mapping[str, Any], key: str, **fields: object) -> str:
    with examining(folder, INFO):
        if not isinstance(template := info[key], str) or not _TEMPLATE.fullmatch(template):
            raise ValueError(f"{key} is not a template of paths")
        try:
            name = template.format(**fields)
        except KeyError as error:
            version = info["codebase_version"]
            raise ValueError(f"{key} has the field {error}, which {version} lacks") from None
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(f"{key} leads out of the dataset")
    return Path(name).as_posix()
