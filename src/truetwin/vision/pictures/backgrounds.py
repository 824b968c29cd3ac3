"""Take the arm, the things and their shadows out of an episode's frames."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats, Pixels
from truetwin.robots.poses import inverse
from truetwin.vision.pictures import kernels
from truetwin.vision.pictures.looks import ATLAS_PX, ATLAS_SHAPE, DOME, Light
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pinhole import Pinhole
from truetwin.vision.stills import Still

_CLUTTER = 0.06  # of the picture's width. So near the model hang cables and cameras that it lacks.
_EDGE = 0.1  # of that, in which the real arm itself may be
_SAME_PART = 35  # levels of 255
_CLUSTER = 0.12  # the spread of one part's colours, from 0 to 1
_IN_SHADOW = 0.03  # what a pixel counts for there
_UNLIKE = 0.15  # in the logarithm of brightness
_ODD = 0.12  # of a frame
_ALIKE = 10  # grey levels. Frames that are so near the median are averaged, against their noise.


def backdrop(stills: Sequence[Still], light: Light | None, share: float = 0.5) -> Pixels:
    """Return a fixed camera's picture of the empty scene. Without a light, shadows may stay.

    Each pixel is brighter than `share` of what was seen there.
    """
    images, weights = (
        np.array(part) for part in zip(*(_bare(still, light) for still in stills), strict=True)
    )
    # Blurred, so that neighbouring pixels come from the same frames.
    greys = np.array(
        [cv2.blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3)) for image in images]
    )
    order = np.argsort(greys, axis=0, kind="stable")
    reached = np.take_along_axis(weights, order, 0).cumsum(axis=0)
    middle = (reached < share * reached[-1]).sum(axis=0, keepdims=True)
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
    far, is_far = _gathered([(s, image, np.ones(image.shape[:2])) for s, image in fixed], table)
    rough, views = _whole(far, is_far), []
    for still in moving:
        image, weights = _bare(still, light)
        if fixed:
            moment = still.moment
            expected = through_atlas(rough, moment.pinhole, moment.T_world_camera, table)
            weights = weights * _trust(image, expected, weights > 0)
        views.append((still, image, weights))
    near, is_near = _gathered(views, table)
    if (both := is_near & is_far).any():  # Cameras differ in exposure and white balance.
        far *= np.median((near[both][::7] + 20) / (far[both][::7] + 20), axis=0)
    return _whole(np.where(is_near[..., None], near, far), is_near | is_far)


def through_atlas(
    atlas: Pixels, pinhole: Pinhole, T_world_camera: Floats, table: TableDisc
) -> Pixels:
    """Return what a camera sees of an atlas. Its pose has y down and z ahead."""
    places = kernels.atlas_places(pinhole.rays, T_world_camera, table.vector, ATLAS_PX, DOME)
    return np.asarray(cv2.remap(atlas, places, None, cv2.INTER_LINEAR))


def _trust(image: Pixels, expected: Pixels, is_clear: Bools) -> Floats:
    """Distrust the odd patch that fixed cameras saw otherwise: it is an unforeseen shadow.

    Where much differs, the table is cluttered, and their picture of it is the worse one.
    """
    ours, theirs = (np.log(cv2.blur(own.mean(axis=2), (5, 5)) + 20) for own in (image, expected))
    unlike = (ours - theirs - np.median(ours - theirs)) / _UNLIKE
    if (np.abs(unlike[is_clear]) > 2).sum() > _ODD * is_clear.sum():
        return np.ones(unlike.shape)
    return np.asarray((unlike > -2.5) / (1 + unlike**4))


def _gathered(
    views: Sequence[tuple[Still, Pixels, Floats]], table: TableDisc
) -> tuple[Floats, Bools]:
    """Return the colour of each texel, and whether any view showed it."""
    sums = np.zeros((*ATLAS_SHAPE, 4))
    for still, image, weights in views:
        inward = [np.minimum(np.arange(n), np.arange(n)[::-1]) / (0.5 * n) for n in weights.shape]
        weights = (weights * np.sqrt(np.outer(*inward))).astype(np.float32)
        back, lens = inverse(still.moment.T_world_camera), still.moment.pinhole.lens
        kernels.gather(_atlas_points_m(table), back, lens, image, weights, sums)
    return (sums[..., :3] / np.maximum(sums[..., 3:], 1e-300)).astype(np.float32), sums[..., 3] > 0


def _whole(colours: Floats, is_seen: Bools) -> Pixels:
    picture, seen = colours.copy(), is_seen.astype(np.float32)
    for part in (np.s_[:, :ATLAS_PX], np.s_[: ATLAS_PX // 2, ATLAS_PX:]):
        picture[part] = _filled(picture[part] * seen[part][..., None], seen[part])
    return np.asarray(picture.clip(0, 255).round().astype(np.uint8))


def _room_px(still: Still) -> Floats:
    """Return how far each pixel is from the model, and from what adjoins it in the same colour.

    A real thing is never quite where its model is. Nor is a roughly drawn finger, from near by.
    """
    figure, moment = still.moment.figure, still.moment
    owners = np.append(np.maximum(figure.face_bodies, figure.first_thing - 1), -1)[moment.nearest]
    taken = owners >= 0
    for owner in np.unique(owners[taken]):
        if owner >= figure.first_thing or not moment.pinhole.is_fixed:
            own, colour = owners == owner, usual_colour(still.image[owners == owner] / 255)
            alike = np.abs(still.image - np.float32(255 * colour)).max(axis=2) < _SAME_PART
            if owner >= figure.first_thing:  # It may be as white as the table.
                reach = round(_CLUTTER * own.shape[1])
                alike &= cv2.dilate(own.view(np.uint8), np.ones((reach, reach), np.uint8)) > 0
            _, patches = cv2.connectedComponents(alike.view(np.uint8))
            taken |= np.isin(patches, np.unique(patches[own])) & alike
    return np.asarray(cv2.distanceTransform((~taken).view(np.uint8), cv2.DIST_L2, 3))


def usual_colour(colours: Floats) -> Floats:
    """Return the middle of the densest cluster. A median would mix in what lies behind a part."""
    colours = colours[:: len(colours) // 2000 + 1]
    starts = colours[:: len(colours) // 24 + 1]
    for _ in range(3):
        near = np.exp(-((starts[:, None] - colours) ** 2).sum(axis=2) / (2 * _CLUSTER**2))
        starts = near @ colours / near.sum(axis=1, keepdims=True)
    return np.asarray(starts[near.sum(axis=1).argmax()])


def _bare(still: Still, light: Light | None) -> tuple[Pixels, Floats]:
    """Return a frame with its shadows lightened, and how far each pixel can be trusted."""
    room = np.minimum(_room_px(still) / (_CLUTTER * still.image.shape[1]), 1)
    weights = ((room > _EDGE) * room**3).astype(np.float32)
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
