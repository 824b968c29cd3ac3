"""Map each column of a log to its joint's SI unit."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from truetwin.errors import LogError
from truetwin.logs.columns import each_episode, key_of, listed
from truetwin.logs.formats.lerobot.calibration import read_calibration
from truetwin.logs.identify import so101_roles
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel
from truetwin.logs.units.calibration import ServoCalibration
from truetwin.logs.units.choice import decide_units
from truetwin.logs.units.conversion import Conversion, convert
from truetwin.logs.units.kinds import (
    ARM_UNITS,
    FAR_BEYOND,
    UNKNOWN,
    AmbiguousUnitsError,
    Column,
    Decision,
    parse_units,
)
from truetwin.logs.units.streams import Streams, command_units, compare_streams
from truetwin.logs.units.survey import Survey
from truetwin.robots.grippers.hands import named_like_a_gripper
from truetwin.robots.robot import Robot

_OFF_CENTRE = 0.25  # of a joint's range


class UnitOptions(Protocol):
    """The part of `LogOptions` that bears on units."""

    @property
    def units(self) -> str | None: ...
    @property
    def calibration(self) -> Sequence[str | os.PathLike[str]]: ...
    @property
    def flip(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Mapped:
    """One channel and its evidence for each column, and what was noticed."""

    log: RawLog  # with its commands in the units of its states
    channels: tuple[Channel, ...]
    evidence: tuple[str, ...]
    findings: tuple[Finding, ...]


def map_channels(
    log: RawLog,
    joints: Sequence[str],
    numbers: Sequence[Survey],
    robot: Robot | None,
    known: Sequence[Channel],
    options: UnitOptions,
) -> Mapped:
    """Decide the units. Where they are ambiguous, a fatal finding says so."""
    forced = parse_units(options.units, [*log.state_names, *joints])
    before = {channel.joint: channel for channel in known if channel.unit != UNKNOWN}
    columns = [
        replace(
            column,
            forced=forced.get(key_of(column.name)) or forced.get(key_of(column.joint)),
            known=before.get(column.joint),
            is_drawn=log.is_drawn,
            is_lerobot=log.format.startswith("LeRobot"),
        )
        for column in _columns(log, joints, numbers, robot)
    ]
    servos = _calibrations(options.calibration, columns)
    columns = [replace(c, calibration=s) for c, s in zip(columns, servos, strict=True)]
    flips = _flips(options.flip, columns)

    def read(columns: Sequence[Column]) -> list[_Read]:
        decisions = decide_units(columns, forced.get(None))
        return list(map(_read, columns, decisions, flips))

    try:
        columns = _in_known_units(columns) if log.is_drawn and not options.units else columns
        return _in_two_units(log, columns, read) or _mapped(log, read(columns))
    except AmbiguousUnitsError as error:
        unknown = tuple(Channel(c.name, c.joint, UNKNOWN, 1.0) for c in columns)
        finding = Finding("ambiguous_units", f"{log.source}: {error}", fatal=True)
        return Mapped(log, unknown, ("ambiguous",) * len(columns), (finding,))


class _Read(NamedTuple):
    column: Column
    conversion: Conversion
    evidence: str


def _read(column: Column, decision: Decision, flip: bool) -> _Read:
    conversion = convert(column, decision.unit)
    channel = replace(conversion.channel, flipped=flip, command_unit=None)
    evidence = "; ".join(filter(None, [decision.evidence, conversion.assumption]))
    return _Read(column, replace(conversion, channel=channel), evidence)


def _mapped(log: RawLog, read: Sequence[_Read]) -> Mapped:
    findings = []
    for column, conversion, _ in read:
        findings += _mismatches(log.source, column, conversion)
        findings += _out_of_range(column, conversion.channel)
        findings += _other_zero(column, conversion.channel)
    channels = tuple(own.conversion.channel for own in read)
    return Mapped(log, channels, tuple(own.evidence for own in read), tuple(findings))


def _in_two_units(
    log: RawLog, columns: Sequence[Column], read: Callable[[Sequence[Column]], list[_Read]]
) -> Mapped | None:
    """Read the states alone, and convert the commands to their units. None if none differs."""
    if not log.command_names:
        return None
    seen = compare_streams(list(log.episodes.values()))
    stated = [log.command_units.get(column.name) for column in columns]
    is_stated = any(unit not in (None, c.stated) for c, unit in zip(columns, stated, strict=True))
    was_so = any(column.known and column.known.command_unit for column in columns)
    if not (is_stated or was_so or any(own.is_suspect for own in seen)):
        return None
    alone = [replace(c, numbers=c.numbers.of_states, stated=log.units.get(c.name)) for c in columns]
    try:
        states = read(alone)
    except AmbiguousUnitsError as error:
        if 2 * sum(own.is_gross for own in seen) > sum(own.follows for own in seen):
            cause = "States and commands are in different units, and the states' is not clear."
            raise AmbiguousUnitsError(f"{cause} {error}") from error
        return None
    # A unit that only one stream states is the other's too, unless the motion says otherwise.
    stated = [None if c.stated in (None, u) else u for c, u in zip(alone, stated, strict=True)]
    joints = [
        Streams(own.column, own.conversion, columns[k].numbers.commands, seen[k], stated[k])
        for k, own in enumerate(states)
    ]
    units = command_units(joints)
    if units == [joint.unit for joint in joints]:
        return None
    return _converted(_mapped(log, states), joints, units)


def _converted(mapped: Mapped, joints: Sequence[Streams], units: Sequence[str]) -> Mapped:
    scale, offset = np.transpose([j.to_states(unit) for j, unit in zip(joints, units, strict=True)])
    log = each_episode(mapped.log, lambda e: replace(e, command=e.command * scale + offset))
    channels = tuple(
        replace(channel, command_unit=None if unit == channel.unit else unit)
        for channel, unit in zip(mapped.channels, units, strict=True)
    )
    groups: dict[tuple[str, str], list[str]] = {}
    for channel in channels:
        if channel.command_unit:
            groups.setdefault((channel.unit, channel.command_unit), []).append(channel.name)
    findings = [
        Finding(
            "two_units",
            f"States and commands are in different units in {log.source}: {listed(names)} in"
            f" {own}, and the commands in {other}. Each is read in its own unit. Commands that"
            f" truetwin writes are in {own}.",
        )
        for (own, other), names in groups.items()
    ]
    return Mapped(log, channels, mapped.evidence, (*findings, *mapped.findings))


def _in_known_units(columns: Sequence[Column]) -> list[Column]:
    """Give columns without a unit in their header the twin's. A gripper must bear its name too."""
    alike = [
        c
        for c in columns
        if c.known
        and not c.stated
        and not (c.is_gripper and key_of(c.name) != key_of(c.known.name))
    ]
    arm = [c for c in alike if c.known and c.known.unit in ARM_UNITS[1:] and not c.is_gripper]
    if arm and arm[0].known and max(c.peak for c in arm) <= math.tau:
        raise AmbiguousUnitsError(
            f"The values are small enough to be radians, but the twin's logs were in"
            f" {arm[0].known.unit}. Pass --units rad or --units {arm[0].known.unit}."
        )
    return [replace(c, forced=c.known.unit) if c.known and c in alike else c for c in columns]


def _columns(
    log: RawLog, joints: Sequence[str], numbers: Sequence[Survey], robot: Robot | None
) -> list[Column]:
    roles = so101_roles(robot) if robot else {}
    columns = []
    for name, joint, own in zip(log.state_names, joints, numbers, strict=True):
        column = Column(name, joint, own, named_like_a_gripper(joint))
        if robot and robot.has_geometry:
            index = robot.joint_names.index(joint)
            low, high = robot.limits[index].tolist()
            column = replace(
                column,
                is_gripper=bool(robot.finger_joints[index]),
                slides=bool(robot.slides[index]),
                low=low,
                high=high,
                closes_high=bool(robot.closing[index] > 0),
            )
        stated = log.units.get(name) or log.command_units.get(name)
        columns.append(replace(column, so101_role=roles.get(joint), stated=stated))
    return columns


def _calibrations(
    files: Sequence[str | os.PathLike[str]], columns: Sequence[Column]
) -> list[ServoCalibration | None]:
    """Give each column its servo. Several files are for several arms, in the columns' order."""
    files = [files] if isinstance(files, str | os.PathLike) else files
    if not files:
        return [None] * len(columns)
    if len(columns) % len(files):
        raise LogError(
            f"{len(files)} calibration files do not divide {len(columns)} joints evenly."
        )
    tables = [read_calibration(Path(file)) for file in files]
    servos: list[ServoCalibration | None] = []
    for k, column in enumerate(columns):
        index = k * len(files) // len(columns)
        keys = (key_of(column.name), key_of(column.joint), column.so101_role or "")
        servo = next((tables[index][key] for key in keys if key in tables[index]), None)
        if servo is None:
            raise LogError(
                f"The calibration {files[index]} has no joint {column.name}; it has"
                f" {listed(list(tables[index]))}."
            )
        if any(servo is earlier for earlier in servos):
            raise LogError(
                "The log has two arms. Give --calibration once for each, in their order."
            )
        servos.append(servo)
    return servos


def _flips(flags: Sequence[str], columns: Sequence[Column]) -> list[bool]:
    names = ",".join([flags] if isinstance(flags, str) else flags).split(",")
    wanted = {key_of(name): name for name in names if name.strip()}
    if not wanted:  # A twin remembers the flips of the log that it was fitted to.
        return [bool(c.known and c.known.flipped and c.known_unit) for c in columns]
    spellings = [{key_of(column.name), key_of(column.joint)} for column in columns]
    for key, name in wanted.items():
        if not any(key in own for own in spellings):
            joints = listed([column.name for column in columns])
            raise LogError(f"--flip names {name!r}; the joints are {joints}.")
    return [bool(own & wanted.keys()) for own in spellings]


def _mismatches(source: str, column: Column, conversion: Conversion) -> list[Finding]:
    if conversion.conflict and column.calibration:
        message = (
            f"The calibration {column.calibration.source} does not match {source}: for"
            f" {column.name}, {conversion.conflict}. Pass the follower arm's file, or none."
        )
        return [Finding("calibration_mismatch", message, column.name, fatal=True)]
    ticks, before = conversion.channel.range_ticks, column.known and column.known.range_ticks
    if ticks and before and ticks != before:
        message = (
            f"{column.name} has a range of {ticks} ticks in {source}, and of {before} in the twin"
            " or the first log. It is another arm or another calibration, so its zero may differ."
        )
        return [Finding("recalibrated", message, column.name)]
    return []


def _other_zero(column: Column, channel: Channel) -> list[Finding]:
    """LeRobot's units put zero in the middle of a joint's range, and some models do not."""
    middle = column.middle
    in_lerobot_units = column.so101_role not in (None, "gripper") and channel.unit != "rad"
    if not (in_lerobot_units and abs(middle) > _OFF_CENTRE * (column.high - column.low)):
        return []
    message = (
        f"The model's range of {column.joint} is centred on {math.degrees(middle):.0f}°, but this"
        " log's zero is the middle of the range. Use a model with that zero, such as --robot so101."
    )
    # A path that was drawn up for this model, or a twin's own degrees, may have the model's zeros.
    may_fit = channel.unit == "deg" and (column.is_drawn or column.known_unit == "deg")
    return [Finding("model_zero", message, column.name, fatal=not may_fit)]


def _out_of_range(column: Column, channel: Channel) -> list[Finding]:
    extremes = column.numbers.smallest, column.numbers.largest
    ends = [channel.scale * value + channel.offset for value in extremes]
    beyond = max(column.low - min(ends), max(ends) - column.high)
    if not beyond > FAR_BEYOND * (column.high - column.low):
        return []
    message = (
        f"Read as {channel.unit}, {column.name} goes from {extremes[0]:.4g} to {extremes[1]:.4g},"
        " far outside the model's range. Check its zero, and its unit (--units)."
    )
    return [Finding("out_of_range", message, column.name)]
