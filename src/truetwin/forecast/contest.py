"""The tables of the sim-to-real forecasting contest: inputs, submissions and truths."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truetwin.core import storage
from truetwin.core.arrays import Floats, Ints
from truetwin.core.text import MAX_TEXT_BYTES, as_cell, writing_csv
from truetwin.errors import ForecastError, LogError
from truetwin.forecast.trajectory import Trajectory
from truetwin.logs.formats.table.cells import Cells, NotANumberError, read_cells, to_numbers
from truetwin.logs.formats.table.time import read_times
from truetwin.logs.formats.table.vectors import Vectors, parse_vectors, spell_vector

KEYS = ("index", "task_index", "frame_index", "timestamp")
SIMULATED, STATE = "simulation_positions", "observation_state"

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
_MOST_JOINTS = 256
_MOST_SUBMISSION_BYTES = 8 * MAX_TEXT_BYTES  # It spells every digit, where its input may round.


@dataclass(frozen=True, eq=False)
class Table:
    """An input file: its trajectories, and what a submission must repeat of it."""

    path: Path
    trajectories: tuple[Trajectory, ...]
    rows: tuple[Ints, ...]  # for each trajectory, its frames' rows in the file
    keys: pa.Table  # the `KEYS` of every row, as text
    ignored: int  # real states that come after a hidden row


@dataclass(frozen=True, eq=False)
class StateTable:
    """A submission, or the truth that it is scored against."""

    path: Path
    row_of: Mapping[tuple[str, str], int]  # by task and frame
    values: Floats  # (rows, joints)


def read_trajectories(path: str | os.PathLike[str]) -> tuple[Trajectory, ...]:
    """Read a table in the contest's layout. A real state after a hidden one is not read."""
    return read_table(Path(path)).trajectories


def read_table(path: Path) -> Table:
    """Read an input file, whose rows may come in any order."""
    cells, columns = _open(path, (*KEYS, SIMULATED, STATE))
    keys = pa.table({name: _key_text(cells, columns[name]) for name in KEYS})
    time = read_times(cells, columns["timestamp"], "s")
    if not np.isfinite(time).all():
        raise cells.error(int(np.argmin(np.isfinite(time))), columns["timestamp"], "is no time")
    groups = _group(cells, columns, keys["task_index"].combine_chunks())

    simulated = _complete(cells, columns[SIMULATED])
    states = parse_vectors(cells.text(columns[STATE]))
    shown = [rows[: np.argmax(np.append(states.absent[rows], True))] for rows in groups.values()]
    width = simulated.shape[1]
    _check(cells, columns[STATE], states, np.sort(np.concatenate(shown)), width)
    trajectories = tuple(
        Trajectory(name, time[rows] - time[rows[0]], simulated[rows], states.take(prefix, width))
        for (name, rows), prefix in zip(groups.items(), shown, strict=True)
    )
    ignored = int(np.sum(~states.absent)) - sum(map(len, shown))
    return Table(path, trajectories, tuple(groups.values()), keys, ignored)


def read_states(path: Path) -> StateTable:
    """Read a submission or a truth."""
    cells, columns = _open(path, ("task_index", "frame_index", STATE))
    groups = _group(cells, columns, _key_text(cells, columns["task_index"]))
    frames = cells.numbers(columns["frame_index"]).tolist()
    row_of = {
        (task, f"{frames[row]:.15g}"): row for task, rows in groups.items() for row in rows.tolist()
    }
    return StateTable(path, row_of, _complete(cells, columns[STATE]))


def write_hidden_rows(path: Path, table: Table, columns: Mapping[str, Sequence[Floats]]) -> None:
    """Write the hidden rows in the input's order. A column has one array a trajectory."""
    pairs = zip(table.rows, table.trajectories, strict=True)
    hidden = np.concatenate([rows[trajectory.prefix :] for rows, trajectory in pairs])
    order = np.argsort(hidden)
    keys = [map(as_cell, key.to_pylist()) for key in table.keys.take(hidden[order]).columns]
    vectors = [map(spell_vector, np.vstack(parts)[order].tolist()) for parts in columns.values()]
    with writing_csv(path, [*KEYS, *columns]) as writer:
        writer.writerows(zip(*keys, *vectors, strict=True))


def write_zip(path: Path, files: Sequence[Path]) -> None:
    """Put files at the root of an archive that is the same on every run."""
    entries = {f.name: storage.read_bytes(f, _MOST_SUBMISSION_BYTES, ForecastError) for f in files}
    path.write_bytes(storage.zipped(entries, compress=True))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _open(path: Path, wanted: Sequence[str]) -> tuple[Cells, dict[str, int]]:
    cells = read_cells(path, lambda names: STATE in map(_plain, names), wrapped_cells=True)
    names = [_plain(name) for name in cells.header]
    for name in wanted:
        if names.count(name) != 1:
            fault = "more than one" if name in names else "no"
            raise LogError(f"{path} has {fault} column {name!r}. It needs {', '.join(wanted)}.")
    return cells, {name: names.index(name) for name in wanted}


def _key_text(cells: Cells, column: int) -> pa.Array:
    """Return a key as it was written, bar what a spreadsheet did to its numbers."""
    text = cells.text(column)
    if (empty := pc.index(text, "").as_py()) >= 0:
        raise cells.error(empty, column, "must not be empty")
    if pc.all(pc.match_substring_regex(text, _PLAIN_NUMBER)).as_py():
        return text
    try:
        return pc.cast(pa.array(to_numbers(text)), pa.string())
    except NotANumberError:
        return text


def _group(cells: Cells, columns: Mapping[str, int], tasks: pa.Array) -> dict[str, Ints]:
    """Return each trajectory's rows by frame. Their order does not depend on the file's."""
    frames = cells.numbers(columns["frame_index"])
    if not np.isfinite(frames).all():
        raise cells.error(
            int(np.argmin(np.isfinite(frames))), columns["frame_index"], "is no frame"
        )
    coded = pc.replace_substring_regex(tasks, r"^(-?\d+)\.0+$", r"\1").dictionary_encode()
    names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    order = np.lexsort([frames, codes])
    same_task = np.diff(codes[order]) == 0
    if (twice := same_task & (np.diff(frames[order]) == 0)).any():
        first, second = order[np.argmax(twice) :][:2]
        problem = f"repeats the task and frame of line {cells.line_numbers[first]}"
        raise cells.error(int(second), columns["frame_index"], problem)
    groups = dict(zip(names, np.split(order, np.flatnonzero(~same_task) + 1), strict=True))
    return {name: groups[name] for name in sorted(groups, key=lambda name: (len(name), name))}


def _complete(cells: Cells, column: int) -> Floats:
    """Read a column that has a vector in every row."""
    vectors = parse_vectors(cells.text(column))
    rows, width = np.arange(len(vectors.absent)), int(np.bincount(vectors.lengths).argmax())
    _check(cells, column, vectors, rows, width)
    if width > _MOST_JOINTS:
        raise cells.error(0, column, f"has {width} values; the limit is {_MOST_JOINTS}")
    return vectors.take(rows, width)


def _check(cells: Cells, column: int, vectors: Vectors, rows: Ints, width: int) -> None:
    faulty = (vectors.unreadable | vectors.absent | (vectors.lengths != width))[rows]
    if faulty.any():
        row = int(rows[np.argmax(faulty)])
        problem = f"has {vectors.lengths[row]} values where other vectors have {width}"
        problem = "lacks a value" if vectors.absent[row] else problem
        problem = "is not a vector of finite numbers" if vectors.unreadable[row] else problem
        raise cells.error(row, column, f"in data row {row + 1} {problem}")
