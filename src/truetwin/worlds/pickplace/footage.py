"""The stand-in's cameras and room. A twin has to find them in the video."""

from collections.abc import Sequence

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import IMAGES, CameraFeature
from truetwin.logs.formats.lerobot.video import Video, encode_video
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.task import TaskCamera
from truetwin.vision.pictures.looks import ATLAS_PX, ATLAS_SHAPE, Looks, Take
from truetwin.vision.pictures.stage import TableDisc
from truetwin.worlds.pickplace.chores import FPS

_FRAME = CameraFeature(360, 480, "h264")
_CAMERAS = {
    "front": TaskCamera(position_m=(0.5, -0.3, 0.3), look_at_m=(0.17, 0.0, 0.08), fov_deg=45),
    "wrist": TaskCamera(
        mount="gripper",
        position_m=(0.01, 0.06, 0.08),
        look_at_m=(0.01, 0, 0),
        up=(0, 1, 0),
        fov_deg=70,
    ),
}
_TABLE = TableDisc((0.2, 0.0, 0.0), 0.6)
_CORK_RGB, _WALL_RGB = np.array([176, 146, 110]), (196, 202, 208)


class Cameras:
    """`features` describes their streams, by each one's key in a dataset."""

    def __init__(self, scene: Tabletop, names: Sequence[str]) -> None:
        if stray := [own for own in names if own not in _CAMERAS]:
            raise TaskError(f"There is no camera {stray[0]!r}. Choose from {', '.join(_CAMERAS)}.")
        size = {"height": _FRAME.height, "width": _FRAME.width}
        pinholes = {
            name: pinhole_of(name, _CAMERAS[name].model_copy(update=size), scene.gripper)
            for name in names
        }
        self._studio = Studio(scene, pinholes, Looks(_TABLE, takes=[Take("", {}, {}, _cork())]))
        self.features = {IMAGES + name: _FRAME for name in pinholes}

    def film(self, qpos: Floats, arrangement: Arrangement) -> dict[str, Video]:
        """Return one frame for each row of the scene's `qpos`."""
        rng, samples = np.random.default_rng(0), np.arange(len(qpos), dtype=float)
        return {
            IMAGES + name: encode_video(
                self._studio.film(setup, qpos, arrangement, samples, rng), _FRAME, FPS
            )
            for name, setup in self._studio.setups(rng, vary=False).items()
        }


def _cork() -> Pixels:
    """A camera on the arm is found by the corners that it sees on the table."""
    rng, (height, width) = np.random.default_rng(0), ATLAS_SHAPE
    grain = sum(
        cv2.resize(
            rng.normal(size=(height // px, width // px)),
            (width, height),
            None,
            0,
            0,
            cv2.INTER_CUBIC,
        )
        for px in (4, 16, 64)
    )
    atlas = _CORK_RGB * (1 + 0.05 * np.asarray(grain)[..., None])
    atlas[:, ATLAS_PX:] = _WALL_RGB
    return np.asarray(atlas.clip(0, 255), np.uint8)
