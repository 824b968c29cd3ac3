"""The poses and speeds that a fit has seen. Beyond them, a twin is guessing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot
from truetwin.twin.sightings import sightings, trusted

_SPEED_WINDOW_S = 0.1
_FRAMES_RUNNING = 3  # for a measured speed, so that a jump of the readings does not count


def command_velocity(episode: Episode) -> Floats:
    """Return the commands' velocity at each frame, with steps spread over a moment."""
    time_s = episode.time_s
    if len(time_s) < 2:
        return np.zeros(episode.position.shape)
    velocity = np.gradient(episode.command_at(time_s), time_s, axis=0)
    return np.asarray(uniform_filter1d(velocity, frames_in(episode, _SPEED_WINDOW_S), axis=0))


def frames_in(episode: Episode, seconds: float) -> int:
    """Return how many of an episode's frames span some time; at least one."""
    if len(episode.time_s) < 2:
        return 1
    return math.ceil(seconds / float(np.median(np.diff(episode.time_s))) - 1e-3)


@dataclass(frozen=True, eq=False)
class Envelope:
    """Of the fitted logs. All but `seen` are (joints,)."""

    low: Floats  # of the commands, as are the next two
    high: Floats
    top_speed: Floats
    rest: Floats  # the measured pose in which the episodes most typically began
    fastest: Floats  # the highest speed that each joint was measured to keep up
    seen: Floats  # (poses, joints) readings that show where the arm can be; see `sightings`

    @classmethod
    def of(
        cls, robot: Robot, episodes: Sequence[Episode], travel: Floats, seen: Floats | None = None
    ) -> "Envelope":
        """Summarise episodes. `robot` must take readings as its joints' positions.

        `seen` spares finding their `sightings`.
        """
        commands = np.vstack([episode.command for episode in episodes])
        speeds = np.abs(np.vstack([command_velocity(episode) for episode in episodes]))
        sound = [e.frames(kept) for e in episodes if (kept := trusted(e, travel)).any()]
        starts = np.array([episode.position[0] for episode in sound])
        typical = np.argmin(np.abs(starts - np.median(starts, axis=0)).sum(axis=1))
        top_speed = np.percentile(speeds, 99.9, axis=0)
        seen = sightings(robot, episodes, travel) if seen is None else seen
        seen = np.vstack([starts[typical], seen])
        low, high = commands.min(axis=0), commands.max(axis=0)
        return cls(low, high, top_speed, starts[typical], _fastest(sound), seen)


def _fastest(episodes: Sequence[Episode]) -> Floats:
    speeds = [np.abs(np.diff(e.position, axis=0)) / np.diff(e.time_s)[:, None] for e in episodes]
    return np.asarray(minimum_filter1d(np.vstack(speeds), _FRAMES_RUNNING, axis=0).max(axis=0))


@dataclass(frozen=True)
class Excursion:
    """Where one joint's commands leave the envelope."""

    joint: int
    kind: str  # "pose" or "speed"
    share: float  # of all frames
    episode: str  # and the time in it, of the furthest
    time_s: float


def excursions(envelope: Envelope, episodes: Sequence[Episode]) -> list[Excursion]:
    """Find the joints whose commands clearly pass the poses or the speeds of the fit."""
    slack = 0.1 * (envelope.high - envelope.low) + 1e-3
    commands = np.vstack([episode.command_at(episode.time_s) for episode in episodes])
    speeds = np.abs(np.vstack([command_velocity(episode) for episode in episodes]))
    excesses = {
        "pose": np.maximum(envelope.low - commands, commands - envelope.high) - slack,
        "speed": speeds - 1.3 * envelope.top_speed - slack / 5,
    }
    names = np.concatenate([np.full(len(e.time_s), k) for k, e in enumerate(episodes)])
    times = np.concatenate([episode.time_s - episode.time_s[0] for episode in episodes])
    found = []
    for kind, excess in excesses.items():
        for joint in np.flatnonzero((excess > 0).mean(axis=0) > 0.002):
            worst, share = np.argmax(excess[:, joint]), float((excess[:, joint] > 0).mean())
            place = episodes[names[worst]].name, float(times[worst])
            found.append(Excursion(int(joint), kind, share, *place))
    return found
