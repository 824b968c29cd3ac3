"""Glance at every episode, and split each camera's into runs in which it was not moved."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.core.progress import Progress
from truetwin.errors import VideoError
from truetwin.logs.footage import CameraFootage
from truetwin.logs.recording import Episode
from truetwin.vision.backdrop import fixture_shift_px, shift_px
from truetwin.vision.clips import Watched, watch

_BUMP_PX = 1.1  # Noise and changes of light shift a backdrop by up to half of this.
_CREEP_PX = 2.5  # since the run began, by steps that were each no bump
_JUMP_PX = 15.0
# Shares of the picture that change. Between these, the arm may be filling a fixed camera's view.
CLEARLY_FIXED = 0.4
_LIKELY_MOUNTED = 0.65
_RECENT = 20  # episodes by which a camera's kind is judged
_LEAST_MOTION = 0.15  # radians, between two frames, for the picture to be expected to change


@dataclass(frozen=True, eq=False)
class Shot:
    """One camera's footage of one episode, and what a glance at it showed."""

    episode: Episode
    footage: CameraFootage
    number: int  # of the episode in its dataset
    scale: float  # pixels of the stored frames, for each one of the shrunk frames
    changed_share: float  # NaN if the arm hardly moved
    stuck: Floats  # (frames, joints) readings of unlike poses whose pictures were the same


@dataclass(eq=False)
class Placement:
    """Episodes in a row, over which a camera stayed where it was."""

    camera: str
    shots: list[Shot] = field(default_factory=list)
    moved_px: float | None = None  # since the run before; infinite if it now sees another scene
    crept: bool = False  # That shift built up over the run before.
    swapped_with: str | None = None  # the camera whose view it takes over, as this run begins
    device: str = ""  # the name that this physical camera first had

    @property
    def numbers(self) -> list[int]:
        """Each shot's episode."""
        return [shot.number for shot in self.shots]

    @property
    def changed_share(self) -> float:
        """The usual share of the picture that changes while the arm moves, if it does."""
        shares = [shot.changed_share for shot in self.shots[-_RECENT:] if shot.changed_share >= 0]
        return float(np.median(shares)) if shares else math.nan


class _Glance(NamedTuple):
    shot: Shot
    backdrop: Pixels
    fixtures: Floats | None  # if its whole picture moves


@dataclass(eq=False)
class _Memory:
    """What a camera saw last, and as its present run began."""

    placement: Placement
    first: Pixels
    last: Pixels
    fixtures: Floats | None = None

    def step_px(self, shot: Shot, backdrop: Pixels, fixtures: Floats | None) -> float:
        """Return how far the view has moved."""
        was, now = self.placement.changed_share, shot.changed_share
        if is_mounted(was):
            if now < CLEARLY_FIXED or self.last.shape != backdrop.shape:
                return math.inf
            if self.fixtures is None or fixtures is None:
                return 0.0
            return fixture_shift_px(self.fixtures, fixtures)
        if math.isnan(was) and is_mounted(now):
            return 0.0
        return shift_px(self.last, backdrop)

    def crept_px(self, backdrop: Pixels) -> float | None:
        """Return the shift since the run began, if it has grown large."""
        if len(self.placement.shots) < 2 or is_mounted(self.placement.changed_share):
            return None
        whole_px = shift_px(self.first, backdrop)
        return whole_px if _CREEP_PX < whole_px < math.inf else None


def is_mounted(changed_share: float) -> bool:
    """Guess whether a camera rides on the arm."""
    return changed_share > _LIKELY_MOUNTED


def placements(
    episodes: Sequence[Episode], progress: Progress
) -> tuple[list[Placement], dict[str, dict[int, str]]]:
    """Return the runs, and for each camera the episodes that cannot be read, with the cause."""
    found: list[Placement] = []
    memories: dict[str, _Memory] = {}
    unreadable: dict[str, dict[int, str]] = {}
    for place, episode in enumerate(episodes):
        progress("Looking through the video", place / len(episodes))
        number, seen = place if episode.number is None else episode.number, {}
        for footage in episode.footage:
            try:
                glance = watch(episode, number, footage, np.empty(0, int))
            except VideoError as error:
                unreadable.setdefault(footage.camera, {})[number] = str(error)
            else:
                fixtures = glance.fixtures() if is_mounted(glance.changed_share) else None
                seen[footage.camera] = _Glance(_shot(glance, footage), glance.backdrop(), fixtures)
        steps = {name: memories[name].step_px(*seen[name]) for name in seen if name in memories}
        swaps = _swaps(memories, seen, steps)
        devices = {name: memory.placement.device for name, memory in memories.items()}
        for name, (shot, backdrop, fixtures) in seen.items():
            memory, is_bumped = memories.get(name), steps.get(name, 0) > _BUMP_PX
            crept_px = memory.crept_px(backdrop) if memory and not is_bumped else None
            if memory is None or is_bumped or crept_px:
                moved_px, device = (
                    crept_px or steps.get(name),
                    devices.get(swaps.get(name, name), name),
                )
                found.append(Placement(name, [], moved_px, bool(crept_px), swaps.get(name), device))
                memories[name] = memory = _Memory(found[-1], backdrop, backdrop)
            memory.placement.shots.append(shot)
            memory.last, memory.fixtures = (
                backdrop,
                memory.fixtures if fixtures is None else fixtures,
            )
    return sorted(found, key=lambda placement: list(memories).index(placement.camera)), unreadable


def _swaps(
    memories: Mapping[str, _Memory],
    seen: Mapping[str, _Glance],
    steps: Mapping[str, float],
) -> dict[str, str]:
    """Of the cameras whose view jumped, find those that now see what another one saw."""

    def takes_over(name: str, other: str) -> bool:
        (shot, backdrop, _), last = seen[name], memories[other].last
        if is_mounted(memories[other].placement.changed_share):
            return math.isinf(steps[other]) and is_mounted(shot.changed_share)
        resized = cv2.resize(backdrop, last.shape[::-1], interpolation=cv2.INTER_AREA)
        return shift_px(last, resized) < min(steps[name], steps[other]) / 2

    pairs = itertools.permutations([name for name in steps if steps[name] > _JUMP_PX], 2)
    return {name: other for name, other in pairs if takes_over(name, other)}


def _shot(glance: Watched, footage: CameraFootage) -> Shot:
    frames = list(glance.stills)
    position = glance.motion_at(glance.time_s[frames])[0]
    moved = np.abs(np.diff(position, axis=0)).max(axis=1, initial=0) > _LEAST_MOTION
    stuck = np.flatnonzero(moved & glance.repeats())
    share = glance.changed_share if moved.any() and not len(stuck) else math.nan
    return Shot(
        glance.episode,
        footage,
        glance.number,
        glance.size[0] / glance.shape[1],
        share,
        position[np.union1d(stuck, stuck + 1)],
    )
