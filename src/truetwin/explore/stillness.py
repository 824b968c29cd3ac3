"""Where things are, from noisy observations: average over the frames in which each stood still."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab.scene import POSITION, Scene
from truetwin.explore.lab.simulator import Simulator

PLAUSIBLE = 4.0  # standard errors

_WINDOWS, _CHANGED = (1, 2, 4, 8, 16, 32), 4.5
_TRUSTED = 0.75  # of the frames before a change shows. A slow one began earlier.
_SETTLING_STEPS = 5
_AS_DRAWN = 2.5  # standard errors, within which a thing is taken to be where the MJCF has it


@dataclass(frozen=True, eq=False)
class StillEstimate:
    """Each column's value, NaN where it was never observed."""

    mean: Floats
    sd: Floats
    frames: Floats  # how many it rests on

    def draw(self, rng: np.random.Generator | None) -> Floats:
        """Return plausible values; without a generator, the mean."""
        return (
            self.mean
            if rng is None
            else np.asarray(self.mean + self.sd * rng.normal(size=len(self.sd)))
        )


def estimate_first(scene: Scene, observed: Floats) -> StillEstimate:
    """Estimate the first frame. Reverse the frames to estimate the last."""
    seen = np.isfinite(observed)
    first = observed[seen.argmax(axis=0), np.arange(observed.shape[1])]
    offsets, noisy = scene.difference(observed, first), scene.noise > 0
    mean, frames = first.copy(), np.ones(len(first))
    for name in scene.things:
        own = [k for k in scene.columns_of(name) if noisy[k] and seen[:, k].any()]
        # A jug stands still while it fills, so each feature has its own stillness.
        features = [[k] for k in own if scene.columns[k] in scene.slots]
        for group in filter(None, [[k for k in own if [k] not in features], *features]):
            rows = offsets[:, group][seen[:, group].all(axis=1)]
            if len(rows):
                frames[group] = count = _still_frames(rows / scene.noise[group])
                mean[group] += rows[:count].mean(axis=0)
    return StillEstimate(mean, scene.noise / np.sqrt(frames), frames)


def _still_frames(scaled: Floats) -> int:
    """Count the frames before any later stretch differs from all that came before it."""
    sums, changes = np.vstack([0 * scaled[:1], scaled.cumsum(axis=0)]), []
    for window in (own for own in _WINDOWS if own < len(scaled)):
        before = np.arange(1, len(scaled) - window + 1)
        gaps = (sums[before + window] - sums[before]) / window - sums[before] / before[:, None]
        changed = np.abs(gaps).max(axis=1) > _CHANGED * np.sqrt(1 / window + 1 / before)
        if changed.any():
            changes.append((before[changed][0] + window, before[changed][0]))
    return math.ceil(_TRUSTED * min(changes)[1]) if changes else len(scaled)


def start_state(scene: Scene, estimate: StillEstimate, rng: np.random.Generator | None) -> Floats:
    """Return a plausible state at rest. As drawn, things would float or sink, and then topple."""
    usual, values = scene.observe(scene.state({})[None])[0], estimate.draw(rng)
    for k, column in enumerate(scene.columns):
        likely = usual[k] if column in scene.slots else math.nan
        if column.endswith((".roll", ".pitch")) and np.isfinite(estimate.mean[k]):
            likely = round(estimate.mean[k] / (math.pi / 2)) * math.pi / 2
        if abs(estimate.mean[k] - likely) <= PLAUSIBLE * estimate.sd[k]:
            values = np.where(np.arange(len(values)) == k, likely, values)
        elif abs(estimate.mean[k] - usual[k]) <= _AS_DRAWN * estimate.sd[k]:
            values = values + (np.arange(len(values)) == k) * (usual[k] - estimate.mean[k])
    known = {c: own for c, own in zip(scene.columns, values, strict=True) if np.isfinite(own)}
    state = scene.state(known)

    sim = Simulator(scene, state=state)
    for _ in range(_SETTLING_STEPS):
        sim.step(sim.action)
        sim.put(sim.state(), still=list(scene.free))
    for name, (address, _) in scene.free.items():
        k, rested_m = scene.index(f"{name}.{POSITION[2]}"), sim[name]["z"]
        # What falls further than noise explains is held up by something, and is left there.
        if abs(rested_m - estimate.mean[k]) <= (PLAUSIBLE + 1) * estimate.sd[k]:
            state[address + 2] = rested_m
    return state
