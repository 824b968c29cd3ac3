"""Glance at every episode, and split each camera's into runs in which it was not moved."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.core.progress import Progress
from truetwin.errors import VideoError
from truetwin.logs.footage import Footage
from truetwin.logs.recording import Episode
from truetwin.vision.backdrop import shift_px
from truetwin.vision.clips import Watched, watch

_BUMP_PX = 1.1  # Noise and changes of light shift a backdrop by up to half of this.
_CREEP_PX = 2.5  # since the run began, by steps that were each no bump
# Of the picture, the share that changes. Between these, an arm may be filling a fixed camera's view.
_CLEARLY_FIXED = 0.4
_CLEARLY_MOUNTED = 0.85
_LEAST_MOTION = 0.15  # radians, between two frames, for the picture to be expected to change


@dataclass(frozen=True, eq=False)
class Shot:
    """One camera's footage of one episode, and what a glance at it showed."""

    episode: Episode
    footage: Footage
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
        """Its episodes' numbers."""
        return [shot.number for shot in self.shots]

    @property
    def changed_share(self) -> float:
        """The usual share of the picture that changes while the arm moves."""
        shares = [shot.changed_share for shot in self.shots if not math.isnan(shot.changed_share)]
        return float(np.median(shares)) if shares else 0.0


@dataclass(eq=False)
class _Memory:
    """What a camera saw last, and as its present run began."""

    placement: Placement
    first: Pixels
    last: Pixels

    def step_px(self, shot: Shot, backdrop: Pixels) -> float:
        """Return how far the view has moved. That of a camera on the arm is judged later."""
        was, now = self.placement.changed_share, shot.changed_share
        if (
            min(was, now) < _CLEARLY_FIXED
            and max(was, now) > _CLEARLY_MOUNTED
            and not len(shot.stuck)
        ):
            if not math.isnan(now) and any(s.changed_share > 0 for s in self.placement.shots):
                return math.inf
        if is_mounted(was) and self.last.shape == backdrop.shape:
            return 0.0
        return shift_px(self.last, backdrop)


def is_mounted(changed_share: float) -> bool:
    """Guess whether a camera rides on the arm."""
    return changed_share > (_CLEARLY_FIXED + _CLEARLY_MOUNTED) / 2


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
                glance = watch(episode, footage, np.empty(0, int))
            except VideoError as error:
                unreadable.setdefault(footage.camera, {})[number] = str(error)
            else:
                seen[footage.camera] = _shot(glance, footage, number), glance.backdrop()
        steps = {name: memories[name].step_px(*seen[name]) for name in seen if name in memories}
        swaps = _swaps(memories, seen, [name for name, step in steps.items() if math.isinf(step)])
        devices = {name: memory.placement.device for name, memory in memories.items()}
        for name, (shot, backdrop) in seen.items():
            step, memory, crept = steps.get(name), memories.get(name), False
            if memory and 0 < steps[name] <= _BUMP_PX and len(memory.placement.shots) > 1:
                if crept := _CREEP_PX < (whole := shift_px(memory.first, backdrop)) < math.inf:
                    step = whole
            if memory is None or (step or 0) > _BUMP_PX:
                device = devices.get(swaps.get(name, name), name)
                found.append(Placement(name, [], step, crept, swaps.get(name), device))
                memories[name] = memory = _Memory(found[-1], backdrop, backdrop)
            memory.placement.shots.append(shot)
            memory.last = backdrop
    return sorted(found, key=lambda placement: list(memories).index(placement.camera)), unreadable


def _swaps(
    memories: Mapping[str, _Memory], seen: Mapping[str, tuple[Shot, Pixels]], changed: Sequence[str]
) -> dict[str, str]:
    """Of the cameras that see another scene, find those that see what another one saw."""

    def takes_over(name: str, other: str) -> bool:
        shot, backdrop = seen[name]
        if is_mounted(memories[other].placement.changed_share):
            return is_mounted(shot.changed_share)
        resized = cv2.resize(
            backdrop, memories[other].last.shape[::-1], interpolation=cv2.INTER_AREA
        )
        return not is_mounted(shot.changed_share) and math.isfinite(
            shift_px(memories[other].last, resized)
        )

    return {
        name: other for name, other in itertools.permutations(changed, 2) if takes_over(name, other)
    }


def _shot(glance: Watched, footage: Footage, number: int) -> Shot:
    frames = list(glance.stills)
    position = glance.motion_at(glance.time_s[frames])[0]
    moved = np.abs(np.diff(position, axis=0)).max(axis=1, initial=0) > _LEAST_MOTION
    stuck = np.flatnonzero(moved & glance.repeats())
    share = glance.changed_share if moved.any() and not len(stuck) else math.nan
    return Shot(
        glance.episode,
        footage,
        number,
        glance.size[0] / glance.shape[1],
        share,
        position[np.union1d(stuck, stuck + 1)],
    )
