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
_POINTING_OUT = np.array([0.0, 0.3, 0.6, -0.7, 0.0])
_HOVER_M = 0.055  # above a grasp, before and after it
_ROOM_M = 0.012  # between the object and each open finger
_SQUEEZE = 0.05  # of the gripper's travel
_CORRECTION_PER_S = 3.0  # how fast the operator takes out an error
_REACTION_S = 0.1  # how late the arm may be before that counts as one


@dataclass(frozen=True, eq=False)
class Carry:
    """Where the point between the fingertips should be, to take and to leave an object."""

    pick: Floats
    place: Floats
    width_m: float
    from_the_side: bool = False


@dataclass(frozen=True, eq=False)
class Stop:
    """The operator goes through poses and halts at the last. They are of a point of the gripper."""

    poses: Sequence[Floats]
    centred: float  # the opening at which that point is between the fingertips
    opening: float
    seconds: float


def grip_openings(gripper: Gripper, width_m: float) -> tuple[float, float, float]:
    """Return those at which the fingers touch an object, clear it, and squeeze it."""
    contact = gripper.opening_for(width_m)
    return contact, gripper.opening_for(width_m + 2 * _ROOM_M), contact - _SQUEEZE


def carrying(carry: Carry, gripper: Gripper, rng: np.random.Generator) -> list[Stop]:
    """Return the stops of one pick and place."""
    contact, wide, tight = grip_openings(gripper, carry.width_m)

    def near(pose: Floats, is_empty: bool = False) -> Floats:
        aside_m, away_m = rng.normal(0, 0.002, 2), _HOVER_M * rng.uniform(0.9, 1.2)
        way = pose[:3, 2] if is_empty and carry.from_the_side else np.array([0, 0, 1])
        return np.asarray(upright(np.append(aside_m, 0) + away_m * way, 0) @ pose)

    stops = (
        (near(carry.pick, True), wide, wide, 1.5),
        (carry.pick, wide, wide, 1.0),
        (carry.pick, wide, wide, 0.2),
        (carry.pick, contact, tight, 0.5),
        (carry.pick, contact, tight, 0.25),
        (near(carry.pick), contact, tight, 0.7),
        (near(carry.place), contact, tight, 1.0),
        (carry.place, contact, tight, 1.0),
        (carry.place, wide, wide, 0.6),
        (near(carry.place, True), wide, wide, 0.7),
    )
    return [Stop([pose], centred, opening, seconds) for pose, centred, opening, seconds in stops]


def demonstrate(
    bench: ArmSimulation,
    gripper: Gripper,
    stops: Sequence[Stop],
    period_s: float,
    rng: np.random.Generator,
) -> tuple[Rollout, Floats]:
    """Go from rest through the stops, and back if the hand is empty. Return the commands too."""
    wanted, commands = _intention(gripper, stops, period_s, rng), []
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
    gripper: Gripper, stops: Sequence[Stop], period_s: float, rng: np.random.Generator
) -> Floats:
    legs = [([REST], 0.3)]
    for stop in stops:
        arms = (_reach(gripper, pose, gripper.centre_m(stop.centred)) for pose in stop.poses)
        poses = [np.append(arm, gripper.position(stop.opening)) for arm in arms]
        legs.append((poses, stop.seconds * rng.uniform(0.9, 1.15)))
    legs += [([REST], 1.4), ([REST], 0.3)] * (stops[-1].opening >= stops[-1].centred)
    ends_s = np.cumsum([seconds for _, seconds in legs])
    time_s = np.arange(0, ends_s[-1], period_s)
    places = np.zeros(len(time_s))
    for (poses, seconds), end_s in zip(legs, ends_s, strict=True):
        places += len(poses) * ease(1 + (time_s - end_s) / seconds)
    knots = np.array([REST, *(pose for poses, _ in legs for pose in poses)])
    return np.column_stack([np.interp(places, range(len(knots)), joint) for joint in knots.T])


def _reach(gripper: Gripper, pose: Floats, point_m: Floats) -> Floats:
    def missed(arm: Floats) -> Floats:
        tool = gripper.kinematics.poses(arm[None])[0]
        turn = turn_of(pose[:3, :3].T @ tool[:3, :3])
        return np.append(apply(tool, point_m[None])[0] - pose[:3, 3], turn * [0.01, 0.01, 0.03])

    low, high = gripper.robot.limits[gripper.kinematics.joints].T
    start = _POINTING_DOWN if pose[2, 2] > 0.7 else _POINTING_OUT
    return np.asarray(least_squares(missed, start, bounds=(low + 0.05, high - 0.05)).x)
