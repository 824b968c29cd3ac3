"""LeRobot datasets, v2.0 to v3.0: a folder, or a lone Parquet or Arrow file of their rows."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from truetwin import storage
from truetwin.arrays import Floats, Ints
from truetwin.errors import LogError, first_line
from truetwin.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog, skipped, unnamed
from truetwin.logs.recording import Episode

STATE, ACTION = "observation.state", "action"
MAX_VALUES = 200_000_000
"""In the columns that are read, over a whole dataset: some 15 million frames of six joints."""

_MAX_INFO_BYTES = 16 * storage.MIB
_RATE_TOLERANCE = 0.05
_OTHER_ARMS = re.compile("koch|omx|moss", re.IGNORECASE)  # with the very joint names of an SO-101


@dataclass(frozen=True)
class _Rows:
    episode: Ints
    time_s: Floats
    state: Floats
    action: Floats  # with no columns if there are no commands


def is_dataset(folder: Path) -> bool:
    """Tell whether a folder is laid out as a LeRobot dataset."""
    return (folder / "meta" / "info.json").exists() or any(folder.glob("data/chunk-*/*.parquet"))


def is_arrow(head: bytes) -> bool:
    """Tell Parquet and both kinds of Arrow file by their first bytes."""
    return head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"))


def read_lerobot(path: Path, options: ReadOptions) -> RawLog:
    """Read states and actions only; images are never decoded. The data is trusted over `meta/`."""
    root = path if path.is_dir() else _dataset_around(path)
    info, findings = _read_info(root) if root else ({}, [])
    files = sorted(path.glob("data/**/*.parquet")) if path.is_dir() else [path]
    if not files:
        raise LogError(f"{path} has no data: there is no Parquet file under {path / 'data'}.")
    keys = options.single("state") or STATE, options.single("command") or ACTION

    parts: list[_Rows] = []
    lost: dict[int, Finding] = {}
    budget = MAX_VALUES
    for file in files:
        try:
            parts.append(_read_rows(file, keys, options.rate_hz or info.get("fps"), budget))
            budget -= parts[-1].state.size + parts[-1].action.size
        except _UnreadableFileError as error:
            if number := re.fullmatch(r"episode_(\d+)", file.stem):
                lost[int(number[1])] = skipped(str(int(number[1])), str(error), error.kind)
            else:
                message = f"The episodes of a file are skipped: {error}"
                findings.append(Finding(error.kind, message, skips_episode=True))
    widths = {(part.state.shape[1], part.action.shape[1]) for part in parts}
    if len(widths) > 1:
        raise LogError(
            f"The files of {path} differ in how many joints they have: {sorted(widths)}."
        )
    state_width, action_width = widths.pop() if widths else (0, 0)

    episodes = _episodes(parts)
    if info and path.is_dir():
        findings += _disagreements(info, episodes)
    state_names = _names(info, keys[0], state_width, findings)
    action_names = _names(info, keys[1], action_width, findings)
    if action_width == state_width:
        action_names = action_names or state_names
    version = str(info.get("codebase_version", ""))[:10]
    return RawLog(
        str(path),
        f"LeRobot {version}".strip(),
        state_names or unnamed(state_width),
        action_names or unnamed(action_width),
        episodes,
        lost,
        findings=tuple(findings),
        named=state_names is not None,
        robot="none" if _OTHER_ARMS.search(str(info.get("robot_type"))) else None,
    )


class _UnreadableFileError(Exception):
    def __init__(self, message: str, kind: str = "damaged_file") -> None:
        super().__init__(message)
        self.kind = kind


def _dataset_around(file: Path) -> Path | None:
    roots = file.absolute().parents[:3]
    return next((r for r in roots if r / "data" in file.absolute().parents and is_dataset(r)), None)


def _read_info(root: Path) -> tuple[dict[str, Any], list[Finding]]:
    file = root / "meta" / "info.json"
    if not file.exists():
        return {}, [Finding("meta_mismatch", f"{file} is missing, so the joints have no names.")]
    info = storage.read_json(file, _MAX_INFO_BYTES, LogError)
    if not isinstance(info, dict) or not isinstance(info.get("features"), dict):
        raise LogError(f'{file} is damaged: it has no "features". Restore it, or remove it.')
    if info.get("storage_format") == "lance":
        raise LogError(f"{root} is stored in Lance. truetwin reads LeRobot's Parquet format.")
    if not (isinstance(info.get("fps"), int | float) and 0 < info["fps"] < 1e6):
        info["fps"] = None
    return info, []


def _read_rows(file: Path, keys: tuple[str, str], fps: float | None, budget: int) -> _Rows:
    wanted = [*keys, "timestamp", "episode_index", "frame_index"]
    try:
        table, present = _read_columns(file, wanted, budget)
        if table.num_rows == 0:
            raise _UnreadableFileError(f"{file} has no rows.")
        for key in keys[: 1 if keys[1] == ACTION else 2]:
            if key not in present:
                raise LogError(
                    f"{file} has no column {key!r}. Name the right ones with --state and --command,"
                    f" from: {', '.join(present[:40])}."
                )
        rows = np.arange(table.num_rows)
        episode = table["episode_index"].to_numpy() if "episode_index" in present else rows * 0
        if "timestamp" in present:
            time_s = _matrix(table["timestamp"])[:, 0].astype(float)
        elif fps:
            time_s = (table["frame_index"].to_numpy() if "frame_index" in present else rows) / fps
        else:
            raise LogError(f"{file} has no timestamp column. Give its rate with --rate.")
        if not np.issubdtype(episode.dtype, np.integer):
            raise _UnreadableFileError(f"{file} has an episode_index that is not a whole number.")
        action = _matrix(table[keys[1]]) if keys[1] in present else np.empty((len(rows), 0))
        return _Rows(episode, time_s, _matrix(table[keys[0]]), action)
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        raise _UnreadableFileError(f"{file} is damaged: {first_line(error)}") from error


def _read_columns(file: Path, wanted: Sequence[str], budget: int) -> tuple[pa.Table, list[str]]:
    with file.open("rb") as stream:
        head = stream.read(8)
        stream.seek(max(file.stat().st_size - 4, 0))
        tail = stream.read(4)
    if not head:
        raise _UnreadableFileError(f"{file} is empty.")
    if head.startswith(b"version "):
        raise _UnreadableFileError(f"{file} is a Git LFS pointer, not data. Run `git lfs pull`.")
    if head.startswith(b"PAR1") and tail != b"PAR1":
        raise _UnreadableFileError(
            f"{file} is cut short: it has no Parquet footer, as when a recorder is killed before"
            " it closes the file.",
            "missing_footer",
        )
    if head.startswith(b"PAR1") or not is_arrow(head):
        with pq.ParquetFile(file) as parquet:
            present = parquet.schema_arrow.names
            columns = [name for name in dict.fromkeys(wanted) if name in present]
            _check_size(file, _stored_values(parquet.metadata, columns), budget)
            return parquet.read(columns), present
    # Mapping the file leaves the image columns on disk.
    opener = pa.ipc.open_file if head.startswith(b"ARROW1") else pa.ipc.open_stream
    reader = opener(pa.memory_map(str(file)))
    present = reader.schema.names
    columns = [name for name in dict.fromkeys(wanted) if name in present]
    count = getattr(reader, "num_record_batches", None)
    batches = []
    for batch in reader if count is None else map(reader.get_batch, range(count)):
        batches.append(batch.select(columns))
        batches[-1].validate(full=True)
        budget -= batches[-1].nbytes // 4
        _check_size(file, 0, budget)
    return pa.Table.from_batches(
        batches, pa.schema([reader.schema.field(c) for c in columns])
    ), present


def _stored_values(metadata: Any, columns: Sequence[str]) -> int:
    paths = [metadata.schema.column(k).path for k in range(metadata.num_columns)]
    leaves = [k for k, p in enumerate(paths) if any(p.split(".list.")[0] == c for c in columns)]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(leaf).num_values for group in groups for leaf in leaves)


def _check_size(file: Path, values: int, budget: int) -> None:
    if values > budget:
        raise LogError(
            f"With {file}, the dataset passes the limit of {MAX_VALUES:,} values."
            " Pass some of its data files instead."
        )


def _matrix(column: pa.ChunkedArray) -> Floats:
    """Return a column of numbers or of equal lists as (rows, width), NaN where it is null."""
    array = column.combine_chunks()
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if not hasattr(array.type, "value_type"):
        return _floats(array)[:, None]
    shortest, width = pc.min_max(pc.list_value_length(array)).as_py().values()
    if shortest != width or not width:
        raise ValueError(f"its rows have from {shortest} to {width} joints.")
    values = _floats(array.flatten()).reshape(-1, width)
    if array.null_count == 0:
        return values
    filled = np.full((len(array), width), np.nan)
    filled[array.is_valid().to_numpy(zero_copy_only=False)] = values
    return filled


def _floats(array: pa.Array) -> Floats:
    if array.type not in (pa.float32(), pa.float64()):
        array = array.cast(pa.float64(), safe=False)
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _episodes(parts: Sequence[_Rows]) -> dict[int, Episode]:
    stretches: dict[int, list[tuple[_Rows, slice | Ints]]] = {}
    for part in parts:
        in_order = bool((part.episode[1:] >= part.episode[:-1]).all())
        order = None if in_order else np.argsort(part.episode, kind="stable")
        numbers = part.episode if order is None else part.episode[order]
        edges = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(numbers)]
        for first, stop in itertools.pairwise(edges):
            rows = slice(first, stop) if order is None else order[first:stop]
            stretches.setdefault(int(numbers[first]), []).append((part, rows))

    def joined(number: int, field: str) -> Floats:
        arrays: list[Floats] = [getattr(part, field)[rows] for part, rows in stretches[number]]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    episodes = {}
    for number in sorted(stretches):
        time_s, state, action = (joined(number, field) for field in ("time_s", "state", "action"))
        episodes[number] = Episode(str(number), time_s, state, time_s, action)
    return episodes


def _names(
    info: dict[str, Any], key: str, width: int, findings: list[Finding]
) -> tuple[str, ...] | None:
    feature = info.get("features", {}).get(key)
    names = feature.get("names") if isinstance(feature, dict) else None
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        names = names[0]
    if not isinstance(names, list) or not width or (len(names) == 1 < width):
        return None
    if len(names) != width:
        message = f"meta/info.json names {len(names)} joints in {key}, but the data has {width}."
        findings.append(Finding("meta_mismatch", message + " The names are not used."))
        return None
    return tuple(map(str, names))


def _disagreements(info: dict[str, Any], episodes: dict[int, Episode]) -> list[Finding]:
    counts = {
        "total_episodes": len(episodes),
        "total_frames": sum(len(episode.time_s) for episode in episodes.values()),
    }
    messages = [
        f"meta/info.json gives {key} as {str(info[key])[:20]}, but the data has {count}."
        for key, count in counts.items()
        if info.get(key, count) != count
    ]
    periods = [np.diff(episode.time_s) for episode in list(episodes.values())[:20]]
    steps = np.concatenate([[], *periods])
    if info["fps"] and (steps > 0).any():
        rate = 1 / float(np.median(steps[steps > 0]))
        if abs(rate / info["fps"] - 1) > _RATE_TOLERANCE:
            messages.append(
                f"meta/info.json gives {info['fps']} fps, but the timestamps run at {rate:.1f} Hz."
                " The timestamps are used."
            )
    return [Finding("meta_mismatch", message) for message in messages]
