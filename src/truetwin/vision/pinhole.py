"""A camera as geometry alone: where it is on its parent, and how it maps points to pixels."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import pose_of
from truetwin.vision.camera import WORLD_NAME, Camera

TO_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
"""Between MuJoCo's camera axes and those with y down and z ahead, either way."""


@dataclass(frozen=True, eq=False)
class Pinhole:
    """Its values are those of `Camera`."""

    parent: str
    pose: Floats  # in the parent's frame, with MuJoCo's axes
    focal_px: tuple[float, float]
    size_px: tuple[int, int]
    distortion: float = 0.0
    late_s: float = 0.0

    @classmethod
    def of(cls, camera: Camera) -> "Pinhole":
        """Take a camera that is determined."""
        assert camera.parent
        assert camera.focal_px
        assert camera.size_px
        pose = pose_of(camera.rotation.as_matrix(), np.array(camera.position_m))
        lens = camera.focal_px, camera.size_px, camera.distortion or 0.0
        return cls(camera.parent, pose, *lens, camera.late_s or 0.0)

    @property
    def is_fixed(self) -> bool:
        """Whether it stands in the room, and not on the arm."""
        return self.parent == WORLD_NAME

    @property
    def lens(self) -> Floats:
        """Focal lengths, the middle pixel, k1, and the squared radius up to which k1 holds."""
        middle = (np.array(self.size_px) - 1) / 2
        # Far outside the picture, a barrel's polynomial would turn back into it.
        most = min(2 * np.sum((middle / self.focal_px) ** 2), 0.33 / max(-self.distortion, 1e-9))
        return np.array([*self.focal_px, *middle, self.distortion, most])

    @property
    def rays(self) -> Floats:
        """(height, width, 2): x and y of each pixel's ray, at a depth of 1 with y down."""
        return _rays(self.size_px, tuple(self.lens.tolist()))

    def resized(self, size_px: tuple[int, int]) -> "Pinhole":
        """Return the camera whose frames are these, stretched to another size."""
        across, down = np.multiply(self.focal_px, size_px) / self.size_px
        return replace(self, focal_px=(float(across), float(down)), size_px=size_px)

    def pixels(self, ahead_m: Floats) -> Floats:
        """Return where points fall that are given with y down and z ahead. They must lie ahead."""
        lens, flat = self.lens, ahead_m[..., :2] / np.maximum(ahead_m[..., 2:], 1e-4)
        bend = 1 + lens[4] * np.minimum((flat**2).sum(axis=-1, keepdims=True), lens[5])
        return np.asarray(lens[2:4] + lens[:2] * flat * bend)


@lru_cache(maxsize=16)
def _rays(size_px: tuple[int, int], lens: tuple[float, ...]) -> Floats:
    bent = (np.stack(np.meshgrid(*map(np.arange, size_px)), axis=-1) - lens[2:4]) / lens[:2]
    radii = np.linspace(0, 4 * np.hypot(*bent[0, 0]) + 1, 2000)
    bends = 1 + lens[4] * np.minimum(radii**2, lens[5])
    bend = np.interp(np.linalg.norm(bent, axis=-1), radii * bends, bends)
    return np.asarray(bent / bend[..., None], np.float32)
