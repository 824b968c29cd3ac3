"""Tell from frames at which angle a gripper is bolted to its flange."""

from collections.abc import Sequence

import cv2
import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.vision.pictures.backgrounds import backdrop
from truetwin.vision.stills import Still

_DIFFERS = 25  # levels of 255, from the empty scene
_SAME = 10  # and between frames that show the same finger
_SAME_OPENING = 0.05
_CLEARLY = 0.1  # the share of the fingers' pixels by which another angle must beat the model's


def best_mounting(
    takes: Sequence[Sequence[Sequence[Still]]], openings: Sequence[Floats], fingers: Sequence[int]
) -> int:
    """Return the mounting whose `fingers`, which are bodies, lie best on what belongs to the arm.

    `takes` has, for one camera in one episode, the same stills under each mounting, and `openings`
    has the gripper's in each. The first mounting is the model's own.
    """
    shares = []
    for mountings, opening in zip(takes, openings, strict=True):
        is_arm, counts = _of_the_arm(mountings[0], opening), np.zeros((len(mountings), 2))
        for k, stills in enumerate(mountings):
            is_finger = np.append(np.isin(stills[0].moment.figure.face_bodies, fingers), False)
            for still, marked in zip(stills, is_arm, strict=True):
                if marked is not None:
                    covered = marked[is_finger[still.moment.nearest]]
                    counts[k] += covered.sum(), covered.size
        shares.append(counts[:, 0] / np.maximum(counts[:, 1], counts[:, 1].max() / 3 + 1))
    usual = np.mean(shares, axis=0) if shares else np.zeros(1)
    return int(usual.argmax()) if usual.max() > usual[0] + _CLEARLY else 0


def _of_the_arm(stills: Sequence[Still], openings: Floats) -> list[Bools | None]:
    """Before a fixed camera the arm is what moves; before one on the arm, it is what stays."""
    if stills[0].moment.pinhole.is_fixed:
        empty = backdrop(stills, None)
        return [cv2.absdiff(still.image, empty).max(axis=2) > _DIFFERS for still in stills]
    marks: list[Bools | None] = []
    for still, opening in zip(stills, openings, strict=True):
        alike = np.flatnonzero(np.abs(openings - opening) < _SAME_OPENING).tolist()
        same = [cv2.absdiff(still.image, stills[k].image).max(axis=2) < _SAME for k in alike]
        marks.append(np.mean(same, axis=0) > 0.7 if len(alike) >= 4 else None)
    return marks
