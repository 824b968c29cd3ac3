"""Tracks as evidence. Each is a point on some link, which is solved for and then eliminated."""

import math
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.vision.bundle import Normal
from truetwin.vision.skeleton import WORLD
from truetwin.vision.tracks import SAMPLES, Tracks
from truetwin.vision.view import Reel, View

_LEAST_NOISE_PX = 0.1
_SOUND = 0.3  # The error that this share of the tracks stays below is taken for the noise.
_TAIL = 2.0  # of Student's t, in squared noises: a track with that error has half the weight
_WORTH = 4.0  # independent readings in a track, whose errors drift together
_OUTLIER = 4.0  # times the noise
_SLIP = 0.2  # of a track's travel. With more error than that, the link does not explain it.
_ANCHORS = 25.0  # points' worth of a hold on their links, which places a hand that never turns
_STRETCH_S = 2.0  # Tracks that begin within this share their errors.
_ROOM = 3.0  # reaches, within which the things that a mounted camera sees mostly lie


@dataclass(frozen=True, eq=False)
class Points:
    """Tracks in a reel's frames, each with its link."""

    tracks: Tracks
    link: Ints
    noise_px: float
    worth: float = _WORTH
    freedom: float = 1.0  # widens the prior on where a point lies

    @classmethod
    def explained(cls, view: View, tracks: Tracks) -> tuple["Points", Floats]:
        """Give each track the link that explains it best. Also return each one's error."""
        links = candidate_links(view)
        noise_px = view.reel.shape[1] / 500
        misfits = [cls(tracks, np.full(len(tracks), k), noise_px).misfit(view) for k in links]
        points = cls(tracks, links[np.argmin(misfits, axis=0)], noise_px)
        noise_px = max(float(np.quantile(points.errors_px(view), _SOUND)), _LEAST_NOISE_PX)
        points = replace(points, noise_px=noise_px)
        return points, np.sqrt(points.misfit(view, 2))

    def inliers(self, error_px: Floats) -> Bools:
        """Tell which tracks move as their link does, and so are no shadow, person or slip."""
        return np.asarray(
            error_px < np.minimum(_OUTLIER * self.noise_px, _SLIP * self.tracks.travel_px)
        )

    def freed(self) -> "Points":
        """Loosen the hold on the links. Corners crowd on one side of a link, and would turn it."""
        return replace(self, freedom=math.sqrt(max(1.0, len(self.link) / _ANCHORS)))

    def beside_edges(self) -> "Points":
        """Count for less. Trackers all drift alike, so that more tracks do not average it out."""
        return replace(self, worth=1.0)

    def __getitem__(self, kept: Bools) -> "Points":
        return replace(self, tracks=self.tracks[kept], link=self.link[kept])

    def misfit(self, view: View, steps: int = 1) -> Floats:
        """Return each track's mean squared error in pixels, with its distance from its link."""
        return self._solved(view, steps)[-1]

    def errors_px(self, view: View) -> Floats:
        """Return each track's RMS error."""
        residual = self._solved(view, 2)[2]
        return np.asarray(np.sqrt((residual**2).sum(axis=2).mean(axis=1)))

    def cost(self, view: View) -> float:
        """Return the negative log likelihood."""
        ratio = self.misfit(view, 2) / (_TAIL * self.noise_px**2)
        return float(self.worth * _TAIL / 2 * np.log1p(ratio).sum())

    def normal(self, view: View) -> Normal:
        """Return the cost's slope and curvature, by stretch of time."""
        frame, link, count = self.tracks.frame, self.link[:, None], len(self.link)
        point_m, ahead_m, residual, misfit = self._solved(view, 2)
        centre_m, prior = self._prior(view)
        by_point = self._point_slopes(view, ahead_m)
        by_view = view.slopes(frame, link, ahead_m).reshape(count, 2 * SAMPLES, -1)
        residual = residual.reshape(count, -1, 1)
        mixed = by_view.swapaxes(1, 2) @ by_point
        through = mixed @ np.linalg.inv(by_point.swapaxes(1, 2) @ by_point + prior)
        pull = by_point.swapaxes(1, 2) @ residual + prior @ (point_m - centre_m)[..., None]
        gradient = (by_view.swapaxes(1, 2) @ residual - through @ pull)[..., 0]
        curvature = by_view.swapaxes(1, 2) @ by_view - through @ mixed.swapaxes(1, 2)
        weight = self.worth / SAMPLES / (self.noise_px**2 + misfit / _TAIL)
        clip, stretch = view.reel.clip[frame[:, 0]], view.reel.time_s[frame[:, 0]] // _STRETCH_S
        return Normal.summed(weight, gradient, curvature, np.column_stack([clip, stretch]))

    def _solved(self, view: View, steps: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Triangulate each point, then refine it by Gauss-Newton steps on its pixels."""
        frame, link, count = self.tracks.frame, self.link[:, None], len(self.link)
        centre_m, prior = self._prior(view)
        rotation, origin_m = (part[frame, link] for part in view.links)
        rays = view.rays(self.tracks.pixel)
        # A point's distance from a ray is a cross product; so many pixels make a metre of it.
        depth_m = np.linalg.norm(view.ahead(frame, link, centre_m[:, None]), axis=-1)[..., None]
        scale = view.focal_px[0] / np.maximum(depth_m, 0.05 * view.reel.skeleton.reach_m)
        across = np.cross(scale[..., None] * rays[..., None, :], rotation.swapaxes(2, 3))
        across = across.swapaxes(2, 3).reshape(count, -1, 3)
        aside = np.cross(scale * rays, origin_m).reshape(count, -1, 1)
        wanted = prior @ centre_m[..., None] - across.swapaxes(1, 2) @ aside
        point_m = np.linalg.solve(across.swapaxes(1, 2) @ across + prior, wanted)[..., 0]
        for step in range(steps + 1):
            ahead_m = np.einsum("tsij,tj->tsi", rotation, point_m) + origin_m
            residual = view.project(ahead_m) - self.tracks.pixel
            pull = prior @ (point_m - centre_m)[..., None]
            if step < steps:
                slopes = self._point_slopes(view, ahead_m)
                pull += slopes.swapaxes(1, 2) @ residual.reshape(count, -1, 1)
                curvature = slopes.swapaxes(1, 2) @ slopes
                curvature += prior + 1e-9 * np.trace(curvature, axis1=1, axis2=2)[
                    :, None, None
                ] * np.eye(3)
                point_m = point_m - np.linalg.solve(curvature, pull)[..., 0]
        strayed = ((point_m - centre_m) * pull[..., 0]).sum(axis=1)
        return point_m, ahead_m, residual, ((residual**2).sum(axis=(1, 2)) + strayed) / SAMPLES

    def _point_slopes(self, view: View, ahead_m: Floats) -> Floats:
        rotation = view.links[0][self.tracks.frame, self.link[:, None]]
        return np.asarray(view.pixel_slopes(ahead_m) @ rotation).reshape(len(self.link), -1, 3)

    def _prior(self, view: View) -> tuple[Floats, Floats]:
        """Keep each point near its link. Without that, a wrong link explains any track."""
        skeleton = view.reel.skeleton
        centre_m, precision = skeleton.centre_m[self.link], skeleton.precision[self.link]
        if view.parent != WORLD:
            rotation, position_m = (part[self.tracks.frame[:, 0]] for part in view.in_world)
            ray = np.einsum("tij,tj->ti", rotation, view.rays(self.tracks.pixel[:, 0]))
            centre_m = position_m + 0.5 * skeleton.reach_m * ray
            precision = np.broadcast_to(
                np.eye(3) / (_ROOM * skeleton.reach_m) ** 2, precision.shape
            )
        return centre_m, precision * self.noise_px**2 * SAMPLES / _WORTH / self.freedom**2


def candidate_links(view: View) -> Ints:
    """A camera on the arm sees the room move, and a fixed one sees the arm."""
    if view.parent != WORLD:
        return np.array([WORLD])
    return np.flatnonzero(view.reel.skeleton.is_driven)[1:]


def tracks_of(reel: Reel) -> Tracks:
    """Return all the clips' tracks, with their frames numbered as in the reel."""
    frames = [reel.numbers(k, clip.tracks.frame) for k, clip in enumerate(reel.clips)]
    return Tracks(np.vstack(frames), np.vstack([clip.tracks.pixel for clip in reel.clips]))
