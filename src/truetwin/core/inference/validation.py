"""Cross-validation at the cost of one linearisation, and the test of a gain against noise."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.inference.least_squares import block_slopes, newton_step
from truetwin.core.inference.objective import Objective, Slopes

_FOLDS = 5
_DAMPINGS = (1e-6, 3e-4, 1e-2)  # of the largest curvature

_LIKELY, _ACROSS_BLOCKS, _WITHIN_EPISODE = 1.0, 2.5, 1.6  # the bars for a gain, in standard errors
_STRIKING = 0.3  # of the loss of the one episode that shows an effect
_OVERWHELMING = 0.7  # likewise, with its best block left out
_KEPT = 0.75  # of that episode's gain, once the others are counted


@dataclass(frozen=True)
class HeldOut:
    """Each block's loss under parameters that were fitted without it, (blocks,)."""

    without_episode: Floats
    without_block: Floats
    episodes: Ints


@dataclass(frozen=True)
class Gain:
    """What a richer model gains on held-out data."""

    share: float  # of the simpler model's loss
    likely: bool  # enough for a part to stay
    proven: bool  # enough for one to join: it recurs across episodes, or else stands out in one


def cross_validate(objective: Objective, optimum: Floats) -> HeldOut:
    """Refit without each fold by one damped Newton step, then run the real model on the fold."""
    episodes = objective.episodes
    if not len(optimum):
        fixed = objective.losses(optimum[None])[:, 0]
        return HeldOut(fixed, fixed, episodes)
    slopes = block_slopes(objective, optimum)
    partitions = [np.unique(episodes, return_inverse=True)[1], np.arange(len(episodes))]
    partitions = [labels % _FOLDS for labels in partitions]
    moves = [move for folds in partitions for move in _moves(objective, optimum, slopes, folds)]
    points = np.vstack([optimum, *moves])
    losses, prior = objective.losses(points), objective.space.prior_cost(points)

    held_out, first = np.empty((2, len(episodes))), 1
    for result, folds in zip(held_out, partitions, strict=True):
        for fold in np.unique(folds):
            # A straight step can leave a curved valley, so the other folds choose among several.
            options = [0, *range(first, first + len(_DAMPINGS))]
            best = options[
                np.argmin(losses[folds != fold][:, options].sum(axis=0) + prior[options])
            ]
            result[folds == fold] = losses[folds == fold, best]
            first += len(_DAMPINGS)
    return HeldOut(held_out[0], held_out[1], episodes)


def _moves(objective: Objective, optimum: Floats, slopes: Slopes, folds: Ints) -> list[Floats]:
    """Return for each fold (dampings, parameters): where the optimum may go without it."""
    space, parts = objective.space, slopes.summed(folds)
    # The search stops near the optimum, not on it. Only how a fold differs from the rest counts.
    shares = np.bincount(folds) / len(folds)
    pulls = parts.gradient - shares[:, None] * parts.gradient.sum(axis=0)
    curvature, prior_pull = parts.curvature.sum(axis=0), optimum / space.prior_sd**2
    dampings = np.diag(curvature).max() * np.array(_DAMPINGS)
    return [
        optimum
        + [newton_step(space, optimum, -pull - prior_pull, curvature - own, d) for d in dampings]
        for pull, own in zip(pulls, parts.curvature, strict=True)
    ]


def gain_of(simpler: HeldOut, richer: HeldOut, least: float) -> Gain:
    """Judge a gain, which must also be `least` in size."""
    episodes = np.unique(simpler.episodes, return_inverse=True)[1]
    gains = simpler.without_episode - richer.without_episode
    share = float(gains.sum()) / max(float(simpler.without_episode.sum()), 1e-12)
    home = episodes == np.argmax(np.bincount(episodes, gains))
    score = _score(simpler.without_episode, richer.without_episode)
    likely = gains.sum() > least and score > _LIKELY
    recurs = likely and score > _ACROSS_BLOCKS and gains[~home].sum() > least / 2

    # What only one episode shows cannot be tested on others. It is tested on that episode's blocks.
    local = simpler.without_block - richer.without_block
    striking = local[home].sum() > _STRIKING * simpler.without_block[home].sum()
    harmless = local.sum() > max(least, _KEPT * local[home].sum())
    in_one = (
        striking
        and harmless
        and _repeats(simpler.without_block[home], richer.without_block[home], least)
    )
    if in_one and not recurs:
        share = float(local.sum() / simpler.without_block.sum())
    return Gain(share, bool(likely or in_one), bool(recurs or in_one))


def _repeats(simpler: Floats, richer: Floats, least: float) -> bool:
    """Tell whether a gain is broad across blocks, or else overwhelming in more than one."""
    others = np.argsort(simpler - richer)[:-1]
    left = float((simpler - richer)[others].sum())
    overwhelming = left > max(least, _OVERWHELMING * float(simpler[others].sum()))
    return overwhelming or _score(simpler, richer) > _WITHIN_EPISODE


def _score(simpler: Floats, richer: Floats) -> float:
    """Return the blocks' mean gain over its standard error.

    Gains are taken as ratios. As differences, the one worst block would drown out all the others.
    """
    if len(simpler) < 2:
        return 0.0
    floor = richer.mean() + 1e-300
    gains = np.log((simpler + floor) / (richer + floor))
    return float(gains.mean() * np.sqrt(len(gains)) / max(gains.std(ddof=1), 1e-300))
