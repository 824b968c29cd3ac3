"""A camera in one place: how a point on any link falls in its frames, and how that can change.

Camera axes here are OpenCV's: x to the right, y down, and z ahead. A change of a view is a vector
in the order of the slices below; the turn and the shift are in the camera's own axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats, Ints
from truetwin.vision.clips import Watched
from truetwin.vision.skeleton import Poses, Skeleton

TURN, SHIFT, LATE = slice(0, 3), slice(3, 6), 6
FOCAL, ASPECT, DISTORTION = 7, 8, 9
POSE, PLACE, LENS, ZEROS = slice(0, 6), slice(0, 7), slice(7, 10), slice(10, None)

_NEAREST_M = 0.005  # A point nearer than this, or behind, is projected as if it were this near.


class Reel:
    """The frames of some clips, numbered in one run, and the arm in each."""

    def __init__(self, skeleton: Skeleton, clips: Sequence[Watched]) -> None:
        self.skeleton, self.clips, self.shape = skeleton, clips, clips[0].shape
        # Only frames that hold a track or a still are worth placing the arm in.
        self.kept = [np.union1d(clip.tracks.frame, list(clip.stills)) for clip in clips]
        self.firsts = np.cumsum([0, *map(len, self.kept)])
        self.clip = np.repeat(np.arange(len(clips)), np.diff(self.firsts))  # of each frame
        times = [clip.time_s[kept] for clip, kept in zip(clips, self.kept, strict=True)]
        self.time_s = np.concatenate(times)
        self._last: tuple[bytes, Poses, Floats] | None = None

    def numbers(self, clip: int, frames: Ints) -> Ints:
        """Return the numbers in this reel of one clip's frames."""
        return np.asarray(self.firsts[clip] + np.searchsorted(self.kept[clip], frames))

    def arm(self, late_s: float, zeros: Floats) -> tuple[Poses, Floats]:
        """Return the links' poses and the joints' velocities that each frame shows."""
        key = np.append(zeros, late_s).tobytes()
        if self._last is None or self._last[0] != key:
            times = np.split(self.time_s - late_s, self.firsts[1:-1])
            motions = [clip.motion_at(at) for clip, at in zip(self.clips, times, strict=True)]
            position, velocity = map(np.vstack, zip(*motions, strict=True))
            self._last = key, self.skeleton.at(position + zeros), velocity
        return self._last[1:]


@dataclass(frozen=True, eq=False)
class View:
    """A pinhole camera with one term of radial distortion, centred on its frames."""

    reel: Reel
    parent: int  # the link that carries it
    rotation: Floats  # of the camera in that link
    position_m: Floats
    late_s: float  # A frame shows the arm as it was so long before its row.
    lens: Floats  # log of the focal length across; log of the one down over it; distortion k1
    zeros: Floats

    def moved(self, change: Floats) -> "View":
        """Return the view after a change."""
        return replace(
            self,
            rotation=self.rotation @ Rotation.from_rotvec(change[TURN]).as_matrix(),
            position_m=self.position_m + self.rotation @ change[SHIFT],
            late_s=self.late_s + float(change[LATE]),
            lens=self.lens + change[LENS],
            zeros=self.zeros + change[ZEROS],
        )

    @property
    def focal_px(self) -> Floats:
        """Across and down."""
        return np.asarray(np.exp(self.lens[0] + np.array([0.0, self.lens[1]])))

    @property
    def centre_px(self) -> Floats:
        """Where the optical axis falls. The first pixel's middle is (0, 0)."""
        return np.asarray((np.array(self.reel.shape[::-1]) - 1) / 2)

    @property
    def poses(self) -> Poses:
        """The arm in each frame."""
        return self.reel.arm(self.late_s, self.zeros)[0]

    @cached_property
    def in_world(self) -> tuple[Floats, Floats]:
        """The camera's rotation and position in each frame."""
        carrier = self.poses.rotation[:, self.parent]
        position_m = carrier @ self.position_m + self.poses.origin_m[:, self.parent]
        return carrier @ self.rotation, position_m

    @cached_property
    def links(self) -> tuple[Floats, Floats]:
        """Each link's rotation and origin in the camera's axes, (frames, links, ...)."""
        rotation, position_m = self.in_world
        origin_m = (self.poses.origin_m - position_m[:, None]) @ rotation
        return rotation.swapaxes(1, 2)[:, None] @ self.poses.rotation, origin_m

    def ahead(self, frame: Ints, link: Ints, point_m: Floats) -> Floats:
        """Return points of links in the camera's axes. The arguments broadcast together."""
        rotation, origin_m = self.links
        turned = np.einsum("...ij,...j->...i", rotation[frame, link], point_m)
        return np.asarray(turned + origin_m[frame, link])

    def project(self, ahead_m: Floats) -> Floats:
        """Return the pixels of points in the camera's axes."""
        flat, square = self._flattened(ahead_m)
        return np.asarray(self.centre_px + self.focal_px * flat * (1 + self.lens[2] * square))

    def rays(self, pixel: Floats) -> Floats:
        """Return unit directions in the camera's axes."""
        flat = bent = (pixel - self.centre_px) / self.focal_px
        for _ in range(4 if self.lens[2] else 0):
            flat = bent / np.maximum(1 + self.lens[2] * (flat**2).sum(-1, keepdims=True), 0.3)
        rays = np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    def pixel_slopes(self, ahead_m: Floats) -> Floats:
        """Return (..., 2, 3): how a pixel moves with its point, in the camera's axes."""
        flat, square = self._flattened(ahead_m)
        bend = 2 * self.lens[2] * flat[..., :, None] * flat[..., None, :]
        bend += (1 + self.lens[2] * square)[..., None] * np.eye(2)
        slopes = np.concatenate([bend, -np.einsum("...ij,...j->...i", bend, flat)[..., None]], -1)
        depth_m = np.maximum(ahead_m[..., 2], _NEAREST_M)[..., None, None]
        return np.asarray(self.focal_px[:, None] * slopes / depth_m)

    def slopes(self, frame: Ints, link: Ints, ahead_m: Floats) -> Floats:
        """Return (..., 2, changes): how a pixel moves with a change of the view."""
        poses, velocity = self.reel.arm(self.late_s, self.zeros)
        rotation, position_m = self.in_world
        by_point = self.pixel_slopes(ahead_m)
        by_turn = np.cross(by_point, ahead_m[..., None, :])
        # A joint's motion, as a twist in the camera's axes, acts like the camera's own reversed.
        drift = poses.drift + np.cross(poses.spin, position_m[:, None])
        twists = -np.concatenate([poses.spin @ rotation, drift @ rotation], axis=-1).swapaxes(1, 2)
        by_pose = np.concatenate([by_turn, -by_point], axis=-1)
        moved_by = self.reel.skeleton.moved_by.astype(float)
        by_zero = by_pose @ twists[frame] * (moved_by[link] - moved_by[self.parent])[..., None, :]
        by_late = -by_zero @ velocity[frame][..., None]
        flat, square = self._flattened(ahead_m)
        radial = self.project(ahead_m) - self.centre_px
        by_lens = np.stack([radial, radial * [0, 1], self.focal_px * flat * square], axis=-1)
        return np.concatenate([by_pose, by_late, by_lens, by_zero], axis=-1)

    def _flattened(self, ahead_m: Floats) -> tuple[Floats, Floats]:
        """Return points on the plane at unit depth, and their squared distance from the axis."""
        flat = ahead_m[..., :2] / np.maximum(ahead_m[..., 2:], _NEAREST_M)
        # Far outside the frame the polynomial would fold points back into it.
        widest = 1.5 * ((self.centre_px / self.focal_px) ** 2).sum()
        return flat, np.minimum((flat**2).sum(axis=-1, keepdims=True), widest)
