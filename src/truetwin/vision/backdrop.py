"""How far what stands still in a camera's picture has shifted between two episodes."""

import math

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats, Pixels
from truetwin.vision.tracks import follow

_CORNERS = 300
_FEWEST_CORNERS = 12  # With fewer, a picture is too blank to judge.
_AGREEING = 0.3  # the share of the corners that must move as one, for flow to be believed
_FEWEST_MATCHES = 20  # of features, for two pictures to be of one scene
_WINDOW_PX = 15
_ALIKE = 0.17  # the correlation of two pictures of one gripper
_CLEARLY = 3.0  # times their correlation without a shift


def shift_px(before: Pixels, after: Pixels) -> float:
    """Return the median shift; infinity if the scenes differ, and NaN if they are too blank."""
    if before.shape != after.shape:
        return math.inf
    before, after = _evenly_lit(before), _evenly_lit(after)
    corners = cv2.goodFeaturesToTrack(before, _CORNERS, 0.02, before.shape[1] // 40)
    if corners is None or len(corners) < _FEWEST_CORNERS:
        return math.nan
    ends, found = follow(before, after, corners[:, 0], _WINDOW_PX)
    starts, ends = corners[found, 0], ends[found]
    agree = _as_one(starts, ends, 1.0)
    if agree.sum() < max(_AGREEING * len(corners), _FEWEST_CORNERS):
        starts, ends = _matched(before, after)
        agree = _as_one(starts, ends, 3.0)
        if agree.sum() < _FEWEST_MATCHES:
            return math.inf
    return float(np.median(np.linalg.norm(ends - starts, axis=1)[agree]))


def fixture_shift_px(before: Floats, after: Floats) -> float:
    """Return how far the gripper has shifted before a camera on the arm; 0 unless that is clear."""
    before, after = (edges - cv2.GaussianBlur(edges, (0, 0), 4) for edges in (before, after))
    reach = before.shape[1] // 8
    padded = cv2.copyMakeBorder(after, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
    likeness = cv2.matchTemplate(padded, before, cv2.TM_CCORR_NORMED)
    best = np.unravel_index(likeness.argmax(), likeness.shape)
    # Fingers that are open in one episode and shut in the other also match a little aside.
    is_clear = likeness[best] > max(_ALIKE, _CLEARLY * likeness[reach, reach])
    return math.dist(best, (reach, reach)) if is_clear else 0.0


def _as_one(starts: Floats, ends: Floats, within_px: float) -> Bools:
    """Tell which points one turn of the camera explains. The rest are things that were moved."""
    if len(starts) < _FEWEST_CORNERS:
        return np.zeros(len(starts), bool)
    return np.asarray(cv2.findHomography(starts, ends, cv2.RANSAC, within_px)[1][:, 0] > 0)


def _matched(before: Pixels, after: Pixels) -> tuple[Floats, Floats]:
    """Pair features by their looks, for shifts too large for optical flow."""
    sift = cv2.SIFT.create(_CORNERS * 2)
    (first, first_looks), (second, second_looks) = (
        sift.detectAndCompute(x, None) for x in (before, after)
    )
    pairs = (
        cv2.BFMatcher().knnMatch(first_looks, second_looks, 2) if first and len(second) > 1 else []
    )
    clear = [best for best, other in pairs if best.distance < 0.75 * other.distance]  # Lowe's test
    starts = np.array([first[match.queryIdx].pt for match in clear]).reshape(-1, 2)
    return starts, np.array([second[match.trainIdx].pt for match in clear]).reshape(-1, 2)


def _evenly_lit(grey: Pixels) -> Pixels:
    """Keep only local contrast, so that a change of light or exposure is no shift."""
    logarithm = np.log(grey.astype(np.float32) + 20)  # The offset keeps dark noise down.
    detail = logarithm - cv2.GaussianBlur(logarithm, (0, 0), 6)
    return np.asarray(128 + 127 * np.tanh(3 * detail), np.uint8)
