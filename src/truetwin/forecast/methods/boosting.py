from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.forecast.forest import Forest
from truetwin.forecast.method import Context, rate_of, stride_for
from truetwin.forecast.trajectory import Trajectory

_SAMPLE_ROWS = 24_000
_TREES = {
    "n_estimators": 60,
    "learning_rate": 0.15,
    "max_leaf_nodes": 19,
    "max_depth": 6,
    "min_samples_leaf": 5,
    "max_features": 0.4,
}


@dataclass(frozen=True, eq=False)
class Boosting:
    """Boosted trees for the residual, on the simulated motion and the prefix's statistics."""

    name: ClassVar[str] = "boosting"
    forests: tuple[Forest, ...]  # one a joint

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "Boosting":
        rng, stride = np.random.default_rng(context.seed), stride_for(training, _SAMPLE_ROWS)
        tables, targets = [], []
        for whole in training:
            shown = whole.showing(context.prefix_share * rng.uniform(0.9, 1.1))
            tables.append(_features(shown, stride))
            targets.append((whole.observed - whole.simulated)[shown.prefix :: stride])
        features, residuals = np.vstack(tables), np.vstack(targets).T

        def fit_joint(joint: int) -> Forest:
            return Forest.fit(features, residuals[joint], random_state=context.seed, **_TREES)

        return cls(context.each_joint(fit_joint, len(residuals)))

    def predict(self, trajectory: Trajectory) -> Floats:
        features = _features(trajectory, 1)
        residuals = np.column_stack([forest.predict(features) for forest in self.forests])
        return np.asarray(trajectory.simulated[trajectory.prefix :] + residuals)


def _features(trajectory: Trajectory, stride: int) -> Floats:
    """Return a table for the hidden rows."""
    time, simulated = trajectory.time, trajectory.simulated
    last, duration = max(trajectory.prefix - 1, 0), max(time[-1], 1e-9)
    velocity = rate_of(simulated, time)
    motion = simulated, velocity, rate_of(velocity, time), simulated - simulated[last]
    timing = time / duration, (time - time[last]) / duration
    local = np.column_stack([*motion, *timing])[trajectory.prefix :: stride]
    summary = np.append(_prefix_statistics(trajectory), [last / len(time), time[last]])
    return np.hstack([local, np.tile(summary, (len(local), 1))], dtype=np.float32)


def _prefix_statistics(trajectory: Trajectory) -> Floats:
    """Return the residual's first and last value, mean, spread and trend; zeros for no prefix."""
    rows = trajectory.prefix
    if rows < 2:
        return np.zeros((5, trajectory.simulated.shape[1]))
    residual = trajectory.observed - trajectory.simulated[:rows]
    trend = np.polyfit(trajectory.time[:rows] / trajectory.time[rows - 1], residual, 1)[0]
    return np.array([residual[0], residual[-1], residual.mean(0), residual.std(0), trend])
