"""Recognise a log's format from its content, and read it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truetwin.core import storage
from truetwin.core.text import decode
from truetwin.errors import LogError
from truetwin.logs.columns import key_of, listed, take
from truetwin.logs.formats import droid, sage
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.formats.lerobot import reader as lerobot
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.ros.files import SUFFIXES as BAG_SUFFIXES
from truetwin.logs.formats.ros.files import is_bag_file, is_bag_folder
from truetwin.logs.formats.ros.reader import read_bag
from truetwin.logs.formats.table import reader as table
from truetwin.logs.raw import Finding, RawLog, skipped
from truetwin.logs.recording import Episode

FORMATS = "a LeRobot dataset, SAGE motions, DROID episodes, a ROS bag, or a CSV table"

_Reader = Callable[[Path, ReadOptions], RawLog]
_DEEPEST = 6
_MOST_ENTRIES = 200_000


def read_log(location: str | Path, options: ReadOptions) -> RawLog:
    """Read a file, a Hub address, or a folder with any number of logs of one arm below it."""
    path = Path(location)
    try:
        if hub.is_address(str(location)):
            return hub.read_hub(str(location), options)
        if not path.exists():
            raise LogError(f"{location} does not exist. Check the path.")
        if reader := _reader_for(path, named=True):
            storage.note_input(path)
            return reader(path, options)
        found = _search(path) if path.is_dir() else []
        if not found:
            empty = not any(path.iterdir()) if path.is_dir() else not path.stat().st_size
            problem = "is empty" if empty else "holds no log that truetwin recognises"
            raise LogError(f"{location} {problem}. Pass {FORMATS}.")
        return _merge(path, [(part, _read_part(reader, part, options)) for part, reader in found])
    except OSError as error:
        raise LogError(
            f"Cannot read {error.filename or location}: {error.strerror or error}."
        ) from error


def _reader_for(path: Path, named: bool) -> _Reader | None:
    """Choose a reader. A file that the user `named` is given the benefit of the doubt."""
    if path.is_dir():
        if sage.is_motion(path):
            return sage.read_sage
        if is_bag_folder(path):
            return read_bag
        return lerobot.read_lerobot if lerobot.is_dataset(path) else None
    if not path.is_file():
        return None
    if path.name in sage.FILES and sage.is_motion(path.parent):
        return lambda file, options: sage.read_sage(file.parent, options)
    with path.open("rb") as file:
        head = file.read(4096)
    if is_bag_file(head) or path.name.lower().endswith(BAG_SUFFIXES):
        return read_bag
    if lerobot.is_arrow(head) or path.suffix in (".parquet", ".arrow"):
        return lerobot.read_lerobot
    if head.startswith(droid.HDF5_MARK) or path.suffix in (".h5", ".hdf5"):
        # DROID keeps other HDF5 files beside its trajectories.
        return droid.read_droid_h5 if named or not path.stem.startswith("trajectory_im") else None
    if path.suffix == ".json" and path.stem.isdigit() and not named:
        return droid.read_droid_json  # Ignoring a damaged episode would renumber the others.
    if decode(head).lstrip().startswith("{"):
        return droid.read_droid_json if named or droid.is_droid_json(path) else None
    is_text = bool(head) and "\0" not in decode(head[: len(head) // 2 * 2])
    return (
        table.read_table if path.suffix.lower() in table.SUFFIXES or (named and is_text) else None
    )


def _search(root: Path) -> list[tuple[Path, _Reader]]:
    found: list[tuple[Path, _Reader]] = []
    seen: set[Path] = set()

    def visit(folder: Path, depth: int) -> None:
        for entry in sorted(folder.iterdir(), key=_in_counting_order):
            if entry.name.startswith((".", "__MACOSX")) or entry.resolve() in seen:
                continue
            seen.add(entry.resolve())
            if len(seen) > _MOST_ENTRIES:
                raise LogError(
                    f"{root} has over {_MOST_ENTRIES:,} entries. Pass a folder below it."
                )
            if reader := _reader_for(entry, named=False):
                found.append((entry, reader))
            elif entry.is_dir() and depth < _DEEPEST:
                visit(entry, depth + 1)

    visit(root, 1)
    return found


def _in_counting_order(path: Path) -> list[str]:
    """Sort 2.json before 10.json."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _read_part(reader: _Reader, path: Path, options: ReadOptions) -> RawLog:
    storage.note_input(path)
    try:
        return reader(path, options)
    except LogError as error:
        return RawLog(str(path), "", (), (), {}, {0: skipped(path.stem, str(error))})


def _merge(root: Path, parts: Sequence[tuple[Path, RawLog]]) -> RawLog:
    """Join the logs of one folder, numbering their episodes in order."""
    readable = [log for _, log in parts if log.episodes]
    if len(parts) == 1 or not readable:
        lost = [finding for _, log in parts for finding in log.skipped.values()]
        return parts[0][1] if readable else replace(parts[0][1], skipped=dict(enumerate(lost)))
    layouts = Counter(_layout(log) for log in readable)
    first = next(log for log in readable if layouts[_layout(log)] == max(layouts.values()))
    names = Counter(e.name for log in readable for e in log.episodes.values())
    episodes: dict[int, Episode] = {}
    lost_by_number: dict[int, Finding] = {}
    findings: list[Finding] = []
    for path, log in parts:
        if log.episodes and _layout(log) != _layout(first):
            cause = (
                f"its joints or units ({listed(log.state_names)}) are not those of {first.source}."
            )
            log = replace(log, episodes={}, skipped={0: skipped(path.stem, cause)})
        elif log.episodes:
            log = _in_order_of(first, log)
        findings += log.findings
        place = path.relative_to(root).with_suffix("").as_posix()
        for own in sorted([*log.episodes, *log.skipped]):
            number = len(episodes) + len(lost_by_number)
            if own in log.skipped:
                lost_by_number[number] = log.skipped[own]
                continue
            episode = log.episodes[own]
            unique = place if len(log.episodes) == 1 else f"{place}/{episode.name}"
            episodes[number] = replace(episode, name=unique) if names[episode.name] > 1 else episode
    return replace(
        first,
        source=str(root),
        episodes=episodes,
        skipped=lost_by_number,
        findings=tuple(dict.fromkeys(findings)),
    )


def _layout(log: RawLog) -> tuple[object, ...]:
    # A unit that one stream states is the other's too, unless that has its own.
    states = {key_of(name): unit for name, unit in log.units.items()}
    commands = {key_of(name): unit for name, unit in log.command_units.items()}
    return tuple(
        tuple(sorted((key, units.get(key, "")) for key in map(key_of, names)))
        for names, units in (
            (log.state_names, commands | states),
            (log.command_names, states | commands),
        )
    )


def _in_order_of(first: RawLog, log: RawLog) -> RawLog:
    def order(wanted: Sequence[str], own: Sequence[str]) -> list[int]:
        keys = [key_of(name) for name in own]
        return list(range(len(own))) if wanted == own else [keys.index(key_of(n)) for n in wanted]

    states = order(first.state_names, log.state_names)
    return take(log, states, order(first.command_names, log.command_names), first.state_names)
