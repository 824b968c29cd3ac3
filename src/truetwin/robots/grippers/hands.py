"""Find a model's grippers, and which way each of their joints closes, from its geometry.

A hand is a body with two short digits that close on each other, or with one that closes on a part
of the body itself. All joints of its short digits are the gripper's.
"""

import re
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.digits import (
    Digit,
    Sweep,
    across,
    measure,
    shape_points,
    sweep,
    tips_at,
)
from truetwin.robots.grippers.pinches import LEAST_STROKE_M, Pinch, against_palm, between_digits
from truetwin.robots.mimics import mimics_of
from truetwin.robots.topology import ancestry, have_one_axis, subtree

_GRIPPER_WORDS = re.compile("gripper|jaw|finger|claw|knuckle|(left|right)_driver", re.IGNORECASE)
_LONGEST_DIGIT_M = 0.3  # Two arms on one torso also close on each other, but they are longer.
_CENTRED_KG_M = 1e-6  # A mass this near to the wrist is a placeholder, and points nowhere.


@dataclass(frozen=True, eq=False)
class Hand:
    """One gripper of a model."""

    body: int  # carries the fingers
    closing: dict[int, int]  # by joint id: -1 closes towards low, +1 towards high, 0 is unknown
    pinch_m: Floats | None  # between the closed fingertips, in that body's frame, if they show


def named_like_a_gripper(joint_name: str) -> bool:
    """Judge a joint by its name, for want of any geometry."""
    return _GRIPPER_WORDS.search(joint_name) is not None


def find_hands(model: mujoco.MjModel) -> list[Hand]:
    """Return the grippers among all hinges and slides of a model."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    branches: dict[int, list[list[int]]] = {}
    for root in np.unique(model.jnt_bodyid).tolist():
        bodies = subtree(model, root)
        if have_one_axis(model, np.isin(model.jnt_bodyid, bodies)):
            parent = int(model.body_parentid[root])
            branches.setdefault(int(model.body_weldid[parent]) or parent, []).append(bodies)

    hands: list[Hand] = []
    palms = [_Palm(model, data, body, branches[body]) for body in sorted(branches, reverse=True)]
    # From the outermost body inwards, since what carries a hand is an arm.
    for judge in (_Palm.by_shape, _Palm.by_name):
        for palm in palms:
            taken = any(
                palm.body == hand.body or palm.joints & hand.closing.keys() for hand in hands
            )
            if not taken and (hand := judge(palm)):
                hands.append(hand)
    return sorted(hands, key=lambda hand: hand.body)


class _Palm:
    """A rigid body that may be a hand, with those of its branches that are short enough."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, body: int, branches: list[list[int]]
    ) -> None:
        self._model, self._data, self.body = model, data, body
        line = ancestry(model, body)
        arm = [j for b in line for j in np.flatnonzero(model.jnt_bodyid == b)[::-1]]
        self._on_arm = bool(arm)
        self._wrist_axis = data.xaxis[arm[0]] if arm else data.xmat[body, 2::3]
        self._arm_m = np.vstack([data.xanchor[arm], data.xpos[line[-1:] if arm else [body]]])
        self._bodies = np.flatnonzero(model.body_weldid == body).tolist() if arm else [body]
        # The spread of its joints rules out most of an arm, before any mesh is read.
        anchors = [data.xanchor[np.isin(model.jnt_bodyid, branch)] for branch in branches]
        near = [branch for branch, at in zip(branches, anchors, strict=True) if _is_short(at)]
        digits = [measure(model, data, branch, self._arm_m[0]) for branch in near]
        self._digits = [digit for digit in digits if _is_short(digit.points_m)]
        self.joints = {joint for digit in self._digits for joint in digit.joints}

    def by_shape(self) -> Hand | None:
        """Return the hand, if any of the digits pinches."""
        model, data, digits = self._model, self._data, self._digits
        if not (self._on_arm or model.neq):  # `_pinch` would find none, and may have 200 to try.
            return None
        sweeps = {joint: sweep(model, data, digits, joint) for joint in sorted(self.joints)}
        pinches = {j: pinch for j, swept in sweeps.items() if (pinch := self._pinch(j, swept))}
        if not pinches:
            return None
        best = max(pinches.values(), key=lambda pinch: pinch.stroke_m)
        shut = {joint: sweeps[joint].position[pinch.shut] for joint, pinch in pinches.items()}
        between = tips_at(model, data, digits, [shut])[list(best.digits), 0].mean(axis=0)
        closing = {
            joint: (pinches.get(joint) or _nearest_approach(swept, between)).closing
            for joint, swept in sweeps.items()
        }
        pinch_m = (between - data.xpos[self.body]) @ data.xmat[self.body].reshape(3, 3)
        return Hand(self.body, closing, pinch_m)

    def by_name(self) -> Hand | None:
        """Return the hand that names suggest, where a missing shape or arm leaves nothing else."""
        blind = not (self._on_arm and len(self._points_m()))
        closing = {
            joint: self._towards_the_middle(index, joint)
            for index, digit in enumerate(self._digits)
            if (blind or not digit.has_shape) and self._has_one_motion(digit)
            for joint in digit.joints
            if named_like_a_gripper(self._model.joint(joint).name)
        }
        return Hand(self.body, closing, None) if closing else None

    def _pinch(self, joint: int, swept: Sweep) -> Pinch | None:
        # What stands side by side on the base is a gripper only if it moves as one.
        if pinch := between_digits(self._digits, swept, coupled=not self._on_arm):
            return pinch
        for index, digit in enumerate(self._digits):
            is_jaw = joint in digit.joints and digit.has_shape and self._has_one_motion(digit)
            if is_jaw and self._on_arm and len(palm_m := self._points_m()):
                return against_palm(
                    self._model, self._data, self._digits, index, swept, palm_m, self._arm_m
                )
        return None

    def _points_m(self) -> Floats:
        return np.vstack([shape_points(self._model, self._data, body) for body in self._bodies])

    def _has_one_motion(self, digit: Digit) -> bool:
        return set(digit.joints[1:]) <= mimics_of(self._model, digit.joints[:1]).keys()

    def _towards_the_middle(self, index: int, joint: int) -> int:
        """A finger closes towards the line from the wrist through the hand's centre of mass."""
        model, data = self._model, self._data
        if not model.jnt_limited[joint]:
            return 0
        ahead = model.body_mass[self._bodies] @ (data.xipos[self._bodies] - self._arm_m[0])
        if np.linalg.norm(ahead) < _CENTRED_KG_M:
            ahead = self._wrist_axis
        ends = sweep(model, data, self._digits, joint).tips_m[index, [0, -1]] - self._arm_m[0]
        low_m, high_m = np.linalg.norm(across(ends, ahead / np.linalg.norm(ahead)), axis=1)
        # Where that shows nothing, the low limit is the likelier.
        return 1 if high_m < low_m - LEAST_STROKE_M else -1


def _is_short(points_m: Floats) -> bool:
    return bool(np.ptp(points_m, axis=0).max() < _LONGEST_DIGIT_M)


def _nearest_approach(swept: Sweep, point_m: Floats) -> Pinch:
    """For a joint of a hand that pinches nothing itself, such as a crank or a finger's last."""
    return Pinch(np.linalg.norm(swept.tips_m - point_m, axis=2).sum(axis=0), ())
