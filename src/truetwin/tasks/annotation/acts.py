"""Find the stretches of an episode in which the gripper moves something, less the failed tries."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import angle_of, yaw_of
from truetwin.tasks.annotation.holds import (
    SHORTEST_PHASE,
    Hold,
    Seen,
    contact_rows,
    find_holds,
    runs_of,
)
from truetwin.tasks.task import Move, PhaseFrames, Spot

SAME_PLACE_M = 0.03  # A grasp this near an earlier release takes the same object.

_LEAST_CARRY_M = 0.015  # A hold that moves less carries nothing.
_LEAST_TURN = math.radians(15)  # the same for a tracked thing that only turns
_STIRRED = 0.03  # of its whole way, at which a tracked thing has begun to move
_ROLLS_M = 0.08  # An object that is lost in the air ends this near where it fell, or began.
_IN_THE_AIR_M = 0.03
_SNATCH = 0.4  # of all that the gripper moves in an episode
_THIN_M = 0.003  # A gap this much over the empty one may be a gripper that waits nearly closed.


@dataclass(frozen=True, eq=False)
class ThingTrack:
    """What a dataset's poses say of the thing that an act moves."""

    index: int  # among the dataset's
    poses: Floats  # (rows, 4, 4)
    target: Floats
    others: Floats  # (things, 4, 4) at the episode's end


@dataclass(frozen=True, eq=False)
class Act:
    """The rows from `first` to `last`. Without a `hold`, the thing is only touched."""

    seen: Seen
    episode: int  # its place among those that were read
    text: str  # the episode's task in words
    first: int
    last: int
    hold: Hold | None = None
    track: ThingTrack | None = None
    # Known once the whole episode, or all episodes, have been read:
    rows: tuple[int, int] = (0, 0)  # at which its move begins and ends
    skipped: tuple[tuple[int, int], ...] = ()
    object: str = "object"
    marks: Mapping[str, int] | None = None  # of its phases, if the user has given them

    @property
    def grip(self) -> Hold:
        """Its hold, where it must have one."""
        assert self.hold
        return self.hold

    @property
    def width_m(self) -> float:
        """Of what is held."""
        return float(self.seen.gripper.gap_m(self.hold.opening)) if self.hold else 0.0

    @property
    def rise_m(self) -> float:
        """How much higher it ends than it begins."""
        return float(self.point_m(self.last)[2] - self.point_m(self.first)[2])

    def says(self, pattern: str) -> bool:
        """Tell whether the task's text has one of some words."""
        return bool(re.search(rf"\b({pattern})\b", self.text.replace("_", " "), re.IGNORECASE))

    def point_m(self, row: int) -> Floats:
        """Return the point between the fingertips."""
        opening = self.hold.opening if self.hold else self.seen.opening[row]
        return self.seen.gripper.grasp_point_m(self.seen.tool[row], opening)

    def move(self, marks: Mapping[str, int], fingertip_m: float, pick: Spot, place: Spot) -> Move:
        """Return it as a move, whose phases begin at these rows."""
        numbers, rows = self.seen.episode.frame_numbers, {**marks, "approach": self.rows[0]}
        return Move(
            object=self.object,
            frames=PhaseFrames(
                **{k: int(numbers[row]) for k, row in (rows | {"end": self.rows[1]}).items()}
            ),
            skipped=tuple((int(numbers[a]), int(numbers[b])) for a, b in self.skipped),
            held_width_m=round(self.width_m, 4),
            fingertip_height_m=fingertip_m,
            pick=pick,
            place=place,
        )


@dataclass(eq=False)
class Attempted:
    """All that an episode's gripper did. `tries` are the rows of what failed, or changed little."""

    acts: list[Act]
    tries: list[tuple[int, int]]
    flags: list[str]
    notes: list[str]


def spot_at(pose: Floats, support_m: float) -> Spot:
    """Return the spot under an upright pose."""
    x, y = pose[:2, 3].round(4).tolist()
    yaw_deg = round(math.degrees(yaw_of(pose)), 1)
    return Spot(xy_m=(x, y), yaw_deg=yaw_deg, support_height_m=round(float(support_m), 4))


def find_acts(
    seen: Seen, episode: int, text: str, poses: Floats | None, empty_m: float
) -> Attempted:
    """`poses` are the dataset's, (rows, 2 * things, 4, 4): each thing's, and then its target's."""
    found, numbers = Attempted([], [], [], []), seen.episode.frame_numbers
    for hold in find_holds(seen):
        at, carried = f"frame {numbers[hold.first]}", seen.tool[hold.first : hold.last + 1, :3, 3]
        act, remark = Act(seen, episode, text, hold.first, hold.last, hold), None
        is_idle = _stays_shut(seen, hold) and (found.acts or act.width_m < empty_m + _THIN_M)
        if act.width_m <= empty_m:
            remark = f"The gripper closes on nothing at {at}."
        elif np.linalg.norm(carried - carried[0], axis=1).max() < _LEAST_CARRY_M:
            remark = f"The gripper stalls at {at}, but carries nothing anywhere."
        elif hold.closed_on_it and (hold.released or not is_idle):
            found.acts.append(replace(act, track=_track(poses, hold.first, hold.last)))
        elif hold.released and hold.first == 0 and not _stays_shut(seen, hold):
            found.notes.append("It begins with something in the gripper, which is not used.")
            found.tries.append((0, hold.last))
        if remark and hold.closed_on_it and hold.released:
            found.notes.append(remark)
            found.tries.append(_rows_of(act))
    _drop_failures(found)
    found.tries += _snatches(seen, found.acts)
    held = {act.track.index for act in found.acts if act.track}
    touched = [] if poses is None or (found.acts and not held) else range(poses.shape[1] // 2)
    for index in (index for index in touched if index not in held):
        assert poses is not None
        if rows := _stirring(poses[:, index]):
            act = Act(seen, episode, text, *rows, None, _track(poses, *rows, index))
            # What moves while another thing is held was only knocked.
            if all(own.last < act.first or act.last < own.first for own in found.acts):
                found.acts.append(act)
    found.acts.sort(key=lambda act: act.first)
    return found


def skip_between(
    seen: Seen, tries: Sequence[tuple[int, int]], first: int, last: int
) -> tuple[tuple[int, int], ...]:
    """Return the stretch to skip in a free phase: over all its tries, between alike poses."""
    if (
        not (within := [(a, b) for a, b in tries if first < b and a < last])
        or last - first <= 2 * SHORTEST_PHASE
    ):
        return ()
    begins = int(np.clip(min(within)[0], first + 1, last - 2))
    ends = int(np.clip(max(b for _, b in within), begins + 1, last - 1))
    before = np.arange(max(begins - seen.frames_in(2.0), first + 1), begins + 1)
    after = np.arange(ends, max(last - seen.frames_in(0.5), ends) + 1)
    arm = seen.path[:, seen.gripper.kinematics.joints]
    apart = np.linalg.norm(arm[before, None] - arm[after], axis=2)
    a, b = np.unravel_index(apart.argmin(), apart.shape)
    return ((int(before[a]), int(after[b])),)


def _drop_failures(found: Attempted) -> None:
    kept: list[Act] = []
    for act in found.acts:
        while kept and (why := _failure(kept[-1], act)):
            found.tries.append(_rows_of(lost := kept.pop()))
            found.notes.append(f"The hold at frame {_frame(lost)} {why}, and is skipped.")
        if kept and act.grip.released and max(_apart_m(kept[-1], act), _way_m(act)) < SAME_PLACE_M:
            found.tries.append(_rows_of(act))
            found.notes.append(f"The hold at frame {_frame(act)} only adjusts, and is skipped.")
        else:
            kept.append(act)
    found.acts = kept


def _snatches(seen: Seen, acts: Sequence[Act]) -> list[tuple[int, int]]:
    """Return where the fingers close and open again without a stall, by an object not yet taken."""
    found = []
    for first, act in zip([0, *(own.last for own in acts)], acts, strict=False):
        opening = seen.opening[first : act.first]
        rims = np.minimum(
            np.maximum.accumulate(opening), np.maximum.accumulate(opening[::-1])[::-1]
        )
        for a, b in runs_of(rims - opening > _SNATCH * np.ptp(seen.opening)):
            if math.dist(seen.tool[first + a, :3, 3], act.point_m(act.first)) < _ROLLS_M:
                found.append((first + a - seen.frames_in(0.3), first + b + seen.frames_in(0.3)))
    return found


def _failure(act: Act, later: Act) -> str | None:
    """Tell from the next hold that one did not do its job."""
    grasp_m, release_m, again_m = (
        act.point_m(act.first),
        act.point_m(act.last),
        later.point_m(later.first),
    )
    near_m = min(_apart_m(act, later), math.dist(grasp_m[:2], again_m[:2]))
    highest_m = max(
        grasp_m[2], again_m[2], later.point_m(later.last)[2] if later.grip.released else -np.inf
    )
    if release_m[2] > highest_m + _IN_THE_AIR_M and near_m < _ROLLS_M:
        return "loses its object"
    is_level = abs(grasp_m[2] - again_m[2]) < _LEAST_CARRY_M
    if is_level and math.dist(grasp_m[:2], again_m[:2]) < SAME_PLACE_M:
        return "leaves its object where it was"
    return None


def _apart_m(act: Act, later: Act) -> float:
    return math.dist(act.point_m(act.last)[:2], later.point_m(later.first)[:2])


def _way_m(act: Act) -> float:
    return math.dist(act.point_m(act.first), act.point_m(act.last))


def _frame(act: Act) -> int:
    return int(act.seen.episode.frame_numbers[act.first])


def _rows_of(act: Act) -> tuple[int, int]:
    close, _, _, retract = contact_rows(act.seen, act.grip)
    return close, retract


def _stays_shut(seen: Seen, hold: Hold) -> bool:
    """Tell a gripper that waits nearly closed, held by its friction, from one that squeezes."""
    held = slice(hold.first, hold.last + 1)
    return bool(np.median(seen.opening[held] - seen.sent_opening[held]) < 0.02)


def _ways(poses: Floats) -> Floats:
    """Return how far poses are from the first, with 1 for the least that counts as a move."""
    shifts_m = np.linalg.norm(poses[..., :3, 3] - poses[0, ..., :3, 3], axis=-1)
    turns = angle_of(poses[0, ..., :3, :3].mT @ poses[..., :3, :3])
    return np.asarray(np.hypot(shifts_m / _LEAST_CARRY_M, turns / _LEAST_TURN))


def _stirring(poses: Floats) -> tuple[int, int] | None:
    gone, left = _ways(poses), _ways(poses[::-1])
    if gone[-1] < 1:
        return None
    first, back = (int(np.argmax(own > _STIRRED * gone[-1])) for own in (gone, left))
    return max(first - 1, 0), len(poses) - back


def _track(
    poses: Floats | None, first: int, last: int, index: int | None = None
) -> ThingTrack | None:
    if poses is None:
        return None
    things, targets = np.split(poses, 2, axis=1)
    ways = _ways(things[first : last + 1]).max(axis=0)
    index = int(ways.argmax()) if index is None else index
    others = np.delete(things[-1], index, axis=0)
    return (
        ThingTrack(index, things[:, index], targets[first, index], others)
        if ways[index] > 0.5
        else None
    )
