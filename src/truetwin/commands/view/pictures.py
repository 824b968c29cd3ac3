"""What one camera shows of an episode: its stored frame, and the simulated one beside it."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from truetwin.commands.view.subject import ShownEpisode, Subject
from truetwin.core.arrays import Floats, Pixels
from truetwin.errors import VideoError
from truetwin.logs.footage import CameraFootage
from truetwin.logs.recording import Episode
from truetwin.vision.clips import frame_times, frames_at
from truetwin.vision.pictures.painter import Painter
from truetwin.vision.pictures.variety import Setup

logger = logging.getLogger(__name__)

_HEIGHT_PX = 360  # at most, so that several cameras play in real time
_GAP_PX = 6
_READ_ON = 15  # frames. Up to here, decoding on is quicker than seeking.


class VideoCursor:
    """Reads an episode's video at any time, and keeps it open for the frames that follow."""

    def __init__(self, episode: Episode, footage: CameraFootage) -> None:
        self._footage = footage
        self._time_s = frame_times(episode, footage)
        self._frames: Iterator[tuple[int, Pixels]] = iter(())
        self._last: tuple[int, Pixels] | None = None

    def at(self, time_s: float) -> Pixels:
        """Return the frame that was stored last before a time, or raise `VideoError`."""
        wanted = int(frames_at(self._time_s, np.array(time_s)))
        last = self._last
        if last is None or not 0 <= wanted - last[0] <= _READ_ON:
            self._frames, last = self._footage.read(np.arange(wanted, len(self._time_s))), None
        if last is None or last[0] < wanted:
            self._last = None
            last = next((own for own in self._frames if own[0] >= wanted), None)
        if last is None:
            raise VideoError(f"The video of {self._footage.camera} ends before its episode does.")
        self._last = last
        return last[1]


class CameraPictures:
    """A camera may have only a video, or only a place in the scene."""

    def __init__(self, name: str, subject: Subject, episode: ShownEpisode) -> None:
        self._name, self._subject, self._episode, self._warned = name, subject, episode, False
        self._video = self._painter = None
        if logged := episode.logged:
            own = (VideoCursor(logged, each) for each in logged.footage if each.camera == name)
            self._video = next(own, None)
        if setup := episode.setups.get(name):
            rng = np.random.default_rng(0)
            self._painter = Painter(subject.figure, _shrunk(setup), episode.table, rng)

    def at(self, sample: int, posed: Floats | None) -> tuple[Pixels | None, str]:
        """Return the picture and its caption. `posed` is a state in place of the episode's own."""
        episode, time_s = self._episode, float(self._episode.time_s[sample])
        images = {}
        if (stored := self._stored(time_s)) is not None:
            images["stored" if self._subject.kind == "dataset" else "real"] = stored
        if self._painter:
            # A real frame shows the arm as it was a little earlier.
            earlier = episode.sample_at(time_s - episode.setups[self._name].pinhole.late_s)
            qpos = episode.qpos[earlier] if posed is None else posed
            images["simulated"] = self._painter.draw(self._subject.poses(episode, qpos))
        caption = f"{self._name}: {' | '.join(images)}"
        if self._video and stored is None:
            caption += " (no video here)"
        return _side_by_side(list(images.values())) if images else None, caption

    def _stored(self, time_s: float) -> Pixels | None:
        try:
            return self._video.at(time_s) if self._video else None
        except VideoError as error:
            if not self._warned:
                logger.warning("%s", error)
            self._warned = True
            return None


def camera_names(episode: ShownEpisode) -> list[str]:
    """Name the cameras that filmed an episode, and then those that only the scene has."""
    filmed = [footage.camera for footage in episode.logged.footage] if episode.logged else []
    return list(dict.fromkeys([*filmed, *episode.setups]))


def _shrunk(setup: Setup) -> Setup:
    width, height = setup.pinhole.size_px
    if (scale := _HEIGHT_PX / height) >= 1:
        return setup
    pinhole = setup.pinhole.resized((max(round(scale * width), 1), _HEIGHT_PX))
    blur_px = max(scale * setup.blur_px, 0.5)
    return replace(setup, pinhole=pinhole, blur_px=blur_px, noise=scale * setup.noise)


def _side_by_side(images: list[Pixels]) -> Pixels:
    """They are brought to one height, and the page then shrinks them to its panel."""
    parts = []
    for image in images:
        size = max(round(_HEIGHT_PX * image.shape[1] / image.shape[0]), 1), _HEIGHT_PX
        way = cv2.INTER_AREA if len(image) > _HEIGHT_PX else cv2.INTER_LINEAR
        gap = np.full((_HEIGHT_PX, _GAP_PX, 3), 255, np.uint8)
        parts += [cv2.resize(image, size, interpolation=way), gap]
    return np.hstack(parts[:-1])
