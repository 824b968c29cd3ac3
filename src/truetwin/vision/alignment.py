"""Bring a bundle that fits its tracks onto the arm's outline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.vision.bundle import Bundle
from truetwin.vision.edges import Shell
from truetwin.vision.outline import Profiles
from truetwin.vision.skeleton import WORLD

_LOOSE_RAD = np.radians(1.0)  # A zero that tracks leave less sure than this is scanned.
_SCAN_RAD = np.radians(np.arange(-15, 15.1, 0.5))
_STRIDE_RAD = np.radians(3)  # of a move to the scan's best, which is a line only over so much
_LEVER_PX = 5.0  # a radian. Edges that a zero moves by less say nothing of it.
_APPROACH_PX = (6.0, 4.0, 2.5)  # how far off an edge is looked for, round by round
_FINISH_PX = (2.5, 1.5, 1.5)


def aligned(bundle: Bundle, shell: Shell, clips: Sequence[Sequence[int]]) -> Bundle:
    """Add the outline, in these clips of each view, wherever the frames bear the model's out."""
    joints = len(bundle.zero_sd)
    loose = np.flatnonzero(np.diag(bundle.covariance())[:joints] > _LOOSE_RAD**2)

    def look(bundle: Bundle) -> list[Profiles]:
        return [
            Profiles.of(view, shell, among) for view, among in zip(bundle.views, clips, strict=True)
        ]

    # The base may be far from its place until the first joint's zero is known.
    profiles = look(bundle)
    moving = [seen.points.link != WORLD for seen in profiles]
    near = _fitted(bundle.holding(loose), profiles, moving, _APPROACH_PX)
    for joint in loose:
        near = _scanned(near, bundle, look(near), int(joint))
    profiles = look(near)
    every = [np.ones(len(seen.sd_px), bool) for seen in profiles]
    near = _fitted(replace(near, held=bundle.held), profiles, every, _FINISH_PX[:2])
    profiles = look(near)
    trusted = [seen.trusted(view) for seen, view in zip(profiles, near.views, strict=True)]
    return _fitted(near, profiles, trusted, _FINISH_PX[1:])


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


def _scanned(bundle: Bundle, of_tracks: Bundle, profiles: Sequence[Profiles], joint: int) -> Bundle:
    """Move a zero to where most edges are found, with all that must follow to keep the tracks."""

    def direction(bundle: Bundle) -> Floats:
        covariance = replace(of_tracks, views=bundle.views).covariance()
        return np.asarray(covariance[joint] / covariance[joint, joint])

    along, score = direction(bundle), np.zeros(len(_SCAN_RAD))
    for k, (view, seen) in enumerate(zip(bundle.views, profiles, strict=True)):
        nudge = 1e-4
        lever_px = seen.offsets_px(view.moved(nudge * along[bundle.places(k)])) / nudge
        moved = seen[np.abs(lever_px) > _LEVER_PX]
        lever_px = lever_px[np.abs(lever_px) > _LEVER_PX]
        score += [moved.hits(lever_px * angle).sum() for angle in _SCAN_RAD]
    if __import__("os").environ.get("DBG"):
        print("scan", joint, score[::2].round(0).astype(int))
    best = _SCAN_RAD[np.argmax(score - 1e-6 * np.abs(_SCAN_RAD))]
    strides = int(np.ceil(abs(best) / _STRIDE_RAD))
    for _ in range(strides):
        bundle = bundle.moved(direction(bundle) * best / strides)
    return bundle
