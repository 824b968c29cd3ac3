"""Check that a LeRobot dataset's files agree with each other, one file at a time."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.arrow_columns import MAX_VALUES, as_matrix, read_columns
from truetwin.logs.formats.lerobot.layout import (
    BOOKKEEPING,
    INFO,
    MAX_META_BYTES,
    STATS,
    V2_EPISODE_STATS,
    EpisodeRow,
    Info,
    read_complete_info,
)
from truetwin.logs.formats.lerobot.listing import (
    DatasetProblem,
    FileProblemError,
    count_tasks,
    examining,
    list_episodes,
    tables_under,
)
from truetwin.logs.formats.lerobot.video import read_stream
from truetwin.logs.raw import MAX_EPISODES

_TOLERANCE_S = 1e-4  # LeRobot's, for finding a row's image


@dataclass
class FormatCheck:
    """What a dataset says of itself, and where that is wrong."""

    version: str | None = None
    episodes: int = 0
    problems: list[DatasetProblem] = field(default_factory=list)


def check_format(folder: Path) -> FormatCheck:
    """Check `meta/`, the numbers of every data file, and the length of every video."""
    result = FormatCheck()
    try:
        with examining(folder, INFO) as file:
            info = read_complete_info(file)
        result.version = info.codebase_version
        if info.storage_format == "lance":
            raise DatasetError(f"{folder} is stored in Lance. truetwin checks Parquet datasets.")
        episodes = _counted_episodes(folder, info)
        with examining(folder, INFO):
            in_file = _by_file(info, episodes)
        tasks = count_tasks(folder, info)
    except FileProblemError as error:
        result.problems.append(error.problem)
        return result
    result.episodes = len(episodes)

    def check(name: str, test: Callable[..., object], *arguments: object) -> None:
        try:
            with examining(folder, name) as file:
                test(*arguments, file)
        except FileProblemError as error:
            result.problems.append(error.problem)

    check(INFO, lambda _: _check_info(info, episodes, tasks))
    if info.codebase_version == "v2.1":
        check(V2_EPISODE_STATS, Path.stat)
    elif episodes:
        check(STATS, _check_statistics, info)
    for (name, camera), held in in_file.items():
        if camera is None:
            check(name, _check_data, info, held, tasks)
        else:
            check(name, _check_clips, info, camera, held)
    for name in tables_under(folder, "data"):
        if (name, None) not in in_file:
            check(name, _refuse_unlisted)
    return result


def _counted_episodes(folder: Path, info: Info) -> list[EpisodeRow]:
    """List the episodes. They and their rows must count from 0 without gaps."""
    episodes, first_row = [], 0
    for number, (source, row) in enumerate(list_episodes(folder, info)):
        rows = first_row, first_row + row.length
        if info.is_v2:
            row.dataset_from_index, row.dataset_to_index = rows
        with examining(folder, source):
            if number >= MAX_EPISODES:
                raise ValueError(f"it lists over {MAX_EPISODES:,} episodes")
            if row.episode_index != number:
                raise ValueError(f"episode {row.episode_index} stands where {number} belongs")
            if (given := (row.dataset_from_index, row.dataset_to_index)) != rows:
                raise ValueError(f"episode {number} has the rows {given}, not {rows}")
        episodes.append(row)
        first_row += row.length
    return episodes


def _by_file(
    info: Info, episodes: Sequence[EpisodeRow]
) -> dict[tuple[str, str | None], list[EpisodeRow]]:
    """Group the episodes by file and camera. A data file has no camera."""
    cameras = info.cameras
    for key in ("data_path", "video_path") if cameras else ("data_path",):
        # truetwin can fill in this field, but LeRobot cannot.
        if info.is_v2 and "{chunk_index" in (getattr(info, key) or ""):
            version = info.codebase_version
            raise ValueError(f"{key} has the field 'chunk_index', which {version} lacks")
    in_file: dict[tuple[str, str | None], list[EpisodeRow]] = defaultdict(list)
    for episode in episodes:
        in_file[info.data_file(episode), None].append(episode)
        for camera in cameras:
            in_file[info.video_span(episode, camera).file, camera].append(episode)
    return in_file


def _check_info(info: Info, episodes: Sequence[EpisodeRow], tasks: int) -> None:
    if missing := [key for key in BOOKKEEPING if key not in info.features]:
        raise ValueError(f"its features lack {', '.join(missing)}")
    if unfit := [key for key in info.features if "/" in key]:
        raise ValueError(f"LeRobot does not allow a feature called {unfit[0]!r}")
    counts = {
        "total_episodes": len(episodes),
        "total_frames": sum(episode.length for episode in episodes),
        "total_tasks": tasks,
    }
    for key, count in counts.items():
        if getattr(info, key) != count:
            raise ValueError(f"it gives {key} as {getattr(info, key)}, but meta/ lists {count}")


def _widths(info: Info) -> dict[str, int]:
    """Return the width of each feature that is a vector of numbers."""
    return {
        key: entry.width
        for key in info.features
        if (entry := info.feature(key)).width
        and str(entry.dtype).startswith(("float", "int", "uint"))
    }


def _check_statistics(info: Info, file: Path) -> None:
    statistics = storage.read_json(file, MAX_META_BYTES, DatasetError)
    for key, width in _widths(info).items():
        for name in () if key in BOOKKEEPING else ("min", "max", "mean", "std"):
            values = np.asarray(statistics[key][name], float)
            if values.size != width or not np.isfinite(values).all():
                raise ValueError(f"the {name} of {key} is not {width} finite numbers")


def _check_data(info: Info, episodes: Sequence[EpisodeRow], tasks: int, file: Path) -> None:
    widths = dict.fromkeys(BOOKKEEPING, 1) | _widths(info)
    stored = {*info.features} - {*info.cameras}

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
        "episode_index": np.repeat([episode.episode_index for episode in episodes], lengths),
        "frame_index": frame,
        "index": np.repeat([episode.dataset_from_index for episode in episodes], lengths) + frame,
    }
    for key, numbers in expected.items():
        _refuse_rows(columns[key][:, 0] != numbers, f"{key} does not follow the list of episodes")
    _refuse_rows(~np.isin(columns["task_index"][:, 0], range(tasks)), "task_index names no task")
    time_s = columns["timestamp"][:, 0]
    slack_s = _TOLERANCE_S + np.spacing(time_s)
    _refuse_rows(abs(time_s - frame / info.fps) > slack_s, "timestamp is not frame_index / fps")


def _refuse_rows(wrong: Any, cause: str) -> None:
    if wrong.any():
        raise ValueError(f"in row {wrong.argmax()}, {cause}")


def _check_clips(info: Info, camera: str, episodes: Sequence[EpisodeRow], file: Path) -> None:
    _check_video(info, camera, episodes, file)
    # LeRobot finds a row's image from the clip's start, so the rows say where a clip ends.
    starts = [(info.video_span(episode, camera).start_s, episode) for episode in episodes]
    starts.sort(key=lambda pair: pair[0])
    for (earlier_s, one), (start_s, other) in itertools.pairwise(starts):
        shared = one.length - round((start_s - earlier_s) * info.fps)
        if shared > 0:
            raise DatasetError(
                f"In {file}, episodes {one.episode_index} and {other.episode_index} overlap by"
                f" {min(shared, other.length)} images from {start_s:.2f} s, so one of them shows"
                " the other's video. If the dataset was merged, merge its sources again."
            )


def _check_video(info: Info, camera: str, episodes: Sequence[EpisodeRow], file: Path) -> None:
    stream, fps = read_stream(file), info.fps
    size = stream.height, stream.width
    if info.feature(camera).image_size not in (size, None):
        raise ValueError(f"its images are {stream.width}x{stream.height}, unlike those of {camera}")
    if abs(stream.fps / fps - 1) > 0.01:
        raise ValueError(f"it runs at {stream.fps:.4g} fps, not {fps}")
    for episode in episodes:
        clip = info.video_span(episode, camera)
        start, stop = round(clip.start_s * fps), round(clip.stop_s * fps)
        there = min(stop, stream.frames) - max(start, 0)
        if there < episode.length:
            images = f"{max(there, 0)} of the {episode.length} images"
            raise ValueError(f"it has {images} of episode {episode.episode_index}")


def _refuse_unlisted(file: Path) -> None:
    raise DatasetError(f"{file} belongs to no episode, yet LeRobot would load it. Move it away.")
