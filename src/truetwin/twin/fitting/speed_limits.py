"""Check a joint's speed limit against the speeds that it really had.

A wrong one gains a little on the log, by standing in for something else, and ruins faster motion.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import minimum_filter1d

from truetwin.core.arrays import Floats
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.mechanisms import library

_REACHED, _EXCEEDED = 0.8, 1.05
_FRAMES_RUNNING = 3  # so that a late or dropped frame does not count
_CLEAR_GAIN = 0.1  # of the loss


def with_sound_speed_limit(problem: Problem, values: Values) -> Values:
    """Return one joint's values, refitted if the log does not bear their speed limit out."""
    site = Site(library()["speed_limit"], 0)
    if site not in values:
        return values
    others = {other: own for other, own in values.items() if other != site}
    measured = [piece.position[:, problem.joints] for piece in problem.pieces]
    top = _top_speed(problem, measured)
    # Far above the joint's speeds, a limit only smooths the steps between commands.
    if top < _REACHED * values[site]["speed"]:
        return problem.refine(others, iterations=6)
    predicted = [q + error for q, error in zip(measured, problem.errors(values), strict=True)]
    if (excess := top / max(_top_speed(problem, predicted), 1e-9)) < _EXCEEDED:
        return values
    # The joint was faster than the twin can be. The limit stays only if it still gains when raised.
    raised = problem.refine(values | {site: {"speed": excess * values[site]["speed"]}}, 6, others)
    without = problem.refine(others, iterations=6)
    return values if problem.loss(raised) < (1 - _CLEAR_GAIN) * problem.loss(without) else without


def _top_speed(problem: Problem, positions: Sequence[Floats]) -> float:
    speeds = [
        np.abs(np.diff(q[:, 0])) / np.diff(piece.time_s) * piece.scored[1:, problem.joints[0]]
        for q, piece in zip(positions, problem.pieces, strict=True)
    ]
    return float(minimum_filter1d(np.concatenate(speeds), _FRAMES_RUNNING).max())
