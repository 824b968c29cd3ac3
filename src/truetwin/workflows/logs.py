"""From paths to one recording in SI units, with every decision and finding on the way."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from truetwin.arrays import Floats
from truetwin.errors import LogError
from truetwin.formats.detect import read_log
from truetwin.formats.options import ReadOptions
from truetwin.logs.columns import listed, pair, take
from truetwin.logs.encoder import readings_of
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.logs.repair import repair, unwrap
from truetwin.robots.builtin import without_model
from truetwin.robots.robot import Robot
from truetwin.workflows.channels import Mapped, map_channels
from truetwin.workflows.identify import Identity, identify, match_joints

logger = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_MOST_WARNINGS_OF_A_KIND = 5


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """How to read logs where their content does not say. Each field is the flag of that name."""

    episodes: str | None = None
    units: str | None = None
    calibration: Sequence[str | os.PathLike[str]] = ()
    joints: str | None = None
    command_joints: str | None = None
    flip: Sequence[str] = ()
    state: str | None = None
    command: str | None = None
    time: str | None = None
    time_unit: str | None = None
    episode_column: str | None = None
    rate: float | None = None


@dataclass(frozen=True, eq=False)
class Logs:
    """A recording, its robot, and how both were arrived at."""

    recording: Recording
    robot: Robot
    robot_evidence: str
    formats: tuple[str, ...]
    unit_evidence: tuple[str, ...]  # one a channel
    findings: tuple[Finding, ...]


def warn_or_refuse(findings: Sequence[Finding]) -> None:
    """Raise the first fatal finding, or else pass the findings on as warnings."""
    if fatal := [finding for finding in findings if finding.fatal]:
        raise LogError(fatal[0].message)
    counts: Counter[str] = Counter()
    for finding in findings:
        counts[finding.kind] += 1
        # Every skipped episode is named, because its data is lost to the job.
        if counts[finding.kind] <= _MOST_WARNINGS_OF_A_KIND or finding.skips_episode:
            logger.warning("%s", finding.message)
        elif counts[finding.kind] == _MOST_WARNINGS_OF_A_KIND + 1:
            logger.warning("There are more findings like that; `inspect` lists them all.")


class NothingUsableError(LogError):
    """Not one episode could be read."""

    def __init__(self, source: str, findings: Sequence[Finding]) -> None:
        lost = [finding for finding in findings if finding.skips_episode]
        cause = lost[0].message.split(" skipped: ", 1)[-1] if lost else "It has no episodes."
        others = f" ({len(lost) - 1} more are damaged too.)" if len(lost) > 1 else ""
        super().__init__(f"Nothing in {source} can be used: {cause}{others}")
        self.findings = tuple(findings)


def read_logs(
    logs: Paths, *, robot: str | os.PathLike[str] | None = None, options: LogOptions | None = None
) -> Recording:
    """Read logs of any format into one recording, in radians and metres."""
    opened = open_logs(logs, options, robot)
    warn_or_refuse(opened.findings)
    return opened.recording


def open_logs(
    paths: Paths,
    options: LogOptions | None = None,
    robot: str | os.PathLike[str] | Robot | None = None,
    channels: Sequence[Channel] = (),
) -> Logs:
    """Read logs. Given a `Robot` and its `channels`, as from a twin, they must have its joints."""
    options = options or LogOptions()
    locations = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not locations:
        raise LogError("No log was given.")
    reading = ReadOptions(
        options.state,
        options.command,
        options.time,
        options.time_unit,
        options.episode_column,
        options.rate,
    )
    raw = _numbered([read_log(os.fspath(location), reading) for location in locations])
    chosen = _selection(options.episodes, raw)
    source = listed([log.source for log in raw], most=3)

    parts: list[Logs] = []
    findings: list[Finding] = []
    for log in raw:
        findings += [finding for number, finding in log.skipped.items() if number in chosen]
        if not log.episodes:
            findings += log.findings
            continue
        part = _interpret(log, chosen, options, robot, channels)
        findings += part.findings
        parts.append(part)
        robot, channels = part.robot, channels or part.recording.channels

    episodes = [episode for part in parts for episode in part.recording.episodes]
    if not episodes:
        raise NothingUsableError(source, findings)
    if len({episode.command.shape[1] for episode in episodes}) > 1:
        lacking = next(p for p in parts for e in p.recording.episodes if not e.command.shape[1])
        raise LogError(f"{lacking.recording.source} has no commands. Leave it out.")
    return replace(
        parts[0],
        recording=replace(parts[0].recording, episodes=tuple(episodes), source=source),
        formats=tuple(dict.fromkeys(name for part in parts for name in part.formats)),
        findings=tuple(dict.fromkeys(findings)),
    )


def _numbered(logs: list[RawLog]) -> list[RawLog]:
    """Continue the episodes' numbers from one log to the next, and keep their names apart."""
    names = Counter(episode.name for log in logs for episode in log.episodes.values())
    labels = [Path(log.source).stem for log in logs]
    if len(set(labels)) < len(labels):
        labels = [str(k) for k in range(len(logs))]
    result, first = [], 0
    for log, label in zip(logs, labels, strict=True):
        clash = len(logs) > 1 and any(names[e.name] > 1 for e in log.episodes.values())
        episodes = {
            first + number: replace(e, name=f"{label}/{e.name}") if clash else e
            for number, e in log.episodes.items()
        }
        lost = {first + number: finding for number, finding in log.skipped.items()}
        result.append(replace(log, episodes=episodes, skipped=lost))
        first = max([first - 1, *episodes, *lost]) + 1
    return result


def _selection(text: str | None, logs: list[RawLog]) -> set[int]:
    numbers = {number for log in logs for number in (*log.episodes, *log.skipped)}
    if text is None or not numbers:
        return numbers
    match = re.fullmatch(r"(\d{0,9}):(\d{0,9})|(\d{1,9})", text.replace(" ", ""))
    if match is None:
        raise LogError(f"--episodes takes A:B, from A up to but not including B, not {text!r}.")
    first = int(match[1] or match[3] or 0)
    stop = first + 1 if match[3] else int(match[2]) if match[2] else math.inf
    chosen = {number for number in numbers if first <= number < stop}
    if not chosen:
        raise LogError(
            f"--episodes {text} selects nothing: the episodes are numbered {min(numbers)} to"
            f" {max(numbers)}, and the range leaves its end out."
        )
    return chosen


def _interpret(
    log: RawLog,
    chosen: set[int],
    options: LogOptions,
    robot: str | os.PathLike[str] | Robot | None,
    known: Sequence[Channel],
) -> Logs:
    log, names = pair(log, options.joints, options.command_joints)
    # Units are judged on all episodes, so that a selection cannot change them.
    readings = readings_of([episode.position for episode in log.episodes.values()])
    if isinstance(robot, Robot):
        identity = Identity(robot, match_joints(log, names, robot, known), "")
        if absent := [joint for joint in robot.joint_names if joint not in identity.joints]:
            raise LogError(f"{log.source} lacks {listed(absent)}, which the twin or first log has.")
    else:
        identity = identify(log, names, readings, None if robot is None else os.fspath(robot))
    kept = [k for k, joint in enumerate(identity.joints) if joint is not None]
    joints = [identity.joints[k] or "" for k in kept]
    labels = [log.state_names[k] for k in kept] if log.named else joints
    units = {
        new: log.units.get(log.state_names[k], "") for k, new in zip(kept, labels, strict=True)
    }
    log = replace(take(log, kept, kept if log.command_names else [], labels), units=units)

    mapped = map_channels(log, joints, [readings[k] for k in kept], identity.robot, known, options)
    model = identity.robot or without_model(joints, [channel.slides for channel in mapped.channels])
    episodes, findings = [], [*log.findings, *mapped.findings]
    for number, episode in log.episodes.items():
        runs, problems = repair(episode) if number in chosen else ([], [])
        findings += problems
        for run in runs:
            converted, wraps = _in_si(run, mapped, model)
            episodes.append(converted)
            findings += wraps
    recording = Recording(model.joint_names, tuple(episodes), mapped.channels, log.source)
    return Logs(
        recording, model, identity.evidence, (log.format,), mapped.evidence, tuple(findings)
    )


def _in_si(episode: Episode, mapped: Mapped, robot: Robot) -> tuple[Episode, list[Finding]]:
    joints = [channel.joint for channel in mapped.channels]
    order = [joints.index(joint) for joint in robot.joint_names]
    channels = [mapped.channels[k] for k in order]
    scale, offset = np.array([(channel.scale, channel.offset) for channel in channels]).T

    def converted(values: Floats) -> Floats:
        result: Floats = (values if order == sorted(order) else values[:, order]) * scale
        result += offset
        return result

    command = converted(episode.command) if episode.command.shape[1] else episode.command
    if command.shape[1] and any(channel.flipped for channel in channels):
        command = command * [-1 if channel.flipped else 1 for channel in channels]
    episode = replace(episode, position=converted(episode.position), command=command)
    return unwrap(episode, [channel.name for channel in channels], mapped.slides[order])
