"""What a joint's commands and readings show before any simulation: its lag, and its sag.

A descent that starts far from either ends in a false friction or a false filter instead.
"""

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.problem import Problem

_LAGS_S = np.append(0.0, np.geomspace(0.02, 5.0, 60))
_AS_GOOD = 1.5  # times the best match; a periodic motion matches again a whole period later
_CLEAR_SAG = 0.5  # of the variance that friction, damping and an offset leave


def rough_lag_s(problem: Problem) -> float:
    """Return the shortest shift of the commands that matches the readings, scale aside."""
    position = _column(problem, "position")
    misfits = np.array([_variance_left(position, _commands(problem, lag_s)) for lag_s in _LAGS_S])
    dips = misfits <= np.append(misfits[1:], np.inf)
    return float(_LAGS_S[np.argmax(dips & (misfits <= _AS_GOOD * misfits.min()))])


def rough_sag(problem: Problem, lag_s: float) -> Floats | None:
    """Return (a, b) if the joint clearly rests a sin(q) + b cos(q) past its command."""
    position, velocity = _column(problem, "position"), _column(problem, "velocity")
    error = position - _commands(problem, lag_s)
    motion, weight = (velocity, np.sign(velocity)), (np.sin(position), np.cos(position))
    # Without a constant: over a short range it and the two terms would cancel at any size.
    terms = np.column_stack([*weight, *motion])
    sag = np.linalg.lstsq(terms, error)[0]
    clear = np.mean((error - terms @ sag) ** 2) < _CLEAR_SAG * _variance_left(error, *motion)
    return np.asarray(sag[:2]) if clear else None


def _column(problem: Problem, name: str) -> Floats:
    return np.concatenate([getattr(piece, name)[:, problem.joints[0]] for piece in problem.pieces])


def _commands(problem: Problem, lag_s: float) -> Floats:
    """Return the command that was in force this long before each frame."""
    lines, back = (piece.timeline for piece in problem.pieces), round(lag_s / STEP_S)
    return np.concatenate(
        [line.command[np.maximum(line.frame_step - back, 0), problem.joints[0]] for line in lines]
    )


def _variance_left(wanted: Floats, *terms: Floats) -> float:
    """Return what a regression on the terms and a constant leaves."""
    table = np.column_stack([*terms, np.ones(len(wanted))])
    return float(np.var(wanted - table @ np.linalg.lstsq(table, wanted)[0]))
