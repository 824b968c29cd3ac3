"""What a tracker leaves open: how things were moving at first, and just when a switch flipped.

These are fitted beside a model's unknowns. They change a replay nearly in a straight line, so the
errors that they could make are discounted once, and no fit needs to carry them.
"""

from collections.abc import Callable, Iterator, Mapping

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.explore.lab.scene import ANGLES, POSITION
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.stillness import PLAUSIBLE, estimate_first, start_state

_FIRST_FRAMES, _RESTING_FRAMES = 7, 6  # for a first speed; and of stillness that shows rest
_ANYWHERE = 12**-0.5  # the spread of a moment within a frame
_LOOSELY = 3.0  # widens what the first frames say, since the fit counts them again
_MOST_FLIPS = 24


class Circumstances:
    """`shifts` are in standard deviations from a first guess."""

    def __init__(self, trace: Trace) -> None:
        self._trace, scene, observed = trace, trace.scene, trace.observed
        still = estimate_first(scene, observed)
        self._rest = start_state(scene, still, None)
        at_rest = scene.observe(self._rest[None])[0]
        self._open: dict[tuple[str, int], tuple[float, float]] = {}  # a guess, and its spread
        for k, column in enumerate(scene.columns):
            frames = np.flatnonzero(np.isfinite(observed[:, k]))[:_FIRST_FRAMES]
            if not scene.noise[k] or len(frames) < _FIRST_FRAMES:
                continue
            gaps = scene.difference(observed, at_rest)[:, k]
            if np.nanmax(np.abs(gaps)) < (PLAUSIBLE + 1) * scene.noise[k]:
                continue  # It never changes, so its mean says all.
            series = np.unwrap(observed[frames, k]) if scene.is_angle[k] else observed[frames, k]
            solver = np.linalg.pinv(np.vander(trace.times_s[frames], 3, increasing=True))
            guesses, spreads = solver @ series, scene.noise[k] * np.linalg.norm(solver, axis=1)
            rests = still.frames[k] >= _RESTING_FRAMES
            self._open["place", k] = at_rest[k] if rests else guesses[0], scene.noise[k]
            if not rests and column not in scene.slots:
                self._open["speed", k] = guesses[1], _LOOSELY * spreads[1]
        inputs = np.array([observed[:, scene.index(own)] for own in scene.inputs], ndmin=2)
        flips = np.flatnonzero(np.diff(inputs).any(axis=0)).tolist()
        for frame in flips if len(flips) <= _MOST_FLIPS else ():
            self._open["flip", frame] = 0.5, _ANYWHERE
        self.shifts, self._slopes = np.zeros(len(self._open)), np.zeros((0, 0))

    def start(self, physics: type[Simulator], values: Mapping[str, float]) -> Simulator:
        """Return a simulator at the first frame. A ball that moves on the level is rolling."""
        scene = self._trace.scene
        places, speeds = (
            {scene.columns[k]: value for k, value in self._values(own).items()}
            for own in ("place", "speed")
        )
        sim = physics(scene, values, state := scene.state(places, self._rest))
        qvel, first = sim.engine.data.qvel, scene.observe(state[None])[0]
        for column, (_, dof) in scene.joints.items():
            qvel[dof] = speeds.get(column, 0.0)
        for name, (_, dof) in scene.free.items():
            qvel[dof : dof + 3] = [speeds.get(f"{name}.{axis}", 0.0) for axis in POSITION]
            if scene.things[name].oriented:
                angles = first[[scene.index(f"{name}.{own}") for own in ANGLES]]
                rates = np.array([speeds.get(f"{name}.{own}", 0.0) for own in ANGLES])
                now, soon = Rotation.from_euler("xyz", [angles, angles + 1e-4 * rates])
                qvel[dof + 3 : dof + 6] = (now.inv() * soon).as_rotvec() / 1e-4
            elif len(geoms := np.flatnonzero(scene.model.geom_bodyid == scene.bodies[name])) == 1:
                radius_m = scene.model.geom_size[geoms[0], 0]
                is_ball = scene.model.geom_type[geoms[0]] == mujoco.mjtGeom.mjGEOM_SPHERE.value
                if is_ball and abs(qvel[dof + 2]) < 0.1 * np.hypot(*qvel[dof : dof + 2]):
                    qvel[dof + 3 : dof + 6] = np.cross((0, 0, 1), qvel[dof : dof + 3]) / radius_m
        sim.engine.put(state[: scene.model.nq], qvel)
        sim.mechanisms()  # What is under way already has its forces in the first step too.
        return sim

    def steps(self) -> Iterator[list[list[float]]]:
        """Yield the actions from each frame to the next. An input changes somewhere between."""
        trace, scene, flips = self._trace, self._trace.scene, self._values("flip")
        counts = np.diff(np.rint(trace.times_s / scene.period_s)).astype(int).tolist()
        sent = len(scene.commands) - len(scene.inputs)
        inputs = [float(trace.observations[0][scene.index(own)]) for own in scene.inputs]
        for frame, (action, count) in enumerate(zip(trace.actions, counts, strict=True)):
            # An input is seen at the end of the step that sets it.
            early = min(max(round(flips.get(frame, 0.5) * count) - 1, 0), max(count - 1, 0))
            yield [[*action[:sent], *inputs]] * early + [action] * (count - early)
            inputs = action[sent:]

    def settle(self, errors: Callable[[], Floats]) -> None:
        """Take one Newton step. `errors` replays the recording, and is in units of the noise."""
        here, start, slopes = errors().ravel(), self.shifts, []
        for (what, _), axis in zip(self._open, np.eye(len(start)), strict=True):
            step = (1.0 if what == "flip" else 0.3) * (-1 if start @ axis > 0 else 1)
            self.shifts = start + step * axis
            slopes.append((errors().ravel() - here) / step)
        self._slopes = np.reshape(slopes, (len(start), len(here)))
        precision = self._slopes @ self._slopes.T + np.eye(len(start))
        self.shifts = (start - np.linalg.solve(precision, self._slopes @ here + start)).clip(-3, 3)

    def discounted(self, errors: Floats) -> Floats:
        """Return errors without what other circumstances would remove, as far as those may be."""
        if not self._slopes.size:
            return errors
        flat = errors.ravel() - self.shifts @ self._slopes  # as from the first guess
        _, sizes, shapes = np.linalg.svd(self._slopes, full_matrices=False)
        removed = (1 - (1 + sizes**2) ** -0.5) * (shapes @ flat)
        return np.asarray((flat - removed @ shapes).reshape(errors.shape))

    def _values(self, wanted: str) -> dict[int, float]:
        pairs = zip(self._open.items(), self.shifts.tolist(), strict=True)
        return {k: own[0] + own[1] * shift for ((what, k), own), shift in pairs if what == wanted}
