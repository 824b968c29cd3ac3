"""Adapt a global model to one trajectory, from its errors on the prefix.

A trajectory may have its own offset, drift, gain and lag. Each is estimated by ridge regression on
the prefix. Beyond those, the last error seen lasts until the joint moves, as at a joint that
sticks; and where a motion of the prefix comes again, so does its error, as at a contact.
How far to trust each part is learned by hiding the ends of training trajectories.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from truetwin.core.arrays import Floats, Ints
from truetwin.forecast.method import Context, at_times, evenly, rate_of
from truetwin.forecast.trajectory import Trajectory

EFFECTS = ("offset", "drift", "gain", "lag")

_OFF = 1e12
# The first of each is kept unless another gains clearly, because the model has seen these errors.
_PENALTIES = (_OFF, 1e4, 1e3, 100.0, 10.0, 1.0, 0.03)  # in rows
_TRAVELS = (0.05, 0.005, 1e-9, 0.3, _OFF)
_MEMORIES_S = (_OFF, 10.0, 1.0, 0.1)
_REACHES = (0.15, 0.05, 0.3, 1e-9)
_LEAST_GAIN = 0.03  # of the error
_DRIFT_UNIT_S, _SETTLING_S = 5.0, 0.5
_ECHO_TRUST, _ECHOES, _HISTORY_S = 0.9, 3, (0.0, 0.1, 0.5)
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
    basis: Floats  # of the hidden rows, as are the rest
    moved: Floats
    since_s: Floats
    echo_basis: Floats  # where the prefix had the most similar motion
    echo_error: Floats
    echo_distance: Floats

    @classmethod
    def of(cls, trajectory: Trajectory, predicted: Floats, rows: Ints) -> "_Cases":
        """Make one case. `rows` are some of the hidden ones."""
        cut, basis = trajectory.prefix, _basis(trajectory, predicted)
        errors, seen = (trajectory.observed - predicted[:cut]).T, basis[:, :cut]
        moved = np.maximum.accumulate(np.abs(predicted[cut:] - predicted[cut - 1]))[rows - cut].T
        since_s = trajectory.time[rows] - trajectory.time[cut - 1]
        distance, echoes = _echoes(trajectory, rows)
        # A model that starts from the first real state hides an offset until it has settled.
        settled = np.clip(trajectory.time[:cut] / _SETTLING_S, 0.3, 1)[:, None] ** 4 * seen
        parts = (
            *(seen.transpose(0, 2, 1) @ settled, (errors[:, None] @ settled)[:, 0]),
            *(seen[:, -1], errors[:, -1], basis[:, rows], moved, since_s[None]),
            *(seen[:, echoes[:, 0]], errors[:, echoes].mean(axis=-1), distance[None]),
        )
        return cls(*(part[:, None] for part in parts))

    def effects(self, penalties: Floats) -> Floats:
        """Return each case's ridge estimate, (joints, cases, effects)."""
        matrix = self.gram + (penalties[:, :, None] * np.eye(len(EFFECTS)))[:, None]
        return np.asarray(np.linalg.solve(matrix, self.moment[..., None])[..., 0])

    def corrections(self, settings: Floats) -> Floats:
        """Return what to add to the hidden rows, (joints, cases, rows)."""
        effects = self.effects(settings[:, : len(EFFECTS)])[..., None]
        travel, memory_s, reach = settings[:, len(EFFECTS) :].T[:, :, None, None]
        last = self.last_error[..., None] - (self.last_basis[:, :, None] @ effects)[..., 0]
        echo = self.echo_error - (self.echo_basis @ effects)[..., 0]
        echo *= _ECHO_TRUST * _fade((self.echo_distance + 1e-6) / reach)
        lasting = _fade((self.moved + 1e-6) / travel + self.since_s / memory_s)
        return np.asarray((self.basis @ effects)[..., 0] + echo + lasting * (last - echo))


@dataclass(frozen=True, eq=False)
class Adapter:
    """For each joint: a penalty on each effect, and how fast a seen error fades."""

    settings: Floats  # (joints, effects + 3) the last are a travel, a time and a distance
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

        unadapted = np.tile(
            [*[_OFF] * len(EFFECTS), min(_TRAVELS), _OFF, min(_REACHES)], (len(joints), 1)
        )
        settings = unadapted.copy()
        options = [(EFFECTS.index(name), _PENALTIES) for name in effects]
        for _ in range(2):
            context.check_time()
            for column, values in (*options, (-3, _TRAVELS), (-2, _MEMORIES_S), (-1, _REACHES)):
                losses = np.empty((len(values), len(joints)))
                for k, value in enumerate(values):
                    settings[:, column] = value
                    losses[k] = loss(settings) * (1 + _LEAST_GAIN * (k > 0))
                settings[:, column] = np.array(values)[losses.argmin(axis=0)]
        linear = np.hstack([settings[:, :-3], unadapted[:, -3:]])
        return cls(settings, 1 - loss(linear) / np.maximum(loss(unadapted), 1e-12))

    def hidden(self, trajectory: Trajectory, predicted: Floats) -> Floats:
        """Return the hidden rows of a global model's prediction, corrected."""
        if not trajectory.prefix:
            return predicted
        rows = np.arange(trajectory.prefix, len(predicted))
        corrections = _Cases.of(trajectory, predicted, rows).corrections(self.settings)
        return np.asarray(predicted[trajectory.prefix :] + corrections[:, 0].T)

    def own_part(self, trajectory: Trajectory, predicted: Floats) -> Floats:
        """Return what a wholly observed trajectory's own effects add to it, (rows, joints)."""
        effects = _Cases.of(trajectory, predicted, np.arange(0)).effects(self.settings[:, :-3])
        return np.asarray((_basis(trajectory, predicted) @ effects[:, 0, :, None])[..., 0].T)


def _basis(trajectory: Trajectory, predicted: Floats) -> Floats:
    """Return how each effect would show, (joints, rows, effects)."""
    time = np.broadcast_to(trajectory.time[:, None] / _DRIFT_UNIT_S, predicted.shape)
    columns = np.ones_like(time), time, predicted, rate_of(predicted, trajectory.time)
    return np.stack([column.T for column in columns], axis=-1)


def _echoes(trajectory: Trajectory, rows: Ints) -> tuple[Floats, Ints]:
    """Return for each row the distance to the prefix's most similar motion, and a few such rows."""
    time, simulated, cut = trajectory.time, trajectory.simulated, trajectory.prefix
    wanted = np.append(time[:cut], time[rows])
    keys = np.hstack([at_times(wanted - ago_s, time, simulated) for ago_s in _HISTORY_S])
    keys /= math.sqrt(len(_HISTORY_S))
    distances, found = KDTree(keys[:cut]).query(
        keys[cut:], range(1, min(_ECHOES, cut) + 1), eps=0.3, distance_upper_bound=4 * max(_REACHES)
    )
    return np.asarray(distances)[:, -1], np.minimum(found, cut - 1)


def _fade(exponent: Floats) -> Floats:
    return np.exp(-np.minimum(exponent, 50))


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
            rows = shown.prefix + (2 * np.arange(_ROWS_A_CASE) + 1) * hidden // (2 * _ROWS_A_CASE)
            cases.append(vars(_Cases.of(shown, predicted, rows)))
            errors.append((whole.observed - predicted)[rows].T)
            weights.append(hidden)
    joined = {key: np.concatenate([case[key] for case in cases], axis=1) for key in cases[0]}
    return _Cases(**joined), np.stack(errors, axis=1), np.array(weights) / sum(weights)
