"""Decode the message types that carry joint positions or speed scaling.

A bag's own definitions are never used. Older bags have none, and rosbags would compile them
into code; the layouts are standard anyway.
"""

from functools import cache
from typing import Any

JOINT_STATE = "sensor_msgs/msg/JointState"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
ARRAY = "std_msgs/msg/Float64MultiArray"
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
TYPES = (JOINT_STATE, TRAJECTORY, ARRAY, CONTROLLER)
NUMBER = "std_msgs/msg/Float64"
FACTOR = "control_msgs/msg/SpeedScalingFactor"

# Every version of the controller's state begins with the set point and the measurement, whether
# it calls them desired and actual or reference and feedback. Humble's has both pairs, and may
# fill only the later one.
_BEGINNINGS = {
    "truetwin/msg/FirstPair": ("target", "measured"),
    "truetwin/msg/LaterPair": ("reference", "feedback", "error", "output", "target", "measured"),
}


def decode(data: bytes, kind: str, ros1: bool) -> Any:
    """Return a message. A controller's state has `target` and `measured` in every version."""
    store = _store(ros1)
    kind = NUMBER if kind == FACTOR else kind  # Both are one float64.
    if kind != CONTROLLER:
        return store.deserialize_ros1(data, kind) if ros1 else store.deserialize_cdr(data, kind)
    first, later = _BEGINNINGS
    message = _beginning(data, first, ros1)
    if ros1 or len(message.target.positions) or len(message.measured.positions):
        return message
    try:
        return _beginning(data, later, ros1)
    except Exception:  # It is another version, and just has no positions.
        return message


def nanoseconds(time: Any) -> int:
    """Return a ROS time or duration as one number."""
    return int(time.sec) * 1_000_000_000 + int(time.nanosec)


def _beginning(data: bytes, kind: str, ros1: bool) -> Any:
    store = _store(ros1)
    layout = store.get_msgdef(kind)
    if ros1:
        return layout.deserialize_ros1(data, 0, layout.cls, store)[0]
    parse = {b"\0\0": layout.deserialize_cdr_be, b"\0\1": layout.deserialize_cdr_le}.get(data[:2])
    if parse is None:
        raise ValueError("a message is not in CDR")
    return parse(data[4:], 0, layout.cls, store)[0]


@cache
def _store(ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for kind, points in _BEGINNINGS.items():
        fields = ["std_msgs/Header header", "string[] joint_names"]
        fields += [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points]
        store.register(get_types_from_msg("\n".join(fields), kind))
    return store
