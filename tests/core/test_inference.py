"""The optimiser, the search and the belief, on curves whose truth is known in closed form."""

import numpy as np
import pytest

from truetwin.core.inference.belief import Belief, covariance_at
from truetwin.core.inference.information import disagreement, information
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Parameter, Space
from truetwin.core.inference.search import search
from truetwin.core.inference.validation import cross_validate

SIGNED = Parameter("1", -100, 100, 1)
TIME = np.linspace(0, 1, 200)


def objective_of(parameters, curve, observations, scale=1.0):
    """`curve(values, episode)` gives (samples, candidates)."""
    ones, edges = np.ones(len(TIME), np.float32), np.arange(0, len(TIME) + 1, 10)
    groups = [
        Group(k, y.astype(np.float32), scale * ones, ones, edges, k)
        for k, y in enumerate(observations)
    ]
    return Objective(Space(parameters), lambda values: lambda k: curve(values.T, k), groups)


def test_a_curve_is_recovered_from_far_away_despite_outliers():
    observed = 3 * np.exp(-TIME / 0.2)
    observed[50:70] += 5

    def decay(values, _):
        return values[0] * np.exp(-TIME[:, None] / values[1])

    objective = objective_of(
        [Parameter("1", 0.01, 1e3, 200), Parameter("s", 0.01, 10, 2)], decay, [observed], 0.01
    )
    found = objective.space.values(minimise(objective, np.zeros(2), 60, tolerance=1e-7))
    np.testing.assert_allclose(found, [3, 0.2], rtol=0.01)


def test_an_optimum_beyond_a_bound_ends_on_the_bound():
    objective = objective_of(
        [Parameter("1", 0, 1, 1), SIGNED], lambda v, _: v[0] * TIME[:, None] + v[1], [-TIME]
    )
    found = objective.space.values(minimise(objective, np.full(2, 0.5), 30, tolerance=1e-7))
    np.testing.assert_allclose(found, [0, -0.5], atol=0.01)


def test_intervals_cover_the_truth_although_the_noise_is_correlated():
    inside, naive = [], []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        noise = 0.05 * np.repeat(rng.normal(size=(10, 5)), 40, axis=1)
        objective = objective_of(
            [SIGNED] * 2, lambda v, _: v[0] * TIME[:, None] + v[1], 0.3 * TIME + 0.1 + noise, 0.25
        )
        point = minimise(objective, np.zeros(2), 4)
        belief = Belief(
            [SIGNED] * 2, objective.space.values(point), covariance_at(objective, point)
        )
        low, high = belief.intervals().T
        inside += list((low < [0.3, 0.1]) & (high > [0.3, 0.1]))
        naive.append(abs(belief.best[0] - 0.3) < 1.96 * 0.05 / np.sqrt(10 * len(TIME) * TIME.var()))
    assert 0.85 < np.mean(inside) < 0.995
    assert np.mean(naive) < 0.5


def test_draws_keep_a_trade_off_and_flag_both_parameters():
    positive = Parameter("1", 0.01, 100, 1)
    observed = 2 * TIME + np.random.default_rng(0).normal(0, 0.01, (8, len(TIME)))
    objective = objective_of(
        [positive] * 2 + [SIGNED], lambda v, _: v[0] * v[1] * TIME[:, None] + v[2], observed, 0.05
    )
    point = minimise(objective, np.zeros(3), 20)
    belief = Belief(
        [positive] * 2 + [SIGNED], objective.space.values(point), covariance_at(objective, point)
    )
    draws = belief.draws(500, np.random.default_rng(1))
    assert belief.determined.tolist() == [False, False, True]
    assert np.log(draws[:, 0]).std() > 0.7
    np.testing.assert_allclose(np.percentile(draws[:, 0] * draws[:, 1], [5, 95]), 2, rtol=0.02)


class Sums:
    """Sums of named shapes. A model maps each name to its coordinate."""

    def __init__(self, shapes, observations):
        self.shapes, self.observations = shapes, observations

    def objective(self, model):
        def curve(values, episode):
            terms = (
                np.outer(self.shapes[n](episode), v) for n, v in zip(model, values, strict=True)
            )
            return sum(terms, np.zeros((len(TIME), values.shape[1])))

        return objective_of([SIGNED] * len(model), curve, self.observations, 0.5)

    def settle(self, model):
        point = minimise(self.objective(model), np.array(list(model.values())), 5)
        return dict(zip(model, point, strict=True))

    def parts(self, model):
        return [name for name in model if name != "level"]

    def leads(self, model, barred):
        return [name for name in self.shapes if name not in model and name not in barred]

    def add(self, model, part):
        return self.settle({**model, part: 0.0})

    def drop(self, model, part):
        return self.settle({name: x for name, x in model.items() if name != part})

    def held_out(self, model):
        return cross_validate(self.objective(model), np.array(list(model.values())))

    def least_gain(self, part, losses, joining):
        return 0.01 * losses.without_episode.sum()


SHAPES = {
    "level": lambda _: np.ones_like(TIME),
    "nearly_wave": lambda _: np.sign(np.sin(20 * TIME)),
    "wave": lambda _: np.sin(20 * TIME),
    "rare": lambda episode: (episode == 3) * np.cos(45 * TIME),
    "knock": lambda episode: (episode == 5) * (abs(TIME - 0.52) < 0.02),
}


@pytest.mark.parametrize(
    ("truth", "expected"),
    [({}, set()), ({"wave": 0.3}, {"wave"}), ({"rare": 0.4}, {"rare"}), ({"knock": 3.0}, set())],
)
def test_the_search_keeps_what_recurs_and_nothing_else(truth, expected):
    noise = np.random.default_rng(0).normal(0, 0.1, (8, len(TIME)))
    observed = [
        noise[k] + sum(size * SHAPES[name](k) for name, size in truth.items()) for k in range(8)
    ]
    found = search(Sums(SHAPES, observed), {"level": 0.0, "nearly_wave": 0.1})
    assert set(found.gains) == set(found.model) - {"level"} == expected


def test_information_is_that_of_a_linear_gaussian_model():
    rng = np.random.default_rng(0)
    design, draws = rng.normal(size=(30, 3)), rng.normal(size=(3, 40))
    exact = 0.5 * np.linalg.slogdet(np.eye(3) + np.cov(draws) @ design.T @ design)[1]
    halves = disagreement(design[:10] @ draws) + disagreement(design[10:] @ draws)
    assert information(halves) == pytest.approx(exact)
