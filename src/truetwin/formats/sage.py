"""SAGE's recordings: a folder for each motion, with commands and states on their own clocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from truetwin.arrays import Floats
from truetwin.errors import LogError
from truetwin.formats.cells import NotANumberError, read_cells, to_numbers
from truetwin.formats.text import read_text, writing_csv
from truetwin.logs.raw import RawLog, skipped
from truetwin.logs.recording import Episode

COMMANDS, STATES, JOINTS = FILES = ("control.csv", "state_motor.csv", "joint_list.txt")

_SLOWEST_PERIOD = 10.0  # Real runs count microseconds and simulated ones seconds; this parts them.
_MOST_OVERHANG_S = 2.0


def is_motion(folder: Path) -> bool:
    """Tell whether a folder holds one of SAGE's motions."""
    return any((folder / name).exists() for name in (STATES, JOINTS))


def read_sage(folder: Path) -> RawLog:
    """Read one motion. A damaged one gives a log with no episodes, and the cause."""
    name = folder.resolve().name
    try:
        names = tuple(read_text(folder / JOINTS).replace(",", " ").split())
        episode = _episode(folder, name, len(names))
    except LogError as error:
        return RawLog(str(folder), "SAGE", (), (), {}, {0: skipped(name, str(error))})
    # The SO-101's jaw is logged as a share of its travel; everything else is SI.
    units = {name: "fraction" if name == "Jaw" else "si" for name in names}
    return RawLog(str(folder), "SAGE", names, names, {0: episode}, units=units)


def write_sage(folder: Path, joint_names: Sequence[str], episode: Episode) -> None:
    """Write one motion, in SI units."""
    folder.mkdir(parents=True)
    (folder / JOINTS).write_text("\n".join(joint_names) + "\n", encoding="utf-8")
    for name, kind, times, rows in (
        (COMMANDS, "CONTROL", episode.command_time_s, episode.command),
        (STATES, "STATE_MOTOR", episode.time_s, episode.position),
    ):
        with writing_csv(folder / name, ["type", "timestamp", "positions"]) as writer:
            writer.writerows((kind, t * 1e6, q.tolist()) for t, q in zip(times, rows, strict=True))


def _episode(folder: Path, name: str, joints: int) -> Episode:
    time, position = _stream(folder / STATES, joints)
    sent, command = _stream(folder / COMMANDS, joints)
    steps = np.diff(time[np.isfinite(time)])
    if len(steps) and np.median(steps) > _SLOWEST_PERIOD:
        time, sent = time * 1e-6, sent * 1e-6
    if (overhang_s := abs(time[-1] - sent[-1])) > _MOST_OVERHANG_S:
        short, long = (STATES, COMMANDS) if time[-1] < sent[-1] else (COMMANDS, STATES)
        raise LogError(
            f"{folder / short} seems cut short: it ends {overhang_s:.1f} s before {long}."
        )
    return Episode(name, time, position, sent, command)


def _stream(path: Path, joints: int) -> tuple[Floats, Floats]:
    wanted = ("timestamp", "positions")
    cells = read_cells(path, lambda header: set(wanted) <= {cell.lower() for cell in header})
    header = [cell.lower() for cell in cells.header]
    if not set(wanted) <= set(header):
        raise LogError(f"{path} needs the columns timestamp and positions; it has {header[:8]}.")
    stamps, column = map(header.index, wanted)
    text = cells.text(column)
    vectors = pc.split_pattern(pc.utf8_trim(text, "[]() "), ",")
    whole = pc.and_(
        pc.equal(pc.list_value_length(vectors), joints), pc.match_substring_regex(text, r"[\])]$")
    )
    if not pc.all(whole).as_py():
        problem = f"is cut short, or is not a list of the {joints} joints in {JOINTS}"
        raise cells.error(pc.index(whole, False).as_py(), column, problem)
    try:
        values = to_numbers(pc.utf8_trim_whitespace(vectors.flatten()))
    except NotANumberError as error:
        raise cells.error(error.index // joints, column, "is not a list of numbers") from None
    return cells.numbers(stamps), values.reshape(-1, joints)
