"""From paths to one recording in SI units, with every decision and finding on the way."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import LogError
from truetwin.logs.branches import on_one_turn
from truetwin.logs.cleaning import clean
from truetwin.logs.columns import key_of, listed, pair, take
from truetwin.logs.drawn import as_drawn
from truetwin.logs.formats.detect import read_log
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.identify import confirm, identify
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Channel, Recording
from truetwin.logs.selection import numbered, selection
from truetwin.logs.units.channels import map_channels
from truetwin.logs.units.survey import survey
from truetwin.robots.builtin import without_model
from truetwin.robots.robot import Robot

logger = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
LoneStream = Literal["path", "commands"]

_MOST_WARNINGS_OF_A_KIND = 5
_SIMULATED = (
    "{} was played in a twin, so it says nothing of the real arm, and is left out. Play it again"
    " with --port."
)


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
    stated_units: tuple[str, ...] = ()  # the columns whose unit the file states
    is_drawn: bool = False  # a lone stream, read as a path or as commands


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


class Fitted(Protocol):
    """What reading needs of a twin."""

    @property
    def robot(self) -> Robot: ...
    @property
    def channels(self) -> Sequence[Channel]: ...
    @property
    def limits(self) -> Floats: ...


def read_logs(
    logs: Paths,
    *,
    robot: str | os.PathLike[str] | None = None,
    twin: Fitted | None = None,
    options: LogOptions | None = None,
) -> Recording:
    """Read logs of any format into one recording, in radians and metres.

    Given a twin, the joints are matched to its own, as `Twin.predict` needs them.
    """
    if twin and robot:
        raise LogError("A twin has its own robot. Pass a twin or a robot, not both.")
    if twin:
        opened = open_logs(logs, options, twin.robot, twin.channels, limits=twin.limits)
    else:
        opened = open_logs(logs, options, robot)
    warn_or_refuse(opened.findings)
    return opened.recording


def open_logs(
    paths: Paths,
    options: LogOptions | None = None,
    robot: str | os.PathLike[str] | Robot | None = None,
    channels: Sequence[Channel] = (),
    *,
    lone_stream: LoneStream | None = None,
    limits: Floats | None = None,
    for_a_fit: bool = False,
) -> Logs:
    """Read logs. Given a `Robot` and its `channels`, as from a twin, they must have its joints.

    `lone_stream` is what to take a file for that has just one column a joint. `limits` are
    the twin's. `for_a_fit` leaves out what was played in a twin, if there are real logs too.
    """
    locations = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not locations:
        raise LogError("No log was given.")
    # A damaged file holds any bit pattern. What overflows becomes NaN, and then a finding.
    with np.errstate(over="ignore", invalid="ignore"):
        options = options or LogOptions()
        reading = _read_options(options)
        if lone_stream and isinstance(robot, Robot):
            names = [*robot.joint_names, *(channel.name for channel in channels)]
            reading = replace(reading, path_of=frozenset(map(key_of, names)))
        raw = numbered([read_log(os.fspath(location), reading) for location in locations])
        chosen = selection(options.episodes, raw)
        parts: list[Logs] = []
        findings: list[Finding] = []
        has_real = any(chosen & log.episodes.keys() and not log.is_simulated for log in raw)
        for log in raw:
            if for_a_fit and has_real and log.is_simulated:
                findings.append(Finding("simulated", _SIMULATED.format(log.source)))
                continue
            findings += [finding for number, finding in log.skipped.items() if number in chosen]
            if not log.episodes:
                findings += log.findings
                continue
            parts.append(_interpret(log, chosen, options, robot, channels, lone_stream))
            findings += parts[-1].findings
            robot, channels = parts[-1].robot, channels or parts[-1].recording.channels
    logs = _joined(parts, findings, listed([log.source for log in raw], most=3, longest=None))
    if logs.is_drawn:
        return logs
    wraps = {finding.joint for finding in logs.findings if finding.kind == "encoder_wrap"}
    wrapped = {own.joint for own in logs.recording.channels if own.name in wraps}
    return replace(logs, recording=on_one_turn(logs.recording, wrapped, limits))


def _read_options(options: LogOptions) -> ReadOptions:
    return ReadOptions(
        state=options.state,
        command=options.command,
        time=options.time,
        time_unit=options.time_unit,
        episode=options.episode_column,
        rate_hz=options.rate,
    )


def _joined(parts: Sequence[Logs], findings: Sequence[Finding], source: str) -> Logs:
    recordings = [part.recording for part in parts if part.recording.episodes]
    if not recordings:
        raise NothingUsableError(source, findings)
    lacking = [r.source for r in recordings if not r.episodes[0].command.shape[1]]
    if 0 < len(lacking) < len(recordings):
        raise LogError(f"{lacking[0]} has no commands. Leave it out.")
    episodes = tuple(episode for recording in recordings for episode in recording.episodes)
    return replace(
        parts[0],
        recording=replace(parts[0].recording, episodes=episodes, source=source),
        formats=tuple(dict.fromkeys(name for part in parts for name in part.formats)),
        findings=tuple(dict.fromkeys(findings)),
    )


def _interpret(
    log: RawLog,
    chosen: set[int],
    options: LogOptions,
    robot: str | os.PathLike[str] | Robot | None,
    known: Sequence[Channel],
    lone_stream: LoneStream | None,
) -> Logs:
    log, names = pair(log, options.joints, options.command_joints)
    # Units are judged on all episodes, so that a selection cannot change them.
    numbers = survey(list(log.episodes.values()), wary=bool(known))
    if isinstance(robot, Robot):
        identity = confirm(log, names, robot, known)
    else:
        identity = identify(log, names, [joint.states for joint in numbers], robot)
    kept = [k for k, joint in enumerate(identity.joints) if joint is not None]
    joints = [joint for joint in identity.joints if joint is not None]
    labels = [log.state_names[k] for k in kept] if log.named else joints
    log = take(log, kept, kept if log.command_names else [], labels)

    is_commands = lone_stream == "commands"
    log = replace(log, is_drawn=log.is_drawn and not (is_commands and log.looks_measured))
    mapped = map_channels(log, joints, [numbers[k] for k in kept], identity.robot, known, options)
    model = identity.robot or without_model(joints, [channel.slides for channel in mapped.channels])
    selected = [
        episode if episode.number == number else replace(episode, number=number)
        for number, episode in mapped.log.episodes.items()
        if number in chosen
    ]
    if log.is_drawn:
        layout, problems = (mapped.channels, model.joint_names, log.source), list[Finding]()
        episodes = [as_drawn(episode, *layout, is_commands=is_commands) for episode in selected]
    else:
        episodes, problems = clean(selected, mapped.channels, model.joint_names)
    recording = Recording(model.joint_names, tuple(episodes), mapped.channels, log.source)
    findings = (*log.findings, *identity.findings, *mapped.findings, *problems)
    return Logs(
        recording,
        model,
        identity.evidence,
        (log.format,),
        mapped.evidence,
        findings,
        tuple({**log.units, **log.command_units}),
        log.is_drawn,
    )
