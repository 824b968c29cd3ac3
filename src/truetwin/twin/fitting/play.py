"""Tell free play from friction. Both make a joint wait after a reversal.

The logs fix the sum, width + 2 friction / gain + 2 dead band, far better than its parts. A descent
from either end stays there, and its curvature then claims a precision that the logs do not have.
"""

import numpy as np

from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values

BACKLASH, FRICTION = site("backlash"), site("dry_friction")

_DEAD_BAND, _DELAY, _LAG = site("dead_band"), site("delay"), site("lag")
_SERVO, _DAMPING, _ARMATURE = site("servo"), site("damping"), site("armature")
_PROMISING = 0.01  # of the loss; a first try that gains less is not followed up
_SHARES = (0.08, 0.16, 0.28, 0.4, 0.52, 0.64, 0.76, 0.88, 0.98)  # of the sum, as play
_AS_GOOD = 0.03  # of the loss; what a twin's own flaws can gain or lose
_LEAST_LOSS = 2.0  # half of χ² at 95%, for a log too short for that share to matter


def with_play_and_friction(problem: Problem, values: Values) -> Values:
    """Return one joint's values, refitted from a start that has as much play as friction."""
    halved = _parted(values, 0.5)
    tried = problem.refine(halved, iterations=4)
    if BACKLASH not in values and problem.loss(tried) > (1 - _PROMISING) * problem.loss(values):
        return tried
    starts = tried, _without_false_timing(halved)
    return min((problem.refine(start, iterations=8) for start in starts), key=problem.loss)


def plausible_play(bench: PreparedEpisodes, values: Values) -> dict[int, tuple[float, float]]:
    """Return for each joint with backlash the least and the most that fit about as well."""
    spans = {}

    def measure(problem: Problem, own: Values) -> Values:
        if BACKLASH in own:
            spans[problem.joints[0]] = _plausible_widths(problem, own)
        return own

    if any(other.mechanism is BACKLASH.mechanism for other in values):
        bench.each_joint(values, measure)
    return spans


def _plausible_widths(problem: Problem, values: Values) -> tuple[float, float]:
    problem = problem.with_noise_of(values)
    profile = {values[BACKLASH]["width"]: problem.loss(values)}
    for share in _SHARES:
        start = _parted(values, share)
        refitted = problem.refine(start, 4, [other for other in start if other != BACKLASH])
        profile[start[BACKLASH]["width"]] = problem.loss(refitted)
    widths, losses = np.array(sorted(profile.items())).T
    fine = np.linspace(widths[0], widths[-1], 200)
    bar = losses.min() + max(_AS_GOOD * losses.min(), _LEAST_LOSS)
    plausible = np.append(fine[np.interp(fine, widths, losses) <= bar], widths[np.argmin(losses)])
    return float(plausible.min()), float(plausible.max())


def _parted(values: Values, share: float) -> Values:
    """Give this share of the wait after a reversal to play, and the rest to friction."""
    gain = values[_SERVO]["gain"]
    total = (
        values.get(BACKLASH, {"width": 0.0})["width"]
        + 2 * values.get(FRICTION, {"threshold": 0.0})["threshold"] / gain
        + 2 * values.get(_DEAD_BAND, {"half_width": 0.0})["half_width"]
    )
    return {other: own for other, own in values.items() if other != _DEAD_BAND} | {
        BACKLASH: {"width": share * total},
        FRICTION: {"threshold": (1 - share) * total * gain / 2},
    }


def _without_false_timing(values: Values) -> Values:
    """Hand a lag, and half the delay, back to damping and inertia. They also mimic play."""
    gain, delay_s = values[_SERVO]["gain"], values.get(_DELAY, {"time": 0.0})["time"]
    late_s = values.get(_LAG, {"time_constant": 0.0})["time_constant"] + delay_s / 2
    damping = values[_DAMPING]["coefficient"] + gain * late_s
    return {other: own for other, own in values.items() if other != _LAG} | {
        _DELAY: {"time": delay_s / 2},
        _DAMPING: {"coefficient": damping},
        _ARMATURE: {"inertia": damping**2 / (4 * gain)},  # critically damped
    }
