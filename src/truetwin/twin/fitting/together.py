"""Refine all joints at once, on the coupled model."""

from truetwin.twin.fitting.problem import Problem, Values

_SAMPLE_STEPS = 30_000
_MOST_ROUNDS = 6
_LEAST_GAIN, _CLEAR_GAIN = 0.01, 0.1  # of the loss


def polish(problem: Problem, values: Values) -> Values:
    """Refine on a sample of the pieces, for as long as all of them agree that it helps."""
    problem = problem.with_noise_of(values)
    sample, cost = problem.sample(_SAMPLE_STEPS), problem.loss(values)
    # A sample lacks the rare motions that pin some parameters, so it has to gain clearly.
    enough = 1.0 if len(sample.pieces) == len(problem.pieces) else 1 - _CLEAR_GAIN
    for _ in range(_MOST_ROUNDS):
        polished = sample.refine(values, iterations=2 if enough == 1 else 1)
        before, cost = cost, problem.loss(polished)
        values = polished if cost < enough * before else values
        if cost > min(enough, 1 - _LEAST_GAIN) * before:
            break
    return values
