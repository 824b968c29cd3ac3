"""SO-101s under an STS3215's firmware, in plain MuJoCo. No physics is shared with the twin."""

from dataclasses import dataclass

import mujoco
import numpy as np

from truetwin.logs.recording import Efforts, Episode
from truetwin.robots.builtin import builtin

STEP_S, RATE_HZ, TICK = 0.001, 50, 2 * np.pi / 4096
LATE_STEPS = 14


@dataclass(frozen=True)
class Servos:
    acceleration: float | None = 25400 * TICK
    gain: float = 12.0
    density: float = 1.0
    sag: float = 0.0  # the share of the voltage lost for each N m that the motors pull
    ripple: float = 0.0  # N m at the first joint, by its angle

    def record(self, name, command, efforts=False):
        model = builtin("so101").spec().compile()
        model.opt.timestep = STEP_S
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        model.body_mass *= self.density
        model.body_inertia *= self.density
        model.dof_damping, model.dof_armature, model.dof_frictionloss = 0.55, 0.002, 0.09
        model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * STEP_S
        data, steps = mujoco.MjData(model), round(1 / RATE_HZ / STEP_S)
        mujoco.mj_setConst(model, data)
        data.qpos, readings, torques = command[0], [], []
        for step, (target, rate) in enumerate(self._profile(np.repeat(command, steps, axis=0))):
            pull = self.gain * (target - data.qpos) + 0.022 * 12.0 * (rate - data.qvel)
            data.qfrc_applied = pull * (1 - self.sag * np.abs(pull).sum())
            data.qfrc_applied[0] += self.ripple * np.sin(7 * data.qpos[0])
            if not step % steps:
                readings.append(np.rint(data.qpos / TICK) * TICK)
                torques.append(data.qfrc_applied - 0.55 * data.qvel)
            mujoco.mj_step(model, data)
        time_s = np.arange(len(command)) / RATE_HZ
        measured = Efforts(time_s, np.array(torques)) if efforts else None
        return Episode(name, time_s, np.array(readings), time_s, command, efforts=measured)

    def _profile(self, goals):
        goals = np.vstack([np.tile(goals[0], (LATE_STEPS, 1)), goals[:-LATE_STEPS]])
        target, rate = goals[0].copy(), np.zeros(6)
        for goal in goals:
            if self.acceleration is None:
                rate, target = (goal - target) / STEP_S, goal
            else:
                gap, change = goal - target, self.acceleration * STEP_S
                wanted = np.minimum(np.sqrt(2 * self.acceleration * np.abs(gap)), abs(gap) / STEP_S)
                rate = rate + np.clip(np.sign(gap) * wanted - rate, -change, change)
                target = target + rate * STEP_S
            yield target, rate


def sways(seed, seconds=6.0, pace=1.0):
    """Return commands whose top speed is about `pace` rad/s."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(round(seconds * RATE_HZ))[:, None] / RATE_HZ
    rates = pace * rng.uniform(1.2, 3.0, (2, 1, 6))
    moves = 0.25 * np.sin(rates * time_s + rng.uniform(0, 6, (2, 1, 6))).sum(axis=0)
    start = np.array([0.0, -0.3, 0.3, 0.4, 0.0, 0.7]) + rng.uniform(-0.2, 0.2, 6)
    return start + moves * np.minimum(time_s, 1) ** 2
