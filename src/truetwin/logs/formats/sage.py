"""SAGE's recordings: a folder for each motion, with commands and states on their own clocks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from truetwin.core.arrays import Floats
from truetwin.core.text import read_text, writing_csv
from truetwin.errors import LogError
from truetwin.logs.formats.format import LogFormat, LogPath
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.table.cells import NotANumberError, read_cells, to_numbers
from truetwin.logs.formats.table.header import TIME_UNITS
from truetwin.logs.formats.table.time import usual_step
from truetwin.logs.raw import Finding, RawLog, skipped, unnamed
from truetwin.logs.recording import Episode
from truetwin.logs.units.encoder import find_lattice, readings_of

COMMANDS = "control.csv"
STATES = "state_motor.csv"
JOINTS = "joint_list.txt"

_SLOWEST_PERIOD = 10.0  # Real runs count microseconds and simulated ones seconds; this parts them.
_MOST_OVERHANG_S = 2.0  # If one stream ends this much before the other, it was cut short.
_TIME_UNITS = {**TIME_UNITS, "10us": 1e-5}
_FASTEST_HZ = 250.0  # The collectors command at 50 Hz, which tens of microseconds would make 500.
_SO101_NAMES = ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
_ROBOT_FOLDER_DEPTH = 3  # SAGE's layout is robot/source/motion.
_SHARE_REACH = 0.6  # from the middle of 0..1, which a real jaw passes a little


def _recognises(found: LogPath) -> bool:
    """Accept a motion's folder, or one of its files."""
    if not found.is_folder and found.path.name not in (COMMANDS, STATES, JOINTS):
        return False
    folder = found.path if found.is_folder else found.path.parent
    return (folder / STATES).exists() or (folder / JOINTS).exists()


def read_sage(path: Path, options: ReadOptions) -> RawLog:
    """Read one motion. A damaged one gives a log with no episodes, and the cause."""
    if options.time_unit not in (None, *_TIME_UNITS):
        known = ", ".join(_TIME_UNITS)
        raise LogError(f"For SAGE, --time-unit is one of {known}, not {options.time_unit!r}.")
    folder = path if path.is_dir() else path.parent
    name = folder.resolve().name
    try:
        lines = read_text(folder / JOINTS).replace(",", " ") if (folder / JOINTS).exists() else ""
        names = tuple(line.rpartition("/")[2] for line in lines.split())  # Some are USD paths.
        episode, tick_s = _episode(folder, name, len(names), options)
    except LogError as error:
        return RawLog(str(folder), "SAGE", (), (), {}, {0: skipped(name, str(error))})
    names = names or (_SO101_NAMES if _is_so101(folder, episode) else ())
    columns = names or unnamed(episode.position.shape[1])
    # The SO-101's jaw is logged as a share of its travel; everything else is SI.
    units = {name: "fraction" if name == "Jaw" else "si" for name in columns}
    log = RawLog(str(folder), "SAGE", columns, columns, {0: episode}, units=units)
    is_sure = options.time_unit or options.rate_hz or tick_s == 1
    findings = () if is_sure else _question_rate(folder, episode)
    return replace(log, named=bool(names), findings=findings)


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


def _is_so101(folder: Path, episode: Episode) -> bool:
    """Without a list of joints, SAGE goes by the robot's folder. A servo's steps tell as well."""
    if episode.position.shape[1] != len(_SO101_NAMES):
        return False
    *arm, jaw = readings_of(list(episode.position.T))
    is_filed_so = "so101" in folder.resolve().parts[-_ROBOT_FOLDER_DEPTH:]
    is_share = bool((np.abs(jaw.values - 0.5) < _SHARE_REACH).all())
    return is_share and (is_filed_so or find_lattice(arm) is not None)


def _question_rate(folder: Path, episode: Episode) -> tuple[Finding, ...]:
    rate_hz = 1 / float(np.fmin(usual_step(episode.time_s), usual_step(episode.command_time_s)))
    if not rate_hz > _FASTEST_HZ:
        return ()
    message = (
        f"In microseconds, {folder} lasts {episode.duration_s:.3g} s at a rate of {rate_hz:.0f} Hz,"
        " which is implausible. SAGE's Realman and Unitree collectors count in tens of"
        " microseconds. Pass --time-unit 10us for those, or --time-unit us, or the states' --rate."
    )
    return (Finding("ambiguous_time", message, fatal=True),)


def _tick_s(stamps: Floats, options: ReadOptions) -> float:
    """Return the seconds in one unit of the timestamps."""
    step = usual_step(stamps)
    if options.rate_hz and step > 0:
        return 1 / (options.rate_hz * step)
    return _TIME_UNITS[options.time_unit or ("us" if step > _SLOWEST_PERIOD else "s")]


def _episode(folder: Path, name: str, joints: int, options: ReadOptions) -> tuple[Episode, float]:
    """Return the motion, and the seconds in one unit of its timestamps."""
    time, position = _stream(folder / STATES, joints)
    sent, command = _stream(folder / COMMANDS, position.shape[1])
    tick_s = _tick_s(time, options)
    time, sent = time * tick_s, sent * tick_s
    if (overhang_s := abs(time[-1] - sent[-1])) > _MOST_OVERHANG_S:
        short, long = (STATES, COMMANDS) if time[-1] < sent[-1] else (COMMANDS, STATES)
        raise LogError(
            f"{folder / short} seems cut short: it ends {overhang_s:.1f} s before {long}."
        )
    return Episode(name, time, position, sent, command), tick_s


def _stream(path: Path, joints: int) -> tuple[Floats, Floats]:
    """Read the times and the positions. With 0 `joints`, the first row gives their number."""
    wanted = ("timestamp", "positions")
    cells = read_cells(path, lambda header: set(wanted) <= {cell.lower() for cell in header})
    header = [cell.lower() for cell in cells.header]
    if not set(wanted) <= set(header):
        raise LogError(f"{path} needs the columns timestamp and positions; it has {header[:8]}.")
    stamps, column = map(header.index, wanted)
    text = cells.text(column)
    vectors = pc.split_pattern(pc.utf8_trim(text, "[]() "), ",")
    joints = joints or len(vectors[0])
    whole = pc.and_(
        pc.equal(pc.list_value_length(vectors), joints), pc.match_substring_regex(text, r"[\])]$")
    )
    if not pc.all(whole).as_py():
        problem = f"is cut short, or is not a list of the motion's {joints} joints"
        raise cells.error(pc.index(whole, False).as_py(), column, problem)
    try:
        values = to_numbers(pc.utf8_trim_whitespace(vectors.flatten()))
    except NotANumberError as error:
        raise cells.error(error.index // joints, column, "is not a list of numbers") from None
    return cells.numbers(stamps), values.reshape(-1, joints)


FORMAT = LogFormat("SAGE motions", _recognises, read_sage)
