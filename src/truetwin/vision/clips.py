"""Watch one camera's footage of one episode, once, and keep the little that later steps need."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator

from truetwin.core.arrays import Bools, Floats, Ints, Pixels
from truetwin.errors import VideoError
from truetwin.logs.footage import CameraFootage
from truetwin.logs.recording import Episode
from truetwin.vision.tracks import Tracker, Tracks

_WIDEST_PX = 640  # Larger frames are shrunk: a model is no truer than a pixel of this.
_STAMP_S = 1e-3  # Stored times are rounded.
_TRACKING_HZ = 15.0
_STILLS = 12  # frames kept of a clip that is tracked, for its backdrop and the arm's outline
_GLANCES = 5  # frames read of a clip that is not
_THUMBNAIL = (80, 60)
_GRID = (6, 8)  # cells, each of which either changes between two stills or does not
_CELL_CHANGED = 0.75  # the correlation below which it does
_SAME_PICTURE = 6  # grey levels by which encoding one picture twice may change its thumbnail


@dataclass(frozen=True, eq=False)
class Watched:
    """One camera's view of one episode. Pixels are those of the shrunk frames."""

    episode: Episode
    number: int  # of the episode in its dataset
    time_s: Floats  # (frames,) of the row that each frame was stored with
    size: tuple[int, int]  # width and height as stored
    stills: dict[int, Pixels]  # RGB, by frame
    tracks: Tracks
    change: Floats  # (frames,) mean grey levels since the frame before; NaN where not read
    changed_share: float  # of the picture, between stills

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the shrunk frames."""
        height, width = next(iter(self.stills.values())).shape[:2]
        return height, width

    def repeats(self) -> Bools:
        """Tell, of each two stills in a row, whether they are one picture."""
        small = np.array([_thumbnail(_grey(still)) for still in self.stills.values()], int)
        return np.asarray(np.abs(np.diff(small, axis=0)).max(axis=(1, 2)) <= _SAME_PICTURE)

    def backdrop(self) -> Pixels:
        """Return what a fixed camera sees with the moving things taken out, in grey."""
        greys = np.sort([_grey(still) for still in self.stills.values()], axis=0)
        return np.asarray(greys[len(greys) // 2])

    def fixtures(self) -> Floats:
        """Return the edges that stay put in a moving camera's picture, such as a finger's."""
        greys = [_grey(still).astype(np.float32) for still in self.stills.values()]
        slopes = np.array([np.gradient(cv2.GaussianBlur(grey, (0, 0), 1.0)) for grey in greys])
        edges = np.sort(np.sqrt(np.hypot(slopes[:, 0], slopes[:, 1])), axis=0)
        return np.asarray(edges[len(edges) // 4])

    def motion_at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Return the joints' readings and velocities."""
        within = np.clip(time_s, *self._curve.x[[0, -1]])
        return self._curve(within), self._curve(within, 1) * (within == time_s)[:, None]

    @cached_property
    def _curve(self) -> PchipInterpolator:
        known = self.episode.has_reading
        return PchipInterpolator(self.episode.time_s[known], self.episode.position[known])


def frame_times(episode: Episode, footage: CameraFootage) -> Floats:
    """Return the time of each frame, up to the episode's last row; NaN before its first."""
    rows = episode.frame_numbers
    order = np.argsort(rows)
    stored = np.arange(0, rows.max() + 1, footage.rows_a_frame)
    return np.interp(stored, rows[order], episode.time_s[order], left=np.nan)


def frames_at(stored_s: Floats, time_s: Floats) -> Ints:
    """Return the frame that was stored last before each time, given the `frame_times`."""
    known_s = np.nan_to_num(stored_s, nan=-np.inf)
    return np.asarray(np.maximum(np.searchsorted(known_s, time_s + _STAMP_S, "right") - 1, 0))


def watch(episode: Episode, number: int, footage: CameraFootage, tracked: Ints) -> Watched:
    """Read a clip. Corners are followed through the frames in `tracked`, which may be none."""
    time_s = frame_times(episode, footage)
    if np.isfinite(time_s).sum() < 2 or episode.has_reading.sum() < 2:
        raise VideoError(f"Episode {episode.name} is too short.")
    stride = max(1, round(1 / (_TRACKING_HZ * np.nanmedian(np.diff(time_s)))))
    usable = tracked if len(tracked) else np.flatnonzero(np.isfinite(time_s))
    count = _STILLS if len(tracked) else _GLANCES
    kept = set(usable[((np.arange(count) + 0.5) / count * len(usable)).astype(int)].tolist())

    tracker, stills, change = Tracker(), {}, np.full(len(time_s), np.nan)
    size, last, thumbnail = (0, 0), -2, np.zeros(_THUMBNAIL[::-1], np.uint8)
    for frame, image in footage.read(np.union1d(tracked, list(kept)).astype(int)):
        if size not in ((0, 0), image.shape[1::-1]):
            raise VideoError(f"The frames of episode {episode.name} differ in size.")
        size = image.shape[1], image.shape[0]
        image = shrunk(image)
        grey = _grey(image)
        previous, thumbnail = thumbnail, _thumbnail(grey)
        if frame == last + 1:
            change[frame] = cv2.absdiff(previous, thumbnail).mean()
        else:
            tracker.cut()
        if frame in kept:
            stills[frame] = image
        if len(tracked) and frame % stride == 0:
            tracker.add(frame, grey)
        last = frame
    if not stills:
        raise VideoError(f"The video of episode {episode.name} has no frames.")
    share = _changed_share([_grey(still) for still in stills.values()])
    return Watched(episode, number, time_s, size, stills, tracker.tracks(), change, share)


def _changed_share(greys: list[Pixels]) -> float:
    """Return the usual share of textured cells that differ between two stills, light aside."""
    rows, columns = _GRID
    small = [
        cv2.resize(grey, (16 * columns, 16 * rows), interpolation=cv2.INTER_AREA) for grey in greys
    ]
    cells = (
        np.reshape(small, (-1, rows, 16, columns, 16)).swapaxes(2, 3).reshape(len(greys), -1, 256)
    )
    cells = cells - cells.mean(axis=2, keepdims=True)
    contrast, shares = cells.std(axis=2), [0.0]
    for first, second in zip(*np.triu_indices(len(greys), 1), strict=True):
        textured = np.minimum(contrast[first], contrast[second]) > 3  # grey levels
        product = (cells[first] * cells[second]).mean(axis=1)
        differs = product < _CELL_CHANGED * contrast[first] * contrast[second]
        shares.append((differs & textured).sum() / max(textured.sum(), 1))
    return float(np.quantile(shares, 0.75))


def shrunk(image: Pixels) -> Pixels:
    """Return a frame at the size at which it is studied."""
    scale = _WIDEST_PX / max(image.shape[:2])
    if scale >= 1:
        return image
    size = max(1, round(scale * image.shape[1])), max(1, round(scale * image.shape[0]))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _grey(image: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def _thumbnail(grey: Pixels) -> Pixels:
    return np.asarray(cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA))
