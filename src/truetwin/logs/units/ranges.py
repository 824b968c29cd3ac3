"""How far a joint can be commanded, as far as its unit or its calibration tells."""

import math
from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import SHARE_UNITS, Channel
from truetwin.logs.units.encoder import TICKS_PER_TURN

LEROBOT_TICK_RAD = math.tau / (TICKS_PER_TURN - 1)

_ENDS = {"normalized": (-100.0, 100.0), **{unit: (0.0, full) for unit, full in SHARE_UNITS.items()}}


def encoder_step(channel: Channel) -> float:
    """Return one tick in the log's own unit, or 0 if the encoder is unknown."""
    if not channel.range_ticks:
        return 0.0
    if channel.unit in _ENDS:
        return float(np.ptp(_ENDS[channel.unit])) / channel.range_ticks
    return LEROBOT_TICK_RAD / abs(channel.scale)


def calibrated_ranges(
    joint_names: Sequence[str], channels: Sequence[Channel], arm: Bools
) -> Floats:
    """Return (joints, 2), infinite where nothing is known. `arm` marks what is not a gripper."""
    ranges = np.tile([-np.inf, np.inf], (len(joint_names), 1))
    for channel in channels:
        joint = joint_names.index(channel.joint)
        if channel.unit in _ENDS:
            ranges[joint] = np.sort(channel.scale * np.array(_ENDS[channel.unit]) + channel.offset)
        elif channel.range_ticks and arm[joint]:
            middle = channel.offset if channel.unit == "deg" else 0.0
            ranges[joint] = middle + np.array([-0.5, 0.5]) * channel.range_ticks * LEROBOT_TICK_RAD
    return ranges
