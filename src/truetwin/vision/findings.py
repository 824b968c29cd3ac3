"""What went wrong in filming: cameras that were bumped or swapped, froze, or run late."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.vision.camera import WORLD_NAME, Camera, VideoFinding
from truetwin.vision.clips import Watched
from truetwin.vision.moves import camera_move
from truetwin.vision.runs import Placement
from truetwin.vision.skeleton import WORLD
from truetwin.vision.view import View

_LATE_S = 0.1  # USB cameras are up to about this late; beyond it a policy acts on the past.
_SHORTEST_FREEZE_S = 0.5
_STUCK = 0.15  # of the picture's usual change while the arm moves
_REPEATED = 0.3  # grey levels. A frame that is only encoded again changes by less.
_VISIBLE_MOTION = 0.05  # reaches that the tool must travel in view, for a still picture to be wrong
_NAMED_AS_MOUNTED = re.compile("wrist|gripper|hand", re.IGNORECASE)
_MOST_SPANS = 6


def spell_episodes(numbers: Sequence[int]) -> str:
    """Write "episode 3", or "episodes 0 to 4 and 7"."""
    rows = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1)
    spans = [f"{row[0]} to {row[-1]}" if len(row) > 1 else str(row[0]) for row in rows]
    spans[_MOST_SPANS:] = ["others"] * (len(spans) > _MOST_SPANS)
    words = " and ".join(filter(None, (", ".join(spans[:-1]), spans[-1])))
    return f"episode{'s' * (len(numbers) > 1)} {words}"


def findings(
    cameras: Mapping[Placement, Camera],
    views: Mapping[Placement, View],
    unreadable: Mapping[str, Mapping[int, str]],
) -> list[VideoFinding]:
    """Return the findings. `views` has those of the cameras that are determined."""
    found = []
    for name, causes in unreadable.items():
        message = f"{name} has no usable video in {spell_episodes(sorted(causes))}."
        found.append(_finding("unreadable", name, sorted(causes), message))
    for _, group in itertools.groupby(cameras, lambda run: run.camera):
        runs = list(group)
        found += [
            _moved(run, cameras[before], cameras[run]) for before, run in itertools.pairwise(runs)
        ]
        found += [finding for run in runs for finding in _frozen(run, views.get(run))]
        found += _late([cameras[run] for run in runs if run in views])
    return [*found, *_misnamed(list(cameras.values()))]


def _finding(
    kind: str, camera: str, episodes: list[int], message: str, size: float | None = None
) -> VideoFinding:
    return VideoFinding(kind=kind, camera=camera, episodes=episodes, message=message, size=size)


def _moved(run: Placement, before: Camera, after: Camera) -> VideoFinding:
    name, numbers = run.camera, [before.episodes[-1], after.episodes[0]]
    if run.swapped_with:
        message = (
            f"{name} shows what {run.swapped_with} showed, from episode {numbers[1]} on: the"
            " cameras were swapped, as when USB devices are numbered anew. Rename the streams in"
            " those episodes before training."
        )
        return _finding("swapped", name, numbers, message)
    size_px = (run.moved_px or 0.0) * run.shots[0].scale
    when = f"between episodes {numbers[0]} and {numbers[1]}"
    what = f"crept over {spell_episodes(before.episodes)}" if run.crept else f"was bumped {when}"
    message = f"{name} {what}: its picture shifted {size_px:.1f} px."
    if math.isinf(size_px):
        message = f"{name} was moved far, or its scene changed, {when}."
    if before.determined and after.determined:
        message = f"{message} {camera_move(before, after).message}".strip()
    kind = "crept" if run.crept else "bumped"
    return _finding(kind, name, numbers, message, None if math.isinf(size_px) else size_px)


def _frozen(run: Placement, view: View | None) -> Iterator[VideoFinding]:
    """A still picture is a freeze only while the camera should see the arm move."""
    name, told = run.camera, set()
    if view:
        for clip in view.reel.clips:
            for from_s, to_s in _still_stretches(view, clip):
                told.add(clip.number)
                when = f"in episode {clip.number}, from {from_s:.1f} to {to_s:.1f} s"
                message = f"{name} froze {when}, while the arm moved."
                yield _finding("frozen", name, [clip.number], message, to_s - from_s)
    shots = [shot for shot in run.shots if len(shot.stuck) and shot.number not in told]
    if numbers := [shot.number for shot in shots if not view or _shows_motion(view, shot.stuck)]:
        message = (
            f"{name} froze in {spell_episodes(numbers)}: its picture stays the same while the arm"
            f" moves.{'' if view else ' Or else it does not see the arm.'}"
        )
        yield _finding("frozen", name, numbers, message)


def _still_stretches(view: View, clip: Watched) -> Iterator[tuple[float, float]]:
    position, velocity = clip.motion_at(clip.time_s - view.late_s)
    speed, read = np.linalg.norm(velocity, axis=1), np.isfinite(clip.change)
    if not read.any():
        return
    usual = np.quantile(clip.change[read & (speed >= np.median(speed[read]))], 0.75)
    stuck: Bools = clip.change <= min(_STUCK * usual, _REPEATED)
    for first, stop in np.flatnonzero(np.diff(stuck, prepend=False, append=False)).reshape(-1, 2):
        from_s, to_s = clip.time_s[[first - 1, stop - 1]] - clip.time_s[0]
        # A slow arm changes the picture as little, so its speed must be a usual one.
        is_brisk = speed[first:stop].mean() > np.median(speed[read]) / 2
        if (
            to_s - from_s >= _SHORTEST_FREEZE_S
            and is_brisk
            and _shows_motion(view, position[first:stop])
        ):
            yield float(from_s), float(to_s)


def _shows_motion(view: View, position: Floats) -> bool:
    skeleton = view.reel.skeleton
    tools_m = skeleton.tools_in_world(skeleton.at(position + view.zeros)).swapaxes(0, 1)
    for path_m in tools_m:
        if view.parent == WORLD:
            ahead_m = (path_m - view.position_m) @ view.rotation
            inside = (np.abs(view.project(ahead_m) - view.centre_px) < view.centre_px).all(axis=1)
            path_m = path_m[inside & (ahead_m[:, 2] > 0)]
        elif not (skeleton.moved_by[view.parent] & (np.ptp(position, axis=0) > 0.1)).any():
            continue
        if (
            len(path_m)
            and np.linalg.norm(np.ptp(path_m, axis=0)) > _VISIBLE_MOTION * skeleton.reach_m
        ):
            return True
    return False


def _late(cameras: Sequence[Camera]) -> Iterator[VideoFinding]:
    if late := [camera for camera in cameras if abs(camera.late_s or 0) > _LATE_S]:
        late_s = float(np.median([camera.late_s or 0 for camera in late]))
        numbers = [number for camera in late for number in camera.episodes]
        message = (
            f"{late[0].name} runs {1000 * abs(late_s):.0f} ms"
            f" {'behind' if late_s > 0 else 'ahead of'} the joints in {spell_episodes(numbers)}."
            " A policy needs the same delay when it runs."
        )
        yield _finding("late", late[0].name, numbers, message, late_s)


def _misnamed(cameras: Sequence[Camera]) -> Iterator[VideoFinding]:
    """Find cameras that were swapped from the start, as far as their names tell."""
    firsts = {camera.name: camera for camera in reversed(cameras)}.values()
    named = [
        (camera, bool(_NAMED_AS_MOUNTED.search(camera.name)))
        for camera in firsts
        if camera.determined
    ]
    fixed = [camera for camera, as_mounted in named if as_mounted and camera.parent == WORLD_NAME]
    mounted = [
        camera for camera, as_mounted in named if not as_mounted and camera.parent != WORLD_NAME
    ]
    for still, riding in zip(fixed, mounted, strict=False):
        message = f"{still.name} is fixed and {riding.name} is on the arm: they seem swapped."
        yield _finding("swapped", still.name, still.episodes, message)
