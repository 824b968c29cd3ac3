"""Find a camera with no first guess: score many poses on a few tracks, and refine the best."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import qmc

from truetwin.core.arrays import Floats
from truetwin.vision.bundle import Bundle
from truetwin.vision.points import Points, candidate_links
from truetwin.vision.skeleton import WORLD
from truetwin.vision.tracks import Tracks
from truetwin.vision.view import FOCAL, PLACE, POSE, ZEROS, Reel, View

_SCORED_TRACKS = 40
_REFINED_TRACKS = 150
_FIXED_POSES = 200
_MOUNTED_POSES = 300
_REFINED = 4  # of the best poses
_DISTANCES = (0.5, 3.0)  # of a fixed camera from the tool, in reaches
_ELEVATIONS_DEG = (-10, 89)
_FOCALS = (0.35, 1.3)  # in widths of the frame: 110 to 42 degrees across
_LEVEL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # upright, and looking along +x
_LOOSE = 0.015  # of the frame's width: the error at which a guess no longer explains a track
_SNUG = 0.002  # likewise for a refined view


class Way(NamedTuple):
    """How to look for a camera."""

    parents: Sequence[int]  # the links that may carry it
    late_s: float
    roll_rad: float = 0.0  # about which a fixed one is tried
    effort: int = 1


def search(
    reel: Reel, tracks: Tracks, way: Way, known: tuple[Floats, Floats] | None = None
) -> View:
    """Return the view that explains the most tracks. The lens and the zeros may be `known`."""
    lens, zeros = known or (None, np.zeros(len(reel.skeleton.robot.joint_names)))
    start = View(
        reel,
        WORLD,
        np.eye(3),
        np.zeros(3),
        way.late_s,
        _lens(reel, 0.5) if lens is None else lens,
        zeros,
    )
    if WORLD in way.parents:
        guesses = _fixed(start, tracks, way, zooms=not known)
    else:
        guesses = _mounted(start, way)
    few = _longest(tracks, _SCORED_TRACKS)
    best = sorted(guesses, key=lambda view: misfit(view, few, _LOOSE, steps=0))[
        : _REFINED * way.effort
    ]
    return best_refined(best, tracks, [PLACE] if known else [PLACE, FOCAL])


def best_refined(guesses: Sequence[View], tracks: Tracks, free: Sequence[int | slice]) -> View:
    """Refine each guess on some of the tracks, and return the best."""
    some = _longest(tracks, _REFINED_TRACKS)
    views = [refined(refined(view, some, [POSE], 2), some, free, 1) for view in guesses]
    return min(views, key=lambda view: misfit(view, some))


def refined(
    view: View,
    tracks: Tracks,
    free: Sequence[int | slice],
    rounds: int,
    zero_sd: Floats | None = None,
) -> View:
    """Take turns at giving each track its link, and at fitting the view."""
    for _ in range(rounds):
        points, error_px = Points.explained(view, tracks)
        if ZEROS in free:
            points = points[error_px <= np.median(error_px)].freed()
        (view,) = Bundle.of_one(view, points, free, zero_sd).adjusted(4).views
    return view


def misfit(view: View, tracks: Tracks, width_share: float = _SNUG, steps: int = 1) -> float:
    """Return a robust mean of the tracks' errors, comparable between views of one reel."""
    links, scale_px = candidate_links(view), width_share * view.reel.shape[1]
    each = tracks[np.tile(np.arange(len(tracks)), len(links))]
    squares = Points(each, np.repeat(links, len(tracks)), scale_px).misfit(view, steps)
    return float(np.log1p(squares.reshape(len(links), -1).min(axis=0) / scale_px**2).mean())


def _longest(tracks: Tracks, most: int) -> Tracks:
    """Short tracks fit any camera, so take some of the longer half."""
    if len(tracks) > 2 * most:
        tracks = tracks[tracks.travel_px >= np.median(tracks.travel_px)]
    return tracks.thinned(most)


def _fixed(start: View, tracks: Tracks, way: Way, zooms: bool) -> Iterator[View]:
    """Yield cameras around the workspace, each turned so that a tool falls on the tracks."""
    skeleton = start.reel.skeleton
    tools_m = skeleton.tools_in_world(start.poses)[tracks.frame.ravel()]
    target_m = np.median(tools_m, axis=0).mean(axis=0)
    middle_px = np.median(tracks.pixel.reshape(-1, 2), axis=0)
    rolled = _LEVEL * Rotation.from_rotvec([0, 0, way.roll_rad])
    for around, up, far, zoom in qmc.Halton(4, rng=0).random(_FIXED_POSES * way.effort):
        elevation = np.radians(np.interp(up, (0, 1), _ELEVATIONS_DEG))
        aim = Rotation.from_euler("ZY", [2 * np.pi * around, elevation]) * rolled
        position_m = target_m - skeleton.reach_m * _between(_DISTANCES, far) * aim.apply([0, 0, 1])
        view = replace(
            start, position_m=position_m, lens=_lens(start.reel, zoom) if zooms else start.lens
        )
        turn, _ = Rotation.align_vectors([0, 0, 1], view.rays(middle_px))
        yield replace(view, rotation=(aim * turn).as_matrix())


def _mounted(start: View, way: Way) -> Iterator[View]:
    """Yield cameras in the middle of each link, turned every way."""
    for link in way.parents:
        for turn in Rotation.random(_MOUNTED_POSES * way.effort, rng=0).as_matrix():
            yield replace(
                start, parent=link, rotation=turn, position_m=start.reel.skeleton.centre_m[link]
            )


def _lens(reel: Reel, zoom: float) -> Floats:
    return np.array([np.log(max(reel.shape) * _between(_FOCALS, zoom)), 0.0, 0.0])


def _between(ends: tuple[float, float], share: float) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** share)
