"""Recognise a log's format from its content, and read it."""

import importlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truetwin.core import storage
from truetwin.errors import LogError
from truetwin.logs.columns import key_of, listed, take
from truetwin.logs.formats.format import LogFormat, LogPath, head_of
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog, skipped
from truetwin.logs.recording import Episode

FORMATS = [
    "truetwin.logs.formats.sage",
    "truetwin.logs.formats.ros.reader",
    "truetwin.logs.formats.lerobot.reader",
    "truetwin.logs.formats.droid",
    "truetwin.logs.formats.table.reader",
]
"""The modules that have a `FORMAT`. The first to recognise a path reads it.

DROID takes any JSON or HDF5 file that the user names, and tables any text, so those come last.
"""

_DEEPEST = 6  # folders; DROID's episodes lie four or five below its top
_MOST_ENTRIES = 200_000  # so that a search of a whole disk ends


def read_log(location: str | Path, options: ReadOptions) -> RawLog:
    """Read a file, a Hub address, or a folder with any number of logs of one arm below it."""
    path = Path(location)
    try:
        if hub.is_address(str(location)):
            return hub.read_hub(str(location), options)
        if not path.exists():
            raise LogError(f"{location} does not exist. Check the path.")
        if known := _format_of(path, is_named=True):
            storage.note_input(path)
            return known.read(path, options)
        found = _search(path) if path.is_dir() else []
        if not found:
            empty = not any(path.iterdir()) if path.is_dir() else not path.stat().st_size
            problem = "is empty" if empty else "holds no log that truetwin recognises"
            *others, last = (known.name for known in _formats())
            raise LogError(f"{location} {problem}. Pass {', '.join(others)}, or {last}.")
        return _merge(path, [(part, _read_part(known, part, options)) for part, known in found])
    except OSError as error:
        raise LogError(
            f"Cannot read {error.filename or location}: {error.strerror or error}."
        ) from error


def _formats() -> list[LogFormat]:
    return [importlib.import_module(name).FORMAT for name in FORMATS]


def _format_of(path: Path, is_named: bool) -> LogFormat | None:
    is_folder = path.is_dir()
    if not is_folder and not path.is_file():
        return None
    found = LogPath(path, is_folder, b"" if is_folder else head_of(path), is_named)
    return next((known for known in _formats() if known.recognises(found)), None)


def _search(root: Path) -> list[tuple[Path, LogFormat]]:
    found: list[tuple[Path, LogFormat]] = []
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
            if known := _format_of(entry, is_named=False):
                found.append((entry, known))
            elif entry.is_dir() and depth < _DEEPEST:
                visit(entry, depth + 1)

    visit(root, 1)
    return found


def _in_counting_order(path: Path) -> list[str]:
    """Sort 2.json before 10.json."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _read_part(known: LogFormat, path: Path, options: ReadOptions) -> RawLog:
    storage.note_input(path)
    try:
        return known.read(path, options)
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
        for index in sorted([*log.episodes, *log.skipped]):
            number = len(episodes) + len(lost_by_number)
            if index in log.skipped:
                lost_by_number[number] = log.skipped[index]
                continue
            episode = log.episodes[index]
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
    def order(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
        keys = [key_of(name) for name in given]
        return (
            list(range(len(keys))) if wanted == given else [keys.index(key_of(n)) for n in wanted]
        )

    states = order(first.state_names, log.state_names)
    return take(log, states, order(first.command_names, log.command_names), first.state_names)
