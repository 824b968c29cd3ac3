"""Lead a model along what was observed, and note the efforts that this takes.

Those are what its laws lack. MuJoCo accounts meanwhile for contacts, friction and actuators, and
its states make footage that has no noise. A column is led only once it has strayed.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.interpolate import splev, splrep

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.footage import Footage, axes_of
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer

LEAST_NOISE = 1e-4

_WINDOWS, _STRAYS, _START_FRAMES, _EARLIER = (1, 5, 20), 4.8, 12, 24  # frames, but for the second
_A_FRAME, _A_SUBSTEP = 3.0, 0.2  # the most radians that the leash's own swing may take in each
_SUMMING, _STOPPED, _SLACK = 0.25, 1e-6, 1.0  # of that rate; a speed squared; times the noise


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
    physics: type[Simulator],
    values: Mapping[str, float],
    trace: Trace,
    predicted: Floats,
    replayer: Replayer,
) -> Guided:
    """Replay a recording on the leash. `predicted` is the same replay without it."""
    scene, observed, sim = trace.scene, trace.observed, replayer.start(physics, values, trace, None)
    engine, begins = sim.engine, first_strays(trace, predicted) - _EARLIER
    model, data, leash = engine.model, engine.data, _Leash(sim, trace, begins)
    best = np.where(scene.noise > 0, predicted, observed)
    features = [scene.index(own) for own in scene.slots if begins[scene.index(own)] < np.inf]
    for k in (own for own in features if scene.noise[own]):
        late = slice(max(int(begins[k]), 0), None)
        best[late, k] = _smoothed(trace, k, trace.times_s[late])[0]
    engine.memo, frames, welded = None, [], set[frozenset[str]]()
    mujoco.mj_forward(model, data)
    for frame, state in enumerate(replayer.follow(sim, trace)):
        for k in features:
            name, _, word = scene.columns[k].rpartition(".")
            if name in scene.things and np.isfinite(best[frame, k]):
                sim[name][word] = state[model.nq + scene.slots[scene.columns[k]]] = best[frame, k]
        pairs = (
            [
                own
                for own in itertools.combinations(scene.things, 2)
                if engine.is_welded(*map(scene.bodies.get, own))
            ]
            if engine.has_welds
            else []
        )
        welded.update(map(frozenset, pairs))
        own = np.array(
            [data.qfrc_smooth + data.qfrc_bias, data.qfrc_smooth - leash.last, model.dof_M0]
        )
        for pair in (one for one in pairs if set(one) <= set(scene.free)):
            rider, carrier = (scene.free[name][1] for name in sorted(pair, key=leash.heft))
            own[:, carrier : carrier + 3] += own[:, rider : rider + 3]
        frames.append(
            [
                state,
                data.qvel.copy(),
                [sim.command(own) for own in scene.commands],
                own[0] / own[2],
                leash.mean(),
                *own[1:],
                leash.go_on(frame, pairs),
            ]
        )
    states, qvel, actions, *after, carried = (
        np.nan_to_num(own) for own in zip(*frames, strict=True)
    )
    felt, mean, load, inertia = (np.vstack([own[1:], own[-1:]]) for own in after)
    states[~states.any(axis=1)] = scene.state({})
    footage = Footage(
        scene, scene.observe(states), trace.times_s, qvel, actions, felt, frozenset(welded)
    )
    strays = frozenset(
        scene.columns[k].rpartition(".")[0]
        for k, own in enumerate(scene.columns)
        if begins[k] < np.inf and own not in scene.slots
    )
    return Guided(footage, observed, mean, load, inertia, carried, strays)


class _Leash:
    """A stiff spring and damper from each axis to its smoothed path."""

    def __init__(self, sim: Simulator, trace: Trace, begins: Floats) -> None:
        self._sim, scene, model = sim, sim.scene, sim.scene.model
        self._dofs = {
            name: axes_of(
                scene,
                name,
                tuple(c[len(name) + 1 :] for c in scene.joints if c.startswith(f"{name}.")),
            )
            for name in scene.things
        }
        step_s, self._axes = model.opt.timestep, []
        times_s = step_s * np.arange(round(trace.times_s[-1] / step_s) + 2 * scene.substeps)
        for name, axes in self._dofs.items():
            tips = [
                begins[k]
                for k in scene.columns_of(name)
                if scene.columns[k].endswith((".roll", ".pitch"))
            ]
            for k, dof in (own for own in axes if begins[own[0]] < np.inf):
                is_yaw = scene.columns[k] == f"{name}.yaw" and name in scene.free
                if not (is_yaw and min(tips) < np.inf):
                    joint = model.dof_jntid[dof]
                    place = model.jnt_qposadr[joint] + (
                        3 if is_yaw else dof - model.jnt_dofadr[joint]
                    )
                    path = (own.tolist() for own in _smoothed(trace, k, times_s))
                    self._axes.append(
                        (
                            begins[k],
                            dof,
                            int(place),
                            is_yaw,
                            scene.is_angle[k],
                            _SLACK * scene.noise[k],
                            *path,
                        )
                    )
        frame_s = trace.times_s[-1] / max(len(trace.actions), 1) or scene.period_s
        self._rate, self._step_s = min(_A_FRAME / frame_s, _A_SUBSTEP / step_s), step_s
        self._active, self._count = self._axes[:0], 0
        self.last, self._sum, self._held = np.zeros((3, model.nv))
        self._lifts = {dof + 2 for _, dof in scene.free.values()}

    def go_on(self, frame: int, welded: list[tuple[str, str]]) -> Bools:
        """Choose the axes to lead in the next step. Return the dofs that are carried."""
        sim, model = self._sim, self._sim.engine.model
        carried = np.zeros(model.nv, bool)
        riders = {min(own, key=self.heft) for own in welded}
        for name, axes in self._dofs.items():
            if axes and (name in riders or sim[name].held):
                carried[[dof for _, dof in axes]] = True
        self._active = [own for own in self._axes if frame >= own[0] and not carried[own[1]]]
        sim.engine.before_substep = self._pull if self._active else None
        sim.engine.driven |= bool(self._active)
        return carried

    def heft(self, name: str) -> float:
        """Return a thing's mass, which is infinite if it is fixed."""
        model = self._sim.engine.model
        return model.body_subtreemass[self._sim[name].id] if self._dofs[name] else math.inf

    def mean(self) -> Floats:
        """Return the mean effort since the last call."""
        mean, self._count = self._sum / max(self._count, 1), 0
        self.last, self._sum = np.zeros((2, len(mean)))
        return mean

    def _pull(self) -> None:
        data, inertia, rate = self._sim.engine.data, self._sim.engine.model.dof_M0, self._rate
        now, self._count = round(data.time / self._step_s), self._count + 1
        if self._count % self._sim.scene.substeps == 1 % self._sim.scene.substeps:
            self.last[:] = 0  # The engine has cleared it.
        for _, dof, place, is_yaw, is_angle, slack, places, speeds in self._active:
            qpos = data.qpos
            gap = places[now] - (
                2 * math.atan2(qpos[place + 3], qpos[place]) if is_yaw else qpos[place]
            )
            gap = math.remainder(gap, math.tau) if is_angle else gap
            speed, spring = data.qvel[dof], inertia[dof] * rate * rate * gap
            # A spring alone would lag under a load. A sum that is let run against a stop never ends.
            if data.qfrc_constraint[dof] and (dof in self._lifts or speed * speeds[now] < _STOPPED):
                self._held[dof] *= 1 - _SUMMING * rate * self._step_s
            else:
                self._held[dof] += _SUMMING * rate * self._step_s * spring
            effort = self._held[dof] + spring + 2 * inertia[dof] * rate * (speeds[now] - speed)
            if data.qfrc_constraint[dof] and abs(gap) < slack and speed * speed < _STOPPED:
                effort = self._held[dof] = 0.0  # What stands still is not dragged after noise.
            data.qfrc_applied[dof] += effort - self.last[dof]
            self.last[dof] = effort
            self._sum[dof] += effort


def _smoothed(trace: Trace, column: int, times_s: Floats) -> tuple[Floats, Floats]:
    """Return a column and its rate, from the simplest spline that leaves no more than noise."""
    seen = np.isfinite(series := trace.observed[:, column])
    series = np.unwrap(series[seen]) if trace.scene.is_angle[column] else series[seen]
    if len(series) < 3:
        return np.full(len(times_s), series.mean()), np.zeros(len(times_s))
    slack = max(trace.scene.noise[column], LEAST_NOISE) ** 2 * (len(series) + len(series) ** 0.5)
    spline = splrep(trace.times_s[seen], series, k=2, s=slack, full_output=True)[0]
    return splev(times_s, spline), splev(times_s, spline, der=1)
