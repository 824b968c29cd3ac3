"""Write a small LeRobot v3.0 dataset at once, without video."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from truetwin import storage
from truetwin.arrays import Floats
from truetwin.errors import OutputError
from truetwin.formats import lerobot_tables as tables
from truetwin.formats.lerobot_schema import INFO, MAX_META_BYTES, Schema, SchemaError
from truetwin.formats.lerobot_schema import Feature as Feature
from truetwin.formats.lerobot_stats import statistics_of

# A file of its own, because LeRobot warns of unknown keys in info.json and drops them.
_PROVENANCE = "meta/truetwin.json"
_PROVENANCE_HEAD = {"format": "truetwin-lerobot", "version": 1}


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
    schema = Schema(fps, robot_type, task, features)
    if not episodes:
        raise SchemaError("A dataset needs at least one episode.")
    parts: list[tables.Columns] = []
    frames = 0
    for number, episode in enumerate(episodes):
        vectors = tables.stored_vectors(schema, episode, number)
        parts.append(tables.with_bookkeeping(vectors, number, frames, schema.fps))
        frames += tables.frame_count(vectors)
    whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    rows = [tables.episode_row(part, task, statistics_of(part)) for part in parts]

    row_groups = {
        tables.DATA.format(**tables.place(0)): [tables.frame_table(part) for part in parts],
        tables.EPISODES.format(**tables.place(0)): [pa.Table.from_pylist(rows)],
        tables.TASKS: [tables.task_table(task)],
    }
    documents = {
        INFO: tables.info_document(schema, len(parts), frames),
        tables.STATS: statistics_of(whole),
    }
    for name, groups in row_groups.items():
        tables.write_parquet(folder / name, groups)
    for name, document in documents.items():
        tables.write_json(folder / name, document)
    files = sorted([*row_groups, *documents, _PROVENANCE])
    provenance = {**_PROVENANCE_HEAD, "info_sha256": _info_digest(folder), "files": files}
    tables.write_json(folder / _PROVENANCE, provenance)


def files_of_dataset(folder: Path) -> list[str]:
    """Name the files that `write_lerobot` wrote, or none if the dataset is not truetwin's.

    One that LeRobot has since recorded into is the user's: replacing it would lose their episodes.
    """
    try:
        provenance = storage.read_json(folder / _PROVENANCE, MAX_META_BYTES, OutputError)
        expected = {**_PROVENANCE_HEAD, "info_sha256": _info_digest(folder)}
    except OutputError:
        return []
    if not isinstance(provenance, dict) or any(provenance.get(k) != v for k, v in expected.items()):
        return []
    files = provenance.get("files")
    return files if isinstance(files, list) and all(isinstance(f, str) for f in files) else []


def _info_digest(folder: Path) -> str:
    return storage.digest(storage.read_bytes(folder / INFO, MAX_META_BYTES, OutputError))
