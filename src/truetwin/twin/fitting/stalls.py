"""Find where a gripper is held open by an object, which says nothing about the gripper."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot

_STILL_S = 0.3  # longer than any servo's lag
_STILL_SHARE = 0.01  # of the motion in the log
_RECOVERY_S = 0.5  # after a release, a twin that closed further needs time to catch up


def stalls(episodes: Sequence[Episode], robot: Robot) -> list[Bools]:
    """Return (frames, joints) for each episode: true during a stall, and around it."""
    marked = [np.zeros(episode.position.shape, dtype=bool) for episode in episodes]
    for joint in np.flatnonzero(~robot.arm_joints):
        moved = float(np.ptp(np.concatenate([e.position[:, joint] for e in episodes])))
        shortfalls = [_shortfall_at_rest(e, int(joint), _STILL_SHARE * moved) for e in episodes]
        # Friction stops a gripper short either way, and an object only one way.
        every = np.concatenate(shortfalls)
        sides = [side[side > 0] for side in (every, -every)]
        friction = min(np.percentile(side, 75) if len(side) else 0.0 for side in sides)
        for episode, shortfall, mark in zip(episodes, shortfalls, marked, strict=True):
            # Without a model, it may close either way.
            closing = (
                robot.closing[joint] * shortfall if robot.closing[joint] else np.abs(shortfall)
            )
            stalled = closing > 3 * friction + _STILL_SHARE * moved
            mark[:, joint] = near_in_time(episode.time_s, stalled, _STILL_S, _RECOVERY_S)
    return marked


def _shortfall_at_rest(episode: Episode, joint: int, tolerance: float) -> Floats:
    """Return the error that has stood, with the joint at rest, since `_STILL_S` ago; else 0."""
    position, earlier_s = episode.position[:, joint], episode.time_s - _STILL_S
    now = episode.command_at(episode.time_s)[:, joint] - position
    then = episode.command_at(earlier_s)[:, joint] - position
    still = earlier_s >= episode.time_s[0]
    for ago_s in (_STILL_S, _STILL_S / 2):
        before = np.interp(episode.time_s - ago_s, episode.time_s, position)
        still &= np.abs(position - before) <= tolerance
    smaller = np.where(np.abs(now) < np.abs(then), now, then)
    return np.asarray(np.where(still & (now * then > 0), smaller, 0.0))


def near_in_time(time_s: Floats, marked: Bools, before_s: float, after_s: float) -> Bools:
    """Widen marked frames by some time before and after them."""
    times = time_s[marked]
    return np.searchsorted(times, time_s + before_s, "right") > np.searchsorted(
        times, time_s - after_s
    )
