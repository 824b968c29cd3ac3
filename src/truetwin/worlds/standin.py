"""A stand-in for a real SO-101: MuJoCo's rigid bodies under simulated servo firmware.

It shares no code with the twin's mechanisms, and differs from them on purpose: it steps faster,
its servos act on their quantised encoders, and its friction follows other laws.
"""

import copy
import math
from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin

RATE_HZ = 50.0

_STEP_S = 0.002
_STEPS_PER_FRAME = round(1 / RATE_HZ / _STEP_S)
_TICK_RAD = math.tau / 4096
_CENTRE = np.array([0.0, -0.3, 0.3, 0.4, 0.0, 0.7])
_REACH = np.array([0.9, 0.7, 0.7, 0.8, 1.2, 0.6])


@dataclass(frozen=True)
class Faults:
    """How the arm differs from its maker's model. Each is one SI value a joint."""

    gain: Floats
    back_emf: Floats
    rotor_inertia: Floats
    latency_s: Floats
    top_speed: Floats
    coulomb: Floats
    gear_loss: Floats  # friction as a share of the motor's torque
    breakaway: Floats  # extra friction at rest, as a share

    @classmethod
    def draw(cls, seed: int) -> "Faults":
        """Draw an arm much like the real ones."""
        rng = np.random.default_rng([seed, 0])
        ranges = [(11, 22), (0.6, 1.1), (0.012, 0.03), (0.012, 0.035)]
        ranges += [(2.2, 3.2), (0.06, 0.16), (0.1, 0.25), (0.05, 0.25)]
        return cls(*(rng.uniform(low, high, 6) for low, high in ranges))


class StandInArm:
    """Takes commands and gives encoder readings, as the real arm does."""

    def __init__(self, seed: int, faults: Faults | None = None) -> None:
        self.faults = faults or Faults.draw(seed)
        self._model = model = copy.copy(builtin("so101").model)
        model.opt.timestep = _STEP_S
        flags = mujoco.mjtDisableBit
        model.opt.disableflags |= flags.mjDSBL_CONTACT | flags.mjDSBL_ACTUATION
        model.dof_damping, model.dof_armature = self.faults.back_emf, self.faults.rotor_inertia
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * _STEP_S
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def record(self, name: str, command: Floats) -> Episode:
        """Send (frames, 6) commands at `RATE_HZ`, starting at rest at the first."""
        model, faults, data = self._model, self.faults, mujoco.MjData(self._model)
        data.qpos = goal = command[0]
        steps = np.arange(len(command) * _STEPS_PER_FRAME)[:, None]
        arrived = np.maximum(steps - np.round(faults.latency_s / _STEP_S), 0) // _STEPS_PER_FRAME
        received = np.take_along_axis(command, arrived.astype(int), axis=0)
        reach = faults.top_speed * _STEP_S
        readings = np.empty_like(received)
        for step, wanted in enumerate(received):
            readings[step] = np.round(data.qpos / _TICK_RAD) * _TICK_RAD
            goal = np.minimum(np.maximum(wanted, goal - reach), goal + reach)
            data.qfrc_applied = torque = faults.gain * (goal - readings[step])
            at_rest = np.exp(-np.abs(data.qvel) / 0.08)
            sliding = faults.coulomb + faults.gear_loss * np.abs(torque)
            model.dof_frictionloss = sliding * (1 + faults.breakaway * at_rest)
            mujoco.mj_step(model, data)
        time_s = np.arange(len(command)) / RATE_HZ
        return Episode(name, time_s, readings[::_STEPS_PER_FRAME], time_s, command)


def varied_motions(seed: int, count: int, seconds: float = 12.0) -> list[Floats]:
    """Return commands, each (frames, 6): moves between random poses, some slow and some abrupt."""
    rng = np.random.default_rng([seed, 1])
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    motions: list[Floats] = []
    for _ in range(count):
        command = np.empty((len(time_s), 6))
        for joint in range(6):
            begins = 0.3 + np.cumsum(np.append(0, rng.uniform(0.8, 2.6, math.ceil(seconds))))
            poses = _CENTRE[joint] + _REACH[joint] * rng.uniform(-1, 1, len(begins))
            lasts = np.diff(begins) * rng.uniform(0.15, 1.0, len(begins) - 1)
            done = np.clip((time_s[:, None] - begins[:-1]) / lasts, 0, 1)
            command[:, joint] = poses[0] + (done**2 * (3 - 2 * done)) @ np.diff(poses)
        motions.append(command)
    return motions
