"""Whether a moving tip closes on something: on another digit, or on a jaw that is fixed."""

import itertools
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.digits import Digit, Sweep, across
from truetwin.robots.topology import is_slide

LEAST_STROKE_M = 0.002  # Less is rounding, or a round part that spins in place.

_HEAD_ON = 0.6  # Of the tips' motion, this much narrows the gap. Links of an arm pass each other.
_NARROWED = 0.8  # of the open gap. Fingers that are set wide apart never meet.
_ALIKE = 0.5  # the shorter of two fingers, as a share of the longer
_SHUT = 0.6  # of the open gap. The fixed jaw may be a second finger that is held open.
_AHEAD = 0.3  # Of a jaw's length, the fixed one reaches at least this far beyond its root.
_ALONGSIDE = 0.7  # of a hinged jaw's length, where it meets the fixed one. Housings are nearer.
_ONE_SIDED = 0.7  # of its reach, for the middle of a jaw's tip. A flange has its rim all round.
_WIDEST = 1.5  # a jaw's size along its axis, in lengths. A tool on a rolling wrist is longer.


@dataclass(frozen=True, eq=False)
class Pinch:
    """A gap that one joint narrows."""

    gap_m: Floats  # (steps,) along the joint's sweep
    digits: tuple[int, ...]  # the one or two whose tips bound it

    @property
    def stroke_m(self) -> float:
        """How much the gap changes."""
        return float(np.ptp(self.gap_m))

    @property
    def shut(self) -> int:
        """The step at which it is narrowest."""
        return int(self.gap_m.argmin())

    @property
    def closing(self) -> int:
        """The sign of the joint's motion that narrows it."""
        return 1 if self.shut > self.gap_m.argmax() else -1


def between_digits(digits: list[Digit], swept: Sweep, coupled: bool) -> Pinch | None:
    """Return the largest pinch of two like digits. If `coupled`, the joint must move both."""
    found = []
    for pair in itertools.combinations(range(len(digits)), 2):
        tips = swept.tips_m[list(pair)]
        pinch = Pinch(np.linalg.norm(tips[0] - tips[1], axis=1), pair)
        moved_m = np.linalg.norm(tips[:, pinch.shut] - tips[:, pinch.gap_m.argmax()], axis=1)
        shorter_m, longer_m = sorted(digits[k].length_m for k in pair)
        if (
            pinch.stroke_m > max(LEAST_STROKE_M, _HEAD_ON * moved_m.sum())
            and pinch.gap_m.min() < _NARROWED * pinch.gap_m.max()
            and shorter_m + LEAST_STROKE_M > _ALIKE * longer_m
            and (not coupled or moved_m.min() > LEAST_STROKE_M)
        ):
            found.append(pinch)
    return max(found, key=lambda pinch: pinch.stroke_m, default=None)


def against_palm(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    digits: list[Digit],
    index: int,
    swept: Sweep,
    palm_m: Floats,
    arm_m: Floats,
) -> Pinch | None:
    """Return the pinch of one digit with the points of the body that carries it, if it is a jaw.

    An elbow also folds onto the link that carries it, but back towards the arm, whose joints are
    at `arm_m`, the wrist first. A jaw meets a part that reaches out beside it.
    """
    digit, tips = digits[index], swept.tips_m[index]
    joint, length_m = digit.joints[0], digit.length_m
    axis, slides = data.xaxis[joint], is_slide(model, joint)
    distances = np.array([np.linalg.norm(palm_m - tip, axis=1) for tip in tips])
    pinch = Pinch(distances.min(axis=1), (index,))
    met = palm_m[distances[pinch.shut].argmin()]

    origin = arm_m[0] if slides else data.xanchor[joint]
    outward = across(tips[pinch.shut] - origin, axis)
    reach_m = np.linalg.norm(across(digit.tip_m - origin, axis), axis=1).max()
    if np.linalg.norm(outward) <= _ONE_SIDED * reach_m:
        return None
    if slides:
        root = tips[pinch.shut] - length_m * outward / np.linalg.norm(outward)
        # A quill or a telescope is longest along its own axis.
        jaw_like = np.ptp(digit.tip_m @ axis) < length_m and pinch.gap_m.min() < length_m
    else:
        root = tips[pinch.shut] - outward
        jaw_like = (
            np.ptp(digit.points_m @ axis) < _WIDEST * length_m
            and np.linalg.norm(across(met - root, axis)) > _ALONGSIDE * length_m
        )
    to_root_m = np.linalg.norm(arm_m - root, axis=1)
    beyond = (np.linalg.norm(arm_m - met, axis=1) - to_root_m) / max(length_m, LEAST_STROKE_M)
    # A wrist's joints may share one point with the root, from which every way is ahead.
    clear_of_root = np.argmax(to_root_m > length_m / 2)
    ahead = beyond[0] > _AHEAD and beyond[clear_of_root] > -_AHEAD
    shuts = pinch.stroke_m > LEAST_STROKE_M and pinch.gap_m.min() < _SHUT * pinch.gap_m.max()
    return pinch if jaw_like and ahead and shuts else None
