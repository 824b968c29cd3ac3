"""Fitting mechanisms to pieces of a recording, on either kernel."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Parameter, Space
from truetwin.core.workers.threads import Threads
from truetwin.twin.engines.kernel.engine import Kernel, KernelRun
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.pieces import FEWEST_EPISODES, Piece
from truetwin.twin.mechanism import NearLandmark
from truetwin.twin.mechanisms import library
from truetwin.twin.units import JointSize

Values = dict[Site, dict[str, float]]
"""The mechanisms that are on, and their parameters."""

_CORRELATION_S = (0.2, 5.0)  # the least and the most
_SLOWEST, _FASTEST = 0.007, 0.15  # travels a second; the weights stop changing beyond them
_OUTLIER_FACTOR = 5.0  # errors beyond this many times the usual one lose their pull
_PER_OBSERVATION = (_OUTLIER_FACTOR / 1.25) ** 2  # so that a usual error costs what it would in χ²
_FINEST_NOISE = 1e-4  # of a joint's travel
_STEP_PAST_A_BOUND = 0.05  # in coordinates; short, so that the other values need not follow
_GAIN_PAST_A_BOUND = 0.005  # of the loss; a value that merely drifted to its bound gains less
_MOST_WIDENINGS = 3  # in one descent


@dataclass(frozen=True, eq=False)
class Problem:
    """A kernel, the pieces that it must reproduce, and the size of their ordinary errors."""

    kernel: Kernel
    pieces: Sequence[Piece]
    runs: Sequence[KernelRun]  # one a piece
    joints: Sequence[int]  # of the robot, one for each of the kernel's
    sizes: Sequence[JointSize]  # likewise
    noise: Floats  # likewise
    threads: Threads
    correlation_s: float = 1.0  # errors stay alike this long, so this much is one observation

    def ranges(self, site: Site, held: Mapping[str, float] | None = None) -> dict[str, Parameter]:
        """Return the bounds and priors of a mechanism's parameters at its joint.

        Bounds that are only where the search begins are moved out to take in the `held` values.
        """
        # The last joint is the gripper, if there is one: mechanisms of the whole arm may watch it.
        size = self.sizes[-1 if site.joint is None else site.joint]
        return {
            key: size.fit(p).holding(held[key]) if held and _is_open(site, key) else size.fit(p)
            for key, p in site.mechanism.parameters().items()
        }

    def neutral(self, site: Site) -> dict[str, float]:
        """Return a mechanism's values at the centre of its prior."""
        ranges = self.ranges(site)
        space = Space(list(ranges.values()))
        centre = space.values(space.clip(np.zeros(len(ranges))))
        return dict(zip(ranges, centre.tolist(), strict=True))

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
        errors = self.errors(values)
        sizes, weights = np.abs(np.vstack(errors)), np.vstack(self._weights) + 1e-12
        capped = np.minimum(
            sizes, np.quantile(sizes, 0.9, axis=0, weights=weights, method="inverted_cdf")
        )
        usual = np.average(capped, axis=0, weights=weights)
        noise = np.maximum(_OUTLIER_FACTOR * usual, _FINEST_NOISE * self._travel)
        # The longer errors stay alike, the less they cancel within a piece.
        scaled = [
            np.clip(e / noise, -1, 1) * np.sqrt(w)
            for e, w in zip(errors, self._weights, strict=True)
        ]
        frames = sum(np.sum(e.sum(axis=0) ** 2) for e in scaled) / (
            np.sum(np.vstack(scaled) ** 2) + 1e-30
        )
        correlation_s = float(np.clip(frames / self._rate_hz, *_CORRELATION_S))
        return replace(self, noise=noise, correlation_s=correlation_s)

    @property
    def usual_error(self) -> Floats:
        """The size of each joint's ordinary errors."""
        return self.noise / _OUTLIER_FACTOR

    def vary(self, values: Values, sites: Collection[Site] | None = None) -> "Variation":
        """Free the parameters of some sites, or of all, and hold the rest."""
        free = [site for site in values if sites is None or site in sites]
        return Variation(self, values, [(site, key) for site in free for key in values[site]])

    def refine(
        self, values: Values, iterations: int, sites: Collection[Site] | None = None
    ) -> Values:
        """Return the nearest optimum, even if it lies past the bounds that the search began in."""
        for _ in range(_MOST_WIDENINGS + 1):
            variation = self.vary(values, sites)
            if not variation.free:
                return values
            point = minimise(variation.objective, variation.start, iterations)
            values = variation.values_at(point)
            beyond = variation.beyond_bounds(point)
            best = min(beyond, key=self.loss, default=None)
            if best is None or self.loss(best) > (1 - _GAIN_PAST_A_BOUND) * self.loss(values):
                break
            values = best
        return values

    def loss(self, values: Values) -> float:
        """Return the robust loss, without the prior."""
        variation = self.vary(values)
        return float(variation.objective.losses(variation.start[None]).sum())

    def prior_cost(self, values: Values) -> float:
        """Return how unusual some values are."""
        variation = self.vary(values)
        return float(variation.space.prior_cost(variation.start))

    def loss_of_error(self, travels: float) -> float:
        """Return the loss that a small, steady error would cause at one typical joint."""
        weight = sum(float(group.weight.sum()) for group in self.groups) / len(self.joints)
        return float(weight * np.median((travels * self._travel / self.noise) ** 2) / 2)

    @cached_property
    def groups(self) -> list[Group]:
        """The pieces as the optimiser sees them."""
        groups: list[Group] = []
        # With few episodes, long pieces have to stand in for them.
        few_episodes = len({piece.episode for piece in self.pieces}) < FEWEST_EPISODES
        for piece, run, weight in zip(self.pieces, self.runs, self._weights, strict=True):
            columns = (
                piece.position[:, self.joints],
                np.broadcast_to(self.noise, weight.shape),
                weight,
            )
            observed, scale, weight = (a.astype(np.float32).ravel() for a in columns)
            edges = piece.block_edges * len(self.joints)
            episode = len(groups) if few_episodes else piece.episode
            groups.append(Group(run, observed, scale, weight, edges, episode))
        return groups

    @cached_property
    def _weights(self) -> list[Floats]:
        """Weigh each frame by its speed: a joint at rest repeats itself, and a fast one is news."""
        speeds = [piece.activity[:, self.joints] / self._travel for piece in self.pieces]
        shares = [np.clip(speed, _SLOWEST, _FASTEST) for speed in speeds]
        unit = (
            _PER_OBSERVATION
            / max(self._rate_hz * self.correlation_s, 1)
            / np.vstack(shares).mean(axis=0)
        )
        return [
            s * unit * p.scored[:, self.joints] for s, p in zip(shares, self.pieces, strict=True)
        ]

    @cached_property
    def _rate_hz(self) -> float:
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
        return Space([self.problem.ranges(site, self.values[site])[key] for site, key in self.free])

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

    def beyond_bounds(self, point: Floats) -> list[Values]:
        """Return for each value that an open bound has stopped: all values, with it a step past."""
        values, stopped = self.values_at(point), self.space.stopped(point)
        steps = np.where(point > 0, _STEP_PAST_A_BOUND, -_STEP_PAST_A_BOUND)
        past = self.space.values(point + steps).tolist()
        return [
            values | {site: values[site] | {key: past[k]}}
            for k, (site, key) in enumerate(self.free)
            if stopped[k] and _is_open(site, key)
        ]

    def _model(self, candidates: Floats) -> Callable[[KernelRun], Floats]:
        settings: dict[Site, dict[str, float | Floats]] = {
            site: dict(own) for site, own in self.values.items()
        }
        for (site, key), column in zip(self.free, candidates.T, strict=True):
            settings[site][key] = column
        kernel, packed = self.problem.kernel, self.problem.kernel.pack(settings)
        return lambda run: kernel.rollout(packed, run).reshape(-1, len(candidates))


def _is_open(site: Site, key: str) -> bool:
    """Tell whether a parameter's bounds are only our guess at its size.

    Those of a share and of a position have a meaning, and those of a user's mechanism are theirs.
    """
    parameter, built_in = site.mechanism.parameters()[key], site.mechanism.name in library()
    return built_in and parameter.unit != "1" and not isinstance(parameter, NearLandmark)


def at_joint(values: Mapping[Site, dict[str, float]], source: int, target: int) -> Values:
    """Return one joint's mechanisms under another index; the single kernel's joint is 0."""
    return {Site(s.mechanism, target): own for s, own in values.items() if s.joint == source}
