"""The task text of each episode of anyone's LeRobot dataset."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from truetwin.logs.formats.lerobot.arrow_columns import MAX_VALUES, as_matrix, read_columns
from truetwin.logs.formats.lerobot.layout import INFO, TASKS, V2_EPISODES, V2_TASKS, read_info
from truetwin.logs.formats.lerobot.listing import (
    FileProblemError,
    examining,
    json_lines,
    listed_tasks,
    tables_under,
    task_rows,
)


def task_texts(folder: Path) -> dict[str, str]:
    """Return each episode's text by its name, leaving out those that have none.

    It is the text that LeRobot gives a policy for most of the episode's frames, or else the first
    that the list of episodes has. A missing or damaged file costs only the texts that it held.
    """
    texts: dict[object, object] = {}
    with suppress(FileProblemError):
        with examining(folder, INFO) as file:
            is_v2 = read_info(file).is_v2
        texts |= _as_listed(folder, is_v2)
        texts |= _of_frames(folder, is_v2)
    return {str(episode): text for episode, text in texts.items() if isinstance(text, str)}


def _as_listed(folder: Path, is_v2: bool) -> Iterator[tuple[int, object]]:
    for name in [V2_EPISODES] if is_v2 else tables_under(folder, "meta/episodes"):
        with suppress(FileProblemError), examining(folder, name) as file:
            for row in json_lines(file) if is_v2 else listed_tasks(file):
                given = row.get("tasks")
                if text := next(filter(_is_text, given if isinstance(given, list) else [given]), 0):
                    yield int(row["episode_index"]), text


def _of_frames(folder: Path, is_v2: bool) -> Iterator[tuple[int, object]]:
    with examining(folder, V2_TASKS if is_v2 else TASKS) as file:
        rows = json_lines(file) if is_v2 else task_rows(file)
        texts = {row["task_index"]: row["task"] for row in rows if _is_text(row["task"])}
    keys = ["episode_index", "task_index"]
    for name in tables_under(folder, "data"):
        with suppress(FileProblemError), examining(folder, name) as file:
            table = read_columns(file, lambda _: keys, MAX_VALUES)
            frames = np.hstack([as_matrix(table[key]) for key in keys])
            pairs, counts = np.unique(frames, axis=0, return_counts=True)
            # An episode's commonest task comes last, and so stands.
            for episode, task in pairs[np.argsort(counts, kind="stable")].tolist():
                if task in texts:
                    yield int(episode), texts[task]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
