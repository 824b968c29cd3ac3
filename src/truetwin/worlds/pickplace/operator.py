"""A scripted stand-in for a person who teleoperates, and corrects by eye."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from truetwin.core.arrays import Floats
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import apply, ease, turn_of, upright
from truetwin.tasks.scene.execution import ArmSimulation, Rollout, execute

REST = np.array([0.0, -1.5, 1.35, 1.2, 0.0, -0.13])

_POINTING_DOWN = np.array([0.0, 0.2, -0.2, 1.5, 0.0])
_HOVER_M = 0.055  # above a grasp, before and after it
_ROOM_M = 0.012  # between the object and each open finger
_SQUEEZE = 0.05  # of the gripper's travel
_CORRECTION_PER_S = 3.0  # how fast the operator takes out an error
_REACTION_S = 0.1  # how late the arm may be before that counts as one


@dataclass(frozen=True, eq=False)
class Carry:
    """Where the point between the fingertips should be, upright, to take and to leave an object."""

    pick: Floats
    place: Floats
    width_m: float


def demonstrate(
    bench: ArmSimulation,
    gripper: Gripper,
    carries: Sequence[Carry],
    period_s: float,
    rng: np.random.Generator,
) -> tuple[Rollout, Floats]:
    """Do the carries from rest to rest. Return what happened, and the commands."""
    wanted, commands = _intention(gripper, carries, period_s, rng), []
    gain, late = (
        _CORRECTION_PER_S * period_s * gripper.robot.arm_joints,
        round(_REACTION_S / period_s),
    )

    def steer() -> Iterator[Floats]:
        correction = np.zeros(len(REST))
        for k, pose in enumerate(wanted):
            correction += gain * np.clip(wanted[max(k - late, 0)] - bench.reading, -0.03, 0.03)
            commands.append(np.clip(pose + correction, *gripper.robot.limits.T))
            yield commands[-1]

    return execute(bench, steer()), np.array(commands)


def _intention(
    gripper: Gripper, carries: Sequence[Carry], period_s: float, rng: np.random.Generator
) -> Floats:
    stops = [(REST, 0.3)]
    for carry in carries:
        contact = gripper.opening_for(carry.width_m)
        wide, tight = gripper.opening_for(carry.width_m + 2 * _ROOM_M), contact - _SQUEEZE

        def above(pose: Floats) -> Floats:
            return np.asarray(
                upright([*rng.normal(0, 0.002, 2), _HOVER_M * rng.uniform(0.9, 1.2)], 0) @ pose
            )

        for pose, centred, opening, seconds in (
            (above(carry.pick), wide, wide, 1.5),
            (carry.pick, wide, wide, 1.0),
            (carry.pick, wide, wide, 0.2),
            (carry.pick, contact, tight, 0.5),
            (carry.pick, contact, tight, 0.25),
            (above(carry.pick), contact, tight, 0.7),
            (above(carry.place), contact, tight, 1.0),
            (carry.place, contact, tight, 1.0),
            (carry.place, wide, wide, 0.6),
            (above(carry.place), wide, wide, 0.7),
        ):
            arm = _reach(gripper, pose, gripper.centre_m(centred))
            stops.append(
                (np.append(arm, gripper.position(opening)), seconds * rng.uniform(0.9, 1.15))
            )
    stops += [(REST, 1.4), (REST, 0.3)]
    poses, lengths_s = (np.array(column) for column in zip(*stops, strict=True))
    ends_s = np.cumsum(lengths_s)
    shares = ease((np.arange(0, ends_s[-1], period_s)[:, None] - ends_s[:-1]) / lengths_s[1:])
    return np.asarray(poses[0] + shares @ np.diff(poses, axis=0))


def _reach(gripper: Gripper, pose: Floats, point_m: Floats) -> Floats:
    def missed(arm: Floats) -> Floats:
        tool = gripper.kinematics.poses(arm[None])[0]
        turn = turn_of(pose[:3, :3].T @ tool[:3, :3])
        return np.append(apply(tool, point_m[None])[0] - pose[:3, 3], turn * [0.01, 0.01, 0.03])

    low, high = gripper.robot.limits[gripper.kinematics.joints].T
    return np.asarray(least_squares(missed, _POINTING_DOWN, bounds=(low + 0.05, high - 0.05)).x)
