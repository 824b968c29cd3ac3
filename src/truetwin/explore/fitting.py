"""Fit a residual model's unknowns to recordings, with the optimiser and beliefs of `inference`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.loss import influence
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Space
from truetwin.core.inference.scan import Scan, ScannedBelief, Scanner
from truetwin.explore.comparison import ScoredPrediction
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.replay import Replayer

_OUTLIER = 5.0  # in units of the noise. Well within it, the loss is the normal likelihood.
_STARTS_A_PARAMETER = 8  # quasi-random starts that are scored
_DESCENTS = 4  # from the best of those starts
_ROUNDS = 4  # of least squares and scans in turn, in one descent
_ITERATIONS = 12  # of least squares, in one round
# Steps are in the coordinates of `Space`, where 0.1 is a modest change.
_NUDGE = 1e-3  # too small to trip a threshold, so it tells which parameters have a slope
_PROBES = (0.004, 0.015, 0.05, 0.15, 0.4)  # lengths of a finite difference, tried in turn
_STRAIGHT = 0.25  # the most that such a difference may bend, as a share of its change
_LEAPS = (-0.8, -0.4, -0.15, 0.15, 0.4, 0.8)  # out of a dip in a rough cost
_START_DRAWS = 12  # plausible first states of each recording
_SLIGHT = 0.015  # a step over which smooth motion is still straight
_CHAOS = 4.0  # scales a prediction's bend over that step into added noise
_ENDING = 3.0  # how much more the flags of the last frame weigh
_ALIKE = 0.5  # the cosine above which two thresholds change the same observations
_PAIRED_FRAMES = 700  # in all, that a fit near given values replays for pairs of thresholds
_MISFIT_SHAPES = 10  # An error that lasts has about so many degrees of freedom.


@dataclass(frozen=True, eq=False)
class Fit:
    """A belief about the unknowns of one version of a model."""

    names: tuple[str, ...]
    belief: ScannedBelief
    digest: str = ""
    frames: int = 0  # that it was fitted on
    warnings: tuple[str, ...] = ()

    @classmethod
    def prior(cls, physics: type[Simulator]) -> "Fit":
        """Return what is believed before any data."""
        declared = physics.parameters()
        space = Space(parameters := list(declared.values()))
        middle = space.values(np.zeros(len(space)))
        return cls(tuple(declared), ScannedBelief(parameters, middle, np.diag(space.prior_sd**2)))

    @property
    def values(self) -> dict[str, float]:
        """The best value of each."""
        return dict(zip(self.names, self.belief.best.tolist(), strict=True))

    def intervals(self, level: float = 0.9) -> dict[str, tuple[float, float]]:
        """Return bounds that hold each true value with this probability."""
        bounds = self.belief.intervals(level).tolist()
        return {name: (low, high) for name, (low, high) in zip(self.names, bounds, strict=True)}

    @property
    def undetermined(self) -> list[str]:
        """The unknowns that the prior or a bound sets, rather than the data."""
        return list(itertools.compress(self.names, ~self.belief.determined))

    @property
    def at_bounds(self) -> list[str]:
        """The unknowns that a bound other than zero has stopped."""
        return list(itertools.compress(self.names, self.belief.stopped))

    def __repr__(self) -> str:
        parts = (f"{k} {low:.4g} to {high:.4g}" for k, (low, high) in self.intervals().items())
        return f"<90% intervals: {', '.join(parts) or 'no unknowns'}>"

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """Return plausible values, which keep their trade-offs."""
        return dict(zip(self.names, self.belief.draws(1, rng)[0].tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        scans = self.belief.scans.items()
        return {
            "digest": self.digest,
            "frames": self.frames,
            "warnings": list(self.warnings),
            "values": self.values,
            "intervals": self.intervals(),
            "covariance": self.belief.covariance.tolist(),
            "scans": {self.names[k]: [part.tolist() for part in astuple(own)] for k, own in scans},
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], physics: type[Simulator]) -> "Fit":
        """Reverse `to_dict`."""
        declared = physics.parameters()
        names, size = tuple(declared), len(declared)
        belief = ScannedBelief(
            list(declared.values()),
            np.array([content["values"][name] for name in names]),
            np.reshape(content["covariance"], (size, size)),
            scans={
                names.index(k): Scan(*map(np.array, own)) for k, own in content["scans"].items()
            },
        )
        return cls(names, belief, content["digest"], content["frames"], (*content["warnings"],))


def fit_model(
    physics: type[Simulator],
    traces: Sequence[Trace],
    replayer: Replayer,
    hint: Mapping[str, float],
    trusted: bool = False,
) -> Fit:
    """Pool all recordings under the prior. Start from `hint`, and elsewhere unless `trusted`."""
    prior, frames = Fit.prior(physics), sum(len(own.observations) for own in traces)
    if not prior.names:
        return replace(prior, frames=frames)
    problem = _Problem(physics, traces, replayer)
    space, lowest = problem.space, np.inf
    best: Floats = np.zeros(len(space))
    hinted = space.coordinates(np.array([hint.get(k, v) for k, v in prior.values.items()]))
    if trusted:
        problem.discount_chaos(space.clip(hinted))
        problem.weigh_endings()
        problem.settle(space.clip(hinted))
        near, smooth = problem.polish(space.clip(hinted))
        problem.settle(near)
        return Fit(prior.names, problem.belief_at(near, smooth), frames=frames)
    shares = qmc.Halton(len(space), seed=0).random(_STARTS_A_PARAMETER * (len(space) + 1))
    starts = space.clip(np.vstack([hinted, 1.3 * space.prior_sd * ndtri(shares)]))
    for start in starts[np.argsort(problem.whole.costs(starts), kind="stable")[:_DESCENTS]]:
        problem.settle(start)
        if problem.settle(point := problem.descend(start)):
            problem.settle(point := problem.polish(point)[0])
        cost = float(problem.whole.costs(point[None])[0])
        same = abs(cost - lowest) < 3
        best, lowest = (point, cost) if cost < lowest else (best, lowest)
        if same or problem.temperature(best) < 2:
            break
    problem.settle(best)
    return Fit(prior.names, problem.belief_at(best), frames=frames)


class _Problem:
    def __init__(
        self, physics: type[Simulator], traces: Sequence[Trace], replayer: Replayer
    ) -> None:
        self._physics, self._replayer, declared = physics, replayer, physics.parameters()
        self._names, self._parameters = list(declared), list(declared.values())
        self._comparisons = [ScoredPrediction(trace, physics.scored) for trace in traces]
        self._predict = lru_cache(maxsize=(4 * len(declared) + 20) * len(traces))(self._replay)
        self.space = Space(self._parameters)
        self._groups = []
        for k, own in enumerate(self._comparisons):
            ones = np.ones(own.seen.sum(), np.float32)
            edges = np.array([0, len(ones)])
            self._groups.append(Group(k, 0 * ones, _OUTLIER * ones, _OUTLIER**2 * ones, edges, k))
        self.whole = self._objective(np.zeros(len(declared)), np.ones(len(declared), bool))

    def polish(self, point: Floats, near: bool = True) -> tuple[Floats, Bools]:
        """Return a point after least squares on the parameters that have a slope; and those."""
        point, smooth = point.copy(), self._is_smooth(point)
        if smooth.any():
            # The cost is mostly noise, so a gain is judged in nats and not as a share.
            least = 0.2 / float(self.whole.costs(point[None])[0])
            part = self._objective(point, smooth)
            point[smooth] = minimise(part, point[smooth], _ITERATIONS, 7, least, near)
        return point, smooth

    def descend(self, point: Floats) -> Floats:
        """Take turns: least squares for the parameters that have a slope, scans for the others."""
        for _ in range(_ROUNDS):
            point, smooth = self.polish(point, near=False)
            before = float(self.whole.costs(point[None])[0])
            for axis in np.flatnonzero(~smooth):
                moved = Scanner(self.whole, point, smooth).scan(int(axis))[1]
                # The others followed by a linear step, which may have overshot.
                alone = np.where(smooth, point, moved)
                costs = self.whole.costs(np.array([moved, alone, point]))
                point = (moved, alone, point)[int(np.argmax(costs < costs.min() + 1))]
            # A rough cost has dips, from which only a leap gets out.
            moves = np.multiply.outer(_LEAPS, np.eye(len(point))[smooth]).reshape(-1, len(point))
            points = np.vstack([point, self.space.clip(point + moves)])
            point = points[(costs := self.whole.costs(points)).argmin()]
            if costs.min() > before - 1:
                break
        return point

    def settle(self, point: Floats) -> bool:
        """Fit what trackers' recordings leave open. Tell whether there are any."""
        values, found = tuple(self.space.values(point).tolist()), False
        for k, own in enumerate(self._comparisons):
            if circumstances := self._replayer.circumstances(own.trace):
                circumstances.settle(lambda k=k, own=own: own.errors(self._replay(values, k)))  # type: ignore[misc]
                self._predict.cache_clear()
                found = True
        return found

    def discount_chaos(self, point: Floats) -> None:
        """Trust a position less from where it stops being smooth in the parameters, as at a bounce.

        Otherwise one such recording would widen the belief for all. It needs a point that fits.
        """
        for k, own in enumerate(self._comparisons):
            moving = [column not in own.trace.scene.slots for column in own.trace.scene.columns]
            here = self._table(point, k)
            bends = np.zeros_like(here)
            for axis in np.eye(len(point)):
                # What moves nothing until it trips a threshold makes jumps too, but no chaos.
                nudged = (self._table(point + sign * _NUDGE * axis, k) for sign in (1, -1))
                if all((table != here)[:, moving].any() for table in nudged):
                    above, below = (
                        self._table(point + own * axis, k) for own in (_SLIGHT, -_SLIGHT)
                    )
                    bends = np.maximum(bends, np.abs((above + below) / 2 - here))
            own.noise = own.noise * np.hypot(
                1, (_CHAOS * np.maximum.accumulate(bends) * moving) ** 2
            )

    def weigh_endings(self) -> None:
        """A flag that flips as a task is lost shows for one frame. Missing it must cost more."""
        for own in self._comparisons:
            own.noise = own.noise * np.ones_like(own.observed)
            own.noise[-1, own.trace.scene.noise == 0] /= _ENDING

    def temperature(self, point: Floats) -> float:
        """Return how much wider the belief must be, for errors that are not noise."""
        values = tuple(self.space.values(point).tolist())
        excess = sum(
            own.excess(self._predict(values, k)) for k, own in enumerate(self._comparisons)
        )
        return 1 + excess / _MISFIT_SHAPES

    def belief_at(self, point: Floats, polished: Bools | None = None) -> ScannedBelief:
        """Combine the noise, the uncertainty of how each recording began, and the prior.

        If only the `polished` parameters have been fitted, the scans place the others.
        """
        smooth = self._is_smooth(point) if polished is None else polished
        temperature, best = self.temperature(point), point
        covariance, scans = np.zeros((len(point), len(point))), {}
        if smooth.any():
            covariance[np.ix_(smooth, smooth)] = self._covariance(point, smooth, temperature)
        if not smooth.all():
            scanner = Scanner(self.whole, point, smooth, temperature)
            for axis in map(int, np.flatnonzero(~smooth)):
                scans[axis], central = scanner.scan(axis)
                if polished is not None:
                    moved = self.space.clip(best + central - point)
                    options = np.array([moved, np.where(smooth, best, moved), best])
                    costs = self.whole.costs(options)
                    best = options[int(np.argmax(costs < costs.min() + 1))]
            pairs = self._rivals(point, scans)
            if polished is not None:  # Each takes hundreds of replays, and an agent fits often.
                pairs = pairs[: _PAIRED_FRAMES // sum(len(o.observed) for o in self._comparisons)]
            for axis, follower in pairs:
                scans[axis] = scanner.scan(axis, follower)[0]
        for axis, scan in scans.items():
            covariance[axis, axis] = scan.sd**2
        return ScannedBelief(self._parameters, self.space.values(best), covariance, scans=scans)

    def _rivals(self, point: Floats, scans: Mapping[int, Scan]) -> list[tuple[int, int]]:
        """Pair the thresholds that change the same observations, such as a reach and a wait."""
        here, changes, pairs = self._errors_at(point), {}, list[tuple[int, int]]()
        for axis, scan in scans.items():
            low, high = scan.quantile(np.array([0.01, 0.99]))
            beyond = np.tile(point, (2, 1))
            beyond[:, axis] = low - (high - low) / 2, high + (high - low) / 2
            sides = [np.abs(self._errors_at(own) - here) for own in self.space.clip(beyond)]
            changes[axis] = [own / size for own in sides if (size := np.linalg.norm(own)) > 1]
        for pair in itertools.combinations(scans, 2):
            alike = any(a @ b > _ALIKE for a in changes[pair[0]] for b in changes[pair[1]])
            if alike and not set(pair) & {axis for own in pairs for axis in own}:
                pairs.append(pair)
        return pairs

    def _covariance(self, point: Floats, smooth: Bools, temperature: float) -> Floats:
        part, at = self._objective(point, smooth), point[smooth]
        values, indices = tuple(self.space.values(point).tolist()), range(len(self._groups))
        # How the predictions change if each recording began in another plausible way.
        start_effects = [
            [self._errors(values, k) - self._errors(values, k, draw) for k in indices]
            for draw in range(_START_DRAWS)
        ]
        start_effect = np.median([np.abs(np.concatenate(own)) for own in start_effects], axis=0)
        axes = map(int, np.flatnonzero(smooth))
        lengths, jumps = np.transpose([self._probe(point, axis, start_effect) for axis in axes])
        probes, temperature = np.diag(lengths), temperature + jumps.max()
        slopes, prior = part.slopes(at, probes), np.diag(part.space.prior_sd**-2.0)
        inverse = np.linalg.inv(slopes.curvature.sum(axis=0) / temperature + prior)
        # On a rough cost, the optimum is a dip beside the bottom of the trend.
        beside = inverse @ (slopes.gradient.sum(axis=0) / temperature + prior @ at)
        beside = part.space.clip(at - beside) - at

        # From another plausible start, the same data would pull the optimum elsewhere.
        pulls = []
        for changes in start_effects:
            groups = [
                replace(g, observed=own) for g, own in zip(self._groups, changes, strict=True)
            ]
            moved = replace(part, groups=groups).slopes(at, probes)
            pulls.append((moved.gradient - slopes.gradient).sum(axis=0) / temperature)
        shifts = np.array(pulls) @ inverse
        return np.asarray(inverse + shifts.T @ shifts / _START_DRAWS + np.outer(beside, beside))

    def _probe(self, point: Floats, axis: int, start_effect: Floats) -> tuple[float, float]:
        """Return the shortest difference that changes the predictions in a straight line.

        Impacts magnify the slightest change, which would pass for a steep slope, so the change
        must also exceed the `start_effect`. Failing that, return the longest, and the nats of
        a jump.
        """
        jumps, here = [], self._errors_at(point)
        for length in _PROBES:
            step = length * np.eye(len(point))[axis]
            above, below = (self._errors_at(point + sign * step) - here for sign in (1, -1))
            change, bend = np.abs(above - below) / 2, (above + below) / 2
            if change @ change > max(change @ start_effect, bend @ bend / _STRAIGHT**2):
                return length, 0.0
            jumps.append(influence(bend / _OUTLIER) @ bend**2 / 3)
        return _PROBES[-1], float(np.median(jumps))

    def _is_smooth(self, point: Floats) -> Bools:
        """Find the parameters whose slope, on both sides, says more than their prior."""
        here, nudges = self._errors_at(point), _NUDGE * np.eye(len(point))
        changes = [
            min(np.linalg.norm(self._errors_at(point + sign * own) - here) for sign in (1, -1))
            for own in nudges
        ]
        return np.asarray(np.array(changes) / _NUDGE * self.space.prior_sd > 1)

    def _table(self, point: Floats, k: int) -> Floats:
        values = tuple(self.space.values(point).tolist())
        return self._comparisons[k].errors(self._predict(values, k))

    def _errors_at(self, point: Floats) -> Floats:
        values = tuple(self.space.values(point).tolist())
        return np.concatenate([self._errors(values, k) for k in range(len(self._groups))])

    def _objective(self, point: Floats, free: Bools) -> Objective:
        """Return the cost of the free parameters, with the others where they are."""
        held = self.space.values(point)

        def model(candidates: Floats) -> Callable[[int], Floats]:
            whole = np.tile(held, (len(candidates), 1))
            whole[:, free] = candidates
            return lambda k: np.column_stack(
                [self._errors(tuple(own), k) for own in whole.tolist()]
            )

        space = Space([own for own, wanted in zip(self._parameters, free, strict=True) if wanted])
        return Objective(space, model, self._groups)

    def _errors(self, values: tuple[float, ...], k: int, draw: int | None = None) -> Floats:
        own = self._comparisons[k]
        if circumstances := self._replayer.circumstances(own.trace):
            return circumstances.discounted(own.errors(self._predict(values, k)))[own.seen]
        predicted = self._predict(values, k) if draw is None else self._replay(values, k, draw)
        return np.asarray(own.errors(predicted)[own.seen])

    def _replay(self, values: tuple[float, ...], k: int, draw: int | None = None) -> Floats:
        named = dict(zip(self._names, values, strict=True))
        return self._replayer.predict(self._physics, named, self._comparisons[k].trace, draw)
