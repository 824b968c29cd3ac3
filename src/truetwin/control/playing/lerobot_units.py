"""How a real SO-101's degrees and percent map to a twin's joints."""

import logging
import math
from collections.abc import Mapping, Sequence

from truetwin.errors import ArmError
from truetwin.logs.recording import SHARE_UNITS, Channel
from truetwin.logs.units.encoder import TICKS_PER_TURN
from truetwin.logs.units.ranges import LEROBOT_TICK_RAD
from truetwin.twin.twin import Twin

logger = logging.getLogger(__name__)

Ranges = Mapping[str, tuple[int, int]]
"""Each servo's lowest and highest tick, by LeRobot's name for it."""

_SAME_RANGE_TICKS = 80  # A joint's zero is the middle of its range, so this may move it by 3.5°.


def follower_channels(
    twin: Twin, roles: Mapping[str, str], ranges: Ranges, of_the_file: Sequence[Channel]
) -> tuple[Channel, ...]:
    """Return a channel for each of LeRobot's keys. `roles` has LeRobot's name for each joint.

    A gripper's percent means what it does in the file of commands, or else in the twin's logs.
    """
    _check_ranges(twin, roles, ranges)
    channels = []
    for joint in twin.joint_names:
        low, high = ranges[role := roles[joint]]
        known = [own for own in (*of_the_file, *twin.channels) if own.joint == joint]
        if role == "gripper":
            unit, mapping = "percent", _percent(twin, joint, known, low, high)
        else:
            unit, mapping = "deg", _degrees(known, low, high)
        channels.append(Channel(f"{role}.pos", joint, unit, *mapping, range_ticks=high - low))
    return tuple(channels)


def _degrees(known: Sequence[Channel], low: int, high: int) -> tuple[float, float]:
    """Return the scale and the offset. LeRobot counts from mid-range, and raw ticks may not."""
    if raw := next((own for own in known if own.unit == "ticks"), None):
        tick_deg = math.degrees(LEROBOT_TICK_RAD)
        return raw.scale / tick_deg, raw.offset + raw.scale * (low + high) / 2
    return math.radians(1), 0.0


def _percent(
    twin: Twin, joint: str, known: Sequence[Channel], low: int, high: int
) -> tuple[float, float]:
    for own in known:
        if own.unit in ("percent", "fraction"):
            return own.scale * SHARE_UNITS[own.unit] / 100, own.offset
        if own.unit == "ticks":
            return own.scale * (high - low) / 100, own.offset + own.scale * low
    k, stroke = twin.joint_names.index(joint), (high - low) * math.tau / TICKS_PER_TURN
    least, most = twin.robot.limits[k].tolist()
    return (-stroke / 100, most) if twin.robot.closing[k] > 0 else (stroke / 100, least)


def _check_ranges(twin: Twin, roles: Mapping[str, str], ranges: Ranges) -> None:
    """Refuse another arm than the twin's: its zeros differ, so the logs' evidence does not hold."""
    for channel in twin.channels:
        low, high = ranges[role := roles[channel.joint]]
        if role == "gripper" or channel.range_ticks in (None, high - low):
            continue
        assert channel.range_ticks is not None
        fact = f"{role} spans {high - low} ticks, and {channel.range_ticks} in the twin's logs"
        if abs(high - low - channel.range_ticks) > _SAME_RANGE_TICKS:
            raise ArmError(
                f"This is another arm than the twin's, or it was calibrated anew: {fact}. Check"
                " --port. For a new twin, play a probe with so101 in the twin's place."
            )
        logger.warning("The arm was calibrated anew: %s.", fact)
