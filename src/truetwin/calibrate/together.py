"""Refine all joints at once, on the coupled model."""

from truetwin.calibrate.pieces import spread
from truetwin.calibrate.problem import Problem, Values

_SAMPLE_STEPS = 60_000
_MOST_ROUNDS = 6
_LEAST_GAIN = 0.01  # of the cost


def polish(problem: Problem, values: Values) -> Values:
    """Refine on a sample of the pieces, for as long as all of them agree that it helps."""
    problem = problem.with_noise_of(values)
    sample, cost = problem.only(spread(problem.pieces, _SAMPLE_STEPS)), problem.cost(values)
    for _ in range(_MOST_ROUNDS):
        polished = sample.refine(values, iterations=2)
        before, cost = cost, problem.cost(polished)
        values = polished if cost < before else values
        if cost > (1 - _LEAST_GAIN) * before:
            break
    return values
