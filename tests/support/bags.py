"""Write ROS bags with rosbags, in every container that truetwin reads."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

EPOCH_S = 1_700_000_000
JOINT_STATE = "sensor_msgs/msg/JointState"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
ARRAY = "std_msgs/msg/Float64MultiArray"
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
NUMBER = "std_msgs/msg/Float64"
FACTOR = "control_msgs/msg/SpeedScalingFactor"
TEXT = "std_msgs/msg/String"

# The points of the controller's state, in each release.
POINTS = {
    "noetic": ("desired", "actual", "error"),
    "foxy": ("desired", "actual", "error"),
    "humble": ("reference", "feedback", "error", "output", "desired", "actual"),
    "jazzy": ("reference", "feedback", "error", "output"),
}


@dataclass(frozen=True)
class Message:
    """Times are nanoseconds. A trajectory's values are (after_s, positions[, v[, a]]) each."""

    topic: str
    type: str
    received: int
    stamp: int = 0
    names: tuple = ()
    values: object = ()


def wall(time_s):
    """Return a time on the recorder's clock."""
    return EPOCH_S * 10**9 + round(time_s * 1e9)


def series(topic, kind, time_s, names, rows, stamp=wall, received=wall):
    """Return one message for each row."""
    return [
        Message(topic, kind, received(t), stamp(t) if stamp else 0, tuple(names), row)
        for t, row in zip(time_s, rows, strict=True)
    ]


def write_bag(path, messages, container="mcap", *, release="jazzy", compression=None, bare=False):
    """Write "ros1", "sqlite3" or "mcap". A `bare` bag has no message definitions."""
    ros1 = container == "ros1"
    release = "noetic" if ros1 else release
    store = _store(release)
    if ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin[container.upper()]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            mode = rosbag2.CompressionMode[compression.upper()]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    definition = {"msgdef": "", "rihs01": "none"} if bare else {"typestore": store}
    with writer:
        connections = {
            key: writer.add_connection(*key, **definition)
            for key in dict.fromkeys((m.topic, m.type) for m in messages)
        }
        for m in sorted(messages, key=lambda m: m.received):
            data = serialize(_build(m, release), m.type)
            writer.write(connections[m.topic, m.type], m.received, data)
    if bare and container == "sqlite3":
        with closing(sqlite3.connect(storage_file(path))) as database:
            database.executescript(
                "DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata;"
                " ALTER TABLE topics DROP COLUMN type_description_hash;"
            )
    return path


def storage_file(bag):
    """Return the file that holds a bag's messages."""
    return bag if bag.is_file() else next(f for f in bag.iterdir() if f.suffix != ".yaml")


@cache
def _store(release):
    store = get_typestore(Stores.ROS1_NOETIC if release == "noetic" else Stores.ROS2_HUMBLE)
    fields = ["std_msgs/Header header", "string[] joint_names"]
    fields += [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in POINTS[release]]
    fields += [f"{kind} {name}" for name, (kind, _) in _tail(store, release).items()]
    store.register(get_types_from_msg("\n".join(fields), CONTROLLER))
    store.register(get_types_from_msg("float64 factor", FACTOR))
    return store


def _tail(store, release):
    """The fields after the points, each with its type and an empty value."""
    if release in ("noetic", "foxy"):
        return {}
    zero = store.types["builtin_interfaces/msg/Duration"](0, 0)
    point = store.types["trajectory_msgs/msg/MultiDOFJointTrajectoryPoint"]([], [], [], zero)
    tail = {"multi_dof_joint_names": ("string[]", [])}
    for name in POINTS[release]:
        tail[f"multi_dof_{name}"] = "trajectory_msgs/MultiDOFJointTrajectoryPoint", point
    return tail | ({"speed_scaling_factor": ("float64", 1.0)} if release == "jazzy" else {})


def _build(message, release):
    store = _store(release)
    types, names = store.types, list(message.names)

    def floats(values=()):
        return np.array(values, dtype=float)

    def point(after_s=0.0, positions=(), velocities=(), accelerations=()):
        after = types["builtin_interfaces/msg/Duration"](*divmod(round(after_s * 1e9), 10**9))
        arrays = map(floats, (positions, velocities, accelerations, ()))
        return types["trajectory_msgs/msg/JointTrajectoryPoint"](*arrays, after)

    stamp = types["builtin_interfaces/msg/Time"](*divmod(message.stamp, 10**9))
    header = types["std_msgs/msg/Header"](*([0] if release == "noetic" else []), stamp, "base")
    make = types[message.type]
    if message.type == JOINT_STATE:
        return make(header, names, floats(message.values), floats(), floats())
    if message.type == TRAJECTORY:
        return make(header, names, [point(*values) for values in message.values])
    if message.type == ARRAY:
        return make(types["std_msgs/msg/MultiArrayLayout"]([], 0), floats(message.values))
    if message.type in (NUMBER, FACTOR):
        return make(float(message.values))
    if message.type == TEXT:
        return make("hello")
    # Where a release has both pairs, the topic decides which one is filled.
    old = "reference" not in POINTS[release] or (
        release == "humble" and message.topic.endswith("/state")
    )
    pair = ("desired", "actual") if old else ("reference", "feedback")
    filled = dict(zip(pair, message.values, strict=True))
    points = [point(0.0, filled.get(name, ())) for name in POINTS[release]]
    return make(header, names, *points, *(value for _, value in _tail(store, release).values()))
