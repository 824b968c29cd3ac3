"""A stand-in for a real SO-101: MuJoCo's rigid bodies under simulated servo firmware.

It shares no code with the twin's mechanisms, and differs from them on purpose: it steps faster,
its servos act on their quantised encoders, and its friction follows other laws.
"""

import math
from dataclasses import dataclass, field, replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin

RATE_HZ = 50.0

_STEP_S = 0.002
TICK_RAD = math.tau / 4096
_CENTRE = np.array([0.0, -0.3, 0.3, 0.4, 0.0, 0.7])
_REACH = np.array([0.9, 0.7, 0.7, 0.8, 1.2, 0.6])


def _each(value: float) -> Floats:
    return field(default_factory=lambda: np.full(6, value))


@dataclass(frozen=True)
class Faults:
    """How the arm differs from its maker's model. Arrays have one SI value a joint."""

    gain: Floats
    back_emf: Floats
    rotor_inertia: Floats
    latency_s: Floats
    coulomb: Floats
    gear_loss: Floats = _each(0.0)  # friction as a share of the motor's torque
    breakaway: Floats = _each(0.0)  # extra friction at rest, as a share
    top_speed: Floats = _each(math.inf)
    top_torque: Floats = _each(math.inf)
    smoothing_s: Floats = _each(0.0)
    integral_gain: Floats = _each(0.0)
    bias: Floats = _each(0.0)
    creep: Floats = _each(0.0)  # of the bias, per second
    play: Floats = _each(0.0)  # between the gears and the logged position
    lowest: Floats = _each(-math.inf)
    highest: Floats = _each(math.inf)
    density: Floats = _each(1.0)  # of each joint's link, against the model's
    payload_kg: float = 0.0
    table_m: float | None = None  # which only the fingertip touches

    @classmethod
    def plain(cls, seed: int) -> "Faults":
        """Draw an arm with ordinary servos: a delay and dry friction, and nothing else."""
        rng = np.random.default_rng([seed, 0])
        ranges = [(11, 22), (0.6, 1.1), (0.012, 0.03), (0.012, 0.035), (0.06, 0.16)]
        gain, back_emf, inertia, latency_s, coulomb = (rng.uniform(*ends, 6) for ends in ranges)
        return cls(gain, back_emf, inertia, np.round(latency_s / _STEP_S) * _STEP_S, coulomb)

    @classmethod
    def draw(cls, seed: int) -> "Faults":
        """Draw an arm much like the real ones."""
        rng = np.random.default_rng([seed, 2])
        return replace(
            cls.plain(seed),
            gear_loss=rng.uniform(0.1, 0.25, 6),
            breakaway=rng.uniform(0.05, 0.25, 6),
            top_speed=rng.uniform(2.2, 3.2, 6),
        )


class StandInArm:
    """Takes commands and gives encoder readings, as the real arm does."""

    def __init__(self, seed: int, faults: Faults | None = None) -> None:
        self.faults = faults or Faults.draw(seed)
        self._model = _build(self.faults)

    def record(
        self, name: str, command: Floats, rate_hz: float = RATE_HZ, start: Floats | None = None
    ) -> Episode:
        """Send (frames, 6) commands, from rest at `start` or else at the first."""
        data, time_s = mujoco.MjData(self._model), np.arange(len(command)) / rate_hz
        frame_steps = np.round(time_s / _STEP_S).astype(int)
        sent = command[np.searchsorted(frame_steps, np.arange(frame_steps[-1] + 1), "right") - 1]
        pose = command[0] if start is None else start
        firmware = Firmware(self.faults, self._model, data, pose, command[0])
        return Episode(name, time_s, firmware.run(sent)[frame_steps], time_s, command)


class Firmware:
    """The servos of one run. The model's first six joints are the arm's, after `install`."""

    def __init__(
        self,
        faults: Faults,
        model: mujoco.MjModel,
        data: mujoco.MjData,
        pose: Floats,
        first: Floats,
    ) -> None:
        self._faults, self._model, self._data, self._steps = faults, model, data, 0
        data.qpos[:6] = self._shown = np.clip(pose, faults.lowest, faults.highest)
        self._late = np.round(faults.latency_s / _STEP_S).astype(int)
        self._past = np.tile(first, (self._late.max(), 1))
        self._slewed, self._smoothed, self._wound = first.tolist(), first.tolist(), np.zeros(6)
        self._due_s = 0.0
        self.push = np.zeros(6)  # torques from outside

    def hold(self, command: Floats, period_s: float) -> Floats:
        """Send one command, and return the readings when the next is due."""
        self._due_s += period_s
        self.run(np.tile(command, (round(self._due_s / _STEP_S) - self._steps, 1)))
        return _ticks(self._read())

    def run(self, sent: Floats) -> Floats:
        """Take a step for each row of commands, and return the readings before each."""
        model, data, faults, goals = self._model, self._data, self._faults, self._goals(sent)
        position, speed, readings = data.qpos[:6], data.qvel[:6], np.empty_like(goals)
        friction, applied = model.dof_frictionloss[:6], data.qfrc_applied[:6]
        for step, goal in enumerate(goals):
            readings[step] = self._read()
            error = goal - np.rint(position / TICK_RAD) * TICK_RAD
            self._wound += faults.integral_gain * _STEP_S * error
            torque = np.minimum(
                np.maximum(faults.gain * error + self._wound, -faults.top_torque), faults.top_torque
            )
            sliding = faults.coulomb + faults.gear_loss * np.abs(torque)
            friction[:] = sliding * (1 + faults.breakaway * np.exp(np.abs(speed) / -0.08))
            applied[:] = torque + self.push
            mujoco.mj_step(model, data)
        self._steps += len(goals)
        return _ticks(readings)

    def _read(self) -> Floats:
        position, slack = self._data.qpos[:6], self._faults.play / 2
        self._shown = np.minimum(np.maximum(self._shown, position - slack), position + slack)
        return np.asarray(self._shown)

    def _goals(self, sent: Floats) -> Floats:
        """Return what the firmware aims for at each step: late, slewed and smoothed."""
        faults, steps, known = (
            self._faults,
            np.arange(len(sent))[:, None],
            np.vstack([self._past, sent]),
        )
        goals = np.take_along_axis(known, steps + len(self._past) - self._late, axis=0)
        self._past = known[len(sent) :]
        for joint in np.flatnonzero(np.isfinite(faults.top_speed) | (faults.smoothing_s > 0)):
            reach = faults.top_speed[joint] * _STEP_S
            keep = math.exp(-_STEP_S / max(faults.smoothing_s[joint], 1e-9))
            slewed, smoothed = self._slewed[joint], self._smoothed[joint]
            for step, wanted in enumerate(goals[:, joint].tolist()):
                slewed = min(max(wanted, slewed - reach), slewed + reach)
                goals[step, joint] = smoothed = keep * smoothed + (1 - keep) * slewed
            self._slewed[joint], self._smoothed[joint] = slewed, smoothed
        return np.asarray(goals + faults.bias + faults.creep * (self._steps + steps) * _STEP_S)


def _ticks(position: Floats) -> Floats:
    return np.asarray(np.rint(position / TICK_RAD) * TICK_RAD)


def _build(faults: Faults) -> mujoco.MjModel:
    spec = builtin("so101").spec()
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0
    tool = spec.site("gripperframe")
    tip = tool.parent.add_body(pos=tool.pos)
    tip.add_geom(
        type=mujoco.mjtGeom.mjGEOM_SPHERE,
        size=[1e-3, 0, 0],
        mass=faults.payload_kg,
        friction=[0.3, 0, 0],
    )
    if faults.table_m is not None:
        plane = mujoco.mjtGeom.mjGEOM_PLANE
        spec.worldbody.add_geom(
            type=plane, size=[0, 0, 1], pos=[0, 0, faults.table_m - 1e-3], friction=[0.3, 0, 0]
        )
    return install(faults, spec.compile())


def install(faults: Faults, model: mujoco.MjModel) -> mujoco.MjModel:
    """Turn the SO-101 that a model begins with into the stand-in, and return the model."""
    model.opt.timestep, links = _STEP_S, model.jnt_bodyid[:6]
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    model.dof_damping[:6], model.dof_armature[:6] = faults.back_emf, faults.rotor_inertia
    model.body_mass[links] *= faults.density
    model.body_inertia[links] *= faults.density[:, None]
    model.jnt_range[:6, 0] = np.maximum(model.jnt_range[:6, 0], faults.lowest)
    model.jnt_range[:6, 1] = np.minimum(model.jnt_range[:6, 1], faults.highest)
    for solimp, solref in (
        (model.dof_solimp, model.dof_solref),
        (model.jnt_solimp, model.jnt_solref),
    ):
        solimp[:6, :2], solref[:6, 0] = 0.9999, 2 * _STEP_S
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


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
