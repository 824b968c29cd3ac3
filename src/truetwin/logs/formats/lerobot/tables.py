"""The tables and documents of a LeRobot v3.0 dataset, whether it is written at once or grows."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from truetwin.logs.formats.lerobot.layout import (
    BOOKKEEPING,
    DATA,
    FILES_PER_CHUNK,
    VIDEO,
    EpisodeRow,
    FileIndex,
    Info,
    VideoIndex,
)
from truetwin.logs.formats.lerobot.schema import Schema, SchemaError

Columns = dict[str, NDArray[Any]]
"""Frames as they are stored: each key's (frames, width), in its final type."""


def stored_vectors(schema: Schema, frames: Mapping[str, Any], number: int) -> Columns:
    """Check an episode's vectors against the schema, and give them their types."""
    if set(frames) != set(schema.vectors):
        raise SchemaError(f"Episode {number} has {sorted(frames)}, not {sorted(schema.vectors)}.")
    vectors = {}
    for key, feature in schema.vectors.items():
        given, width = np.asarray(frames[key]), len(feature.names)
        if given.shape[1:] != (width,) or not given.size:
            raise SchemaError(
                f"{key} of episode {number} has shape {given.shape}, not (frames > 0, {width})."
            )
        with np.errstate(over="ignore", invalid="ignore"):  # refused below
            values = vectors[key] = np.ascontiguousarray(given, feature.dtype)
        if not np.isfinite(values).all():
            raise SchemaError(f"{key} of episode {number} has a value that is not finite.")
        if values.dtype.kind != "f" and (values != given).any():
            raise SchemaError(f"{key} of episode {number} has a value that is not {values.dtype}.")
    if len({len(values) for values in vectors.values()}) > 1:
        raise SchemaError(f"The features of episode {number} differ in length.")
    return vectors


def frame_count(columns: Columns) -> int:
    """Return how many frames the columns hold."""
    return len(next(iter(columns.values())))


def with_bookkeeping(
    vectors: Columns, number: int, first_row: int, fps: int, task_index: int
) -> Columns:
    """Add the columns that LeRobot requires to one episode's vectors."""
    frame = np.arange(frame_count(vectors))[:, None]
    added = {
        "timestamp": frame / fps,
        "frame_index": frame,
        "episode_index": np.full_like(frame, number),
        "index": first_row + frame,
        "task_index": np.full_like(frame, task_index),
    }
    return vectors | {key: added[key].astype(dtype) for key, dtype in BOOKKEEPING.items()}


def frame_table(columns: Columns) -> pa.Table:
    """Return the rows of a data file."""
    arrays = {}
    for key, values in columns.items():
        flat, width = pa.array(values.ravel()), values.shape[1]
        # LeRobot imposes a plain column on every feature of shape [1].
        arrays[key] = flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
    return pa.table(arrays)


def columns_of(table: pa.Table) -> Columns:
    """Undo `frame_table`."""
    columns = {}
    for key in table.column_names:
        array = table[key].combine_chunks()
        flat = array.flatten() if pa.types.is_fixed_size_list(array.type) else array
        columns[key] = flat.to_numpy(zero_copy_only=False).reshape(len(array), -1)
    return columns


def episode_row(columns: Columns, data_file: int, videos: dict[str, VideoIndex]) -> EpisodeRow:
    """List an episode, given the running number of its data file."""
    rows = columns["index"]
    return EpisodeRow(
        episode_index=columns["episode_index"].item(0),
        length=len(rows),
        dataset_from_index=rows.item(0),
        dataset_to_index=rows.item(-1) + 1,
        data=FileIndex.numbered(data_file),
        videos=videos,
    )


def task_table(texts: Sequence[str]) -> pa.Table:
    """Return the table of a dataset's tasks, numbered in this order."""
    # LeRobot takes the text from the pandas index, which only this metadata makes of a column.
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": key, "field_name": key, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for key, (kind, dtype) in types.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    rows = {"task_index": list(range(len(texts))), "task": list(texts)}
    return pa.table(rows, metadata={"pandas": json.dumps(pandas)})


def info_document(schema: Schema, episodes: int, frames: int, tasks: int) -> dict[str, Any]:
    """Return the content of `info.json`."""
    return Info(
        codebase_version="v3.0",
        robot_type=schema.robot_type,
        total_episodes=episodes,
        total_frames=frames,
        total_tasks=tasks,
        chunks_size=FILES_PER_CHUNK,
        fps=schema.fps,
        splits={"train": f"0:{episodes}"},
        data_path=DATA,
        video_path=VIDEO if schema.cameras else None,
        features=schema.features(),
    ).model_dump()


def write_parquet(path: Path, row_groups: Iterable[pa.Table], **options: Any) -> None:
    """Write each table as one row group. There must be at least one."""
    tables = iter(row_groups)
    table = next(tables)
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, table.schema, **{"compression": "snappy"} | options) as writer:
        while table is not None:
            writer.write_table(table, row_group_size=table.num_rows)
            table = next(tables, None)


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    """Write a document of `meta/`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Escaped to ASCII, so it reads the same whatever encoding the reader assumes.
    path.write_bytes(json.dumps(document, indent=4).encode("ascii") + b"\n")
