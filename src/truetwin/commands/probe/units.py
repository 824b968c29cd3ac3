"""The names and units in which a probe is written, and the rest pose that it starts from."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.formats.lerobot.calibration import read_calibration
from truetwin.logs.identify import so101_roles
from truetwin.logs.recording import Channel
from truetwin.logs.units.encoder import TICKS_PER_TURN
from truetwin.logs.units.ranges import LEROBOT_TICK_RAD
from truetwin.robots.builtin import rest_pose
from truetwin.robots.robot import Robot
from truetwin.twin.twin import Twin

UNITS = ("rad", "deg", "normalized")


def output_channels(
    robot: Robot,
    twin: Twin | None,
    for_lerobot: bool,
    units: str | None,
    calibration: str | os.PathLike[str] | None,
) -> tuple[Channel, ...]:
    """Keep the twin's own names and units, unless flags or LeRobot's conventions say otherwise."""
    if units not in (None, *UNITS):
        raise TwinError(f"--units is one of {', '.join(UNITS)} here, not {units!r}.")
    roles, own = so101_roles(robot), twin.channels if twin else ()
    playable = for_lerobot and bool(roles)
    if playable and units == "rad":
        raise TwinError("lerobot-replay does not play radians. Pass --units deg or normalized.")
    if own and not (units or calibration or playable):
        return own
    channels = own or tuple(
        Channel(name, name, "m" if slides else "rad", 1.0, slides=bool(slides))
        for name, slides in zip(robot.joint_names, robot.slides, strict=True)
    )
    unit = units or (
        "normalized" if channels[0].unit == "normalized" else "deg" if roles else "rad"
    )
    servos = read_calibration(Path(calibration)) if calibration else {}
    result = []
    for channel in channels:
        role = roles.get(channel.joint, channel.joint)
        if calibration and role not in servos:
            raise TwinError(f"The calibration {calibration} has no joint {role}.")
        ticks = servos[role].range_ticks if calibration else channel.range_ticks
        if (
            calibration
            and channel.unit == "normalized"
            and channel.range_ticks not in (None, ticks)
        ):
            raise TwinError(
                f"The calibration {calibration} gives {role} {ticks} ticks, but the twin's logs had"
                f" {channel.range_ticks}. Pass the follower arm's file, or none."
            )
        converted = _converted(
            replace(channel, range_ticks=ticks or None),
            unit,
            robot,
            role == "gripper" and bool(roles),
        )
        if calibration and converted.unit == "normalized":
            converted = replace(converted, scale=converted.scale * servos[role].sign)
        name = f"{channel.joint if len(roles) > 6 else role}.pos" if playable else channel.name
        result.append(replace(converted, name=name, flipped=channel.flipped and not playable))
    return tuple(result)


def _converted(channel: Channel, unit: str, robot: Robot, lerobot_gripper: bool) -> Channel:
    ticks = channel.range_ticks
    if lerobot_gripper and unit != "rad":
        index = robot.joint_names.index(channel.joint)
        low, high = robot.limits[index]
        if channel.unit in ("percent", "fraction"):  # The twin was fitted by this very mapping.
            return replace(
                channel,
                unit="percent",
                scale=channel.scale / (100 if channel.unit == "fraction" else 1),
            )
        travel = ticks * math.tau / TICKS_PER_TURN if ticks else high - low
        closed, stroke = (high, -travel) if robot.closing[index] > 0 else (low, travel)
        return replace(channel, unit="percent", scale=float(stroke) / 100, offset=float(closed))
    if channel.slides or channel.unit == unit == "deg":
        return channel
    if unit != "normalized":
        return replace(
            channel, unit=unit, scale=1.0 if unit == "rad" else math.radians(1), offset=0.0
        )
    if not ticks:
        raise TwinError(f"-100..100 needs the range of {channel.joint}. Pass --calibration.")
    ends = robot.limits[robot.joint_names.index(channel.joint)]
    middle = float(ends.mean()) if np.isfinite(ends).all() and not so101_roles(robot) else 0.0
    return replace(channel, unit=unit, scale=ticks * LEROBOT_TICK_RAD / 200, offset=middle)


def rest_of(
    text: str | Sequence[float] | None, robot: Robot, twin: Twin | None, channels: Sequence[Channel]
) -> tuple[Floats, str]:
    """Return the rest pose in SI units, and where it comes from."""
    names = ", ".join(f"{channel.name} ({channel.unit})" for channel in channels)
    if text is None:
        if twin and twin.envelope:
            return twin.envelope.rest, "where the fitted logs began"
        if (usual := rest_pose(robot)) is not None:
            return usual, "this robot's usual one, assumed"
        raise TwinError(f"Pass the pose that the arm starts in with --rest: {names}.")
    try:
        values = np.array(text.split(",") if isinstance(text, str) else text, dtype=float)
    except ValueError:
        values = np.empty(0)
    if values.shape != (len(channels),) or not np.isfinite(values).all():
        raise TwinError(f"--rest needs {len(channels)} numbers with commas between: {names}.")
    by_joint = {
        c.joint: c.scale * value + c.offset for c, value in zip(channels, values, strict=True)
    }
    rest = np.array([by_joint[joint] for joint in robot.joint_names])
    low, high = (twin.limits if twin else robot.limits).T
    beyond = np.maximum(low - rest, rest - high) > 0.15 * (high - low)
    if beyond.any():
        joint = robot.joint_names[int(np.argmax(beyond))]
        raise TwinError(f"--rest puts {joint} far outside its range. The units are: {names}.")
    return rest, "as given"
