"""Take the arm, the things and their shadows out of an episode's frames."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.robots.poses import inverse
from truetwin.vision.pictures import kernels
from truetwin.vision.pictures.looks import ATLAS_PX, ATLAS_SHAPE, DOME, Light
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.stills import Still

_CLUTTER = 0.06  # of the picture's width. So near the model hang cables and cameras that it lacks.
_IN_SHADOW = 0.03  # what a pixel counts for there
_ALIKE = 10  # grey levels. Frames that are so near the median are averaged, against their noise.


def backdrop(stills: Sequence[Still], light: Light | None) -> Pixels:
    """Return a fixed camera's picture of the empty scene. Without a light, shadows may stay."""
    images, weights = (
        np.array(part) for part in zip(*(_bare(still, light) for still in stills), strict=True)
    )
    # Blurred, so that neighbouring pixels come from the same frames.
    greys = np.array(
        [cv2.blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3)) for image in images]
    )
    order = np.argsort(greys, axis=0, kind="stable")
    reached = np.take_along_axis(weights, order, 0).cumsum(axis=0)
    # Above the middle, since a shadow that was not foreseen only ever darkens.
    middle = (reached < (0.6 if light else 0.75) * reached[-1]).sum(axis=0, keepdims=True)
    usual = np.take_along_axis(greys, np.take_along_axis(order, middle, 0), 0)
    weights *= np.abs(greys.astype(np.int16) - usual) <= _ALIKE
    total = weights.sum(axis=0)
    mean = np.einsum("fyx,fyxc->yxc", weights, images) / np.maximum(total, 1e-12)[..., None]
    return np.asarray(
        cv2.inpaint(
            mean.round().astype(np.uint8), (total == 0).view(np.uint8), 3, cv2.INPAINT_TELEA
        )
    )


def atlas(
    moving: Sequence[Still], fixed: Sequence[tuple[Still, Pixels]], light: Light, table: TableDisc
) -> Pixels:
    """Lay frames onto the table and the dome; for each of the fixed cameras, its backdrop.

    The nearest view of each place wins. Cameras on the arm come first, since they look at it.
    """
    points_m = _atlas_points_m(table)
    sums = np.zeros((2, *ATLAS_SHAPE, 4), np.float32)
    views = [(0, still, *_bare(still, light)) for still in moving]
    views += [(1, still, image, np.ones(image.shape[:2], np.float32)) for still, image in fixed]
    for layer, still, image, weights in views:
        inward = [np.minimum(np.arange(n), np.arange(n)[::-1]) / (0.15 * n) for n in weights.shape]
        weights = weights * np.minimum(np.minimum.outer(*inward), 1).astype(np.float32) ** 2
        back = inverse(still.moment.T_world_camera)
        kernels.gather(points_m, back, still.moment.pinhole.lens, image, weights, sums[layer])
    known = np.asarray(sums[..., 3] > 0)
    near, far = (own[..., :3] / np.maximum(own[..., 3:], 1e-30) for own in sums)
    if (both := known.all(axis=0)).any():  # Cameras differ in exposure and white balance.
        far *= np.median(near[both][::7], axis=0) / np.maximum(np.median(far[both][::7], axis=0), 1)
    picture = np.where(known[0, ..., None], near, far)
    seen = np.asarray(known.any(axis=0), np.float32)
    for part in (np.s_[:, :ATLAS_PX], np.s_[: ATLAS_PX // 2, ATLAS_PX:]):
        picture[part] = _filled(picture[part] * seen[part][..., None], seen[part])
    return np.asarray(picture.clip(0, 255).round().astype(np.uint8))


def _bare(still: Still, light: Light | None) -> tuple[Pixels, Floats]:
    """Return a frame with its shadows lightened, and how far each pixel can be trusted."""
    room = np.minimum(still.room_px / (_CLUTTER * still.image.shape[1]), 1)
    weights = (still.is_clear * room**3).astype(np.float32)
    if light is None:
        return still.image, weights
    shade = still.moment.shadow(still.moment.from_sun(np.array(light.direction), light.softness_m))
    lightened = still.image / (1 - min(light.darkening, 0.8) * shade[..., None])
    doubt = cv2.dilate(shade, np.ones((7, 7), np.uint8)) * min(5 * light.darkening, 1)
    return lightened.clip(0, 255).astype(np.uint8), weights * _IN_SHADOW**doubt


@lru_cache(maxsize=1)
def _atlas_points_m(table: TableDisc) -> Floats:
    """Reverse `kernels.atlas_places`. Texels that no ray meets are NaN."""
    points_m = np.full((*ATLAS_SHAPE, 3), np.nan, np.float32)
    u, v = np.meshgrid(*[np.linspace(-1, 1, ATLAS_PX)] * 2)
    points_m[:, :ATLAS_PX] = np.stack([u, v, np.zeros_like(u)], axis=-1)
    u, v = np.meshgrid(*[np.linspace(-1, 1, ATLAS_PX // 2)] * 2)
    up = 1 - np.abs(u) - np.abs(v)
    folded = np.copysign(1 - np.abs(v), u), np.copysign(1 - np.abs(u), v)
    ways = np.stack([*np.where(up < 0, folded, (u, v)), up], axis=-1)
    points_m[: ATLAS_PX // 2, ATLAS_PX:] = (
        DOME * ways / np.linalg.norm(ways, axis=-1, keepdims=True)
    )
    return np.asarray(points_m * table.radius_m + table.middle_m, np.float32)


def _filled(weighted: Floats, weights: Floats) -> Floats:
    """Fill what was never seen from ever coarser copies of what was."""
    if min(weights.shape) <= 2:
        mean = weighted.sum(axis=(0, 1)) / max(weights.sum(), 1e-12) if weights.any() else 128
        return np.full_like(weighted, mean)
    coarse = cv2.pyrDown(weighted), cv2.pyrDown(weights)
    boost = np.minimum(4 * coarse[1], 1) / np.maximum(coarse[1], 1e-12)
    below = _filled(coarse[0] * boost[..., None], coarse[1] * boost)
    return np.asarray(weighted + (1 - weights[..., None]) * cv2.pyrUp(below))
