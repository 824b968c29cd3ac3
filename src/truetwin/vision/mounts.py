"""Find when a camera on the arm was knocked, by its tracks, for one that sees no gripper."""

import itertools
import math
from dataclasses import replace

from scipy.spatial.transform import Rotation

from truetwin.errors import VideoError
from truetwin.vision.bundle import Bundle
from truetwin.vision.clips import Watched
from truetwin.vision.points import Points, tracks_of
from truetwin.vision.runs import Placement
from truetwin.vision.search import Way, refined, search
from truetwin.vision.sighting import Sighting, track
from truetwin.vision.view import TURN, Reel

_KNOCK_RAD = math.radians(1.5)  # Real episodes of an untouched camera differ by up to about this.
_FAR_RAD = math.radians(30)
_SURE = 5.0  # standard deviations
_TRACKS = 300
_FEWEST_TRACKS = 50


def split_at_knocks(sighting: Sighting) -> list[Placement]:
    """Return the runs of a mounted camera: just its placement, if it was never knocked."""
    placement, view = sighting.placement, sighting.view
    measured = ((clip.number, _aim(sighting, clip)) for clip in view.reel.clips)
    aims = [(placement.numbers.index(number), *aim) for number, aim in measured if aim]
    runs = [placement]
    for (low, before, before_sd), (high, after, after_sd) in itertools.pairwise(aims):
        angle = float((before.inv() * after).magnitude())
        if angle < max(_KNOCK_RAD, _SURE * math.hypot(before_sd, after_sd)):
            continue
        while high - low > 1:  # Bisect the episodes that were not tracked.
            middle = (low + high) // 2
            try:
                aim = _aim(sighting, track(placement.shots[middle]))
            except VideoError:
                aim = None
            if aim and (aim[0].inv() * after).magnitude() < (aim[0].inv() * before).magnitude():
                high = middle
            else:
                low = middle
        shift_px = angle * view.focal_px[0] if angle < _FAR_RAD else math.inf
        later = placement.shots[high:]
        runs[-1] = replace(runs[-1], shots=runs[-1].shots[: -len(later)])
        runs.append(Placement(placement.camera, later, shift_px, device=placement.device))
    return runs


def _aim(sighting: Sighting, clip: Watched) -> tuple[Rotation, float] | None:
    """Return the camera's rotation in one clip alone, and its standard deviation."""
    placement, view = sighting.placement, sighting.view
    reel = Reel(view.reel.skeleton, [clip])
    if len(tracks := tracks_of(reel).thinned(_TRACKS)) < _FEWEST_TRACKS:
        return None
    alone = refined(replace(view, reel=reel), tracks, [TURN], 2)
    if not Sighting(placement, tracks, alone).is_real:  # It may have been mounted anew.
        alone = search(reel, tracks, Way([view.parent], view.late_s), (view.lens, view.zeros))
        if not Sighting(placement, tracks, alone).is_real:
            return None
    points, error_px = Points.explained(alone, tracks)
    if (inliers := points.inliers(error_px)).sum() < _FEWEST_TRACKS:
        return None
    covariance = Bundle.of_one(alone, points[inliers], [TURN]).covariance()
    return Rotation.from_matrix(alone.rotation), math.sqrt(covariance.trace())
