"""Episodes cut into stretches of similar length: the units of work, and of resampling."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.inference.sampling import evenly_spaced
from truetwin.logs.recording import Episode
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.fitting.stalls import near_in_time, stalls
from truetwin.twin.tuning import OWN, Tuning

FEWEST_EPISODES = 5
"""With fewer, resampling goes by pieces instead."""

_BLOCK_S = 1.5
_CLEARANCE_M, _AFTER_CONTACT_S, _MOVED_ON_RAD = 0.003, 1.0, 0.1
_LONGEST_S = 15.0
_SHORTEST_S = 2.0
_FEWEST_PIECES = 10
_WARM_UP_S = 2.0  # run before a cut but not scored, so that the mechanisms' memory can settle
_HISTORY_S = 5.0  # of earlier commands, for the delay to read
_MOVING, _SETTLING_S = 0.15, 0.5  # of a joint's fast speeds
_SMOOTHING_S = 0.015
_ACTIVITY_S = 0.5


@dataclass(frozen=True, eq=False)
class Piece:
    """A stretch of an episode, with its measured motion. Arrays are (frames, joints)."""

    episode: int  # its index
    timeline: Timeline
    time_s: Floats  # (frames,) since the episode began
    position: Floats
    velocity: Floats
    acceleration: Floats
    activity: Floats  # the speed of the joint or of its command, over the surrounding moments
    scored: Bools  # not the warm-up, and not a gripper that is held open by an object
    tuning: Tuning = OWN  # of its episode

    @cached_property
    def period_s(self) -> float:
        """The usual time between its frames."""
        return float(np.median(np.diff(self.time_s)))

    @cached_property
    def block_edges(self) -> Ints:
        """The frames that cut it into short blocks, after the warm-up."""
        first, frames = int(np.argmax(self.scored.any(axis=1))), len(self.time_s)
        count = max(round((self.time_s[-1] - self.time_s[first]) / _BLOCK_S), 1)
        return np.unique(np.linspace(first, frames, count + 1).round().astype(np.int64))

    @property
    def steps(self) -> int:
        """The time steps in one rollout."""
        return int(self.timeline.frame_step[-1]) - self.timeline.first_step


def cut(episodes: Sequence[Episode], robot: Robot, step_s: float) -> list[Piece]:
    """Cut episodes into pieces of at most 15 s, and into ten or more where possible."""
    total_s = sum(episode.duration_s for episode in episodes)
    length_s = float(np.clip(total_s / _FEWEST_PIECES, _SHORTEST_S, _LONGEST_S))
    if len(episodes) >= FEWEST_EPISODES:
        length_s = _LONGEST_S
    return [
        piece
        for index, (episode, stalled) in enumerate(
            zip(episodes, stalls(episodes, robot), strict=True)
        )
        for piece in _pieces(index, episode, stalled, length_s, step_s)
    ]


def spread(pieces: Sequence[Piece], most_steps: float) -> list[Piece]:
    """Return evenly spaced pieces with about `most_steps` in all, or all if they have fewer."""
    return evenly_spaced(pieces, most_steps / sum(piece.steps for piece in pieces))


def lowest(robot: Robot, pieces: Sequence[Piece], most_steps: float) -> list[Piece]:
    """Return the pieces in which a tool comes lowest, with about `most_steps` in all."""
    order = np.argsort([own.min() for own in heights_m(robot, pieces)], kind="stable")
    within = np.cumsum([pieces[k].steps for k in order]) <= most_steps
    return [pieces[k] for k in order[: max(within.sum(), 1)]]


def clear_of(
    height_m: float, robot: Robot, pieces: Sequence[Piece], tools_m: Sequence[Floats]
) -> list[Piece]:
    """Return the pieces without scoring the arm while a tool is at a surface, or just after.

    `tools_m` are their `heights_m`.
    """
    cleared = []
    for piece, own_m in zip(pieces, tools_m, strict=True):
        touching = own_m < height_m + _CLEARANCE_M
        masked = near_in_time(piece.time_s, touching, 0.0, _AFTER_CONTACT_S)
        last = np.maximum.accumulate(np.where(touching, np.arange(len(touching)), 0))
        # A joint that has moved on has forgotten the contact, and may be at its fastest.
        stayed = np.abs(piece.position - piece.position[last]) < _MOVED_ON_RAD
        unscored = masked[:, None] & stayed & robot.arm_joints
        cleared.append(replace(piece, scored=piece.scored & ~unscored))
    return cleared


def heights_m(robot: Robot, pieces: Sequence[Piece]) -> list[Floats]:
    """Return the height of the lowest tool in each frame of each piece."""
    tools = tool_positions(robot, np.vstack([piece.position for piece in pieces]))
    ends = np.cumsum([len(piece.time_s) for piece in pieces])
    return np.split(tools[:, :, 2].min(axis=1), ends[:-1])


def _pieces(
    index: int, episode: Episode, stalled: Bools, length_s: float, step_s: float
) -> list[Piece]:
    whole, time_s = Timeline.of(episode, step_s), episode.time_s - episode.time_s[0]
    # Encoder steps would swamp the raw differences.
    period_s = float(np.median(np.diff(time_s)))
    width = _SMOOTHING_S / period_s
    smooth = gaussian_filter1d(episode.position, width, axis=0, mode="nearest")
    velocity = np.gradient(smooth, time_s, axis=0)
    acceleration = np.gradient(velocity, time_s, axis=0)
    commanded = np.gradient(episode.command_at(episode.time_s), time_s, axis=0)
    activity = np.maximum(np.abs(velocity), np.abs(commanded))
    activity = uniform_filter1d(activity, math.ceil(_ACTIVITY_S / period_s), axis=0).clip(0)

    # The commands before an episode are unknown, so one that begins in motion needs a warm-up too.
    speeds = np.abs(np.diff(episode.position, axis=0)) / np.diff(time_s)[:, None]
    moving = (speeds[:2].min(axis=0) > _MOVING * np.percentile(speeds, 95, axis=0)).any()
    settled = np.searchsorted(time_s, min(_SETTLING_S, episode.duration_s / 3)) * moving

    count = math.ceil(episode.duration_s / length_s - 0.01) or 1
    edges = np.unique(np.linspace(0, len(time_s), count + 1).round().astype(int))
    pieces = []
    for begin, stop in itertools.pairwise(edges):
        first = int(np.searchsorted(time_s, time_s[begin] - _WARM_UP_S))
        frames = slice(first, stop)
        frame_step = whole.frame_step[frames]
        origin = max(int(frame_step[0]) - round(_HISTORY_S / step_s), 0)
        timeline = replace(
            whole,
            command=whole.command[origin : frame_step[-1] + 1],
            start=episode.position[first],
            start_velocity=velocity[first] * (first > 0 or moving),
            frame_step=frame_step - origin,
            frame_blend=whole.frame_blend[frames],
            first_step=int(frame_step[0]) - origin,
            start_s=float(frame_step[0] * step_s),
        )
        motion = episode.position[frames], velocity[frames], acceleration[frames]
        scored = ~stalled[frames]
        scored[: max(begin, settled) - first] = False
        pieces.append(Piece(index, timeline, time_s[frames], *motion, activity[frames], scored))
    return pieces
