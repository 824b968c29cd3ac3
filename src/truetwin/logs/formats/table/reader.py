"""Plain tables: CSV, TSV, and the space-separated files of UR's RTDE recorder."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from truetwin.core.arrays import Floats, Ints
from truetwin.core.text import decode
from truetwin.errors import LogError
from truetwin.logs.formats.commands import SIMULATED
from truetwin.logs.formats.format import LogFormat, LogPath
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.table.cells import Cells, read_cells
from truetwin.logs.formats.table.header import (
    Header,
    effort_columns,
    is_named_as_measured,
    looks_like_header,
    parse_header,
)
from truetwin.logs.formats.table.time import read_times
from truetwin.logs.formats.table.torque import switched_off, unpowered_rows
from truetwin.logs.raw import MAX_EPISODES, RawLog, skipped
from truetwin.logs.recording import Efforts, Episode
from truetwin.logs.repair import held_forward

_SUFFIXES = (".csv", ".tsv", ".tab")
_RTDE_STATES = [f"actual_q_{k}" for k in range(6)]


def _recognises(found: LogPath) -> bool:
    """Go by the suffix, but accept any text that the user names."""
    if found.is_folder:
        return False
    if found.path.suffix.lower() in _SUFFIXES:
        return not found.is_json
    return found.is_named and bool(found.head) and "\0" not in decode(found.head)


def read_table(path: Path, options: ReadOptions) -> RawLog:
    """Read one row a frame. Rows may also hold only commands or only states."""
    cells = read_cells(path, lambda header: looks_like_header(header, options))
    is_rtde = set(_RTDE_STATES) <= set(cells.header)
    header = (
        _rtde_header(cells, options) if is_rtde else parse_header(cells.header, options, str(path))
    )
    state, command = (_matrix(cells, columns) for columns in (header.states, header.commands))
    time_s, is_drawn = None, bool(options.path_of) and not header.commands
    if header.time is not None and not options.rate_hz:
        time_s = read_times(cells, header.time, options.time_unit or header.time_unit, is_drawn)

    episodes, lines = {}, np.asarray(cells.line_numbers if is_drawn else ())
    off = unpowered_rows(cells) & bool(header.commands)
    findings, lost, effort = [], {}, _efforts(cells, header)
    for number, (name, rows) in enumerate(_episode_rows(cells, header, time_s)):
        clock = np.arange(len(rows)) / (options.rate_hz or 1) if time_s is None else time_s[rows]
        if off[rows].any():
            findings.append(switched_off(name, clock, off[rows]))
            clock, rows = clock[~off[rows]], rows[~off[rows]]
            if not len(rows):
                lost[number] = skipped(name, "its torque is switched off.")
                continue
        episodes[number] = _episode(name, clock, state[rows], command[rows])
        if effort is not None:
            episodes[number] = replace(episodes[number], efforts=Efforts.of(clock, effort[rows]))
        if is_drawn:
            episodes[number] = replace(episodes[number], lines=lines[rows])
    names = tuple(header.states), tuple(header.commands)
    log = RawLog(str(path), "UR RTDE" if is_rtde else "table", *names, episodes, units=header.units)
    measured = any(is_named_as_measured(cells.header[k]) for k in header.states.values())
    log = replace(log, command_units=header.command_units, findings=tuple(findings), skipped=lost)
    log = replace(log, is_simulated=SIMULATED in cells.header)
    return replace(log, is_drawn=is_drawn, looks_measured=is_drawn and measured)


def _rtde_header(cells: Cells, options: ReadOptions) -> Header:
    """Choose the joints' positions among the many other targets and readings of a UR."""
    targets = options.command or ("target_q_*" if "target_q_0" in cells.header else None)
    state = options.state or "actual_q_*"
    options = replace(options, state=state, command=targets)
    header = parse_header(cells.header, options, str(cells.path))
    states = {f"q_{joint}": column for joint, column in header.states.items()}
    commands = {f"q_{joint}": column for joint, column in header.commands.items() if targets}
    return Header(states, commands, dict.fromkeys(states, "rad"), header.time, "s", header.episode)


def _matrix(cells: Cells, columns: dict[str, int]) -> Floats:
    values = [cells.numbers(column) for column in columns.values()]
    for column, numbers in zip(columns.values(), values, strict=True):
        if np.isnan(numbers).all():
            name = cells.header[column]
            raise LogError(f"In {cells.path}, column {name!r} has no numbers. Fill or remove it.")
    return np.column_stack(values) if values else np.empty((cells.table.num_rows, 0))


def _efforts(cells: Cells, header: Header) -> Floats | None:
    """Return (rows, states). They are an extra, so a column that cannot be read is passed over."""
    if not (columns := effort_columns(cells.header, list(header.states))):
        return None
    values = np.full((cells.table.num_rows, len(header.states)), np.nan)
    for k, joint in enumerate(header.states):
        if joint in columns:
            column, to_si = columns[joint]
            with suppress(LogError):
                values[:, k] = to_si * cells.numbers(column)
    return values


def _episode_rows(cells: Cells, header: Header, time_s: Floats | None) -> list[tuple[str, Ints]]:
    rows = np.arange(cells.table.num_rows)
    if header.episode is None:
        edges = [0, *(_restarts(time_s) if time_s is not None else []), len(rows)]
        stem = cells.path.stem
        names = [stem] if len(edges) == 2 else [f"{stem}/{k}" for k in range(len(edges) - 1)]
        return [(n, rows[a:b]) for n, (a, b) in zip(names, itertools.pairwise(edges), strict=True)]
    labels = cells.text(header.episode)
    # A spreadsheet may name an episode on its first row only, or write 3 as 3.0.
    labels = pc.fill_null(pc.fill_null_forward(pc.if_else(pc.equal(labels, ""), None, labels)), "")
    encoded = pc.replace_substring_regex(labels, r"^(\d+)[.,]0+$", r"\1").dictionary_encode()
    if len(encoded.dictionary) > min(MAX_EPISODES, max(len(rows) // 2, 1)):
        raise LogError(
            f"In {cells.path}, {cells.header[header.episode]!r} changes on nearly every row, so it"
            " cannot be the episode. Name the right column with --episode-column, or rename it."
        )
    index = encoded.indices.to_numpy()
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return list(zip(encoded.dictionary.to_pylist(), groups, strict=True))


def _restarts(time_s: Floats) -> list[int]:
    """Return the rows where the clock returns to its start and runs on: new episodes."""
    steps = np.diff(time_s)
    back = np.flatnonzero(
        (steps[:-1] < -1.0) & (np.abs(time_s[1:-1]) < 0.1) & (np.abs(steps[1:]) < 1.0)
    )
    return [int(row) + 1 for row in back[:MAX_EPISODES]]


def _episode(name: str, time_s: Floats, state: Floats, command: Floats) -> Episode:
    has_state, has_command = ~np.isnan(state).all(axis=1), ~np.isnan(command).all(axis=1)
    # Rows of one kind each are two streams on their own clocks, not missing values.
    if has_state.any() and has_command.any() and (has_state & has_command).mean() < 0.5:
        frames = has_state if (has_state & ~has_command).any() else slice(None)
        return Episode(
            name,
            time_s[frames],
            state[frames],
            time_s[has_command],
            held_forward(command)[has_command],
        )
    return Episode(name, time_s, state, time_s, command)


FORMAT = LogFormat("a CSV table", _recognises, read_table)
