from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.machine_code import compiled
from truetwin.forecast.forest import Forest
from truetwin.forecast.method import Context, at_times, evenly, rate_of, stride_for
from truetwin.forecast.prefix import Adapter
from truetwin.forecast.servo import Servos
from truetwin.forecast.trajectory import Trajectory

_PLAYS = (0.005, 0.03, 0.12)
_MEMORIES_S = (0.04, 0.16, 0.8)
_MOST_ROWS, _SAMPLE_ROWS = 400_000, 30_000
_OUTLIER = 3.0  # times the servos' mean error; the score rewards the usual row, not the rare one
_DOMINANT = 0.3  # of the servos' error
_TREES = {
    "n_estimators": 70,
    "learning_rate": 0.15,
    "max_leaf_nodes": 15,
    "max_depth": 5,
    "min_samples_leaf": 10,
    "max_features": 0.3,
}


@dataclass(frozen=True, eq=False)
class SequenceModel:
    """A servo a joint that follows the simulation, trees for its residual, and the prefix."""

    name: ClassVar[str] = "sequence"
    servos: Servos
    forests: tuple[Forest, ...]  # one a joint
    adapter: Adapter

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "SequenceModel":
        training = evenly(training, _MOST_ROWS)
        servos, shared = _fit_servos(training, context)
        stride = stride_for(training, _SAMPLE_ROWS)

        def examples(trajectory: Trajectory) -> tuple[Floats, Floats]:
            followed = servos.follow(trajectory)
            residual = trajectory.observed - followed
            return _features(trajectory, followed, stride), residual[::stride].T

        features, residuals = map(
            np.hstack, zip(*context.threads.map(examples, shared), strict=True)
        )

        def fit_joint(joint: int) -> Forest:
            most = _OUTLIER * np.abs(residuals[joint]).mean()
            target = np.clip(residuals[joint], -most, most)
            return Forest.fit(features[joint], target, random_state=context.seed, **_TREES)

        forests = context.each_joint(fit_joint, len(residuals))
        adapter = Adapter.fit(training, lambda t: _whole(servos, forests, t), context)
        return cls(servos, forests, adapter)

    def predict(self, trajectory: Trajectory) -> Floats:
        return self.adapter.hidden(trajectory, _whole(self.servos, self.forests, trajectory))


def _fit_servos(
    training: Sequence[Trajectory], context: Context
) -> tuple[Servos, Sequence[Trajectory]]:
    """Return the servos, and the trajectories without any large effects of their own.

    Those would blur the servos' values, and the trees would learn them by heart.
    """
    servos = Servos.fit(training, context)
    adapter = Adapter.fit(training, servos.follow, context)
    if not (dominant := adapter.explained > _DOMINANT).any():
        return servos, training
    shared = [
        replace(t, observed=t.observed - dominant * adapter.own_part(t, servos.follow(t)))
        for t in training
    ]
    return Servos.fit(shared, context), shared


def _whole(servos: Servos, forests: Sequence[Forest], trajectory: Trajectory) -> Floats:
    followed = servos.follow(trajectory)
    pairs = zip(forests, _features(trajectory, followed, 1), strict=True)
    return np.asarray(followed + np.column_stack([forest.predict(own) for forest, own in pairs]))


def _features(trajectory: Trajectory, followed: Floats, stride: int) -> Floats:
    """Return (joints, rows, features): every joint's pose and strain, and the joint's own past."""
    time, simulated = trajectory.time, trajectory.simulated
    ahead, behind = (at_times(time + s, time, simulated) - simulated for s in (0.05, -0.05))
    own = [
        *(_trailing(time, simulated, np.inf, play) for play in _PLAYS),
        *(_trailing(time, simulated, memory_s, np.inf) for memory_s in _MEMORIES_S),
        ahead,
        ahead + behind,
        rate_of(followed, time),
        np.minimum(np.maximum.accumulate(np.abs(followed - followed[0])), 0.01),
    ]
    arm = np.hstack([simulated, followed - simulated])[::stride]
    tables = (
        np.stack([a[::stride] for a in own]).T,
        np.broadcast_to(arm, (ahead.shape[1], *arm.shape)),
    )
    return np.concatenate(tables, axis=-1, dtype=np.float32)


@compiled(nogil=True)
def _trailing(time: Floats, values: Floats, memory_s: float, play: float) -> Floats:
    """Return how far values lead a follower that creeps after them, and is dragged at `play`."""
    lead = np.zeros(values.shape)
    for row in range(1, len(time)):
        kept = np.exp((time[row - 1] - time[row]) / memory_s)
        for k in range(values.shape[1]):
            gap = kept * (lead[row - 1, k] + values[row, k] - values[row - 1, k])
            lead[row, k] = min(max(gap, -play), play)
    return lead
