"""Twins with chosen values, and motions to run them on."""

import numpy as np

from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin

SERVO = {
    "servo": {"gain": 15.0},
    "damping": {"coefficient": 0.8},
    "armature": {"inertia": 0.02},
    "delay": {"time": 0.0234},
}
STICKY = {**SERVO, "dry_friction": {"threshold": 0.12}}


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


def waves(robot, seconds=4.0, rate_hz=50.0, seed=0, reach=0.25):
    """Return an episode of smooth commands about mid-range, whose states merely copy them."""
    rng = np.random.default_rng(seed)
    limits = np.where(np.isfinite(robot.limits), robot.limits, [-2, 2])
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    shape = (3, 1, len(limits))
    phases = rng.uniform(0.5, 5, shape) * time_s[:, None] + rng.uniform(0, 6, shape)
    command = limits.mean(axis=1) + reach * np.diff(limits)[:, 0] * np.sin(phases).mean(axis=0)
    return Episode(f"waves_{seed}", time_s, command.copy(), time_s, command)
