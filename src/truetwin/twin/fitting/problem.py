"""Fitting mechanisms to pieces of a recording, on either kernel."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Parameter, Space
from truetwin.core.inference.sampling import by_importance
from truetwin.core.workers.threads import Threads
from truetwin.twin.engines.kernel.engine import Kernel, KernelRun
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.fitting.pieces import FEWEST_EPISODES, Piece
from truetwin.twin.mechanism import NearLandmark
from truetwin.twin.mechanisms import library
from truetwin.twin.tuning import OWN, Tuning, tuned
from truetwin.twin.units import JointSize

Values = dict[Site, dict[str, float]]
"""The mechanisms that are on, and their parameters."""

_CORRELATION_S = (0.2, 5.0)  # the least and the most
_SLOWEST, _FASTEST = 0.007, 0.15  # travels a second; the weights stop changing beyond them
_OUTLIER_FACTOR = 5.0  # errors beyond this many times the usual one lose their pull
_PER_OBSERVATION = (_OUTLIER_FACTOR / 1.25) ** 2  # so that a usual error costs what it would in χ²
_NOISE_FRAMES = 20_000  # enough to measure the usual error
_FINEST_NOISE = 1e-4  # of a joint's travel
_STEP_PAST_A_BOUND = 0.05  # in coordinates; short, so that the other values need not follow
_GAIN_PAST_A_BOUND = 0.005  # of the loss; a value that merely drifted to its bound gains less
_MOST_WIDENINGS = 3  # in one descent


class _Inputs(NamedTuple):
    run: KernelRun
    tuning: Tuning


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
    counts: Floats | None = None  # in a sample, how many pieces each stands for
    _losses: dict[object, Floats] = field(default_factory=dict, init=False, repr=False)

    def ranges(self, site: Site, held: Mapping[str, float] | None = None) -> dict[str, Parameter]:
        """Return the bounds and priors of a mechanism's parameters at its joint.

        Bounds that are only where the search begins are moved out to take in the `held` values.
        """
        # The last joint is the gripper, if there is one: mechanisms of the whole arm may watch it.
        size = self.sizes[-1 if site.joint is None else site.joint]
        ranges = {}
        for key, declared in site.mechanism.parameters().items():
            own = size.priors.get((site.mechanism.name, key)) or size.fit(declared)
            ranges[key] = own.holding(held[key]) if held and self.is_open(site, key) else own
        return ranges

    def is_open(self, site: Site, key: str) -> bool:
        """Tell whether a parameter's bounds are only our guess at its size.

        Those of a share, of a position and from the firmware have a meaning, and those of a user's
        mechanism are theirs.
        """
        parameter, name = site.mechanism.parameters()[key], site.mechanism.name
        known = site.joint is not None and (name, key) in self.sizes[site.joint].priors
        has_meaning = known or parameter.unit == "1" or isinstance(parameter, NearLandmark)
        return name in library() and not has_meaning

    def neutral(self, site: Site) -> dict[str, float]:
        """Return a mechanism's values at the centre of its prior."""
        ranges = self.ranges(site)
        space = Space(list(ranges.values()))
        centre = space.values(space.clip(np.zeros(len(ranges))))
        return dict(zip(ranges, centre.tolist(), strict=True))

    def only(self, pieces: Collection[Piece]) -> "Problem":
        """Return the problem on some of its pieces."""
        kept = [k for k, piece in enumerate(self.pieces) if piece in pieces]
        return self._of(kept, self._counts)

    def sample(self, most_steps: float, values: Values | None = None) -> "Problem":
        """Return the problem on its most informative pieces, weighted to stand for them all.

        Those are the ones that move most, those that move fastest, and those that `values` miss.
        """
        steps = np.array([piece.steps for piece in self.pieces])
        if steps.sum() <= most_steps:
            return self
        speeds = [p.activity[:, self.joints] * p.scored[:, self.joints] for p in self.pieces]
        fast = np.array([np.sum((speed / self._travel) ** 3, axis=0) for speed in speeds])
        merits = [self.piece_weights, self._counts * _shares(fast).sum(axis=1)]
        if values:
            merits.append(self.piece_losses(values))
        counts = by_importance(_shares(np.transpose(merits)).sum(axis=1), steps, most_steps)
        return self._of(np.flatnonzero(counts).tolist(), counts * self._counts)

    def in_own_group(self) -> "Problem":
        """Return the problem on the pieces with the twin's own settings, if it has any."""
        return self.only([piece for piece in self.pieces if piece.tuning == OWN] or self.pieces)

    def _of(self, kept: Sequence[int], counts: Floats) -> "Problem":
        pieces, runs = [self.pieces[k] for k in kept], [self.runs[k] for k in kept]
        return replace(self, pieces=pieces, runs=runs, counts=counts[list(kept)])

    @property
    def _counts(self) -> Floats:
        return np.ones(len(self.pieces)) if self.counts is None else self.counts

    def errors(self, values: Values) -> list[Floats]:
        """Return predicted minus measured for each piece, (frames, joints), warm-up included."""
        readings = self.threads.map(self.predictor(values), self._inputs)
        errors = np.vstack([own[:, :, 0] for own in readings]) - self._measured
        ends = np.cumsum([len(own) for own in readings])
        return np.split(np.nan_to_num(errors, nan=1e6), ends[:-1])

    def predictor(self, settings: Settings) -> Callable[[_Inputs], Floats]:
        """Return a function that gives a piece's readings, (frames, joints, candidates)."""
        tunings = {piece.tuning for piece in self.pieces}
        packed = {tuning: self.kernel.pack(tuned(settings, tuning)) for tuning in tunings}
        return lambda inputs: self.kernel.rollout(packed[inputs.tuning], inputs.run)

    def losses_when_tuned(
        self, values: Values, tunings: Sequence[Tuning], pieces: Sequence[Piece]
    ) -> Floats:
        """Return (pieces, tunings): their losses with each of these in place of their own."""
        packed, wanted = self.kernel.pack(tuned(values, *tunings)), set(pieces)

        def losses(group: Group) -> Floats:
            readings = self.kernel.rollout(packed, group.inputs.run)
            return np.asarray(group.losses(readings.reshape(-1, len(tunings))).sum(axis=0))

        pairs = zip(self.pieces, self.groups, strict=True)
        return np.array(self.threads.map(losses, [g for piece, g in pairs if piece in wanted]))

    def with_noise_of(self, values: Values) -> "Problem":
        """Take the errors of these values as ordinary, and larger ones as outliers."""
        errors = self.errors(values)
        thinned = slice(None, None, len(self._measured) // _NOISE_FRAMES + 1)
        sizes, weights = np.abs(np.vstack(errors)[thinned]), np.vstack(self._weights)[thinned]
        weights = weights + 1e-12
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
        return float(self.piece_losses(values).sum())

    def piece_losses(self, values: Values) -> Floats:
        """Return each piece's part of `loss`."""
        key = tuple((site, *own.items()) for site, own in values.items())
        if key not in self._losses:
            blocks = self.vary(values, ()).objective.losses(np.zeros((1, 0)))[:, 0]
            firsts = np.cumsum([0, *(len(group.edges) - 1 for group in self.groups[:-1])])
            self._losses[key] = np.add.reduceat(blocks, firsts)
        return self._losses[key]

    @cached_property
    def piece_weights(self) -> Floats:
        """How much each piece counts in the loss."""
        return np.array([own.sum() for own in self._weights])

    def squared_error(self, values: Values) -> float:
        """Return the plain mean over the scored frames, in travels squared."""
        pairs = zip(self.pieces, self._counts, strict=True)
        weight = np.vstack([piece.scored[:, self.joints] * count for piece, count in pairs])
        errors = np.vstack(self.errors(values)) / self._travel
        return float(np.sum(weight * errors**2) / max(weight.sum(), 1))

    def prior_cost(self, values: Values) -> float:
        """Return how unusual some values are."""
        variation = self.vary(values)
        return float(variation.space.prior_cost(variation.start))

    def loss_of_error(self, travels: float) -> float:
        """Return the loss that a small, steady error would cause at one typical joint."""
        weight = self.piece_weights.sum() / len(self.joints)
        return float(weight * np.median((travels * self._travel / self.noise) ** 2) / 2)

    @cached_property
    def groups(self) -> list[Group]:
        """The pieces as the optimiser sees them."""
        groups: list[Group] = []
        # With few episodes, long pieces have to stand in for them.
        few_episodes = len({piece.episode for piece in self.pieces}) < FEWEST_EPISODES
        for piece, inputs, weight in zip(self.pieces, self._inputs, self._weights, strict=True):
            columns = (
                piece.position[:, self.joints],
                np.broadcast_to(self.noise, weight.shape),
                weight,
            )
            observed, scale, weight = (a.astype(np.float32).ravel() for a in columns)
            edges = piece.block_edges * len(self.joints)
            episode = len(groups) if few_episodes else piece.episode
            groups.append(Group(inputs, observed, scale, weight, edges, episode))
        return groups

    @cached_property
    def _inputs(self) -> list[_Inputs]:
        return [_Inputs(run, p.tuning) for run, p in zip(self.runs, self.pieces, strict=True)]

    @cached_property
    def _weights(self) -> list[Floats]:
        """Weigh each frame by its speed: a joint at rest repeats itself, and a fast one is news."""
        speeds = [piece.activity[:, self.joints] / self._travel for piece in self.pieces]
        pairs = zip(speeds, self._counts, strict=True)
        shares = [count * np.clip(speed, _SLOWEST, _FASTEST) for speed, count in pairs]
        usual = np.vstack(shares).sum(axis=0) / (self._counts @ [len(own) for own in shares])
        unit = _PER_OBSERVATION / max(self._rate_hz * self.correlation_s, 1) / usual
        return [
            s * unit * p.scored[:, self.joints] for s, p in zip(shares, self.pieces, strict=True)
        ]

    @cached_property
    def _rate_hz(self) -> float:
        return 1 / float(np.median([piece.period_s for piece in self.pieces]))

    @cached_property
    def _measured(self) -> Floats:
        return np.vstack([piece.position[:, self.joints] for piece in self.pieces])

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
        ranges = {site: self.problem.ranges(site, self.values[site]) for site in dict(self.free)}
        return Space([ranges[site][key] for site, key in self.free])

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
            if stopped[k] and self.problem.is_open(site, key)
        ]

    def _model(self, candidates: Floats) -> Callable[[_Inputs], Floats]:
        settings: dict[Site, dict[str, float | Floats]] = {
            site: dict(own) for site, own in self.values.items()
        }
        for (site, key), column in zip(self.free, candidates.T, strict=True):
            settings[site][key] = column
        predict = self.problem.predictor(settings)
        return lambda inputs: predict(inputs).reshape(-1, len(candidates))


def _shares(table: Floats) -> Floats:
    """Divide each column by its sum."""
    return np.asarray(table / np.maximum(table.sum(axis=0), 1e-300))


def own_values(values: Values, joint: int) -> Values:
    """Return the mechanisms that act on one joint alone, as the single kernel takes them."""
    return at_joint({s: own for s, own in values.items() if s.mechanism.is_local()}, joint, 0)


def at_joint(values: Mapping[Site, dict[str, float]], source: int, target: int) -> Values:
    """Return one joint's mechanisms under another index; the single kernel's joint is 0."""
    return {Site(s.mechanism, target): own for s, own in values.items() if s.joint == source}
