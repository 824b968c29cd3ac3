"""Fitting mechanisms to pieces of a recording, on either kernel."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from truetwin.arrays import Floats
from truetwin.calibrate.pieces import Piece
from truetwin.inference.least_squares import minimise
from truetwin.inference.objective import Group, Objective
from truetwin.inference.parameter import Parameter, Space
from truetwin.trials.threads import Threads
from truetwin.twin.kernel.engine import Kernel, Run
from truetwin.twin.kernel.layout import Site
from truetwin.twin.units import JointSize

Values = dict[Site, dict[str, float]]
"""The mechanisms that are on, and their parameters."""

# Errors stay alike for about this long, so this much motion counts as one observation.
_CORRELATION_S = 1.0
# A resting joint repeats one reading, so its frames count for less than a moving joint's.
_AT_REST, _MOVING_SPEED = 0.2, 0.1  # a weight; travels a second
_OUTLIER_FACTOR = 5.0  # errors beyond this many times the usual one lose their pull
_FINEST_NOISE = 1e-4  # of a joint's travel


@dataclass(frozen=True, eq=False)
class Problem:
    """A kernel, the pieces that it must reproduce, and the size of their ordinary errors."""

    kernel: Kernel
    pieces: Sequence[Piece]
    runs: Sequence[Run]  # one a piece
    joints: Sequence[int]  # of the robot, one for each of the kernel's
    sizes: Sequence[JointSize]  # likewise
    noise: Floats  # likewise
    threads: Threads

    def ranges(self, site: Site) -> dict[str, Parameter]:
        """Return the bounds and priors of a mechanism's parameters at its joint."""
        declared = site.mechanism.parameters()
        if site.joint is None:
            return declared
        return {key: self.sizes[site.joint].fit(p) for key, p in declared.items()}

    def only(self, pieces: Collection[Piece]) -> "Problem":
        """Return the problem on some of its pieces."""
        kept = [k for k, piece in enumerate(self.pieces) if piece in pieces]
        return replace(
            self, pieces=[self.pieces[k] for k in kept], runs=[self.runs[k] for k in kept]
        )

    def errors(self, values: Values) -> list[Floats]:
        """Return predicted minus measured for each piece, (frames, joints), warm-up included."""
        candidate = self.kernel.pack(values)
        readings = self.threads.map(lambda run: self.kernel.rollout(candidate, run), self.runs)
        return [
            np.nan_to_num(reading[:, :, 0] - piece.position[:, self.joints], nan=1e6)
            for reading, piece in zip(readings, self.pieces, strict=True)
        ]

    def with_noise_of(self, values: Values) -> "Problem":
        """Take the errors of these values as ordinary, and larger ones as outliers."""
        scored = np.vstack([piece.scored[:, self.joints] for piece in self.pieces])
        sizes = np.abs(np.vstack(self.errors(values))).T
        kept = [size[own] if own.any() else size for size, own in zip(sizes, scored.T, strict=True)]
        # Not the median: a joint that mostly rests is mostly predicted exactly.
        usual = np.array([np.minimum(size, np.percentile(size, 90)).mean() for size in kept])
        return replace(
            self, noise=np.maximum(_OUTLIER_FACTOR * usual, _FINEST_NOISE * self._travel)
        )

    def vary(self, values: Values, sites: Collection[Site] | None = None) -> "Variation":
        """Free the parameters of some sites, or of all, and hold the rest."""
        free = [site for site in values if sites is None or site in sites]
        return Variation(self, values, [(site, key) for site in free for key in values[site]])

    def refine(
        self, values: Values, iterations: int, sites: Collection[Site] | None = None
    ) -> Values:
        """Return the nearest optimum."""
        variation = self.vary(values, sites)
        optimum = minimise(variation.objective, variation.start, iterations)
        return variation.values_at(optimum.point)

    def cost(self, values: Values) -> float:
        """Return the loss plus the prior."""
        variation = self.vary(values)
        return float(variation.objective.costs(variation.start[None])[0])

    @cached_property
    def groups(self) -> list[Group]:
        """The pieces as the optimiser sees them."""
        groups = []
        for piece, run in zip(self.pieces, self.runs, strict=True):
            speed = np.abs(piece.velocity[:, self.joints]) / self._travel
            speed = uniform_filter1d(speed, max(round(self._frame_rate / 2), 1), axis=0)
            weight = np.minimum(_AT_REST + speed / _MOVING_SPEED, 1)
            weight /= max(self._frame_rate * _CORRELATION_S, 1)
            weight *= piece.scored[:, self.joints]
            columns = (
                piece.position[:, self.joints],
                np.broadcast_to(self.noise, weight.shape),
                weight,
            )
            groups.append(Group(run, *(a.astype(np.float32).ravel() for a in columns)))
        return groups

    @cached_property
    def _frame_rate(self) -> float:
        return 1 / float(np.median(np.concatenate([np.diff(p.time_s) for p in self.pieces])))

    @property
    def _travel(self) -> Floats:
        return np.array([size.travel for size in self.sizes])


@dataclass(frozen=True, eq=False)
class Variation:
    """Some parameters of a problem, as a vector that an optimiser can move."""

    problem: Problem
    values: Values
    free: Sequence[tuple[Site, str]]

    @cached_property
    def space(self) -> Space:
        """The coordinates of the free parameters."""
        return Space([self.problem.ranges(site)[key] for site, key in self.free])

    @property
    def start(self) -> Floats:
        """The present values, in those coordinates."""
        return self.space.coordinates(np.array([self.values[site][key] for site, key in self.free]))

    @cached_property
    def objective(self) -> Objective:
        """The cost as a function of those coordinates."""
        problem = self.problem
        return Objective(self.space, self._model, problem.groups, problem.threads.map)

    def values_at(self, point: Floats) -> Values:
        """Return all values, with the free ones taken from a point."""
        values = {site: dict(own) for site, own in self.values.items()}
        for (site, key), value in zip(self.free, self.space.values(point), strict=True):
            values[site][key] = float(value)
        return values

    def _model(self, candidates: Floats) -> Callable[[Run], Floats]:
        settings: dict[Site, dict[str, float | Floats]] = {
            site: dict(own) for site, own in self.values.items()
        }
        for (site, key), column in zip(self.free, candidates.T, strict=True):
            settings[site][key] = column
        kernel, packed = self.problem.kernel, self.problem.kernel.pack(settings)
        return lambda run: kernel.rollout(packed, run).reshape(-1, len(candidates))


def at_joint(values: Mapping[Site, dict[str, float]], source: int, target: int) -> Values:
    """Return one joint's mechanisms under another index; the single kernel's joint is 0."""
    return {Site(s.mechanism, target): own for s, own in values.items() if s.joint == source}
