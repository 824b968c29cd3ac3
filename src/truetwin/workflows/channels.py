"""Map each column of a log to its joint's SI unit."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from truetwin.arrays import Bools, Floats
from truetwin.errors import LogError
from truetwin.formats.calibration import read_calibration
from truetwin.logs.calibration import ServoCalibration
from truetwin.logs.columns import key_of, listed
from truetwin.logs.conversion import convert
from truetwin.logs.encoder import Readings, sample_rows
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel
from truetwin.logs.units import AmbiguousUnitsError, Column, Decision, decide_units, parse_units
from truetwin.robots.robot import Robot, is_gripper
from truetwin.workflows.identify import so101_roles

_FAR_BEYOND = 0.3  # of a joint's range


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

    @property
    def slides(self) -> Bools:
        """Which columns are lengths."""
        return np.array([channel.slides for channel in self.channels])


def map_channels(
    log: RawLog,
    joints: Sequence[str],
    readings: Sequence[Readings],
    robot: Robot | None,
    known: Sequence[Channel],
    options: UnitOptions,
) -> Mapped:
    """Decide the units. Where they are ambiguous, a fatal finding says so."""
    forced = parse_units(options.units, [*log.state_names, *joints])
    columns = [
        replace(
            column,
            forced=forced.get(column.name) or forced.get(column.joint),
            known=next((channel for channel in known if channel.joint == column.joint), None),
        )
        for column in _columns(log, joints, readings, robot)
    ]
    servos = _calibrations(options.calibration, columns)
    columns = [replace(c, calibration=s) for c, s in zip(columns, servos, strict=True)]
    flips = _flips(options.flip, columns)
    try:
        decisions = decide_units(columns, forced.get(None), log.format.startswith("LeRobot"))
    except AmbiguousUnitsError as error:
        unknown = tuple(Channel(c.name, c.joint, "unknown", 1.0) for c in columns)
        finding = Finding("ambiguous_units", f"{log.source}: {error}", fatal=True)
        return Mapped(unknown, ("ambiguous",) * len(columns), (finding,))

    channels, evidence, findings = [], [], []
    for column, decision, flip in zip(columns, decisions, flips, strict=True):
        conversion = convert(column, decision.unit)
        channels.append(replace(conversion.channel, flipped=flip))
        evidence.append("; ".join(filter(None, [decision.evidence, conversion.assumption])))
        if conversion.conflict and column.calibration:
            message = (
                f"The calibration {column.calibration.source} does not match {log.source}: for"
                f" {column.name}, {conversion.conflict}. Pass the follower arm's file, or none."
            )
            findings.append(Finding("calibration_mismatch", message, column.name, fatal=True))
        findings += _out_of_range(column, conversion.channel, decision)
    return Mapped(tuple(channels), tuple(evidence), tuple(findings))


def _columns(
    log: RawLog, joints: Sequence[str], readings: Sequence[Readings], robot: Robot | None
) -> list[Column]:
    commands = sample_rows([episode.command for episode in log.episodes.values()])
    roles = so101_roles(robot) if robot else {}
    columns = []
    for k, (name, joint) in enumerate(zip(log.state_names, joints, strict=True)):
        sent = commands[:, k] if commands.shape[1] else np.empty(0)
        smallest, largest = _extent(readings[k].values, sent)
        column = Column(name, joint, readings[k], smallest, largest, is_gripper(joint))
        if robot and robot.has_geometry:
            index = robot.joint_names.index(joint)
            low, high = robot.limits[index]
            column = replace(column, slides=bool(robot.slides[index]), low=low, high=high)
        columns.append(replace(column, so101_role=roles.get(joint), stated=log.units.get(name)))
    return columns


def _extent(*arrays: Floats) -> tuple[float, float]:
    values = np.concatenate(arrays)
    values = values[np.abs(values) < 1e9]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)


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


def _flips(names: Sequence[str], columns: Sequence[Column]) -> list[bool]:
    wanted = {
        key_of(n): n
        for text in ([names] if isinstance(names, str) else names)
        for n in text.split(",")
    }
    spellings = [{key_of(column.name), key_of(column.joint)} for column in columns]
    for key, name in wanted.items():
        if not any(key in own for own in spellings):
            raise LogError(
                f"--flip names {name!r}; the joints are {listed([c.name for c in columns])}."
            )
    if not wanted:  # A twin remembers the flips of the log that it was fitted to.
        return [bool(c.known and c.known.flipped and c.known.name == c.name) for c in columns]
    return [bool(own & wanted.keys()) for own in spellings]


def _out_of_range(column: Column, channel: Channel, decision: Decision) -> list[Finding]:
    ends = channel.scale * np.array([column.smallest, column.largest]) + channel.offset
    beyond = max(column.low - ends.min(), ends.max() - column.high)
    if not beyond > _FAR_BEYOND * (column.high - column.low):
        return []
    message = (
        f"Read as {decision.unit}, {column.name} goes from {column.smallest:.4g} to"
        f" {column.largest:.4g}, far outside the model's range. Check its unit and its zero."
    )
    return [Finding("out_of_range", message, column.name)]
