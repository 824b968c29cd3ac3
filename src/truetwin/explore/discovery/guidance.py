"""Lead a model along what was observed, and note the efforts that this takes.

Those are what its laws lack. MuJoCo accounts meanwhile for contacts, friction and actuators, and
its states make footage that has no noise. A column is led only once it has strayed.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.interpolate import splev, splrep

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.footage import Footage, axes_of
from truetwin.explore.lab.arm import READINGS
from truetwin.explore.lab.scene import ANGLES
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer

LEAST_NOISE = 1e-4

_WINDOWS, _STRAYS, _START_FRAMES, _EARLIER = (1, 5, 20), 4.8, 12, 24  # frames, but for the second
_A_FRAME, _A_SUBSTEP = 3.0, 0.2  # the most radians that the leash's own swing may take in each
_SUMMING, _STOPPED = 0.25, 1e-6  # of that rate; and a speed squared
_ASKEW = 0.02  # rad


@dataclass(frozen=True, eq=False)
class Guided:
    """Arrays are (frames, nv), for the step that follows each frame."""

    footage: Footage
    observed: Floats
    leash: Floats
    load: Floats  # all efforts but those of the leash, of contacts and of dry friction
    inertia: Floats
    carried: Bools  # by the hand, or by a weld to something heavier
    strays: frozenset[str]  # the things that had to be led


def first_strays(trace: Trace, predicted: Floats) -> Floats:
    """Return the frame at which each column plainly leaves a prediction, or infinity."""
    scene, found = trace.scene, np.full(predicted.shape[1], np.inf)
    gaps = scene.difference(trace.observed, np.nan_to_num(predicted, nan=1e3))
    sums = np.cumsum(np.nan_to_num(gaps) / np.maximum(scene.noise, LEAST_NOISE), axis=0)
    sums = np.vstack([0 * sums[:1], sums])
    for window in (own for own in _WINDOWS if own < len(sums)):
        limit = _STRAYS * math.sqrt(1 / window + 1 / _START_FRAMES)
        wrong = np.abs(sums[window:] - sums[:-window]) / window > limit
        found = np.minimum(
            found, np.where(wrong.any(axis=0), wrong.argmax(axis=0) + window - 1, np.inf)
        )
    return found


def guided(
    start: Callable[[], Simulator], trace: Trace, predicted: Floats, replayer: Replayer
) -> Guided:
    """Take a simulator through a recording. `predicted` is that replay without a leash."""
    scene, strays = trace.scene, first_strays(trace, predicted)
    run = _guided(start(), trace, predicted, replayer, strays - _EARLIER)
    # What rides on another when it first strays only goes along, and is led once it is free.
    for name in {own for pair in run.footage.welded for own in pair} & run.strays:
        columns, dof = scene.columns_of(name), axes_of(scene, name)[0][1]
        if run.carried[first := int(strays[columns].min()), dof]:
            free = np.flatnonzero(~run.carried[first:, dof])
            strays[columns] = first + _EARLIER + (free[0] if len(free) else np.inf)
    again = (strays != first_strays(trace, predicted)).any()
    return _guided(start(), trace, predicted, replayer, strays - _EARLIER) if again else run


def _guided(
    sim: Simulator, trace: Trace, predicted: Floats, replayer: Replayer, begins: Floats
) -> Guided:
    scene, model, data = trace.scene, sim.engine.model, sim.engine.data
    strayed = [own for own, frame in zip(scene.columns, begins, strict=True) if frame < np.inf]
    features = {
        own: _feature(trace, scene.index(own), predicted, begins)
        for own in strayed
        if own in scene.slots and own not in (*READINGS, *scene.inputs)
    }
    leash, sim.engine.memo = _Leash(sim, trace, begins), None
    frames, welded = [], set[frozenset[str]]()
    mujoco.mj_forward(model, data)
    for frame, state in enumerate(replayer.follow(sim, trace)):
        for column, series in (own for own in features.items() if np.isfinite(own[1][frame])):
            name, _, word = column.rpartition(".")
            sim[name][word] = state[model.nq + scene.slots[column]] = series[frame]
        forces = data.qfrc_smooth + np.array([data.qfrc_bias, -leash.last])
        dynamics, riders = np.vstack([forces, model.dof_M0]), leash.riders()
        for rider, carrier in riders.items():
            welded.add(frozenset((rider, carrier)))
            if rider in scene.free and carrier in scene.free:
                mine, its = scene.free[rider][1], scene.free[carrier][1]
                dynamics[:, its : its + 3] += dynamics[:, mine : mine + 3]
        commands = [sim.command(own) for own in scene.commands]
        before = np.vstack([dynamics, leash.mean()])
        frames.append((state, data.qvel.copy(), commands, before, leash.go_on(frame, riders)))
    states, qvel, actions, steps, carried = map(np.nan_to_num, zip(*frames, strict=True))
    states[~states.any(axis=1)] = scene.state({})  # It diverged.
    felt, load, inertia, efforts = np.concatenate([steps[1:], steps[-1:]]).swapaxes(0, 1)
    values = scene.observe(states)
    footage = Footage(scene, values, trace.times_s, qvel, actions, felt / inertia, (*welded,))
    strays = frozenset(own.rpartition(".")[0] for own in strayed if own not in scene.slots)
    return Guided(footage, trace.observed, efforts, load, inertia, carried, strays)


class _Axis(NamedTuple):
    """One that is led, from a frame on. Its path has a place and a speed for each substep."""

    begins: float
    dof: int
    address: int  # in qpos: of its number, or of the quaternion that has its yaw
    column: int
    is_yaw: bool
    places: list[float]
    speeds: list[float]


class _Leash:
    """A stiff spring and damper from each axis to its smoothed path."""

    def __init__(self, sim: Simulator, trace: Trace, begins: Floats) -> None:
        self._sim, scene, model = sim, sim.scene, sim.scene.model
        self._dofs = {name: axes_of(scene, name) for name in scene.things}
        self._step_s, self._axes = model.opt.timestep, list[_Axis]()
        count = round(trace.times_s[-1] / self._step_s) + 2 * scene.substeps
        for name, axes in self._dofs.items():
            for k, dof in (own for own in axes if begins[own[0]] < np.inf):
                is_yaw = name in scene.free and dof == scene.free[name][1] + 5
                if is_yaw and begins[k - 2 : k].min() < np.inf:
                    continue  # It has tipped, so its yaw is no longer one dof.
                joint = model.dof_jntid[dof]
                place = model.jnt_qposadr[joint] + min(dof - model.jnt_dofadr[joint], 3)
                path = _smoothed(trace, k, self._step_s * np.arange(count)).tolist()
                self._axes.append(_Axis(begins[k], dof, int(place), k, is_yaw, *path))
        self._upright = {
            scene.free[name]: _up(sim.engine.data.qpos, scene.free[name][0])
            for name in scene.free
            if scene.things[name].oriented and _stays_upright(trace, name)
        }
        frame_s = trace.times_s[-1] / max(len(trace.actions), 1) or scene.period_s
        self._rate = min(_A_FRAME / frame_s, _A_SUBSTEP / self._step_s)
        self._active, self._count = list[_Axis](), 0
        self.last, self._sum, self._held, self._torques = np.zeros((4, model.nv))
        self._lifts = {dof + 2 for _, dof in scene.free.values()}

    def riders(self) -> dict[str, str]:
        """Return the heavier or fixed thing that each welded one goes along with."""
        sim, masses = self._sim, self._sim.engine.model.body_subtreemass
        pairs = itertools.combinations(sim.things() if sim.engine.has_welds else (), 2)
        welded = (
            sorted(pair, key=lambda own: masses[own.id] if self._dofs[own.name] else math.inf)
            for pair in pairs
            if pair[0].is_welded_to(pair[1])
        )
        return {rider.name: carrier.name for rider, carrier in welded}

    def go_on(self, frame: int, riders: Mapping[str, str]) -> Bools:
        """Choose the axes to lead in the next step. Return the dofs that are carried."""
        engine, carried = self._sim.engine, np.zeros(len(self.last), bool)
        for name, axes in self._dofs.items():
            if axes and (name in riders or self._sim[name].held):
                carried[[dof for _, dof in axes]] = True
        free, self._riding = self._sim.scene.free, dict[int, list[int]]()
        for (rider, carrier), k in itertools.product(riders.items(), range(3)):
            if rider in free and carrier in free:
                self._riding.setdefault(free[carrier][1] + k, []).append(free[rider][1] + k)
        self._active = [own for own in self._axes if frame >= own.begins and not carried[own.dof]]
        engine.before_substep = self._pull if self._active else None
        engine.driven |= bool(self._active)
        return carried

    def mean(self) -> Floats:
        """Return the mean effort since the last call."""
        mean: Floats = self._sum / max(self._count, 1)
        (self.last, self._sum), self._count = np.zeros((2, len(mean))), 0
        return mean

    def _pull(self) -> None:
        scene, data, rate = self._sim.scene, self._sim.engine.data, self._rate
        if self._count % scene.substeps == 0:
            self.last[:] = self._torques[:] = 0  # The engine has cleared them.
        now, summing, self._count = (
            round(data.time / self._step_s),
            _SUMMING * rate,
            self._count + 1,
        )
        for _, dof, k, column, is_yaw, places, speeds in self._active:
            qpos, speed, inertia = data.qpos, data.qvel[dof], self._sim.engine.model.dof_M0[dof]
            gap = places[now] - (2 * math.atan2(qpos[k + 3], qpos[k]) if is_yaw else qpos[k])
            gap = math.remainder(gap, math.tau) if scene.is_angle[column] else gap
            spring, meets = inertia * rate * rate * gap, data.qfrc_constraint[dof]
            if dof in self._riding:  # The forces of a weld cancel.
                meets = round(meets + data.qfrc_constraint[self._riding[dof]].sum(), 9)
            # A spring alone would lag under a load. But against a stop, a sum would never end.
            stopped = meets and (dof in self._lifts or speed * speeds[now] < _STOPPED)
            self._held[dof] += summing * self._step_s * (-self._held[dof] if stopped else spring)
            effort = self._held[dof] + spring + 2 * inertia * rate * (speeds[now] - speed)
            if meets and abs(gap) < scene.noise[column] and speed * speed < _STOPPED:
                effort = self._held[dof] = 0.0  # What stands still is not dragged after noise.
            data.qfrc_applied[dof] += effort - self.last[dof]
            self.last[dof] = effort
            self._sum[dof] += effort
        # Led by its centre, a thing that was seen to stay upright might topple.
        led = {own.dof for own in self._active}
        for (address, dof), up in self._upright.items():
            if dof + 2 in led:
                turning, now_up = slice(dof + 3, dof + 6), _up(data.qpos, address)
                speeds = data.qvel[turning] - now_up * (data.qvel[turning] @ now_up)
                pull = rate * rate * np.cross(up, now_up) - 2 * rate * speeds
                torque = self._sim.engine.model.dof_M0[turning] * pull
                data.qfrc_applied[turning] += torque - self._torques[turning]
                self._torques[turning] = torque


def _up(qpos: Floats, address: int) -> Floats:
    """Return the world's z axis in a free body's frame."""
    w, x, y, z = qpos[address + 3 : address + 7]
    return np.array([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])


def _stays_upright(trace: Trace, name: str) -> bool:
    columns = [trace.scene.index(f"{name}.{own}") for own in ANGLES[:2]]
    return bool(
        (np.nanstd(trace.observed[:, columns], 0) < _ASKEW + trace.scene.noise[columns]).all()
    )


def _feature(trace: Trace, column: int, predicted: Floats, begins: Floats) -> Floats:
    """Return a feature that has strayed, as free of noise as it can be."""
    if not trace.scene.noise[column]:
        return trace.observed[:, column]
    smooth = _smoothed(trace, column, trace.times_s)[0]
    return np.where(np.arange(len(smooth)) < begins[column], predicted[:, column], smooth)


def _smoothed(trace: Trace, column: int, times_s: Floats) -> Floats:
    """Return a column and its rate, from the simplest spline that leaves no more than noise."""
    seen = np.isfinite(series := trace.observed[:, column])
    series = np.unwrap(series[seen]) if trace.scene.is_angle[column] else series[seen]
    if len(series) < 3:
        return np.outer([series.mean(), 0], np.ones(len(times_s)))
    slack = max(trace.scene.noise[column], LEAST_NOISE) ** 2 * (len(series) + len(series) ** 0.5)
    seen_s = trace.times_s[seen]
    spline = splrep(seen_s, series, k=2, s=slack, full_output=True)[0]
    # A switch may change an acceleration at once, and a smooth curve would hide that.
    scene, after = trace.scene, np.array([0, 2, 5])
    switches = [scene.index(own) for own in scene.slots if own not in READINGS]
    exact = trace.observed[:, switches][:, scene.noise[switches] == 0]
    flips = 1 + np.flatnonzero((np.abs(np.diff(exact, axis=0)) > 0).any(axis=1))
    if 0 < len(after) * len(flips) < len(series) / 4:
        flips_s = trace.times_s[(flips[:, None] + after).clip(max=len(trace.times_s) - 1)]
        knots_s = np.union1d(spline[0], flips_s)
        knots_s = knots_s[(seen_s[1] < knots_s) & (knots_s < seen_s[-2])]
        knots_s = knots_s[np.diff(np.searchsorted(seen_s, knots_s), append=len(seen_s)) > 1]
        spline = (
            splrep(seen_s, series, k=2, t=knots_s, full_output=True)[0] if len(knots_s) else spline
        )
    return np.array([splev(times_s, spline, der=own) for own in (0, 1)])
