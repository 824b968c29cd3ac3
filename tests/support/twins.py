"""Twins with chosen values, and motions to run them on."""

from dataclasses import replace

import numpy as np

from truetwin.core.inference.parameter import Parameter
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.twin.bands import SIGNS
from truetwin.twin.effect import Effect
from truetwin.twin.envelope import Envelope
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin
from truetwin.twin.uncertainty import Uncertainty

SERVO = {
    "servo": {"gain": 15.0},
    "damping": {"coefficient": 0.8},
    "armature": {"inertia": 0.02},
    "delay": {"time": 0.0234},
}
STICKY = {**SERVO, "dry_friction": {"threshold": 0.12}}

# Poses of an SO-101. A real one rests in the first, 15 mm inside itself and 20 inside the table.
FOLDED = np.array([-0.126, -1.741, 1.669, 1.336, -0.056, -0.164])
UPRIGHT = np.array([0.0, -0.3, 0.3, 0.4, 0.0, 0.7])
INTO_THE_SHOULDER = np.array([0.0, -0.9, 1.55, 1.65, 0.0, 0.0])
INTO_THE_TABLE = np.array([0.0, 0.9, 0.0, 0.5, 0.0, 0.7])


def make_twin(robot=None, every_joint=STICKY, whole_arm=None, **by_joint):
    """Return a twin with the same mechanisms at each joint, plus those named for single joints."""
    robot = robot or builtin("so101")
    places = {name: {**every_joint, **by_joint.get(name, {})} for name in robot.joint_names}
    effects = [
        Effect(library()[name], joint, values)
        for joint, mechanisms in {**places, None: whole_arm or {}}.items()
        for name, values in mechanisms.items()
    ]
    return Twin(robot, tuple(effects), robot.limits)


def unsure(twin, miss=0.004):
    """Return the twin as if a fit had left one gain in doubt by 5%, and missed by this much."""
    priors = {f"{twin.joint_names[1]}.servo.gain": Parameter("N m/rad", 0.02, 2000.0, 5.0)}
    joints = len(twin.joint_names)
    spread = np.array([[0.05**2]]), np.zeros(1), np.zeros((joints, len(SIGNS)))
    return replace(twin, uncertainty=Uncertainty(priors, *spread, np.full(joints, miss)))


def waves(robot, seconds=4.0, rate_hz=50.0, seed=0, reach=0.25):
    """Return an episode of smooth commands about mid-range, whose states merely copy them."""
    rng = np.random.default_rng(seed)
    limits = np.where(np.isfinite(robot.limits), robot.limits, [-2, 2])
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    shape = (3, 1, len(limits))
    phases = rng.uniform(0.5, 5, shape) * time_s[:, None] + rng.uniform(0, 6, shape)
    command = limits.mean(axis=1) + reach * np.diff(limits)[:, 0] * np.sin(phases).mean(axis=0)
    return Episode(f"waves_{seed}", time_s, command.copy(), time_s, command)


def having_seen(twin, *poses):
    """Return the twin as if its logs had been the real arm, standing in each of these poses."""
    time_s, stills = np.arange(6) / 30, [np.tile(np.array(own, float), (6, 1)) for own in poses]
    episodes = [Episode("seen", time_s, still, time_s, still) for still in stills]
    return replace(twin, envelope=Envelope.of(twin.geometry, episodes, twin.travel))


def eased(start, goal, seconds=2.0, rate_hz=50):
    """Return times, and a smooth move between two poses."""
    time_s = np.arange(round(seconds * rate_hz) + 1) / rate_hz
    share = (1 - np.cos(np.pi * time_s / seconds))[:, None] / 2
    return time_s, np.asarray(start) + share * np.subtract(goal, start)


def write_motion(file, time_s, rows, names=SO101_JOINTS, unit=" (rad)"):
    """Write a path or commands as a person would."""
    header = ",".join(["time_s", *(name + unit for name in names)])
    np.savetxt(file, np.column_stack([time_s, rows]), delimiter=",", header=header, comments="")
    return file
