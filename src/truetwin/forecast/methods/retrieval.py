from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled
from truetwin.forecast.method import Context, at_times, evenly
from truetwin.forecast.prefix import Adapter
from truetwin.forecast.trajectory import Trajectory

_POINTS = 128  # of a sketch
_SHORTLIST, _NEIGHBOURS = 8, 4
_WARP_COST = 0.01  # of each step off the diagonal; it keeps pauses from being warped at will
_MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Library:
    """Training trajectories, to look up by their simulated motion."""

    sketches: Floats  # (trajectories, points, joints) evenly spaced in time
    starts: Ints  # (trajectories + 1,) into the next two
    phases: Floats  # (rows,) time, from 0 to 1
    residuals: Floats  # (rows, joints)

    def recall(self, trajectory: Trajectory, barred: int = -1) -> Floats:
        """Return the simulation plus the warped residuals of the most similar trajectories."""
        sketch, knots = _sketch(trajectory), np.linspace(0, 1, _POINTS)
        nearest = np.argsort(np.sum((self.sketches - sketch) ** 2, axis=(1, 2)), kind="stable")
        nearest = nearest[nearest != barred]
        matches = [(*warp(sketch, self.sketches[k]), k) for k in nearest[:_SHORTLIST]]
        total, weights = np.zeros_like(trajectory.simulated), 1e-12
        for cost, path, k in sorted(matches, key=lambda match: match[0])[:_NEIGHBOURS]:
            rows = slice(self.starts[k], self.starts[k + 1])
            theirs = np.interp(_phases(trajectory), knots, path / (_POINTS - 1))
            weight = 1 / (cost + 1e-3)
            total += weight * at_times(theirs, self.phases[rows], self.residuals[rows])
            weights += weight
        return np.asarray(trajectory.simulated + total / weights)


@dataclass(frozen=True, eq=False)
class Retrieval:
    """The residuals of similar training trajectories, aligned by dynamic time warping."""

    name: ClassVar[str] = "retrieval"
    library: Library
    adapter: Adapter

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "Retrieval":
        kept = evenly(training, _MOST_ROWS)
        library = Library(
            np.array([_sketch(t) for t in kept]),
            np.cumsum([0, *(len(t.time) for t in kept)]),
            np.concatenate([_phases(t) for t in kept]),
            np.vstack([t.observed - t.simulated for t in kept], dtype=np.float32),
        )
        number = {trajectory: k for k, trajectory in enumerate(kept)}
        return cls(library, Adapter.fit(kept, lambda t: library.recall(t, number[t]), context))

    def predict(self, trajectory: Trajectory) -> Floats:
        return self.adapter.hidden(trajectory, self.library.recall(trajectory))


def _phases(trajectory: Trajectory) -> Floats:
    return np.asarray(trajectory.time / max(trajectory.time[-1], 1e-9))


def _sketch(trajectory: Trajectory) -> Floats:
    return at_times(np.linspace(0, 1, _POINTS), _phases(trajectory), trajectory.simulated)


def warp(first: Floats, second: Floats) -> tuple[float, Floats]:
    """Align two (points, joints). Return the cost, and each of the first's place in the second."""
    squares = np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - 2 * first @ second.T
    cost, path = _cheapest_path(np.maximum(squares, 0), _WARP_COST)
    return float(cost), path


@compiled(nogil=True)
def _cheapest_path(costs: Floats, detour: float) -> tuple[float, Floats]:
    rows, columns = costs.shape
    best = np.full((rows + 1, columns + 1), np.inf)
    best[0, 0] = 0.0
    for i in range(rows):
        for j in range(columns):
            aside = min(best[i, j + 1], best[i + 1, j]) + detour
            best[i + 1, j + 1] = costs[i, j] + min(best[i, j], aside)
    places, counts = np.zeros(rows), np.zeros(rows)
    i, j = rows - 1, columns - 1
    while i >= 0 and j >= 0:
        places[i] += j
        counts[i] += 1
        if best[i, j] <= min(best[i, j + 1], best[i + 1, j]) + detour:
            i, j = i - 1, j - 1
        elif best[i, j + 1] < best[i + 1, j]:
            i -= 1
        else:
            j -= 1
    return float(best[rows, columns]), places / counts
