"""From training trajectories to a model, within a budget of time."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion
from truetwin.errors import ForecastError
from truetwin.forecast.bands import fit_bands
from truetwin.forecast.method import Context, Method, OutOfTimeError, evenly
from truetwin.forecast.methods import METHODS
from truetwin.forecast.methods.offset import Offset
from truetwin.forecast.model import Model, without_prefix
from truetwin.forecast.scale import Scale
from truetwin.forecast.trajectory import Trajectory
from truetwin.forecast.validation import BLEND, Validation, cross_validate
from truetwin.logs.columns import listed

logger = logging.getLogger(__name__)

AUTO = "auto"

_LEAST_ROWS, _FEW = 10, 8
_VALIDATION_SHARE = 0.7  # of the time
_VALIDATION_S_A_JOINT = 4.0  # With less time, it is better spent on one good method.
_BARE_ROWS = 20_000


def train(
    trajectories: Sequence[Trajectory],
    method: str,
    context: Context,
    thorough: bool,
    progress: Progress,
) -> tuple[Model, Validation | None]:
    """Validate, choose, and fit the choice on all trajectories."""
    left_s = context.deadline - time.monotonic()
    training = usable(trajectories)
    scale = Scale.fit(training)
    context = replace(context, unit=scale.unit)
    names = [method] if method in METHODS else list(METHODS)
    validation, fitted = None, dict[str, Method]()
    if len(training) < 2:
        logger.warning("One trajectory allows no validation, so the bands will be too narrow.")
    elif left_s < _VALIDATION_S_A_JOINT * len(scale.unit) and not thorough:
        logger.warning("The budget allows no validation, so the bands will be too narrow.")
    else:
        early = replace(context, deadline=time.monotonic() + _VALIDATION_SHARE * left_s)
        if len(training) < _FEW:
            logger.warning("With under %d trajectories, the scores and bands are rough.", _FEW)
        stage = portion(progress, 0, 0.8)
        validation, fitted = cross_validate(training, scale, names, early, thorough, stage)

    if validation is None:
        choice = method if method in METHODS else "sequence"
    else:
        choice = method if method in validation.errors else validation.ranking[0]
    weights = validation.weights if validation and choice == BLEND else {choice: 1.0}
    progress("Fitting on all trajectories", 0.8)
    scaled = [scale.inward(t) for t in training]
    try:
        methods = tuple(_refit(name, scaled, context, fitted) for name in weights)
    except OutOfTimeError:
        methods, choice = (Offset.fit(scaled, replace(context, deadline=math.inf)),), Offset.name
    if choice != method and (method != AUTO or (validation is None and choice == Offset.name)):
        logger.warning("There was too little time or data for more than %s.", choice)
    empty = np.empty(0)
    model = Model(choice, scale, methods, np.array(list(weights.values())), empty, empty)
    return _with_bands(model, training, validation, context), validation


def usable(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """Return the observed part of each trajectory that has enough of it."""
    if len({t.simulated.shape[1] for t in trajectories}) > 1:
        raise ForecastError("The training trajectories differ in their number of joints.")
    long = [t for t in trajectories if t.prefix >= _LEAST_ROWS]
    if not long:
        raise ForecastError(f"No training trajectory begins with {_LEAST_ROWS} real states.")
    if short := [t.name for t in trajectories if t.prefix < _LEAST_ROWS]:
        logger.warning("Too short to train on, and left out: %s.", some_of(short))
    if partial := [t.name for t in long if t.prefix < len(t.time)]:
        logger.warning("Trained on only up to their first hidden row: %s.", some_of(partial))
    return [replace(t, time=t.time[: t.prefix], simulated=t.simulated[: t.prefix]) for t in long]


def some_of(names: Sequence[str]) -> str:
    """Name the first few trajectories."""
    noun = "trajectory" if len(names) == 1 else "trajectories"
    return f"{noun} {listed(names, most=5, longest=None)}"


def _refit(
    name: str, scaled: Sequence[Trajectory], context: Context, earlier: Mapping[str, Method]
) -> Method:
    try:
        return METHODS[name].fit(scaled, context)
    except OutOfTimeError:
        if name not in earlier:
            raise
        logger.warning("The budget left no time to refit %s on the held-out trajectories.", name)
        return earlier[name]


def _with_bands(
    model: Model, training: Sequence[Trajectory], validation: Validation | None, context: Context
) -> Model:
    sample = evenly(training, _BARE_ROWS, least=_FEW)

    def own_errors(cases: Sequence[Trajectory]) -> list[Floats]:
        pairs = zip(cases, sample, strict=True)
        return [model.states(case) - whole.observed[case.prefix :] for case, whole in pairs]

    scaled = [model.scale.inward(t) for t in sample]
    shown, bare = [t.showing(context.prefix_share) for t in scaled], [*map(without_prefix, scaled)]
    seen = errors = own_errors(shown)
    if validation:
        shown = [model.scale.inward(t) for t in validation.shown]
        errors = list(validation.errors[model.choice])
    # The model has seen the sample, so its errors there are too small by about this much.
    optimism = np.abs(np.vstack(errors)).mean() / max(np.abs(np.vstack(seen)).mean(), 1e-300)
    bare_weights = fit_bands(bare, own_errors(bare)) * np.clip(optimism, 1, 3)
    return replace(model, band_weights=fit_bands(shown, errors), bare_band_weights=bare_weights)
