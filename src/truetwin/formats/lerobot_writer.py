"""Write LeRobot v3.0 datasets, without video."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from truetwin import storage
from truetwin.arrays import Floats
from truetwin.errors import OutputError

_INFO = "meta/info.json"
_STATS = "meta/stats.json"
_TASKS = "meta/tasks.parquet"
_EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_DATA_TEMPLATE = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_DATA = _DATA_TEMPLATE.format(chunk_index=0, file_index=0)

# A file of its own, because LeRobot warns of unknown keys in info.json and drops them.
_PROVENANCE = "meta/truetwin.json"
_PROVENANCE_HEAD = {"format": "truetwin-lerobot", "version": 1}
_MAX_META_BYTES = 16 * storage.MIB

_BOOKKEEPING = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
_PERCENTILES = (1, 10, 50, 90, 99)

_Numbers = NDArray[np.number[Any]]
_Columns = dict[str, _Numbers]
"""Frames as they are stored: each key's (frames, width), in its final type."""


@dataclass(frozen=True)
class Feature:
    """A float32 vector a frame."""

    names: tuple[str, ...]


def write_lerobot(
    folder: Path,
    features: Mapping[str, Feature],
    episodes: Sequence[Mapping[str, Floats]],
    *,
    fps: int,
    task: str,
    robot_type: str | None,
) -> None:
    """Fill an empty folder. Each episode maps every feature's key to its (frames, width).

    Values are stored as given: the format has no place for their units.
    """
    _check_layout(features, len(episodes), fps)
    parts: list[_Columns] = []
    frames = 0
    for number, episode in enumerate(episodes):
        parts.append(_columns(_vectors(features, episode, number), number, frames, fps))
        frames += len(parts[-1]["index"])
    whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    tables = {
        _DATA: [_frame_table(part) for part in parts],
        _EPISODES: [pa.Table.from_pylist([_episode_row(part, task) for part in parts])],
        _TASKS: [_task_table(task)],
    }
    documents = {
        _INFO: _info(features, len(parts), frames, int(fps), robot_type),
        _STATS: {key: _statistics(values) for key, values in whole.items()},
    }
    for name, row_groups in tables.items():
        _write_parquet(folder / name, row_groups)
    for name, document in documents.items():
        _write_json(folder / name, document)
    files = sorted([*tables, *documents, _PROVENANCE])
    provenance = {**_PROVENANCE_HEAD, "info_sha256": _info_digest(folder), "files": files}
    _write_json(folder / _PROVENANCE, provenance)


def files_of_dataset(folder: Path) -> list[str]:
    """Name the files that `write_lerobot` wrote, or none if the dataset is not truetwin's.

    One that LeRobot has since recorded into is the user's: replacing it would lose their episodes.
    """
    try:
        provenance = storage.read_json(folder / _PROVENANCE, _MAX_META_BYTES, OutputError)
        expected = {**_PROVENANCE_HEAD, "info_sha256": _info_digest(folder)}
    except OutputError:
        return []
    if not isinstance(provenance, dict) or any(provenance.get(k) != v for k, v in expected.items()):
        return []
    files = provenance.get("files")
    return files if isinstance(files, list) and all(isinstance(f, str) for f in files) else []


def _info_digest(folder: Path) -> str:
    return storage.digest(storage.read_bytes(folder / _INFO, _MAX_META_BYTES, OutputError))


def _check_layout(features: Mapping[str, Feature], episodes: int, fps: int) -> None:
    if not features or not episodes:
        raise ValueError("A dataset needs at least one feature and one episode.")
    if fps < 1 or fps % 1:
        raise ValueError(f"fps must be a positive whole number, not {fps}.")
    for key, feature in features.items():
        if key in _BOOKKEEPING or "/" in key:
            raise ValueError(f"LeRobot does not allow a feature called {key!r}.")
        # lerobot-replay keys each action by name, so a repeated name would lose a joint.
        if not feature.names or len(set(feature.names)) < len(feature.names):
            raise ValueError(f"{key} needs distinct names, not {feature.names}.")


def _vectors(
    features: Mapping[str, Feature], episode: Mapping[str, Floats], number: int
) -> _Columns:
    if set(episode) != set(features):
        raise ValueError(f"Episode {number} has {sorted(episode)}, not {sorted(features)}.")
    with np.errstate(over="ignore"):  # refused below, as infinite
        vectors: _Columns = {key: np.asarray(episode[key], np.float32) for key in features}
    for key, values in vectors.items():
        width = len(features[key].names)
        if values.shape[1:] != (width,) or not values.size:
            raise ValueError(
                f"{key} of episode {number} has shape {values.shape}, not (frames > 0, {width})."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"{key} of episode {number} has a value that is not finite.")
    if len({len(values) for values in vectors.values()}) > 1:
        raise ValueError(f"The features of episode {number} differ in length.")
    return vectors


def _columns(vectors: _Columns, number: int, first_row: int, fps: int) -> _Columns:
    frame = np.arange(len(next(iter(vectors.values()))))[:, None]
    added = {
        "timestamp": frame / fps,
        "frame_index": frame,
        "episode_index": np.full_like(frame, number),
        "index": first_row + frame,
        "task_index": np.zeros_like(frame),
    }
    return vectors | {key: added[key].astype(dtype) for key, dtype in _BOOKKEEPING.items()}


def _frame_table(columns: _Columns) -> pa.Table:
    arrays = {}
    for key, values in columns.items():
        flat, width = pa.array(values.ravel()), values.shape[1]
        # LeRobot imposes a plain column on every feature of shape [1].
        arrays[key] = flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
    return pa.table(arrays)


def _episode_row(columns: _Columns, task: str) -> dict[str, Any]:
    rows = columns["index"]
    return {
        "episode_index": columns["episode_index"].item(0),
        "tasks": [task],
        "length": len(rows),
        "data/chunk_index": 0,
        "data/file_index": 0,
        "dataset_from_index": rows.item(0),
        "dataset_to_index": rows.item(-1) + 1,
        **{
            f"stats/{key}/{name}": statistic
            for key, values in columns.items()
            for name, statistic in _statistics(values).items()
        },
        "meta/episodes/chunk_index": 0,
        "meta/episodes/file_index": 0,
    }


def _statistics(values: _Numbers) -> dict[str, Any]:
    wide = values.astype(np.float64)  # a long sum in float32 drifts
    quantiles = np.percentile(wide, _PERCENTILES, axis=0).tolist()
    return {
        "min": values.min(axis=0).tolist(),
        "max": values.max(axis=0).tolist(),
        "mean": wide.mean(axis=0).tolist(),
        "std": wide.std(axis=0).tolist(),
        "count": [len(values)],
        **{f"q{p:02d}": row for p, row in zip(_PERCENTILES, quantiles, strict=True)},
    }


def _task_table(task: str) -> pa.Table:
    # LeRobot takes the text from the pandas index, which only this metadata makes of a column.
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": key, "field_name": key, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for key, (kind, dtype) in types.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(pandas)})


def _info(
    features: Mapping[str, Feature], episodes: int, frames: int, fps: int, robot_type: str | None
) -> dict[str, Any]:
    vectors = {
        key: {"dtype": "float32", "shape": [len(feature.names)], "names": list(feature.names)}
        for key, feature in features.items()
    }
    scalars = {
        key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in _BOOKKEEPING.items()
    }
    return {
        "codebase_version": "v3.0",
        "robot_type": robot_type,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": _DATA_TEMPLATE,
        "video_path": None,
        "features": {**vectors, **scalars},
    }


def _write_parquet(path: Path, row_groups: Sequence[pa.Table]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, row_groups[0].schema, compression="snappy") as writer:
        for table in row_groups:
            writer.write_table(table, row_group_size=table.num_rows)


def _write_json(path: Path, document: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Escaped to ASCII, so it reads the same whatever encoding the reader assumes.
    path.write_bytes(json.dumps(document, indent=4).encode("ascii") + b"\n")
