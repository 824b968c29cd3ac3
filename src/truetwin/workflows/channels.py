"""Map each column of a log to its joint's SI unit."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from truetwin.errors import LogError
from truetwin.formats.calibration import read_calibration
from truetwin.logs.calibration import ServoCalibration
from truetwin.logs.columns import key_of, listed
from truetwin.logs.conversion import Conversion, convert
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel
from truetwin.logs.survey import Survey
from truetwin.logs.unit_choice import decide_units
from truetwin.logs.units import ARM_UNITS, UNKNOWN, AmbiguousUnitsError, Column, parse_units
from truetwin.robots.hands import named_like_a_gripper
from truetwin.robots.robot import Robot
from truetwin.workflows.identify import so101_roles

_FAR_BEYOND, _OFF_CENTRE = 0.3, 0.25  # of a joint's range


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
        )
        for column in _columns(log, joints, numbers, robot)
    ]
    servos = _calibrations(options.calibration, columns)
    columns = [replace(c, calibration=s) for c, s in zip(columns, servos, strict=True)]
    flips = _flips(options.flip, columns)
    try:
        columns = _in_known_units(columns) if log.is_drawn and not options.units else columns
        decisions = decide_units(columns, forced.get(None), log.format.startswith("LeRobot"))
    except AmbiguousUnitsError as error:
        unknown = tuple(Channel(c.name, c.joint, UNKNOWN, 1.0) for c in columns)
        finding = Finding("ambiguous_units", f"{log.source}: {error}", fatal=True)
        return Mapped(unknown, ("ambiguous",) * len(columns), (finding,))

    channels, evidence, findings = [], [], []
    for column, decision, flip in zip(columns, decisions, flips, strict=True):
        conversion = convert(column, decision.unit)
        channels.append(replace(conversion.channel, flipped=flip))
        evidence.append("; ".join(filter(None, [decision.evidence, conversion.assumption])))
        findings += _mismatches(log.source, column, conversion)
        findings += _out_of_range(column, conversion.channel)
        findings += _other_zero(column, conversion.channel)
    return Mapped(tuple(channels), tuple(evidence), tuple(findings))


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
        columns.append(replace(column, so101_role=roles.get(joint), stated=log.units.get(name)))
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
    middle = (column.low + column.high) / 2
    in_lerobot_units = column.so101_role not in (None, "gripper") and channel.unit != "rad"
    if not (in_lerobot_units and abs(middle) > _OFF_CENTRE * (column.high - column.low)):
        return []
    message = (
        f"The model's range of {column.joint} is centred on {math.degrees(middle):.0f}°, but this"
        " log's zero is the middle of the range. Use a model with that zero, such as --robot so101."
    )
    return [Finding("model_zero", message, column.name, fatal=channel.unit != "deg")]


def _out_of_range(column: Column, channel: Channel) -> list[Finding]:
    extremes = column.numbers.smallest, column.numbers.largest
    ends = [channel.scale * value + channel.offset for value in extremes]
    beyond = max(column.low - min(ends), max(ends) - column.high)
    if not beyond > _FAR_BEYOND * (column.high - column.low):
        return []
    message = (
        f"Read as {channel.unit}, {column.name} goes from {extremes[0]:.4g} to {extremes[1]:.4g},"
        " far outside the model's range. Check its zero, and its unit (--units)."
    )
    return [Finding("out_of_range", message, column.name)]
