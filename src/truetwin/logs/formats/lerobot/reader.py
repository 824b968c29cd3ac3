"""LeRobot datasets, v2.0 to v3.0: a folder, or a lone Parquet or Arrow file of their rows."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from truetwin.core.arrays import Floats, Ints
from truetwin.errors import LogError, first_line
from truetwin.logs.columns import listed
from truetwin.logs.footage import DatasetFiles
from truetwin.logs.formats.format import LogFormat, LogPath
from truetwin.logs.formats.lerobot import arrow_columns, meta
from truetwin.logs.formats.lerobot.arrow_columns import (
    UnreadableFileError,
    as_matrix,
    is_arrow,
    read_columns,
)
from truetwin.logs.formats.lerobot.cameras import Cameras, EpisodeFootage
from truetwin.logs.formats.lerobot.layout import INFO, Info
from truetwin.logs.formats.lerobot.schema import ACTION, STATE
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.raw import MAX_EPISODES, Finding, RawLog, skipped, unnamed
from truetwin.logs.recording import Episode

_NO_KEY = ""  # in place of the commands' column, where there is none to read


@dataclass(frozen=True)
class _Rows:
    file: Path
    episode: Ints
    time_s: Floats
    state: Floats
    action: Floats  # with no columns if there are no commands

    @property
    def widths(self) -> tuple[int, int]:
        return self.state.shape[1], self.action.shape[1]


def is_dataset(folder: Path) -> bool:
    """Tell whether a folder is laid out as a LeRobot dataset."""
    return (folder / INFO).exists() or any(folder.glob("data/chunk-*/*.parquet"))


def _recognises(found: LogPath) -> bool:
    if found.is_folder:
        return is_dataset(found.path)
    return is_arrow(found.head) or found.path.suffix in (".parquet", ".arrow")


def read_lerobot(path: Path, options: ReadOptions, source: DatasetFiles | None = None) -> RawLog:
    """Read states and actions, and open no footage. The data is trusted over `meta/`.

    `source` is where footage comes from, if not just from the dataset's folder.
    """
    root = path if path.is_dir() else _dataset_around(path)
    info, findings = meta.read_meta(root) if root else (Info(), [])
    files = sorted(path.glob("data/**/[!.]*.parquet")) if path.is_dir() else [path]
    if not files:
        raise LogError(f"{path} has no data: there is no Parquet file under {path / 'data'}.")
    files, strays = _in_layout(files, info.codebase_version)
    findings += strays
    keys = options.single("state") or STATE, options.single("command") or ACTION
    # A dataset of actions alone, as `probe` writes it, is read as a motion that was drawn up.
    is_drawn = bool(options.path_of) and keys[1] in info.features and keys[0] not in info.features
    keys = (keys[1], _NO_KEY) if is_drawn else keys
    parts, unreadable = _read_files(files, keys, options.rate_hz, info.fps)
    cameras = Cameras(source or DatasetFiles((root or path).absolute()), info)
    episodes = _episodes(path, parts, cameras or None)
    missing = meta.missing_episodes(info, episodes) if path.is_dir() else []
    lost, losses = _losses(unreadable, missing, episodes)
    findings += losses
    if path.is_dir() and not unreadable:
        findings += meta.disagreements(info, episodes)

    state_width, action_width = parts[0].widths if parts else (0, 0)
    state_names, about_states = meta.column_names(info, keys[0], state_width)
    action_names, about_actions = meta.column_names(info, keys[1], action_width)
    if action_width == state_width:
        state_names, action_names = state_names or action_names, action_names or state_names
    return RawLog(
        str(path),
        f"LeRobot {info.codebase_version}".strip(),
        state_names or unnamed(state_width),
        action_names or unnamed(action_width),
        episodes,
        lost,
        units=meta.column_units(info, keys[0], state_names),
        is_drawn=is_drawn,
        findings=(*findings, *about_states, *about_actions),
        named=bool(state_names),
        robot_type=info.robot_type and info.robot_type[:60],
        command_units=meta.column_units(info, keys[1], action_names),
    )


def _in_layout(files: list[Path], version: str) -> tuple[list[Path], list[Finding]]:
    """Keep the files of the layout that `meta/` names. A conversion may leave the old ones."""
    of_v2 = [file for file in files if _episode_named(file) is not None]
    of_v3 = [file for file in files if _episode_named(file) is None]
    if not (of_v2 and of_v3 and version.startswith(("v2", "v3"))):
        return files, []
    kept, strays = (of_v2, of_v3) if version.startswith("v2") else (of_v3, of_v2)
    unread = f"{len(strays)} files of another layout, such as {strays[0]}, are not read"
    return kept, [meta.mismatch(f"says {version}, so {unread}.")]


def _dataset_around(file: Path) -> Path | None:
    folders = file.absolute().parents
    return next((f for f in folders[:3] if f / "data" in folders and is_dataset(f)), None)


def _episode_named(file: Path) -> int | None:
    """Return the episode that a file of v2 is named for."""
    match = re.fullmatch(r"episode_(\d{1,9})", file.stem)
    return int(match[1]) if match else None


def _read_files(
    files: Sequence[Path], keys: tuple[str, str], rate_hz: float | None, fps: float
) -> tuple[list[_Rows], dict[Path, UnreadableFileError]]:
    parts: dict[Path, _Rows] = {}
    unreadable: dict[Path, UnreadableFileError] = {}
    budget = arrow_columns.MAX_VALUES
    for position, file in enumerate(files):
        number = _episode_named(file)
        try:
            table = _read_table(file, keys, rate_hz, fps, budget)
            number = position if number is None else number
            parts[file] = _rows(file, table, keys, number, rate_hz or fps)
            budget -= table.num_rows * (sum(parts[file].widths) + 2)
        except UnreadableFileError as error:
            unreadable[file] = error
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            cause = f"{file} is damaged or cut short: {first_line(error)}"
            unreadable[file] = UnreadableFileError(cause)

    counts = Counter(part.widths for part in parts.values())
    usual = max(counts, key=lambda widths: (counts[widths], widths), default=(0, 0))
    for file in [file for file, part in parts.items() if part.widths != usual]:
        states, actions = parts.pop(file).widths
        unreadable[file] = UnreadableFileError(
            f"{file} has {states} states and {actions} actions a row, where the other files have"
            f" {usual[0]} and {usual[1]}."
        )
    return list(parts.values()), unreadable


def _read_table(
    file: Path, keys: tuple[str, str], rate_hz: float | None, fps: float, budget: int
) -> pa.Table:
    def choose(present: Sequence[str]) -> list[str]:
        for key in keys:
            if key not in present and key not in (ACTION, _NO_KEY):
                raise UnreadableFileError(
                    f"{file} has no column {key!r}. Name the right ones with --state and --command,"
                    f" from: {listed(present, 40)}."
                )
        timed = "timestamp" in present and not rate_hz
        if not (timed or rate_hz or fps):
            raise UnreadableFileError(f"{file} has no timestamp column. Give its rate with --rate.")
        wanted = *keys, "episode_index", "timestamp" if timed else "frame_index"
        return [name for name in wanted if name in present]

    table = read_columns(file, choose, budget)
    if not table.num_rows:
        raise UnreadableFileError(f"{file} has no rows.")
    return table


def _rows(
    file: Path, table: pa.Table, keys: tuple[str, str], number: int, rate_hz: float | None
) -> _Rows:
    """Take a table apart. Without a column of episodes, it is the one with this `number`."""
    present, count = table.column_names, table.num_rows

    def scalars(name: str) -> Floats:
        return as_matrix(table[name]).reshape(count).astype(float, copy=False)

    if "episode_index" not in present:
        episode = np.full(count, number)
    elif (episode := table["episode_index"].to_numpy()).dtype.kind not in "iu":
        episode = scalars("episode_index").astype(int)
        if (episode != scalars("episode_index")).any():
            raise ValueError("an episode_index is not a whole number.")
    if "timestamp" in present:
        time_s = scalars("timestamp")
    else:
        frame = scalars("frame_index") if "frame_index" in present else np.arange(count)
        time_s = frame / (rate_hz or 1.0)
    state = as_matrix(table[keys[0]])
    if not state.shape[1]:
        raise ValueError(f"{keys[0]} is empty in every row.")
    action = as_matrix(table[keys[1]]) if keys[1] in present else np.empty((count, 0))
    return _Rows(file, episode, time_s, state, action)


def _episodes(path: Path, parts: Sequence[_Rows], cameras: Cameras | None) -> dict[int, Episode]:
    stretches: dict[int, list[tuple[Floats, Floats, Floats]]] = {}
    files: dict[int, tuple[Path, ...]] = {}
    for part in map(_grouped, parts):
        file = (part.file.absolute(),)
        starts = np.flatnonzero(part.episode[1:] != part.episode[:-1]) + 1
        if len(stretches) + len(starts) >= MAX_EPISODES:
            raise LogError(f"{path} has over {MAX_EPISODES:,} episodes. Pass some of its files.")
        edges = [0, *starts.tolist(), len(part.episode)]
        for number, (a, b) in zip(
            part.episode[edges[:-1]].tolist(), itertools.pairwise(edges), strict=True
        ):
            stretch = part.time_s[a:b], part.state[a:b], part.action[a:b]
            stretches.setdefault(number, []).append(stretch)
            files[number] = files.get(number, ()) + file

    episodes = {}
    for number in sorted(stretches):
        pieces = stretches[number]
        joined = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        time_s, state, action = joined
        footage = (
            () if cameras is None else EpisodeFootage(cameras, number, len(time_s), files[number])
        )
        episodes[number] = Episode(
            str(number), time_s, state, time_s, action, None, None, footage, number
        )
    return episodes


def _grouped(part: _Rows) -> _Rows:
    if (part.episode[1:] >= part.episode[:-1]).all():
        return part
    order = np.argsort(part.episode, kind="stable")
    return _Rows(
        part.file, part.episode[order], part.time_s[order], part.state[order], part.action[order]
    )


def _losses(
    unreadable: dict[Path, UnreadableFileError], missing: list[int], episodes: dict[int, Episode]
) -> tuple[dict[int, Finding], list[Finding]]:
    """Name the episodes of unreadable files: by the file's name in v2, by those missing in v3."""
    lost, shared = {}, []
    for file, error in unreadable.items():
        if (number := _episode_named(file)) is None or number in episodes:
            shared.append(error)
        else:
            lost[number] = skipped(str(number), str(error), error.kind)
    names = [str(number) for number in missing if number not in lost]
    which = f"Episodes {listed(names)} are" if names else "The episodes of a file are"
    return lost, [Finding(e.kind, f"{which} skipped: {e}", skips_episode=True) for e in shared]


FORMAT = LogFormat("a LeRobot dataset", _recognises, read_lerobot)
