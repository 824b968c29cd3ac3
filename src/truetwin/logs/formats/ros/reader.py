"""From a bag to one episode of states and commands."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from truetwin.core.extras import needing
from truetwin.errors import LogError
from truetwin.logs.formats.format import LogFormat
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.ros.bag import ROS1, open_bag
from truetwin.logs.formats.ros.clocks import TimeBase
from truetwin.logs.formats.ros.files import is_bag
from truetwin.logs.formats.ros.following import followed
from truetwin.logs.formats.ros.nameless import labelled
from truetwin.logs.formats.ros.speed_scaling import FULL_SPEED, pace_of
from truetwin.logs.formats.ros.streams import TopicStream, check_table, read_topics
from truetwin.logs.formats.ros.topics import TopicChoice, choose
from truetwin.logs.formats.ros.tracks import Track, joined_commands, joined_states, leading_joint
from truetwin.logs.formats.ros.trajectories import set_points
from truetwin.logs.raw import Finding, RawLog, unnamed
from truetwin.logs.recording import Efforts, Episode

_LONGEST_WAIT_S = 0.1


def read_bag(path: Path, options: ReadOptions) -> RawLog:
    """Read a ROS 1 bag, a ROS 2 bag's folder, or a lone MCAP or SQLite file of one."""
    with needing("ros", f"{path} is a ROS bag. Reading it", LogError):
        import rosbags.rosbag2  # noqa: F401
    with open_bag(path) as parts:
        present = {topic for part in parts for topic, count in part.counts.items() if count}
        choice = choose(path, present, options, lambda topics: read_topics(path, parts, topics))
    for part in parts:
        journal = part.file.with_name(f"{part.file.name}-wal")
        if journal.is_file() and journal.stat().st_size:
            message = f"{part.file} was not closed, and its last messages, in {journal.name},"
            choice.findings.append(Finding("damaged_file", f"{message} are not read."))
    with np.errstate(all="ignore"):  # Wild values are reported when the episode is repaired.
        return _log(path, parts[0].format, choice)


def _log(path: Path, label: str, choice: TopicChoice) -> RawLog:
    findings = list(choice.findings)
    streams = [stream for content in choice.states for stream in content.measured]
    named = all(stream.names for stream in streams)
    streams = _all_named(path, streams)
    leader = leading_joint([(stream.names, len(stream.position)) for stream in streams])
    clock = TimeBase(max((s for s in streams if leader in s.names), key=lambda s: len(s.position)))
    states = joined_states(path, [_track(stream, clock) for stream in streams], leader)

    commands = Track((), states.time_s, np.empty((len(states.time_s), 0)))
    if choice.commands:
        sent = _commands(path, label, choice, clock, states, findings)
        if not sent or min(track.time_s.min() for _, track in sent) > states.time_s.max():
            topics = ", ".join(topic.name for topic in choice.commands)
            raise LogError(
                f"In {path}, no command of {topics} takes effect before the last state. Name"
                " another topic with --command."
            )
        check_table(path, 1, sum(t.position.shape[1] for _, t in sent if not t.names))
        tracks, assumed = labelled(sent, states, named)
        findings += assumed
        commands = joined_commands(path, tracks, states)

    name = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".zstd")).stem
    episode = Episode(name, states.time_s, states.position, commands.time_s, commands.position)
    episode = replace(episode, efforts=_efforts(streams, states.names, clock))
    return RawLog(
        str(path),
        label,
        states.names,
        commands.names,
        {0: _from_first_command(episode, findings)},
        units=dict.fromkeys(states.names, "si"),
        findings=tuple(dict.fromkeys(findings + clock.findings)),
        named=named,
    )


def _all_named(path: Path, streams: list[TopicStream]) -> list[TopicStream]:
    """Number the columns of states that name no joints."""
    width = sum(stream.position.shape[1] for stream in streams if not stream.names)
    check_table(path, 1, width)
    if width and any(stream.names for stream in streams):
        raise LogError(f"In {path}, only some states name their joints. Choose them with --state.")
    labels = iter(unnamed(width))
    return [
        s if s.names else replace(s, names=tuple(next(labels) for _ in s.position[0]))
        for s in streams
    ]


def _efforts(streams: list[TopicStream], names: tuple[str, ...], clock: TimeBase) -> Efforts | None:
    """Take the efforts of the publisher that has the most."""
    offered = [(stream, stream.effort) for stream in streams if stream.effort is not None]
    if not offered:
        return None
    stream, effort = max(offered, key=lambda pair: np.count_nonzero(pair[1]))
    values = np.full((len(effort), len(names)), np.nan)
    values[:, [names.index(name) for name in stream.names]] = effort
    return Efforts.of(clock.times(stream), values)


def _track(stream: TopicStream, clock: TimeBase) -> Track:
    return Track(stream.names, clock.times(stream), stream.position)


def _commands(
    path: Path,
    label: str,
    choice: TopicChoice,
    clock: TimeBase,
    states: Track,
    findings: list[Finding],
) -> list[tuple[str, Track]]:
    end_s = float(states.time_s.max())
    # A topic of speed scaling may be meant for another controller, so full speed is tried too.
    paces = [
        pace_of(s.topic, clock.arrival(s.received_ns), s.position[:, 0], end_s)
        for s in choice.scalings
    ]
    paces = list(dict.fromkeys([*paces, FULL_SPEED]))
    sent = []
    for topic, content in choice.commands.items():
        tracks = [_track(stream, clock) for stream in content.targets]
        if content.trajectories:
            times = clock.starts(topic.name, content.trajectories)
            candidates = [
                set_points(path, content.trajectories, *times, states, pace, may_stop=label != ROS1)
                for pace in paces
            ]
            tracks = list(followed(path, topic.name, candidates, states))
            message = (
                f"The commands are worked out from the waypoints of {topic.name}. The controller's"
                " state topic has the set points that it really used; record that if you can."
            )
            findings.append(Finding("sampled_commands", message))
        sent += [(topic.name, track) for track in tracks]
    return sent


def _from_first_command(episode: Episode, findings: list[Finding]) -> Episode:
    """Drop the states from before the first command: what drove the arm then is unknown."""
    wait_s = episode.command_time_s[0] - episode.time_s[0]
    if wait_s <= _LONGEST_WAIT_S:
        return episode
    first = int(np.argmax(episode.time_s >= episode.command_time_s[0]))
    message = (
        f"Episode {episode.name} has no commands in its first {wait_s:.1f} s, which are left out."
    )
    findings.append(Finding("late_commands", message, episode=episode.name))
    return episode.frames(slice(first, None))


FORMAT = LogFormat("a ROS bag", is_bag, read_bag)
