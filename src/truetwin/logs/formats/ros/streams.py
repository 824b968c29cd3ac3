"""Gather messages into arrays: one stream for each topic and set of joints."""

from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Floats, Ints
from truetwin.errors import LogError
from truetwin.logs.formats.ros import messages
from truetwin.logs.formats.ros.bag import ROS1, BagFile, Topic
from truetwin.logs.formats.ros.files import blamed_on
from truetwin.logs.raw import Finding

MAX_MESSAGES = 10_000_000
MAX_BYTES = 2048 * storage.MIB
"""Both count only the topics that are read: over two hours of an arm at 1 kHz."""
MAX_JOINTS = 256
MAX_VALUES = 100_000_000
"""In the table of states, or of commands."""

_MAX_STREAMS = 1000
_TRAJECTORY_OVERHEAD_BYTES = 1000


@dataclass(frozen=True, eq=False)
class TopicStream:
    """What one publisher sent, in the order of arrival."""

    topic: Topic
    names: tuple[str, ...]  # none if the messages have none
    received_ns: Ints
    stamp_ns: Ints  # zero where a message has none
    position: Floats  # (messages, joints)
    effort: Floats | None = None  # likewise, if every message has one


@dataclass(frozen=True, eq=False)
class JointTrajectory:
    """One JointTrajectory message. With no points, it stops the arm."""

    names: tuple[str, ...]
    received_ns: int
    stamp_ns: int
    after_s: Floats  # (points,) from the start
    points: Floats  # (points, 3, joints): position, velocity, acceleration; NaN if not given


@dataclass(frozen=True, eq=False)
class Content:
    """The joint positions of one topic."""

    measured: list[TopicStream]
    targets: list[TopicStream]  # the same, except in a controller's state
    trajectories: list[JointTrajectory]
    findings: list[Finding]

    @property
    def has_commands(self) -> bool:
        """Whether the topic could serve for the commands."""
        return bool(self.targets) or any(trajectory.names for trajectory in self.trajectories)

    @property
    def joints(self) -> set[str]:
        """Every joint that the topic names."""
        named = {name for stream in self.measured + self.targets for name in stream.names}
        return named.union(*(trajectory.names for trajectory in self.trajectories))


def check_table(source: Path, rows: float, joints: int) -> None:
    """Refuse a table that is too large, before it is made."""
    if joints > MAX_JOINTS or rows * joints > MAX_VALUES:
        raise LogError(
            f"{source} makes {rows:,.0f} rows of {joints:,} joints; the limits are {MAX_JOINTS}"
            f" joints and {MAX_VALUES:,} values. Name fewer topics, or split the bag."
        )


def read_topics(
    source: Path, parts: Sequence[BagFile], topics: Collection[Topic]
) -> dict[Topic, Content]:
    """Decode some topics of a bag."""
    advice = "Name fewer topics with --state and --command, or split the bag."
    if (count := sum(part.counts[t] for part in parts for t in topics)) > MAX_MESSAGES:
        raise LogError(
            f"{source} has {count:,} joint messages; the limit is {MAX_MESSAGES:,}. {advice}"
        )
    gathered = {topic: _Gatherer(topic) for topic in topics}
    budget = MAX_BYTES
    for part in parts:
        ros1, seen = part.format == ROS1, Counter[Topic]()
        with blamed_on(part.file):
            for topic, received_ns, data in part.messages(topics):
                seen[topic] += 1
                budget -= len(data)
                budget -= _TRAJECTORY_OVERHEAD_BYTES * (topic.type == messages.TRAJECTORY)
                if budget < 0:
                    raise LogError(
                        f"The joint messages of {source} pass the limit of {MAX_BYTES:,} bytes."
                        f" {advice}"
                    )
                gathered[topic].add(messages.decode(data, topic.type, ros1), received_ns, ros1)
            if short := [topic for topic in topics if seen[topic] < part.counts[topic]]:
                raise ValueError(f"messages of {short[0].name} that its index lists are missing")
    return {topic: gatherer.content() for topic, gatherer in gathered.items()}


@dataclass
class _Messages:
    names: tuple[str, ...]
    times_ns: "array[int]" = field(default_factory=lambda: array("q"))
    values: bytearray = field(default_factory=bytearray)
    efforts: bytearray = field(default_factory=bytearray)

    def stream(self, topic: Topic) -> TopicStream:
        received_ns, stamp_ns = np.asarray(self.times_ns).reshape(-1, 2).T
        position = np.frombuffer(self.values).reshape(len(stamp_ns), -1)
        whole = len(self.efforts) == len(self.values)
        effort = np.frombuffer(self.efforts).reshape(position.shape) if whole else None
        return TopicStream(topic, self.names, received_ns, stamp_ns, position, effort)


_Table = dict[frozenset[str] | int, _Messages]  # by the joints' names, or else by their number


class _Gatherer:
    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._measured: _Table = {}
        self._targets: _Table = {} if topic.type == messages.CONTROLLER else self._measured
        self._trajectories: list[JointTrajectory] = []
        self._unusable = 0

    def add(self, message: Any, received_ns: int, ros1: bool) -> None:
        kind = self._topic.type
        is_bare = kind in (messages.ARRAY, messages.NUMBER, messages.FACTOR)
        stamp_ns = 0 if is_bare else messages.nanoseconds(message.header.stamp)
        times = received_ns, stamp_ns
        if is_bare:
            usable = _append(self._targets, (), np.atleast_1d(message.data), times)
        elif kind == messages.JOINT_STATE:
            usable = _append(self._measured, message.name, message.position, times, message.effort)
        elif kind == messages.CONTROLLER:
            names = message.joint_names
            usable = _append(self._measured, names, message.measured.positions, times)
            usable &= _append(self._targets, names, message.target.positions, times)
        else:
            trajectory = _trajectory(message, *times, empty_stops=ros1)
            usable = trajectory is not None
            self._trajectories += [trajectory] if trajectory else []
        self._unusable += not usable

    def content(self) -> Content:
        measured, targets = self._streams(self._measured), self._streams(self._targets)
        findings = []
        if self._unusable:
            message = (
                f"{self._unusable} messages of {self._topic.name} do not give one position for"
                " each joint, or are out of order; they are left out."
            )
            findings.append(Finding("unusable_messages", message))
        return Content(measured, targets, self._trajectories, findings)

    def _streams(self, table: _Table) -> list[TopicStream]:
        # Without names, only one width can be given a meaning: the commonest.
        nameless = [key for key in table if isinstance(key, int)]
        nameless.sort(key=lambda key: len(table[key].times_ns))
        for key in nameless[:-1] if len(nameless) == len(table) else nameless:
            self._unusable += len(table.pop(key).times_ns) // 2
        return [rows.stream(self._topic) for rows in table.values()]


def _append(
    table: _Table,
    names: Sequence[str],
    position: Floats,
    times: tuple[int, int],
    effort: Floats | None = None,
) -> bool:
    joints = frozenset(names)
    if not len(position) or (names and not len(joints) == len(names) == len(position)):
        return False
    key = joints or len(position)
    if key not in table:
        if len(table) >= _MAX_STREAMS or len(position) > 16 * MAX_JOINTS:
            return False
        table[key] = _Messages(tuple(names))
    rows = table[key]
    order: slice | list[int] = slice(None)
    if tuple(names) != rows.names:
        column = {name: k for k, name in enumerate(names)}
        order = [column[name] for name in rows.names]
    rows.times_ns.extend(times)
    rows.values += position[order].tobytes()
    if effort is not None and len(effort) == len(position):
        rows.efforts += effort[order].tobytes()
    return True


def _trajectory(
    message: Any, received_ns: int, stamp_ns: int, empty_stops: bool
) -> JointTrajectory | None:
    """Return nothing for a message that a controller would reject."""
    names = tuple(message.joint_names)
    if not message.points:
        stop = JointTrajectory((), received_ns, 0, np.empty(0), np.empty((0, 3, 0)))
        return stop if empty_stops else None
    if not 0 < len(set(names)) == len(names) <= MAX_JOINTS or any(
        len(point.positions) != len(names) for point in message.points
    ):
        return None
    after_s = np.array([messages.nanoseconds(p.time_from_start) for p in message.points]) / 1e9
    points = np.full((len(after_s), 3, len(names)), np.nan)
    for row, point in zip(points, message.points, strict=True):
        for k, values in enumerate((point.positions, point.velocities, point.accelerations)):
            if len(values) == len(names):
                row[k] = values
    if (np.diff(after_s) <= 0).any() or not np.isfinite(points[:, 0]).all():
        return None
    return JointTrajectory(names, received_ns, stamp_ns, after_s, points)
