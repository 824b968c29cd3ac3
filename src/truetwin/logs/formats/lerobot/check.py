"""Check that a LeRobot dataset's files agree with each other, one file at a time."""

import importlib.util
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.core.extras import how_to_install
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.arrow_columns import MAX_VALUES, as_matrix, read_columns
from truetwin.logs.formats.lerobot.listing import (
    DatasetProblem,
    FileProblemError,
    ListedEpisode,
    count_tasks,
    examining,
    list_episodes,
    tables_under,
)
from truetwin.logs.formats.lerobot.schema import (
    BOOKKEEPING,
    INFO,
    MAX_META_BYTES,
    image_size,
    read_info,
)
from truetwin.logs.formats.lerobot.tables import STATS
from truetwin.logs.formats.lerobot.video import read_stream

_TOLERANCE_S = 1e-4  # LeRobot's, for finding a row's image
_Info = Mapping[str, Any]


@dataclass
class FormatCheck:
    """What a dataset says of itself, and where that is wrong."""

    version: str | None = None
    episodes: int = 0
    frames: int = 0
    problems: list[DatasetProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_format(folder: Path) -> FormatCheck:
    """Check `meta/`, the numbers of every data file, and the length of every video."""
    result = FormatCheck()
    try:
        with examining(folder, INFO) as file:
            info = read_info(file)
        result.version = info["codebase_version"]
        if info.get("storage_format") == "lance":
            raise DatasetError(f"{folder} is stored in Lance. truetwin checks Parquet datasets.")
        episodes, tasks = list_episodes(folder, info), count_tasks(folder, info)
    except FileProblemError as error:
        result.problems.append(error.problem)
        return result
    result.episodes, result.frames = len(episodes), sum(episode.length for episode in episodes)
    has_av = importlib.util.find_spec("av") is not None
    if not has_av and episodes and episodes[0].clips:
        result.notes.append(f"The videos were not opened. {how_to_install('video')}")
    for name, check in _checks(folder, info, episodes, tasks, has_av):
        try:
            with examining(folder, name) as file:
                check(file)
        except FileProblemError as error:
            result.problems.append(error.problem)
    return result


def _checks(
    folder: Path, info: _Info, episodes: Sequence[ListedEpisode], tasks: int, has_av: bool
) -> Iterator[tuple[str, Callable[[Path], object]]]:
    yield INFO, lambda _: _check_info(info, episodes, tasks)
    if info["codebase_version"] == "v2.1":
        yield "meta/episodes_stats.jsonl", Path.stat
    elif episodes:
        yield STATS, partial(_check_statistics, info)
    in_file: dict[tuple[str, str | None], list[ListedEpisode]] = defaultdict(list)
    for episode in episodes:
        in_file[episode.data, None].append(episode)
        for camera, clip in episode.clips.items():
            in_file[clip.file, camera].append(episode)
    for (name, key), own in in_file.items():
        if key is None:
            yield name, partial(_check_data, info, own, tasks)
        else:
            yield name, partial(_check_clips, info, key, own, has_av)
    for name in tables_under(folder, "data"):
        if (name, None) not in in_file:
            yield name, _refuse_unlisted


def _check_info(info: _Info, episodes: Sequence[ListedEpisode], tasks: int) -> None:
    if missing := [key for key in BOOKKEEPING if key not in info["features"]]:
        raise ValueError(f"its features lack {', '.join(missing)}")
    if unfit := [key for key in info["features"] if "/" in key]:
        raise ValueError(f"LeRobot does not allow a feature called {unfit[0]!r}")
    counts = {
        "total_episodes": len(episodes),
        "total_frames": sum(episode.length for episode in episodes),
        "total_tasks": tasks,
    }
    for key, count in counts.items():
        if info.get(key, 0) != count:
            raise ValueError(f"it gives {key} as {info.get(key)}, but meta/ lists {count}")


def _widths(info: _Info) -> dict[str, int]:
    """Return the width of each feature that is a vector of numbers."""
    return {
        key: entry["shape"][0]
        for key, entry in info["features"].items()
        if entry["dtype"].startswith(("float", "int", "uint")) and len(entry["shape"]) == 1
    }


def _check_statistics(info: _Info, file: Path) -> None:
    statistics = storage.read_json(file, MAX_META_BYTES, DatasetError)
    for key, width in _widths(info).items():
        for name in () if key in BOOKKEEPING else ("min", "max", "mean", "std"):
            values = np.asarray(statistics[key][name], float)
            if values.size != width or not np.isfinite(values).all():
                raise ValueError(f"the {name} of {key} is not {width} finite numbers")


def _check_data(info: _Info, episodes: Sequence[ListedEpisode], tasks: int, file: Path) -> None:
    widths = dict.fromkeys(BOOKKEEPING, 1) | _widths(info)
    stored = {key for key, entry in info["features"].items() if entry["dtype"] != "video"}

    def choose(present: Sequence[str]) -> list[str]:
        if missing := sorted({*stored, *widths} - {*present}):
            raise ValueError(f"it lacks the columns {', '.join(missing)}")
        if unknown := sorted({*present} - {*stored, *widths}):
            raise ValueError(f"it has columns that {INFO} lacks: {', '.join(unknown)}")
        return list(widths)

    table = read_columns(file, choose, MAX_VALUES)
    lengths = [episode.length for episode in episodes]
    if table.num_rows != sum(lengths):
        raise ValueError(f"it has {table.num_rows} rows, but its episodes have {sum(lengths)}")
    columns = {key: as_matrix(table[key]) for key in widths}
    for key, values in columns.items():
        if values.shape[1] != widths[key]:
            raise ValueError(f"{key} has {values.shape[1]} values a row, not {widths[key]}")
        _refuse_rows(~np.isfinite(values).all(axis=1), f"{key} is missing or not finite")
    frame = np.concatenate([np.arange(length) for length in lengths])
    expected = {
        "episode_index": np.repeat([episode.number for episode in episodes], lengths),
        "frame_index": frame,
        "index": np.repeat([episode.first_row for episode in episodes], lengths) + frame,
    }
    for key, numbers in expected.items():
        _refuse_rows(columns[key][:, 0] != numbers, f"{key} does not follow the list of episodes")
    _refuse_rows(~np.isin(columns["task_index"][:, 0], range(tasks)), "task_index names no task")
    time_s = columns["timestamp"][:, 0]
    slack_s = _TOLERANCE_S + np.spacing(time_s)
    _refuse_rows(abs(time_s - frame / info["fps"]) > slack_s, "timestamp is not frame_index / fps")


def _refuse_rows(wrong: Any, cause: str) -> None:
    if wrong.any():
        raise ValueError(f"in row {wrong.argmax()}, {cause}")


def _check_clips(
    info: _Info, camera: str, episodes: Sequence[ListedEpisode], has_av: bool, file: Path
) -> None:
    if has_av:
        _check_video(info, camera, episodes, file)
    # LeRobot finds a row's image from the clip's start, so the rows say where a clip ends.
    in_order = sorted(episodes, key=lambda episode: episode.clips[camera].start_s)
    for one, other in itertools.pairwise(in_order):
        start_s = other.clips[camera].start_s
        shared = one.length - round((start_s - one.clips[camera].start_s) * info["fps"])
        if shared > 0:
            raise DatasetError(
                f"In {file}, episodes {one.number} and {other.number} overlap by"
                f" {min(shared, other.length)} images from {start_s:.2f} s, so one of them shows"
                " the other's video. If the dataset was merged, merge its sources again."
            )


def _check_video(info: _Info, camera: str, episodes: Sequence[ListedEpisode], file: Path) -> None:
    stream, fps = read_stream(file), info["fps"]
    size = stream.height, stream.width
    if image_size(info["features"][camera]) not in (size, None):
        raise ValueError(f"its images are {stream.width}x{stream.height}, unlike those of {camera}")
    if abs(stream.fps / fps - 1) > 0.01:
        raise ValueError(f"it runs at {stream.fps:.4g} fps, not {fps}")
    for episode in episodes:
        clip = episode.clips[camera]
        start, stop = round(clip.start_s * fps), round(clip.stop_s * fps)
        there = min(stop, stream.frames) - max(start, 0)
        if there < episode.length:
            raise ValueError(
                f"it has {max(there, 0)} of the {episode.length} images of episode {episode.number}"
            )


def _refuse_unlisted(file: Path) -> None:
    raise DatasetError(f"{file} belongs to no episode, yet LeRobot would load it. Move it away.")
