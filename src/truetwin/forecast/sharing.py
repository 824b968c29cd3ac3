"""Let the joints lend each other what only fast motion shows: an arm has one kind of servo."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.inference.parameter import Parameter
from truetwin.forecast.method import Context
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.tuning import NO_PROFILE, OWN, Tuning

WITHOUT_PROFILE = Tuning(acceleration_rad_s2=NO_PROFILE)

_PROFILE = site("acceleration_limit")
_GAIN = site("servo")
_TIMING = ("damping", "armature", "delay", "unfilter")
_NEAR, _TIED_TOLERATED = 1.15, 0.25
_TOLERATED = 0.1  # of a joint's loss
_GROUP_GAIN = 0.03  # of all joints' loss


def with_shared_profile(
    problems: Sequence[Problem], fits: Sequence[Values], context: Context, most_steps: int
) -> tuple[Sequence[Problem], Sequence[Values]]:
    """Return the joints' values, and problems that know which trajectories lack the limit.

    Slow motion hides the limit at most joints. Each keeps it unless it clearly fits worse.
    """
    unit = np.ones(len(fits)) if context.unit is None else context.unit
    shown = [
        f[_PROFILE]["acceleration"] * u for f, u in zip(fits, unit, strict=True) if _PROFILE in f
    ]
    if not shown:
        return problems, fits
    problems = [problem.with_noise_of(fit) for problem, fit in zip(problems, fits, strict=True)]

    def refit(joint: int) -> Values:
        start = limited[joint]
        free = [own for own in start if own != _PROFILE or _PROFILE in fits[joint]]
        return problems[joint].sample(most_steps).refine(start, 6, free)

    limited: Sequence[Values] = [
        {_PROFILE: {"acceleration": float(np.median(shown) / u)}} | fit
        for fit, u in zip(fits, unit, strict=True)
    ]
    limited = context.each_joint(refit, len(fits))
    episodes = [piece.episode for piece in problems[0].pieces]
    losses = np.zeros((max(episodes) + 1, 2))
    for problem, own in zip(problems, limited, strict=True):
        np.add.at(
            losses, episodes, problem.losses_when_tuned(own, [OWN, WITHOUT_PROFILE], problem.pieces)
        )
    varies = bool(losses.min(axis=1).sum() < (1 - _GROUP_GAIN) * losses[:, 0].sum())
    if varies:
        tunings = [WITHOUT_PROFILE if off < on else OWN for on, off in losses]
        pieces = [replace(piece, tuning=tunings[piece.episode]) for piece in problems[0].pieces]
        problems = [replace(problem, pieces=pieces) for problem in problems]
        limited = context.each_joint(refit, len(fits))
    return problems, [
        own if problem.loss(own) < (1 + _TOLERATED) * problem.loss(fit) else fit
        for problem, own, fit in zip(problems, limited, fits, strict=True)
    ]


def alike(
    problems: Sequence[Problem], fits: Sequence[Values], context: Context, most_steps: int
) -> Sequence[Values]:
    """Draw the joints' timing towards their median, which slow motion hardly tells apart."""
    keys = [(own, key) for own in fits[0] if own.mechanism.name in _TIMING for key in fits[0][own]]

    def per_gain(values: Values, own: Site) -> float:
        return values[_GAIN]["gain"] if own.mechanism.name in ("damping", "armature") else 1.0

    usual = np.median([[f[own][key] / per_gain(f, own) for own, key in keys] for f in fits], axis=0)

    def refit(joint: int) -> Values:
        start = {own: dict(values) for own, values in fits[joint].items()}
        priors = {}
        for (own, key), median in zip(keys, usual.tolist(), strict=True):
            value = start[own][key] = max(median, 1e-5) * per_gain(start, own)
            priors[own.mechanism.name, key] = Parameter("1", value / _NEAR, value * _NEAR, value)
        problem = problems[joint].with_noise_of(fits[joint])
        held = replace(problem, sizes=[replace(problem.sizes[0], priors=priors)])
        free = [own for own in start if own not in (_GAIN, _PROFILE)]
        tied = held.sample(most_steps).refine(start, 8, free)
        fine = problem.loss(tied) < (1 + _TIED_TOLERATED) * problem.loss(fits[joint])
        return tied if fine else fits[joint]

    return context.each_joint(refit, len(fits))
