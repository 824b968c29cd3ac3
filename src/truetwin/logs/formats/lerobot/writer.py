"""Write a small LeRobot v3.0 dataset at once, without video."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot import tables
from truetwin.logs.formats.lerobot.layout import (
    DATA,
    EPISODES,
    INFO,
    STATS,
    TASKS,
    FileIndex,
)
from truetwin.logs.formats.lerobot.schema import Feature, Schema, SchemaError
from truetwin.logs.formats.lerobot.stats import statistics_of


def write_lerobot(
    folder: Path,
    features: Mapping[str, Feature],
    episodes: Sequence[Mapping[str, Floats]],
    *,
    fps: int,
    task: str | Sequence[str],
    robot_type: str | None,
    units: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Fill an empty folder. Each episode maps every feature's key to its (frames, width).

    Values are stored as given. LeRobot ignores their `units`, which are listed beside their names.
    `task` is one text for all the episodes, or one for each.
    """
    if not episodes:
        raise SchemaError("A dataset needs at least one episode.")
    texts = [task] * len(episodes) if isinstance(task, str) else task
    if len(texts) != len(episodes):
        raise SchemaError(f"There are {len(texts)} task texts for {len(episodes)} episodes.")
    schema = Schema(fps, robot_type, texts[0], features)
    tasks = {text: k for k, text in enumerate(dict.fromkeys(texts))}
    parts: list[tables.Columns] = []
    frames = 0
    for number, episode in enumerate(episodes):
        vectors = tables.stored_vectors(schema, episode, number)
        task_index = tasks[texts[number]]
        parts.append(tables.with_bookkeeping(vectors, number, frames, schema.fps, task_index))
        frames += tables.frame_count(vectors)
    whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    file = FileIndex.numbered(0)
    rows = [
        tables.episode_row(part, 0, {}).columns(text, statistics_of(part), file)
        for part, text in zip(parts, texts, strict=True)
    ]
    info = tables.info_document(schema, len(parts), frames, len(tasks))
    for key, names in (units or {}).items():
        info["features"][key]["units"] = list(names)

    tables.write_parquet(folder / file.path(DATA), map(tables.frame_table, parts))
    tables.write_parquet(folder / file.path(EPISODES), [pa.Table.from_pylist(rows)])
    tables.write_parquet(folder / TASKS, [tables.task_table(list(tasks))])
    tables.write_json(folder / INFO, info)
    tables.write_json(folder / STATS, statistics_of(whole))
