"""Bring a bundle that fits its tracks onto the arm's outline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.vision.bundle import Bundle, Evidence
from truetwin.vision.edges import Shell
from truetwin.vision.outline import Profiles
from truetwin.vision.view import LENS

_LOOSE_RAD = np.radians(1.75)  # A zero that tracks leave less sure than this is scanned.
_SCAN_RAD = np.radians(np.arange(-15, 15.1, 0.5))
_PEAK_RAD = np.radians(8)  # Beyond this from the scan's best, a good score is a rival.
_DISTINCT = 1.2  # times the rival's score
_FEWEST_EDGES = 10
_NUDGE_RAD = 1e-4
_STRIDE_RAD = np.radians(3)  # of a move to the scan's best, which is a line only over so much
_LEVER_PX = 5.0  # a radian. Edges that a zero moves by less say nothing of it.
_DRAWS = 400
_DRAWN_SD = 4.0  # times the tracks' standard deviations, which leave out their bias
_SCORED_EDGES = 400
_ROUGH_PX = 1.5
_BETTER = 1.1  # times the edges that are found without a move
_PASSES = 2  # A zero may become clear once the others are.
_APPROACH_PX = (6.0, 4.0, 2.5)  # how far off an edge is looked for, round by round
_FINISH_PX = (2.5, 2.0, 1.5)


def aligned(
    bundle: Bundle,
    lighter: Sequence[Sequence[Evidence]],
    shell: Shell,
    clips: Sequence[Sequence[int]],
) -> tuple[Bundle, list[int]]:
    """Add the outline, in these clips of each view, wherever the frames bear the model's out.

    The tracks then count as `lighter`. Also return the joints whose zeros stay unclear.
    """
    joints = len(bundle.zero_sd)
    unclear = np.flatnonzero(np.diag(bundle.covariance())[:joints] > _LOOSE_RAD**2).tolist()

    def look(near: Bundle) -> list[Profiles]:
        return [
            Profiles.of(view, shell, among) for view, among in zip(near.views, clips, strict=True)
        ]

    def telling(near: Bundle, profiles: Sequence[Profiles]) -> list[Bools]:
        """Leave out the links that would pull an unclear zero into some chance match."""
        masks = [np.ones(len(seen.sd_px), bool) for seen in profiles]
        for joint in unclear:
            levers = _levers_px(near, bundle, profiles, joint)
            for mask, seen, lever_px in zip(masks, profiles, levers, strict=True):
                link = seen.points.link
                mask &= (np.bincount(link, np.abs(lever_px)) < _LEVER_PX * np.bincount(link))[link]
        return masks

    near = replace(bundle, evidence=lighter)
    for _ in range(_PASSES):
        profiles = look(near)
        near = _best_drawn(near, bundle, profiles, telling(near, profiles))
        profiles = look(near)
        near = _fitted(near, profiles, telling(near, profiles), _APPROACH_PX)
        for joint in list(unclear):
            if scanned := _scanned(near, bundle, look(near), joint):
                near = scanned
                unclear.remove(joint)
                profiles = look(near)
                near = _fitted(near, profiles, telling(near, profiles), _FINISH_PX[:1])
    profiles = look(near)
    parts = zip(profiles, near.views, telling(near, profiles), strict=True)
    trusted = [seen.trusted(view) & kept for seen, view, kept in parts]
    return _fitted(near, profiles, trusted, _FINISH_PX), unclear


def _fitted(
    bundle: Bundle, profiles: Sequence[Profiles], among: Sequence[Bools], radii_px: Sequence[float]
) -> Bundle:
    for within_px in radii_px:
        parts = zip(bundle.views, bundle.evidence, profiles, among, strict=True)
        evidence = [
            [tracks, seen.matched(view, within_px, kept)]
            for view, (tracks, *_), seen, kept in parts
        ]
        bundle = replace(bundle, evidence=evidence).adjusted(2)
    return bundle


def _best_drawn(
    bundle: Bundle, of_tracks: Bundle, profiles: Sequence[Profiles], among: Sequence[Bools]
) -> Bundle:
    """Of many places that the tracks allow each view, take the one in which most edges are found.

    Matching alone would settle on the nearest edges, which after little motion are the wrong ones.
    """
    shared = [
        bundle.places(k)[LENS]
        for k, lens in enumerate(bundle.lens_of)
        if bundle.lens_of.count(lens) > 1
    ]
    held = np.concatenate([np.arange(len(bundle.zero_sd)), *shared])
    covariance = replace(of_tracks, views=bundle.views).holding(held).covariance(widening=_DRAWN_SD)
    rng, step = np.random.default_rng(0), np.zeros(bundle.size)
    for k, (view, every, kept) in enumerate(zip(bundle.views, profiles, among, strict=True)):
        places, seen = (
            bundle.places(k),
            every[np.flatnonzero(kept)[:: kept.sum() // _SCORED_EDGES + 1]],
        )
        frame, link = seen.points.frame, seen.points.link
        slopes = view.slopes(frame, link, view.ahead(frame, link, seen.points.point_m))
        draws = rng.multivariate_normal(
            0.0 * places, covariance[np.ix_(places, places)], _DRAWS, method="eigh"
        )
        draws *= np.linspace(0, 1, _DRAWS)[:, None]  # The first is the view as it is.
        offsets_px = np.einsum("pi,pij,dj->dp", seen.points.normal, slopes, draws, optimize=True)
        scores = np.array([seen.hits(offset_px, _ROUGH_PX).sum() for offset_px in offsets_px])
        if scores.max() > _BETTER * scores[0]:
            step[places] += draws[scores.argmax()]
    return bundle.moved(step)


def _scanned(
    bundle: Bundle, of_tracks: Bundle, profiles: Sequence[Profiles], joint: int
) -> Bundle | None:
    """Move a zero to where most edges are found, unless another place is about as good."""
    score = np.zeros(len(_SCAN_RAD))
    for seen, lever_px in zip(
        profiles, _levers_px(bundle, of_tracks, profiles, joint), strict=True
    ):
        moves = np.abs(lever_px) > _LEVER_PX
        moved = seen[moves]
        score += [moved.hits(lever_px[moves] * angle).sum() for angle in _SCAN_RAD]
    best = _SCAN_RAD[np.argmax(score)]
    rival = score[np.abs(_SCAN_RAD - best) > _PEAK_RAD].max()
    if score.max() <= _DISTINCT * rival + _FEWEST_EDGES or abs(best) == _SCAN_RAD[-1]:
        return None
    strides = int(np.ceil(abs(best) / _STRIDE_RAD))
    for _ in range(strides):
        bundle = bundle.moved(_direction(bundle, of_tracks, joint) * best / strides)
    return bundle


def _direction(bundle: Bundle, of_tracks: Bundle, joint: int) -> Floats:
    """Return a unit change of a zero, with all that must follow it for the tracks to still fit."""
    covariance = replace(of_tracks, views=bundle.views).covariance()
    return np.asarray(covariance[joint] / covariance[joint, joint])


def _levers_px(
    bundle: Bundle, of_tracks: Bundle, profiles: Sequence[Profiles], joint: int
) -> list[Floats]:
    """Return how far that change moves each edge."""
    nudged = bundle.moved(_NUDGE_RAD * _direction(bundle, of_tracks, joint))
    views = zip(bundle.views, nudged.views, profiles, strict=True)
    return [
        (seen.offsets_px(after) - seen.offsets_px(before)) / _NUDGE_RAD
        for before, after, seen in views
    ]
