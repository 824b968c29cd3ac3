"""One view of the three containers: a bag's topics, and their messages as bytes."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from truetwin.core import storage
from truetwin.errors import LogError
from truetwin.logs.formats.format import head_of
from truetwin.logs.formats.ros import files

ROS1 = "ROS 1 bag"
MAX_MESSAGE_BYTES = 16 * storage.MIB


class Topic(NamedTuple):
    name: str
    type: str  # as ROS 2 spells it: sensor_msgs/msg/JointState

    def __str__(self) -> str:
        return f"{self.name[:120]} ({self.type[:80].replace('/msg/', '/')})"


Message = tuple[Topic, int, bytes]
"""With the time at which the recorder received it, in nanoseconds."""


@dataclass(frozen=True)
class BagFile:
    """One file of a bag."""

    file: Path
    format: str
    counts: Counter[Topic]
    read: Callable[[Collection[Topic]], Iterable[Message]]

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        """Yield the messages of some topics, in the order of their arrival."""
        if not (present := [topic for topic in topics if self.counts[topic]]):
            return
        with files.blamed_on(self.file):
            for topic, received_ns, data in self.read(present):
                if len(data) > MAX_MESSAGE_BYTES:
                    raise LogError(
                        f"In {self.file}, a message of {topic} passes the limit of"
                        f" {MAX_MESSAGE_BYTES:,} bytes."
                    )
                if self.format != ROS1 and data.startswith(files.ZSTD_MARK):
                    data = files.unpacked(data, MAX_MESSAGE_BYTES)
                if not 0 <= received_ns < 2**63:
                    raise ValueError("a message has an impossible time")
                yield topic, int(received_ns), data


@contextmanager
def open_bag(path: Path) -> Iterator[list[BagFile]]:
    """Open a ROS 1 bag, a ROS 2 bag's folder, or one of its storage files."""
    with ExitStack() as stack:
        yield [_open(file, stack) for file in files.files_of(path)]


def _open(file: Path, stack: ExitStack) -> BagFile:
    stored = file
    if head_of(file).startswith(files.ZSTD_MARK):
        stored = Path(stack.enter_context(TemporaryDirectory(prefix="truetwin-")), "bag")
        with files.blamed_on(file):
            files.unpack_file(file, stored)
    head = head_of(stored)
    for mark, opener, fix in (
        (files.ROS1_MARK, _ros1, "`rosbag reindex`"),
        (files.MCAP_MARK, _mcap, "`mcap recover`"),
        (files.SQLITE_MARK, _sqlite, "`.recover` in sqlite3"),
    ):
        if head.startswith(mark):
            with files.blamed_on(file, f"If its recorder was killed, {fix} may restore it."):
                return opener(file, stored, stack)
    if head.startswith(b"version https://git-lfs"):
        raise LogError(f"{file} is a Git LFS pointer, not data. Run `git lfs pull`.")
    problem = "is damaged: it does not begin as a ROS bag does" if head else "is empty"
    raise LogError(f"{file} {problem}. Copy or record it again.")


def _ros1(file: Path, stored: Path, stack: ExitStack) -> BagFile:
    from rosbags.rosbag1 import Reader

    reader = stack.enter_context(Reader(stored))
    for place, chunk in reader.chunks.items():
        reader.chunks[place] = chunk._replace(decompressor=files.unpacked)  # which has a limit
    return _part(file, ROS1, reader, reader.connections)


class _Unread(dict[int, Any]):
    """Schemas without their definitions: rosbags refuses a file for one in an unknown encoding."""

    def __setitem__(self, key: int, schema: Any) -> None:
        super().__setitem__(key, schema._replace(encoding="", data=""))


def _mcap(file: Path, stored: Path, stack: ExitStack) -> BagFile:
    # The general reader would choose by the file's suffix.
    from rosbags.rosbag2.storage_mcap import McapReader

    if head_of(stored)[17:25] == b"\x04\0\0\0ros1":
        raise LogError(
            f"{file} is MCAP with the profile ros1, and only ros2 is read."
            " Pass the .bag file that it was made from."
        )
    reader = McapReader(stored)
    reader.schemas = _Unread()
    reader.open()
    stack.callback(reader.close)
    if any(chunk.uncompressed_size > files.MAX_CHUNK_BYTES for chunk in reader.chunks):
        raise ValueError(f"a chunk passes the limit of {files.MAX_CHUNK_BYTES:,} bytes")
    return _part(file, "ROS 2 bag (MCAP)", reader, reader.connections)


def _part(file: Path, label: str, reader: Any, connections: list[Any]) -> BagFile:
    topic_of = {c.id: Topic(c.topic, c.msgtype) for c in connections}
    counts: Counter[Topic] = Counter()
    for connection in connections:
        counts[topic_of[connection.id]] += connection.msgcount

    def read(topics: Collection[Topic]) -> Iterator[Message]:
        wanted = [c for c in connections if topic_of[c.id] in topics]
        for connection, received_ns, data in reader.messages(wanted):
            if topic_of[connection.id] not in topics:
                raise ValueError("its index and its messages disagree")
            yield topic_of[connection.id], received_ns, data

    return BagFile(file, label, counts, read)


def _sqlite(file: Path, stored: Path, stack: ExitStack) -> BagFile:
    """Query the two tables that every schema version has.

    rosbags' reader fails on a path with # or ? in it, and on a definition in an unknown encoding.
    """
    address = f"{stored.resolve().as_uri()}?immutable=1"  # so nothing is written beside it
    database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_MESSAGE_BYTES)
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    if ("topics",) not in tables or ("messages",) not in tables:
        raise LogError(f"{file} is an SQLite database, but not a ROS 2 bag: it has no messages.")
    rows = database.execute("SELECT id, name, type FROM topics")
    topic_of = {int(key): Topic(str(name), str(kind)) for key, name, kind in rows}
    counts: Counter[Topic] = Counter()
    for key, count in database.execute("SELECT topic_id, count(*) FROM messages GROUP BY 1"):
        if key not in topic_of:
            raise ValueError("it has messages of no topic")
        counts[topic_of[key]] += count

    def read(topics: Collection[Topic]) -> Iterator[Message]:
        keys = ", ".join(str(key) for key, topic in topic_of.items() if topic in topics)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys})"
        for key, received_ns, data in database.execute(f"{query} ORDER BY timestamp, id"):
            yield topic_of[key], received_ns, data

    return BagFile(file, "ROS 2 bag (sqlite3)", counts, read)
