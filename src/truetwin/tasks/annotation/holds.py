"""Find where a gripper holds something, and when it closes on it and lets it go."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d

from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.recording import Episode
from truetwin.robots.grippers.gripper import Gripper

SHORTEST_PHASE = 3  # frames

# Shares of the gripper's travel.
_STILL = 0.006  # A gripper that moves less within `_STILL_S` stands still.
_SHORT = 0.003  # One that stays this much wider than its command presses on something.
_LETS_GO = 0.012  # A hold ends once the opening has changed by this much.
_CLOSES = 0.025  # A real grasp, or release, is this much wider just before, or after.
_SQUEEZE = 0.15  # is assumed in logs without commands

_STILL_S = 0.2
_SHORTEST_HOLD_S = 0.3  # A shorter stall is only a pause.
_SETTLE_S = 0.15  # from the stall to the lift
_CONTACT_S = 0.45  # the least that a close or a release lasts
_LEAD_S = 0.2  # of stillness that is kept at each end of an episode
_EMPTY_M = 0.005  # If the narrowest gap ever seen is below this, it is the empty gripper's.
_THINNEST_M = 0.0025  # of an object that can be told from nothing
_AT_REST = 0.02  # rad; an arm this near its first or last pose is waiting
_LEAP = 0.3  # rad, between the first command and the first reading
_SMOOTHING_S = 0.04  # about one frame


def smoothed(values: Floats, period_s: float) -> Floats:
    """Take an encoder's steps out of a path. They would count as accelerations."""
    return np.asarray(gaussian_filter1d(values, _SMOOTHING_S / period_s, axis=0, mode="nearest"))


def motion_digest(episode: Episode) -> str:
    """Identify an episode's readings and commands."""
    read = episode.frames(episode.has_reading)
    values = np.concatenate([read.position.ravel(), read.command.ravel()])
    return storage.digest(np.rint(values * 1e6).astype("<i8").tobytes())


class Seen:
    """An episode's frames, as the gripper's motion. `path` is measured and `sent` is commanded.

    In logs without commands, `sent` is the next reading, with a squeeze wherever the fingers last
    closed. A hold is then any pause between closing and opening.
    """

    def __init__(self, episode: Episode, gripper: Gripper, zeros: Floats) -> None:
        self.digest, self.gripper = motion_digest(episode), gripper
        self.episode = episode = episode.frames(episode.has_reading)
        self.period_s = float(np.median(np.diff(episode.time_s)))
        next_s = np.append(episode.time_s[1:], episode.time_s[-1] + self.period_s)
        self.path, self.is_commanded = episode.position + zeros, bool(episode.command.shape[1])
        self.commands = None
        if self.is_commanded:
            self.commands = episode.command_at(next_s - 1e-3 * self.period_s)  # each frame's last
        self.sent = (
            _as_if_sent(self.path, gripper) if self.commands is None else self.commands + zeros
        )
        self.opening, self.sent_opening = gripper.opening(self.path), gripper.opening(self.sent)

    @cached_property
    def tool(self) -> Floats:
        """The tool frame by forward kinematics, (frames, 4, 4)."""
        return self.gripper.poses(self.path)

    @cached_property
    def lowest_m(self) -> Floats:
        """The height of the gripper's lowest point, (frames,)."""
        samples = zip(self.tool, self.opening, strict=True)
        return np.array([self.gripper.lowest_m(*sample) for sample in samples])

    def rows_of(self, frames: Sequence[int] | Floats) -> Ints:
        """Return where frames of the log are, or else the next that have a reading."""
        numbers = self.episode.frame_numbers
        return np.asarray(np.minimum(np.searchsorted(numbers, frames), len(numbers) - 1))

    def frames_in(self, seconds: float) -> int:
        """Return a time in frames, but no fewer than a phase must have."""
        return max(round(seconds / self.period_s), SHORTEST_PHASE)


def _as_if_sent(path: Floats, gripper: Gripper) -> Floats:
    sent = np.vstack([path[1:], path[-1:]])
    openings = gripper.opening(sent)
    turn, closing = openings[0], False  # the furthest that it has gone since it last turned
    for k, opening in enumerate(openings.tolist()):
        closing ^= (opening - turn if closing else turn - opening) > _CLOSES
        turn = min(turn, opening) if closing else max(turn, opening)
        sent[k, gripper.joints] = gripper.position(max(opening - _SQUEEZE * closing, 0))
    return sent


@dataclass(frozen=True)
class Hold:
    """Frames in which the gripper stood short of its command."""

    first: int
    last: int
    opening: float
    closed_on_it: bool
    released: bool


def empty_gap_m(everything: Sequence[Seen]) -> float:
    """Return the gap at or below which a gripper is closed on nothing."""
    least_m = min(float(seen.gripper.gap_m(seen.opening.min())) for seen in everything)
    return (least_m if least_m < _EMPTY_M else 0.0) + _THINNEST_M


def find_holds(seen: Seen) -> list[Hold]:
    """Return every stall, including those of a gripper that is closed on nothing."""
    opening, window = seen.opening, seen.frames_in(_STILL_S)
    still = maximum_filter1d(opening, window) - minimum_filter1d(opening, window) < _STILL
    pressing = opening - seen.sent_opening > _SHORT
    holds: list[Hold] = []
    for first, last in runs_of(still & pressing):
        if holds and first <= holds[-1].last:
            continue
        # An object settles in the fingers, so the hold lasts until they open or close on.
        level = float(opening[(first + last) // 2])
        first, last = next(
            (a, b)
            for a, b in runs_of(np.abs(opening - level) < _LETS_GO)
            if b >= (first + last) // 2
        )
        near = seen.frames_in(1.0)
        before, after = opening[max(first - near, 0) : first], opening[last + 1 : last + 1 + near]
        squeezes = np.mean(pressing[first : last + 1]) > 0.5
        closes_on = len(after) and after[0] < level
        if squeezes and not closes_on and last - first >= seen.frames_in(_SHORTEST_HOLD_S):
            level = float(np.median(opening[first : last + 1]))
            opens = [bool(len(side) and side.max() > level + _CLOSES) for side in (before, after)]
            holds.append(Hold(first, last, level, *opens))
    return holds


def busy_rows(seen: Seen, first: int, last: int) -> tuple[int, int]:
    """Return where an episode's motion begins and ends, well before and after two rows."""
    arm = seen.path[:, seen.gripper.kinematics.joints]
    # Waiting at either end is cut off. A policy that saw it would learn to wait for ever.
    begins = _after_leap(seen, first)
    arm = np.vstack([np.tile(arm[begins], (begins, 1)), arm[begins:]])
    moving = [np.flatnonzero(np.abs(arm - arm[end]).max(axis=1) > _AT_REST) for end in (0, -1)]
    lead, room = seen.frames_in(_LEAD_S), seen.frames_in(1.0)
    start = max(min(moving[0].min(initial=len(arm)) - lead, first - room), begins)
    return int(start), int(min(max(moving[1].max(initial=0) + lead, last + room), len(arm) - 1))


def _after_leap(seen: Seen, before: int) -> int:
    """A follower first leaps to wherever its leader is. Return the row at which it has."""
    arm = seen.gripper.kinematics.joints
    behind = np.abs(seen.sent - seen.path)[: max(before - seen.frames_in(1.0), 1), arm].max(axis=1)
    return int(np.argmax(behind < _LEAP / 3)) if behind[0] > _LEAP else 0


def contact_rows(seen: Seen, hold: Hold) -> tuple[int, int, int, int]:
    """Return the rows at which the close, the lift, the release and the retract begin."""
    sent, least = seen.sent_opening, seen.frames_in(_CONTACT_S)
    lift = hold.first + round(_SETTLE_S / seen.period_s + 0.5 - 1e-3)
    earliest = max(hold.first - seen.frames_in(1.0), 0)
    before = sent[earliest : hold.first + 1] - hold.opening
    close = earliest + int(np.flatnonzero(before >= min(0.9 * before.max(), before.max()))[-1])
    squeezing = np.flatnonzero(sent[: hold.last + 1] < hold.opening - _SHORT)
    release = int(squeezing[-1]) - 1
    after = seen.opening[hold.last :][: seen.frames_in(0.7)] - hold.opening
    opened = hold.last + int(np.argmax(after >= min(0.8 * after.max(), after.max())))
    return min(close, lift - least), lift, release, max(opened, release + least)


def runs_of(marked: Bools) -> list[tuple[int, int]]:
    """Return the first and the last row of each marked stretch."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))
