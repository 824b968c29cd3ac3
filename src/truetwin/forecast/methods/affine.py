from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.forecast.method import Context, at_times, stride_for
from truetwin.forecast.prefix import Adapter
from truetwin.forecast.trajectory import Trajectory

_SHIFTS_S = (-0.3, -0.12, -0.04, 0.06)
_RIDGE = 1e-3
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Affine:
    """A robust affine map of the simulation, which ridge regression refits to each prefix."""

    name: ClassVar[str] = "affine"
    weights: Floats  # (joints, features)
    adapter: Adapter

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "Affine":
        rows = slice(None, None, stride_for(training, _SAMPLE_ROWS))
        features = np.hstack([_features(t, rows) for t in training])
        residuals = np.vstack([(t.observed - t.simulated)[rows] for t in training]).T
        weights = np.array(
            context.each_joint(lambda k: _huber(features[k], residuals[k]), len(residuals))
        )
        return cls(weights, Adapter.fit(training, lambda t: _mapped(weights, t), context))

    def predict(self, trajectory: Trajectory) -> Floats:
        return self.adapter.hidden(trajectory, _mapped(self.weights, trajectory))


def _mapped(weights: Floats, trajectory: Trajectory) -> Floats:
    features = _features(trajectory, slice(None))
    return np.asarray(trajectory.simulated + (features @ weights[:, :, None])[..., 0].T)


def _features(trajectory: Trajectory, rows: slice) -> Floats:
    """Return (joints, rows, features): a constant, the pose, and the joint's own nearby motion."""
    time, pose = trajectory.time, trajectory.simulated[rows]
    near = [at_times(time[rows] + s, time, trajectory.simulated) - pose for s in _SHIFTS_S]
    own = np.stack([np.ones_like(pose), *near]).T
    return np.concatenate([own, np.broadcast_to(pose, (len(own), *pose.shape))], axis=-1)


def _huber(features: Floats, target: Floats) -> Floats:
    ridge = _RIDGE * np.diag(np.where(np.arange(features.shape[1]) <= len(_SHIFTS_S), 1e-3, 1))
    trust = np.ones(len(target))
    for _ in range(5):
        weighted = features.T * (trust / trust.sum())
        weights = np.linalg.solve(weighted @ features + ridge, weighted @ target)
        errors = np.abs(target - features @ weights) + 1e-12
        trust = np.minimum(2 * np.median(errors) / errors, 1)
    return np.asarray(weights)
