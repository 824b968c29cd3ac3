"""Try the methods on whole trajectories that they have not seen, and choose."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.forecast.blend import blend_weights, cross_blend
from truetwin.forecast.method import Context, Method, OutOfTimeError
from truetwin.forecast.methods import METHODS
from truetwin.forecast.scale import Scale
from truetwin.forecast.score import TOLERANCE, mean_score, row_errors, score_interval
from truetwin.forecast.trajectory import Trajectory

logger = logging.getLogger(__name__)

BLEND = "blend"

_FOLDS = 4
_ENOUGH_ROWS, _ENOUGH_TRAJECTORIES = 20_000, 20  # held out, for a quick validation to stop
_BLEND_GAIN = 0.01  # of the best single method's shortfall


@dataclass(frozen=True)
class MethodScore:
    """A method's result on the held-out trajectories."""

    method: str
    score: float
    low: float  # of a 95% interval
    high: float
    rmse: float  # the mean over rows
    seconds: float  # to fit and predict, over all folds


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out errors, in the user's units."""

    shown: tuple[Trajectory, ...]  # with only their prefixes observed
    truths: tuple[Floats, ...] = field(repr=False)  # (hidden rows, joints) for each
    errors: Mapping[str, Sequence[Floats]] = field(repr=False)  # likewise, by method
    scores: tuple[MethodScore, ...]
    weights: Mapping[str, float]  # of the blend

    @property
    def ranking(self) -> list[str]:
        """The methods, the one to use first. A blend costs more, so it has to gain clearly."""
        # In degrees or ticks every row would score nothing, and the ranking would be noise.
        typical = min(np.median(row_errors(np.vstack(own))) for own in self.errors.values())
        tolerance = max(TOLERANCE, 5 * float(typical))
        shortfalls = {
            name: (1 - mean_score(own, tolerance)) * (1 + _BLEND_GAIN * (name == BLEND))
            for name, own in self.errors.items()
        }
        return sorted(shortfalls, key=lambda name: shortfalls[name])


def cross_validate(
    training: Sequence[Trajectory],
    scale: Scale,
    names: Sequence[str],
    context: Context,
    thorough: bool,
    progress: Progress,
) -> tuple[Validation | None, dict[str, Method]]:
    """Return the validation, if there was time for any, and the last fold's fitted methods."""
    scaled, folds = [scale.inward(t) for t in training], _folds(training, context, thorough)
    tested: list[Trajectory] = []
    errors: dict[str, list[Floats]] = {}
    seconds: dict[str, float] = dict.fromkeys(names, 0.0)
    fitted: dict[str, Method] = {}
    for number, held in enumerate(folds):
        others = [t for k, t in enumerate(scaled) if k not in held]
        cases = [scaled[k].showing(context.prefix_share) for k in held]
        truths = [training[k].observed[case.prefix :] for k, case in zip(held, cases, strict=True)]
        methods, found = {}, {}
        try:
            for k, name in enumerate(names):
                progress(f"Validating {name}", (number + k / len(names)) / len(folds))
                began = time.monotonic()
                method = METHODS[name].fit(others, context)
                predictions = context.threads.map(method.predict, cases)
                pairs = zip(predictions, truths, strict=True)
                methods[name], found[name] = method, [scale.outward(p) - t for p, t in pairs]
                seconds[name] += time.monotonic() - began
        except OutOfTimeError:
            logger.warning(
                "The budget cut the validation short, at %s in fold %d.", name, number + 1
            )
        # Methods compare only on the same trajectories, so a part of a later fold is of no use.
        if number == 0 or len(found) == len(names):
            tested += [training[k] for k in held]
            errors, fitted = {n: errors.get(n, []) + own for n, own in found.items()}, methods
        if len(found) < len(names):
            break
    return (_summarise(tested, errors, seconds, context) if errors else None), fitted


def _folds(training: Sequence[Trajectory], context: Context, thorough: bool) -> list[list[int]]:
    order = np.random.default_rng(context.seed).permutation(len(training)).tolist()
    folds: list[list[int]] = []
    for first in range(min(_FOLDS, len(order))):
        folds.append(sorted(order[first::_FOLDS]))
        rows = [len(training[k].time) for fold in folds for k in fold]
        if not thorough and sum(rows) >= _ENOUGH_ROWS and len(rows) >= _ENOUGH_TRAJECTORIES:
            break
    return folds


def _summarise(
    tested: list[Trajectory],
    errors: dict[str, list[Floats]],
    seconds: dict[str, float],
    context: Context,
) -> Validation:
    shown = tuple(t.showing(context.prefix_share) for t in tested)
    truths = tuple(t.observed[own.prefix :] for t, own in zip(tested, shown, strict=True))
    weights = dict.fromkeys(errors, 1 / len(errors))
    if len(errors) > 1 and len(shown) > 1:
        stacked = [np.array(own) for own in zip(*errors.values(), strict=True)]
        weights = dict(zip(errors, blend_weights(stacked).tolist(), strict=True))
        errors[BLEND] = cross_blend(stacked)
        seconds[BLEND] = sum(seconds[name] for name in weights if weights[name])
    scores = tuple(
        MethodScore(
            name,
            mean_score(own),
            *score_interval(own, context.seed),
            float(row_errors(np.vstack(own)).mean()),
            seconds[name],
        )
        for name, own in errors.items()
    )
    return Validation(shown, truths, errors, scores, {n: w for n, w in weights.items() if w})
