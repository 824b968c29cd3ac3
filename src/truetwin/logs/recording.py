"""Recorded motion in SI units, and the way back to the log's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.errors import LogError
from truetwin.logs.footage import CameraFootage

SHARE_UNITS = {"fraction": 1.0, "percent": 100.0, "closed-fraction": 1.0}  # and each one's full


@dataclass(frozen=True, eq=False)
class Efforts:
    """Measured torques in N m, or forces in N, on their own clock."""

    time_s: Floats  # (rows,) increasing
    values: Floats  # (rows, joints) NaN where there is none

    @classmethod
    def of(cls, time_s: Floats, values: Floats) -> "Efforts | None":
        """Sort the rows that have any effort. Drivers without sensors write zeros, or nothing."""
        values = np.where(np.isfinite(values), values, np.nan)
        rows = np.flatnonzero(np.isfinite(time_s) & np.nan_to_num(values).any(axis=1))
        rows = rows[np.argsort(time_s[rows], kind="stable")]
        return cls(time_s[rows], values[rows]) if len(rows) else None

    def columns(self, order: Sequence[int], signs: Floats | float = 1.0) -> "Efforts":
        """Return them for other joints, or in other directions."""
        return Efforts(self.time_s, self.values[:, list(order)] * signs)


@dataclass(frozen=True, eq=False)
class Episode:
    """One unbroken run. Commands and states keep their own clocks, with one origin."""

    name: str
    time_s: Floats  # (frames,) increasing, possibly uneven
    position: Floats  # (frames, joints) as measured; NaN where a reading is missing
    command_time_s: Floats  # (commands,) increasing; each command holds until the next
    command: Floats  # (commands, joints)
    rows: Ints | None = None  # (frames,) each frame's number in the log, if any were dropped
    lines: Ints | None = None  # (frames,) each one's line in its table, for a motion drawn up
    footage: Sequence[CameraFootage] = ()  # one a camera; `frame_numbers` places its frames
    number: int | None = None  # by which `--episodes` selects it
    efforts: Efforts | None = None
    text: str = ""  # its task in words, if that is in the same file

    @property
    def frame_numbers(self) -> Ints:
        """Each frame's number in the log."""
        return np.arange(len(self.time_s)) if self.rows is None else self.rows

    @property
    def has_reading(self) -> Bools:
        """Which frames have a measured state for every joint."""
        return np.asarray(~np.isnan(self.position).any(axis=1))

    @property
    def duration_s(self) -> float:
        """Time from the first state to the last."""
        return float(self.time_s[-1] - self.time_s[0])

    def command_at(self, time_s: Floats) -> Floats:
        """Return the command in force at each time, or the first one where none was yet."""
        latest = np.searchsorted(self.command_time_s, time_s, side="right") - 1
        return self.command[np.maximum(latest, 0)]

    def frames(self, kept: slice | Bools, name: str | None = None) -> "Episode":
        """Return some frames, and the commands that bear on them, as an episode of its own."""
        time_s = self.time_s[kept]
        first, last = np.searchsorted(self.command_time_s, time_s[[0, -1]], side="right")
        sent = slice(max(first - 1, 0), max(last, 1))
        return replace(
            self,
            name=name or self.name,
            time_s=time_s,
            position=self.position[kept],
            command_time_s=self.command_time_s[sent],
            command=self.command[sent],
            rows=self.frame_numbers[kept],
            lines=None,
        )


@dataclass(frozen=True)
class Channel:
    """One joint of the user's log, and how it maps to the robot: SI = scale * value + offset."""

    name: str  # in the log
    joint: str  # in the robot
    unit: str
    scale: float
    offset: float = 0.0
    range_ticks: int | None = None  # of the servo's calibration, where it is known
    slides: bool = False  # in metres rather than radians
    flipped: bool = False  # the log's commands have the opposite sign to its states
    command_unit: str | None = None  # of the log's commands, if they were converted to `unit`

    @property
    def command_mapping(self) -> tuple[float, float]:
        """Scale and offset of commands. A flip mirrors about zero, a share about its middle."""
        if not self.flipped:
            return self.scale, self.offset
        if self.unit in SHARE_UNITS:
            return -self.scale, self.offset + self.scale * SHARE_UNITS[self.unit]
        return -self.scale, -self.offset

    def spell(self, position: float) -> str:
        """Write an SI position in the log's own unit."""
        return f"{(position - self.offset) / self.scale:.4g} {self.unit}"


@dataclass(frozen=True, eq=False)
class Recording:
    """Episodes in radians and metres, with their columns in the order of `joint_names`."""

    joint_names: tuple[str, ...]
    episodes: tuple[Episode, ...]
    channels: tuple[Channel, ...]  # in the log's own order
    source: str = "the recording"

    @property
    def frames(self) -> int:
        """The number of measured states."""
        return sum(len(episode.time_s) for episode in self.episodes)

    @property
    def duration_s(self) -> float:
        """The length of all episodes together."""
        return sum(episode.duration_s for episode in self.episodes)

    def with_episodes(self, episodes: Sequence[Episode]) -> "Recording":
        """Return the same recording with other episodes."""
        if not episodes:
            raise LogError(f"No episode of {self.source} is left to use.")
        return replace(self, episodes=tuple(episodes))

    def in_log_units(self, position: Floats) -> Floats:
        """Convert (frames, joints) to the log's own order and units."""
        return self._from_si(position, [(c.scale, c.offset) for c in self.channels])

    def in_si_units(self, values: Floats) -> Floats:
        """Reverse `in_log_units`."""
        joints = [channel.joint for channel in self.channels]
        scale, offset = np.array([(c.scale, c.offset) for c in self.channels]).T
        return np.asarray(values * scale + offset)[:, [joints.index(n) for n in self.joint_names]]

    def as_commands(self, position: Floats) -> Floats:
        """Convert like `in_log_units`, with the signs that the log's commands have."""
        return self._from_si(position, [channel.command_mapping for channel in self.channels])

    def _from_si(self, position: Floats, mappings: Sequence[tuple[float, float]]) -> Floats:
        columns = [self.joint_names.index(channel.joint) for channel in self.channels]
        scale, offset = np.array(mappings).T
        return np.asarray((position[:, columns] - offset) / scale)
