"""Convert a motion that someone drew up. It will move an arm, so nothing in it is mended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.errors import LogError
from truetwin.logs.raw import LARGEST_VALUE
from truetwin.logs.recording import Channel, Episode


def as_drawn(
    episode: Episode,
    channels: Sequence[Channel],
    joint_names: Sequence[str],
    source: str,
    *,
    is_commands: bool,
) -> Episode:
    """Return it in SI units. Commands stand in for the states too, as where the arm starts."""

    def refuse(faulty: Bools, fault: str) -> None:
        if faulty.any():
            row = int(np.argmax(faulty))
            place = f"row {row + 1}" if episode.lines is None else f"line {episode.lines[row]}"
            raise LogError(f"{source} cannot be followed as it is: {place} {fault}.")

    time_s, values = episode.time_s, episode.position
    refuse(~np.isfinite(time_s), "has no time (NaN)")
    for channel, column in zip(channels, values.T, strict=True):
        refuse(~(np.abs(column) < LARGEST_VALUE), f"has no usable value for {channel.name} (NaN)")
    refuse(np.diff(time_s, prepend=-np.inf) <= 0, "is not later than the one before")
    refuse(np.array([len(time_s) < 2]), "is all that its episode has, and a motion takes two")

    joints = [channel.joint for channel in channels]
    mappings = [c.command_mapping if is_commands else (c.scale, c.offset) for c in channels]
    scale, offset = np.transpose(mappings)
    path = (values * scale + offset)[:, [joints.index(name) for name in joint_names]]
    return replace(episode, position=path, command=path if is_commands else path[:, :0])
