"""Adapt a global model to one trajectory, from its errors on the prefix.

A trajectory may have its own offset, drift, gain and lag. Each is estimated by ridge regression on
the prefix. Beyond those, the last error seen lasts until the joint moves, as at a joint that
sticks. How far to trust each part is learned by hiding the ends of training trajectories.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.arrays import Floats, Ints
from truetwin.forecast.method import Context, evenly, rate_of
from truetwin.logs.trajectory import Trajectory

EFFECTS = ("offset", "drift", "gain", "lag")

_OFF = 1e12
# The first of each is kept unless another gains clearly, because the model has seen these errors.
_PENALTIES = (_OFF, 1e4, 1e3, 100.0, 10.0, 1.0, 0.03)  # in rows
_TRAVELS = (0.05, 0.005, 1e-9, 0.3, _OFF)
_MEMORIES_S = (_OFF, 10.0, 1.0, 0.1)
_LEAST_GAIN = 0.03  # of the error
_DRIFT_UNIT_S = 5.0
_CASES, _ROWS_A_CASE, _SAMPLE_ROWS = 150, 40, 130_000

GlobalModel = Callable[[Trajectory], Floats]
"""Predicts all rows, (rows, joints), from the simulation and at most the first real state."""


@dataclass(frozen=True, eq=False)
class _Cases:
    """Cut trajectories. The axes are (joints, cases, ...), with the effects last."""

    gram: Floats
    moment: Floats
    last_basis: Floats
    last_error: Floats
    basis: Floats  # of the hidden rows, as are the next two
    moved: Floats
    since_s: Floats

    @classmethod
    def of(cls, trajectory: Trajectory, predicted: Floats, rows: slice | Ints) -> "_Cases":
        """Make one case, with some of its hidden rows."""
        cut, basis = trajectory.prefix, _basis(trajectory, predicted)
        errors, seen = (trajectory.observed - predicted[:cut]).T, basis[:, :cut]
        moved = np.maximum.accumulate(np.abs(predicted[cut:] - predicted[cut - 1])).T
        since_s = np.broadcast_to(trajectory.time[cut:] - trajectory.time[cut - 1], moved.shape)
        sums = seen.transpose(0, 2, 1) @ seen, (errors[:, None] @ seen)[:, 0]
        hidden = (a[:, rows] for a in (basis[:, cut:], moved, since_s))
        return cls(*(a[:, None] for a in (*sums, seen[:, -1], errors[:, -1], *hidden)))

    def effects(self, penalties: Floats) -> Floats:
        """Return each case's ridge estimate, (joints, cases, effects)."""
        matrix = self.gram + (penalties[:, :, None] * np.eye(len(EFFECTS)))[:, None]
        return np.asarray(np.linalg.solve(matrix, self.moment[..., None])[..., 0])

    def corrections(self, settings: Floats) -> Floats:
        """Return what to add to the hidden rows, (joints, cases, rows)."""
        effects = self.effects(settings[:, :-2])
        travel, memory_s = settings[:, -2:].T[:, :, None, None]
        left = self.last_error - np.sum(self.last_basis * effects, axis=-1)
        fading = np.exp(-np.minimum((self.moved + 1e-6) / travel + self.since_s / memory_s, 50))
        return np.asarray((self.basis @ effects[..., None])[..., 0] + left[..., None] * fading)


@dataclass(frozen=True, eq=False)
class Adapter:
    """For each joint: a penalty on each effect, and the travel and time in which an error fades."""

    settings: Floats  # (joints, effects + 2)
    explained: Floats  # (joints,) the share of the hidden rows' error that the effects remove

    @classmethod
    def fit(
        cls,
        training: Sequence[Trajectory],
        model: GlobalModel,
        context: Context,
        effects: Sequence[str] = EFFECTS,
    ) -> "Adapter":
        """Choose the settings one at a time, for the least absolute error."""
        cases, errors, weights = _practice(training, model, context)
        joints = np.arange(len(errors))

        def loss(settings: Floats) -> Floats:
            return np.asarray(np.abs(errors - cases.corrections(settings)).mean(axis=-1) @ weights)

        unadapted = np.tile([*[_OFF] * len(EFFECTS), min(_TRAVELS), _OFF], (len(joints), 1))
        settings = unadapted.copy()
        options = [(EFFECTS.index(name), _PENALTIES) for name in effects]
        for _ in range(2):
            context.check_time()
            for column, values in (*options, (-2, _TRAVELS), (-1, _MEMORIES_S)):
                losses = np.empty((len(values), len(joints)))
                for k, value in enumerate(values):
                    settings[:, column] = value
                    losses[k] = loss(settings) * (1 + _LEAST_GAIN * (k > 0))
                settings[:, column] = np.array(values)[losses.argmin(axis=0)]
        linear = np.hstack([settings[:, :-2], unadapted[:, -2:]])
        return cls(settings, 1 - loss(linear) / np.maximum(loss(unadapted), 1e-12))

    def hidden(self, trajectory: Trajectory, predicted: Floats) -> Floats:
        """Return the hidden rows of a global model's prediction, corrected."""
        if not trajectory.prefix:
            return predicted
        corrections = _Cases.of(trajectory, predicted, slice(None)).corrections(self.settings)
        return np.asarray(predicted[trajectory.prefix :] + corrections[:, 0].T)

    def own_part(self, trajectory: Trajectory, predicted: Floats) -> Floats:
        """Return what a wholly observed trajectory's own effects add to it, (rows, joints)."""
        effects = _Cases.of(trajectory, predicted, slice(0)).effects(self.settings[:, :-2])
        return np.asarray((_basis(trajectory, predicted) @ effects[:, 0, :, None])[..., 0].T)


def _basis(trajectory: Trajectory, predicted: Floats) -> Floats:
    """Return how each effect would show, (joints, rows, effects)."""
    time = np.broadcast_to(trajectory.time[:, None] / _DRIFT_UNIT_S, predicted.shape)
    columns = np.ones_like(time), time, predicted, rate_of(predicted, trajectory.time)
    return np.stack([column.T for column in columns], axis=-1)


def _practice(
    training: Sequence[Trajectory], model: GlobalModel, context: Context
) -> tuple[_Cases, Floats, Floats]:
    """Return cases, their errors on the hidden rows (joints, cases, rows), and their weights."""
    sample = evenly(training, _SAMPLE_ROWS)
    sample = sample[:: math.ceil(len(sample) / _CASES)]
    factors = (1.0, 0.6, 1.5)[: max(_CASES // len(sample), 1)]
    cases, errors, weights = [], [], []
    for whole, predicted in zip(sample, context.threads.map(model, sample), strict=True):
        context.check_time()
        for factor in factors:
            shown = whole.showing(min(factor * context.prefix_share, 0.9))
            hidden = len(whole.time) - shown.prefix
            rows = ((np.arange(_ROWS_A_CASE) + 0.5) * hidden / _ROWS_A_CASE).astype(int)
            cases.append(vars(_Cases.of(shown, predicted, rows)))
            errors.append((whole.observed - predicted)[shown.prefix + rows].T)
            weights.append(hidden)
    joined = {key: np.concatenate([case[key] for case in cases], axis=1) for key in cases[0]}
    return _Cases(**joined), np.stack(errors, axis=1), np.array(weights) / sum(weights)
