"""Frames with the model's edges over them, before and after its zeros are found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from truetwin.vision.bundle import Bundle
from truetwin.vision.camera import Camera
from truetwin.vision.edges import Shell
from truetwin.vision.joint_fit import JointFit
from truetwin.vision.view import POSE, View

_FRAMES = 2  # of each placement
_WIDTH_PX = 640  # Smaller frames are enlarged, so that the lines hide little.
_BEFORE_RGB = (255, 80, 60)
_AFTER_RGB = (0, 255, 200)


@dataclass(frozen=True, eq=False)
class Overlay:
    """One frame twice, as JPEG files."""

    camera: Camera
    episode: int
    frame: int
    before: (
        bytes  # The stock zeros, with the camera placed as well as they allow; or the bare frame.
    )
    after: bytes


def overlays(fit: JointFit, shell: Shell, cameras: Mapping[int, Camera]) -> list[Overlay]:
    """Draw some views, by their index. A held-out clip is drawn as fitted without it."""
    drawn = []
    for k, camera in cameras.items():
        after, clip, before = fit.trial[k], fit.held_out[k] or 0, None
        if after.zeros[after.reel.skeleton.robot.arm_joints].any():
            stock = replace(after, zeros=0 * after.zeros)
            (before,) = Bundle.of_one(stock, fit.bundle.evidence[k][0], [POSE]).adjusted(5).views
        frames = list(after.reel.clips[clip].stills)
        for frame in dict.fromkeys(
            frames[(j + 1) * len(frames) // (_FRAMES + 1)] for j in range(_FRAMES)
        ):
            pair = (
                _drawn(before or after, shell if before else None, clip, frame, _BEFORE_RGB),
                _drawn(after, shell, clip, frame, _AFTER_RGB),
            )
            drawn.append(Overlay(camera, after.reel.clips[clip].number, frame, *pair))
    return drawn


def _drawn(
    view: View, shell: Shell | None, clip: int, frame: int, rgb: tuple[int, int, int]
) -> bytes:
    image = view.reel.clips[clip].stills[frame]
    zoom = _WIDTH_PX / max(image.shape)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    if shell:
        points = shell.edge_points(view, int(view.reel.numbers(clip, np.array(frame))), 0.7 / zoom)
        pixel = (view.project(view.ahead(points.frame, points.link, points.point_m)) + 0.5) * zoom
        image[tuple(pixel[:, ::-1].astype(int).T)] = rgb
    quality = (
        cv2.IMWRITE_JPEG_QUALITY,
        85,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    )
    return bytes(cv2.imencode(".jpg", image[..., ::-1], quality)[1])
