"""Learn what the mechanisms leave, where held-out episodes support it."""

from dataclasses import replace

import numpy as np

from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.validation import cross_validate, gain_of
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.pieces import FEWEST_EPISODES
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values, Variation
from truetwin.twin.mechanisms.learned_residual import KNOTS, WEIGHTS

_RESIDUAL = site("learned_residual")
_LEAST_GAIN = 0.03  # of the loss
_LEAST_EFFECT = 4e-4  # RMS, in travels
_LEAST_SPAN, _REACH = 0.1, 0.012  # in travels


def residuals(bench: PreparedEpisodes, values: Values) -> tuple[Values, dict[Site, float]]:
    """Return the residuals that gain on held-out episodes, and the share of the loss they gain."""
    gains: dict[Site, float] = {}

    def learn(problem: Problem, own: Values) -> Values:
        place = Site(_RESIDUAL.mechanism, problem.joints[0])
        start = _blank(problem)
        if start is None or len({piece.episode for piece in problem.pieces}) < FEWEST_EPISODES:
            return own
        problem = problem.with_noise_of(own)
        variation = Variation(problem, own | {_RESIDUAL: start}, [(_RESIDUAL, k) for k in WEIGHTS])
        point = minimise(variation.objective, variation.start, 2)
        learned, loss = variation.values_at(point), problem.loss(own)
        least = max(_LEAST_GAIN * loss, problem.loss_of_error(_LEAST_EFFECT))
        if loss - problem.loss(learned) < least:
            return own
        without = cross_validate(problem.vary(own, ()).objective, np.zeros(0))
        held_out = cross_validate(variation.objective, point)
        # What one episode alone shows is no law of the arm, so blocks count by their episodes.
        gain = gain_of(without, replace(held_out, without_block=without.without_block), least)
        if not gain.proven:
            return own
        gains[place] = gain.share
        return learned

    fitted = bench.each_joint(values, learn, most_steps=2 * bench.sample_steps)
    return {own: fitted[own] for own in sorted(gains, key=lambda s: s.joint or 0)}, gains


def _blank(problem: Problem) -> dict[str, float] | None:
    """Return a residual of zero that spans the joint's motion, if there is enough of it."""
    joint, travel = problem.joints[0], problem.sizes[0].travel
    position, speed = (
        np.concatenate([getattr(p, name)[p.scored[:, joint], joint] for p in problem.pieces])
        for name in ("position", "activity")
    )
    if not speed.any():
        return None
    low, high = np.quantile(position, [0.01, 0.99], weights=speed, method="inverted_cdf")
    if high - low < _LEAST_SPAN * travel:
        return None
    margin = (high - low) / KNOTS / 2  # It is zero at both ends of its span.
    extent = {"low": low - margin, "span": high - low + 2 * margin, "top_speed": speed.max()}
    extent["reach"] = _REACH * travel
    return {key: float(own) for key, own in extent.items()} | dict.fromkeys(WEIGHTS, 0.0)
