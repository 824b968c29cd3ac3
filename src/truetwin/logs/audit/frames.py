"""All episodes on one clock, so that thousands of them cost no more than one long one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.recording import Episode

_BETWEEN_EPISODES_S = 100.0  # longer than anything that looks back in time


@dataclass(frozen=True)
class Fault:
    """A stretch of one episode that a fit must not see. Times count from the episode's start."""

    kind: str
    episode: int
    from_s: float
    to_s: float
    joint: int | None = None
    size: float = 0.0


@dataclass(frozen=True, eq=False)
class Frames:
    """Positions and commands are in travels, so that hinges and slides are judged alike."""

    time_s: Floats  # (frames,)
    position: Floats  # (frames, joints)
    command: Floats  # (frames, joints) in force at each frame
    episode: Ints  # (frames,)
    start_s: Floats  # (episodes,) on this clock
    stop_s: Floats
    travel: Floats  # (joints,) in SI units

    @classmethod
    def of(cls, episodes: Sequence[Episode], travel: Floats) -> "Frames":
        """Lay episodes end to end. Every frame must have a reading."""
        spans_s = np.array([episode.duration_s for episode in episodes])
        start_s = np.cumsum(spans_s + _BETWEEN_EPISODES_S) - spans_s
        number = np.repeat(np.arange(len(episodes)), [len(own.time_s) for own in episodes])
        shifts_s = start_s - [episode.time_s[0] for episode in episodes]
        time_s = np.concatenate([episode.time_s for episode in episodes]) + shifts_s[number]
        sent = [
            e.command if e.command_time_s is e.time_s else e.command_at(e.time_s) for e in episodes
        ]
        # Column by column, since all that follows works on one joint at a time.
        position, command = (
            np.asfortranarray(np.concatenate(own) / travel, dtype=float)
            for own in ([episode.position for episode in episodes], sent)
        )
        return cls(time_s, position, command, number, start_s, start_s + spans_s, travel)

    @cached_property
    def period_s(self) -> float:
        """The usual time between frames."""
        return float(np.median(np.diff(self.time_s[:100_000])))

    def rows(self, most: int, longest_step_s: float = np.inf) -> Ints:
        """Return evenly spread frames: about `most`, or more if they would be further apart."""
        stride = min(len(self.time_s) // most + 1, max(longest_step_s / self.period_s, 1))
        return np.arange(0, len(self.time_s), int(stride))

    def earlier(self, values: Floats, rows: Ints, by_s: float | Floats) -> Floats:
        """Return a column as it was some time before these frames, within their episodes."""
        own = self.episode[rows]
        at_s = np.clip(self.time_s[rows] - by_s, self.start_s[own], self.stop_s[own])
        return np.asarray(np.interp(at_s, self.time_s, values))

    def since_start_s(self, rows: Ints) -> Floats:
        """Return the frames' times in their episodes."""
        return np.asarray(self.time_s[rows] - self.start_s[self.episode[rows]])

    def within(self, faults: Sequence[Fault], before_s: float = 0.0, after_s: float = 0.0) -> Bools:
        """Mark the frames of some faults."""
        marked = np.zeros(len(self.time_s), dtype=bool)
        for fault in faults:
            ends_s = np.array([fault.from_s - before_s - 1e-6, fault.to_s + after_s + 1e-6])
            first, stop = np.searchsorted(self.time_s, self.start_s[fault.episode] + ends_s)
            marked[first:stop] = True
        return marked

    def stretches(self, rows: Ints, marked: Bools, bridge_s: float) -> list[Ints]:
        """Group the marked ones of some frames, as indices into `rows`, across short breaks."""
        found = np.flatnonzero(marked)
        breaks = np.flatnonzero(np.diff(self.time_s[rows[found]]) > bridge_s) + 1
        return np.split(found, breaks) if len(found) else []

    def fault(self, kind: str, rows: Ints, joint: int | None = None, size: float = 0.0) -> Fault:
        """Return the fault that spans some frames of one episode."""
        from_s, to_s = self.since_start_s(rows[[0, -1]]).tolist()
        return Fault(kind, int(self.episode[rows[0]]), from_s, to_s, joint, size)

    def whole(self, kind: str, episode: int, size: float = 0.0) -> Fault:
        """Return a fault that spans an episode."""
        return Fault(
            kind, episode, 0.0, float(self.stop_s[episode] - self.start_s[episode]), None, size
        )

    def row_of(self, fault: Fault) -> int:
        """Return the frame at which a fault begins."""
        return int(np.searchsorted(self.time_s, self.start_s[fault.episode] + fault.from_s - 1e-6))

    def bridged(self, glitches: Sequence[Fault]) -> "Frames":
        """Return the frames with bad readings replaced by their neighbours'."""
        position = self.position.copy(order="F") if glitches else self.position
        for joint in {own.joint for own in glitches}:
            bad = self.within([g for g in glitches if (g.kind, g.joint) == ("glitch", joint)])
            position[bad, joint] = np.interp(
                self.time_s[bad], self.time_s[~bad], position[~bad, joint]
            )
        return replace(self, position=position)

    def with_commands(self, command: Floats) -> "Frames":
        """Return the same frames under other commands."""
        return replace(self, command=np.asfortranarray(command))
