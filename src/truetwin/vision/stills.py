"""Real frames, each with the camera that took it and the state that it shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats, Pixels
from truetwin.logs.recording import Episode
from truetwin.robots.poses import apply, inverse
from truetwin.vision.camera import Camera
from truetwin.vision.clips import frame_times, shrunk
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.stage import Exposure, TableDisc
from truetwin.vision.pinhole import Pinhole

_MARGIN = 0.006  # of the picture's width, by which the real arm may stick out of the model's


@dataclass(frozen=True, eq=False)
class Still:
    """One frame. `moment` has the model as the camera should have seen it."""

    camera: str
    time_s: float  # of what it shows, on the log's clock
    image: Pixels
    moment: Exposure

    @cached_property
    def is_clear(self) -> Bools:
        """(height, width): whether nothing of the model is in the way."""
        return np.asarray(self.room_px > max(_MARGIN * self.image.shape[1], 1.5))

    @property
    def room_px(self) -> Floats:
        """(height, width): how far the nearest pixel of the model is."""
        empty = (self.moment.nearest < 0).view(np.uint8)
        return np.asarray(cv2.distanceTransform(empty, cv2.DIST_L2, 3).clip(0, 1e4))

    def pixels(self, points_m: Floats) -> Floats:
        """Return where points of the world fall; far outside for those behind the camera."""
        ahead_m = apply(inverse(self.moment.T_world_camera), points_m)
        places = self.moment.pinhole.pixels(ahead_m).clip(-1e4, 1e4)
        return np.where(ahead_m[..., 2:] > 0, places, -1e4).astype(np.float32)


def read_stills(
    episode: Episode,
    cameras: Mapping[str, Camera],
    times_s: Floats,
    figure: Figure,
    poses_at: Callable[[float], Floats],
    table: TableDisc,
) -> list[Still]:
    """Return each camera's frames that show these times. `poses_at` places the figure's bodies."""
    stills = []
    for footage in episode.footage:
        if footage.camera in cameras:
            pinhole = Pinhole.of(cameras[footage.camera])
            shown_s = frame_times(episode, footage) - pinhole.late_s
            frames = np.unique(np.nanargmin(np.abs(shown_s - times_s[:, None]), axis=1))
            for frame, whole in footage.read(frames):
                image, time_s = shrunk(whole), float(shown_s[frame])
                own = pinhole.resized((image.shape[1], image.shape[0]))
                moment = Exposure(figure, poses_at(time_s), own, table)
                stills.append(Still(footage.camera, time_s, image, moment))
    return stills


def varied_times_s(time_s: Floats, path: Floats, count: int) -> Floats:
    """Return times between which the arm moves equally far, so that its pauses count once."""
    steps = np.abs(np.diff(path, axis=0)).max(axis=1) + 1e-6
    return np.interp(np.linspace(0, steps.sum(), count), np.append(0, steps.cumsum()), time_s)
