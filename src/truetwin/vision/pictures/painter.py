"""Draw a camera's frames: the solids and their shadows over the user's own background."""

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.robots.poses import apply, inverse
from truetwin.vision.pictures import kernels
from truetwin.vision.pictures.backgrounds import through_atlas
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.looks import ATLAS_PX, ATLAS_SHAPE, DOME, Take
from truetwin.vision.pictures.stage import Exposure, TableDisc
from truetwin.vision.pictures.variety import Setup
from truetwin.vision.pinhole import TO_OPENCV, Pinhole

PLAIN_TABLE = (184, 168, 143)  # light wood
_PLAIN_ROOM = (150, 152, 156)
_GRAIN_PX = 0.7  # Video's noise is not finer than this, once it has been compressed.
_SPARE_ROWS = 64  # of noise, so that each frame takes another part of it


class Painter:
    """One camera through one episode. `rng` draws each frame's noise."""

    def __init__(
        self, figure: Figure, setup: Setup, table: TableDisc, rng: np.random.Generator
    ) -> None:
        pinhole, light = setup.pinhole, setup.light
        self.figure, self._pinhole, self._table, self._light = figure, pinhole, table, light
        self._blur_px, self._colours, self.rng = (
            setup.blur_px,
            255 * setup.colours * setup.gains,
            rng,
        )
        background = _background(setup.take, setup.name, pinhole, table)
        self._background = cv2.transform(background, np.diag(setup.gains))
        self._sun = np.array(light.direction) / np.linalg.norm(light.direction)
        width, height = pinhole.size_px
        self._noise = None
        if setup.noise > 0:
            grain = rng.standard_normal((height + _SPARE_ROWS, width), np.float32)
            grain = cv2.GaussianBlur(grain, (0, 0), _GRAIN_PX)
            grain = np.rint(setup.noise / grain.std() * grain).clip(-127, 127).astype(np.int8)
            self._noise = np.repeat(grain.ravel(), 3)

    def draw(self, poses: Floats) -> Pixels:
        """Return the RGB frame for the figure's bodies at these poses."""
        moment, light = Exposure(self.figure, poses, self._pinhole, self._table), self._light
        if self._pinhole.is_fixed:
            image = self._background.copy()
        else:
            image = through_atlas(
                self._background, self._pinhole, moment.T_world_camera, self._table
            )
        sun = moment.from_sun(self._sun, light.softness_m)
        kernels.paint(
            *(image, moment.nearest, self.figure.face_parts, self._colours),
            *(
                moment.light(sun, light.glow),
                np.array(light.response),
                moment.shadow(sun),
                light.darkening,
            ),
        )
        # The background has the real camera's blur already.
        reach = 2 * round(2 * self._blur_px) + 1
        drawn = cv2.dilate((moment.nearest >= 0).view(np.uint8), np.ones((reach, reach), np.uint8))
        left, top, width, height = cv2.boundingRect(drawn)
        if width and reach > 1:
            box = np.s_[top : top + height, left : left + width]
            blurred = cv2.GaussianBlur(image[box], (reach, reach), self._blur_px)
            cv2.copyTo(blurred, drawn[box], image[box])
        if self._noise is None:
            return np.asarray(image)
        start = 3 * int(self.rng.integers((len(self._noise) - image.size) // 3))
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return np.asarray(cv2.add(image, noise, dtype=cv2.CV_8U))


def _background(take: Take | None, name: str, pinhole: Pinhole, table: TableDisc) -> Pixels:
    """Return a fixed camera's picture of the empty scene; for one on the arm, the atlas.

    A camera that is not where the take's was sees the same table and room from its own place.
    """
    if take is None:
        atlas = np.empty((*ATLAS_SHAPE, 3), np.uint8)
        atlas[:, :ATLAS_PX], atlas[:, ATLAS_PX:] = PLAIN_TABLE, _PLAIN_ROOM
    else:
        atlas = take.atlas
    if not pinhole.is_fixed:
        return atlas
    T_world_camera = pinhole.pose @ TO_OPENCV
    from_atlas = through_atlas(atlas, pinhole, T_world_camera, table)
    if take is None or name not in take.backdrops:
        return from_atlas

    backdrop = take.backdrops[name]
    if 2 * pinhole.size_px[0] <= backdrop.shape[1]:  # Sampling alone would alias.
        backdrop = cv2.resize(backdrop, pinhole.size_px, interpolation=cv2.INTER_AREA)
    source = Pinhole.of(take.cameras[name]).resized((backdrop.shape[1], backdrop.shape[0]))
    ahead_m = apply(
        inverse(source.pose @ TO_OPENCV), _surroundings_m(pinhole, T_world_camera, table)
    )
    places = source.pixels(ahead_m).astype(np.float32)
    image = cv2.remap(backdrop, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    # A small move shows a strip beyond the picture, which a mirror fills better than the atlas.
    beyond = np.abs(places / source.size_px - 0.5).max(axis=-1) > 0.75
    return np.where((beyond | (ahead_m[..., 2] <= 0))[..., None], from_atlas, image)


def _surroundings_m(pinhole: Pinhole, T_world_camera: Floats, table: TableDisc) -> Floats:
    """Return (height, width, 3): each pixel's point on the table's plane, or on the dome."""
    ways = (
        np.append(pinhole.rays, np.ones_like(pinhole.rays[..., :1]), -1) @ T_world_camera[:3, :3].T
    )
    ways /= np.linalg.norm(ways, axis=-1, keepdims=True)
    start_m = T_world_camera[:3, 3] - table.middle_m
    along_m, radius_m = ways @ start_m, max(DOME * table.radius_m, 1.2 * np.linalg.norm(start_m))
    far_m = np.sqrt(along_m**2 + radius_m**2 - start_m @ start_m) - along_m
    if start_m[2] > 0:
        far_m = np.minimum(far_m, start_m[2] / np.maximum(-ways[..., 2], 1e-9))
    return np.asarray(T_world_camera[:3, 3] + far_m[..., None] * ways)
