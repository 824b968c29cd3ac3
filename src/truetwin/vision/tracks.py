"""Follow corners from frame to frame, by Lucas-Kanade optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints, Pixels

SAMPLES = 8
"""The sightings that are kept of each track, evenly spread over it."""

_FEWEST_STEPS = 4
_MOST_STEPS = 24  # A tracker slides off its corner as the view of it changes.
_MOST_CORNERS = 300  # followed at once
_LEAST_TRAVEL = 0.02  # of the image's width
_ROUND_TRIP_PX = 0.5  # how far a corner may miss its start when followed there and back
_CHANGED = 12  # grey levels, above a camera's noise
_SEED_EVERY = 2  # steps
_STILL_PX = 0.3  # a step's flow, for a corner that stands still


@dataclass(frozen=True, eq=False)
class Tracks:
    """Corners, each seen in several frames. A short track repeats some of its sightings."""

    frame: Ints  # (tracks, SAMPLES)
    pixel: Floats  # (tracks, SAMPLES, 2)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, kept: Ints | Bools) -> "Tracks":
        return Tracks(self.frame[kept], self.pixel[kept])

    @property
    def travel_px(self) -> Floats:
        """The RMS distance of each track from its own middle."""
        return np.asarray(np.sqrt(self.pixel.var(axis=1).sum(axis=1)))

    def thinned(self, most: int) -> "Tracks":
        """Return at most so many, evenly spread over time."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)]


class Tracker:
    """Takes a clip's grey frames in order, and keeps the corners that move."""

    def __init__(self) -> None:
        self._previous: Pixels | None = None
        self._frames: list[int] = []
        self._paths: list[list[Floats]] = []  # each ends in the previous frame
        self._ended: list[tuple[Ints, Floats]] = []

    def add(self, frame: int, grey: Pixels) -> None:
        """Follow the corners into the next frame."""
        if self._previous is not None:
            if len(self._frames) % _SEED_EVERY == 1:
                self._seed(self._previous, grey)
            self._follow(self._previous, grey)
        self._previous = grey
        self._frames.append(frame)

    def cut(self) -> None:
        """End every track, as at a gap in the video."""
        for path in self._paths:
            self._end(path)
        self._paths, self._previous = [], None

    def tracks(self) -> Tracks:
        """End every track, and return them all."""
        self.cut()
        frame = np.array([frame for frame, _ in self._ended], int).reshape(-1, SAMPLES)
        return Tracks(frame, np.array([pixel for _, pixel in self._ended]).reshape(-1, SAMPLES, 2))

    def _seed(self, grey: Pixels, following: Pixels) -> None:
        spacing = max(3, grey.shape[1] // 130)
        mask = cv2.dilate((cv2.absdiff(grey, following) > _CHANGED).view(np.uint8), np.ones((5, 5)))
        for path in self._paths:
            cv2.circle(mask, np.round(path[-1]).astype(int).tolist(), spacing, 0, -1)
        left, top, width, height = cv2.boundingRect(mask)
        if min(width, height) < 8 or len(self._paths) >= _MOST_CORNERS:
            return
        box = np.s_[top : top + height, left : left + width]
        wanted = _MOST_CORNERS - len(self._paths)
        corners = cv2.goodFeaturesToTrack(grey[box], wanted, 0.005, spacing, mask=mask[box])
        if corners is not None:
            self._paths += [
                [corner] for corner in corners[:, 0] + np.array([left, top], np.float32)
            ]

    def _follow(self, before: Pixels, after: Pixels) -> None:
        if not self._paths:
            return
        ends, found = follow(before, after, np.array([path[-1] for path in self._paths]))
        going = []
        for path, end, is_found in zip(self._paths, ends, found, strict=True):
            # What has not moved in its first steps is background that the arm passed in front of.
            is_still = len(path) == 3 and np.abs(end - path[0]).max() < _STILL_PX
            if is_found and len(path) < _MOST_STEPS and not is_still:
                going.append([*path, end])
            else:
                self._end(path)
        self._paths = going

    def _end(self, path: list[Floats]) -> None:
        assert self._previous is not None
        if len(path) >= _FEWEST_STEPS:
            pixel, frame = np.array(path, float), np.array(self._frames[-len(path) :])
            if np.ptp(pixel, axis=0).max() > _LEAST_TRAVEL * self._previous.shape[1]:
                kept = np.linspace(0, len(path) - 1, SAMPLES).round().astype(int)
                self._ended.append((frame[kept], pixel[kept]))


def follow(
    before: Pixels, after: Pixels, starts: Floats, window_px: int = 9
) -> tuple[Floats, Bools]:
    """Return where (corners, 2) went, and which of them can be followed back as well."""
    window, starts = (window_px, window_px), np.ascontiguousarray(starts, np.float32)
    ends, there, _ = cv2.calcOpticalFlowPyrLK(before, after, starts, None, winSize=window)
    backs, back, _ = cv2.calcOpticalFlowPyrLK(after, before, ends, None, winSize=window)
    inside = ((ends >= 2) & (ends <= np.array(after.shape[::-1]) - 3)).all(axis=1)
    returns = np.linalg.norm(backs - starts, axis=1) < _ROUND_TRIP_PX
    return ends, (there & back)[:, 0].astype(bool) & inside & returns
