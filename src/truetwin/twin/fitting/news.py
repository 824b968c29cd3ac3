"""Tell at which joints new episodes call for another search."""

from collections.abc import Collection

import numpy as np

from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values, own_values

_ENOUGH_S = 180.0  # With less, more of the same motion may still prove a mechanism.
_SURPRISE = 1.5  # times the loss of the known motion: on average, or in the worst piece


def unsettled_joints(bench: PreparedEpisodes, values: Values, known: Collection[int]) -> list[int]:
    """Return the joints that `values` miss by more on new episodes than on the `known` ones."""
    pieces = bench.whole_arm.pieces
    old = np.array([piece.episode in known for piece in pieces])
    if STEP_S * (old @ [piece.steps for piece in pieces]) < _ENOUGH_S:
        return list(bench.joints)
    if old.all():
        return []

    def is_surprised(problem: Problem) -> bool:
        own = own_values(values, problem.joints[0])
        problem = problem.with_noise_of(own)
        losses, weights = problem.piece_losses(own), problem.piece_weights
        # A piece with few scored frames is not trusted to stand out.
        means = losses / (weights + np.median(weights) / 4 + 1e-12)
        on_average = [losses[own].sum() / (weights[own].sum() + 1e-12) for own in (old, ~old)]
        at_worst = [means[own].max() for own in (old, ~old)]
        return any(new > _SURPRISE * usual for usual, new in (on_average, at_worst))

    return [problem.joints[0] for problem in bench.single_joints(values) if is_surprised(problem)]
