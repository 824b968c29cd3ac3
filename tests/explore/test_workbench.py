"""The workbench on a tank with planted constants, and on the worked example."""

import re
import runpy
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from truetwin.errors import WorkbenchError
from truetwin.explore import (
    Count,
    Pick,
    Scene,
    Set,
    Sketch,
    Task,
    Thing,
    Wait,
    Workbench,
    predicate,
)
from truetwin.explore.lab.world import Stage, World
from truetwin.explore.models import load_model
from truetwin.explore.stillness import estimate_first
from truetwin.worlds.tabletops.session import Session

MODEL = """
from truetwin.explore import Simulator, predicate, unknown

class Tank(Simulator):
    rate = unknown(0.002, 0.2)
    delay = unknown(1, 40)

    def mechanisms(self):
        tank = self["tank"]
        if self.lasted("open", tank["valve"]) >= self.delay:
            tank["level"] += self.rate
            self.memory["rust"] += 1

@predicate("tank")
def rusty(sim, tank):
    return sim.memory["rust"] >= 10
"""
TRUTH = {"rate": 0.02, "delay": 7.5}
SCENE = Scene(
    '<mujoco><worldbody><body name="tank"><geom size="1"/></body></worldbody></mujoco>',
    {"tank": Thing("tank", {"valve": 0, "level": 0})},
    noise={"level": 0.02},
    inputs=["tank.valve"],
)


@predicate("tank")
def filled(sim, tank):
    return min(1 - abs(tank["level"] - 1) / 0.05, 1 - 2 * tank["valve"])


@predicate("tank")
def whole(sim, tank):
    return tank["level"] < 1.5


def pour(sim, steps):
    return [Set("tank.valve", 1), Wait(steps), Set("tank.valve", 0), Wait(3)]


TASK = Task(
    "fill", SCENE, [filled("tank")], "", [whole("tank")], 3, [Sketch(pour, steps=Count(0, 150))]
)


@pytest.fixture
def model(tmp_path):
    (file := tmp_path / "model.py").write_text(MODEL)
    return file


def opened(model, seed=0, truth=TRUTH, tasks=(TASK,)):
    world = World(load_model(model).physics, truth, [Stage(task) for task in tasks])
    return Workbench(Session(world, seed), seed=seed)


@pytest.fixture
def fitted(model):
    bench = opened(model)
    bench.execute([Wait(10), *pour(None, 30)])
    bench.load(model)
    bench.fit()
    return bench


def test_residuals_say_where_the_missing_physics_begins_and_a_fit_removes_them(model):
    bench = opened(model)
    bench.execute([Wait(10), *pour(None, 30)])
    (found,) = bench.residuals()
    assert (found.column, found.skill) == ("tank.level", "Wait(30)")
    assert 18 <= found.step <= 24
    bench.load(model)
    assert bench.stale
    assert bench.fit().values == pytest.approx(TRUTH, rel=0.15)
    assert not bench.stale
    assert bench.residuals() == []
    assert bench.validate()["fill, attempt 1"]["tank.level"] == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_intervals_hold_a_rate_and_a_threshold_about_as_often_as_they_claim(model):
    rng, inside, widths = np.random.default_rng(0), [], []
    for seed in range(40):
        truth = {"rate": rng.uniform(0.01, 0.02), "delay": rng.uniform(4, 12)}
        bench = opened(model, seed, truth)
        bench.execute([Wait(10), *pour(None, 30)])
        bench.load(model)
        bounds = bench.fit().intervals()
        inside.append([low <= truth[name] <= high for name, (low, high) in bounds.items()])
        widths.append(bounds["rate"][1] / bounds["rate"][0])
    assert np.mean(inside, axis=0) == pytest.approx([0.9, 0.9], abs=0.11)
    assert np.median(widths) < 1.25


def test_two_thresholds_of_which_only_the_sum_shows_stay_uncertain_together(model):
    text = MODEL.replace("    delay =", "    more = unknown(1, 40)\n    delay =")
    text = text.replace("unknown(0.002, 0.2)", "0.05")
    model.write_text(text.replace(">= self.delay", ">= self.delay + self.more"))
    bench = opened(model, truth={"delay": 3.0, "more": 11.5})
    bench.execute([Wait(10), *pour(None, 30)])
    bench.load(model)
    bounds = bench.fit().intervals()
    assert bounds["delay"][0] < 3.5 < 10 < bounds["delay"][1]
    sums = [own.delay + own.more for own in bench.belief(50).states]
    assert np.median(np.abs(np.array(sums) - 14.5)) < 1


def test_editing_the_model_makes_the_fit_stale_and_undoing_the_edit_brings_it_back(fitted, model):
    values = fitted.belief().values
    model.write_text(MODEL.replace("+= self.rate", "+= 2 * self.rate"))
    assert fitted.stale
    assert fitted.rehearse([Wait(1)]).stale
    assert fitted.fit().values["rate"] == pytest.approx(values["rate"] / 2, rel=0.02)
    model.write_text(MODEL)
    assert fitted.belief().values == values


@pytest.mark.parametrize(
    ("old", "new", "warnings"),
    [
        ("", "", []),
        ("unknown(0.002, 0.2)", "unknown(0.002, 0.01)", ["does not explain", "At a bound.*: rate"]),
        ("    delay =", "    spare = unknown(0.1, 10)\n    delay =", ["Not determined.*: spare"]),
    ],
)
def test_a_fit_warns_of_what_it_could_not_do(fitted, model, caplog, old, new, warnings):
    model.write_text(MODEL.replace(old, new))
    fit = fitted.fit()
    assert list(fit.warnings) == caplog.messages
    assert bool(fit.warnings) == bool(warnings)
    for pattern in warnings:
        assert re.search(pattern, "\n".join(fit.warnings))
    assert fit.values.get("spare", 1) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("change", ["float('nan')", "1e200**2"])
def test_a_model_that_diverges_is_not_fitted(fitted, model, change):
    model.write_text(MODEL.replace("+= self.rate", f"+= {change}").replace("1, 40", "1, 9"))
    assert "diverges at step" in str(fitted.residuals()[0])
    with pytest.raises(WorkbenchError, match="No values were found"):
        fitted.fit()


def test_a_test_task_is_refused_until_a_model_loads(model):
    bench = opened(model, tasks=[replace(TASK, training=False)])
    for act in (lambda: bench.execute([Wait(1)]), lambda: bench.step([0])):
        with pytest.raises(WorkbenchError, match="until a model is loaded"):
            act()
    bench.load(model)
    assert bench.execute([Wait(1)]).done == 1


def test_the_belief_holds_hidden_state_which_learned_predicates_read(fitted):
    belief = fitted.belief()
    assert {own.memory["rust"] for own in belief.states} <= {23, 24, 25}
    assert len({own.rate for own in belief.states}) == len(belief.states)
    assert (belief.probability("rusty(tank)"), belief.probability("not whole(tank)")) == (1, 0)
    (holding,) = fitted.predicates()
    assert (holding.claim, holding.at_first) == ("rusty(tank)", False)
    assert holding.changes == pytest.approx([10 + 8 + 9], abs=1)


def test_rehearsing_costs_no_step_and_foretells_the_level(fitted):
    world, plan = fitted.history.environment, pour(None, 20)
    steps = world.steps
    low, high = fitted.rehearse(plan, draws=60).interval("tank.level", 0.95)
    assert world.steps == steps
    assert low <= (24 + 14) * TRUTH["rate"] <= high < low + 0.12
    assert fitted.rehearse(pour(None, 150)).risk == 1


def test_a_refined_plan_wins_in_the_world(fitted):
    best = fitted.refine()
    assert best.success >= 0.8
    assert fitted.execute(best.plan).status == "won"


def test_probes_are_ranked_by_what_they_would_teach(model):
    bench = opened(model)
    bench.load(model)
    idle, brief, long = (Wait(30),), tuple(pour(None, 3)), tuple(pour(None, 30))
    probes = bench.suggest_probes([idle, brief, long])
    assert [own.plan for own in probes] == [long, brief, idle]
    assert probes[-1].nats == pytest.approx(0, abs=1e-9)


def test_a_failed_expectation_stops_the_plan_even_if_the_model_believes_it(model):
    bench = opened(model)
    bench.load(load_model(model).physics.given({"rate": 0.05, "delay": 1.0}))
    plan = [Set("tank.valve", 1), Wait(19), Set("tank.valve", 0), Wait(8, expect="filled(tank)")]
    assert bench.rehearse(plan).success == 1
    execution = bench.execute([*plan, Wait(50)])
    assert (execution.done, bench.history.environment.steps) == (4, 29)
    assert "filled(tank) was expected" in execution.stopped


def test_an_expectation_may_be_about_hidden_state(fitted):
    assert not fitted.execute([Wait(1, expect="rusty(tank)")]).stopped
    assert fitted.execute([Wait(1, expect="not rusty(tank)")]).stopped


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (Wait(1, expect="ful(tank)"), "no predicate ful"),
        (Wait(1, expect="filled(jug)"), "jug is not a tank"),
        (Wait(1, expect="filled"), "An expectation is like"),
        (Pick("tank"), "needs an arm"),
        (Set("valve", 1), "tank.valve"),
        ("Wait(1)", "list of skills"),
    ],
)
def test_a_slip_in_a_plan_costs_no_step(model, slip, cause):
    bench = opened(model)
    for call in (bench.execute, bench.rehearse):
        with pytest.raises(WorkbenchError, match=cause):
            call([Wait(5), slip])
    assert bench.history.environment.steps == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def broken(:", "line 1: SyntaxError"),
        (MODEL.replace("def mechanisms", "def mechanism"), "Name it mechanisms"),
        ("x = 1", "one subclass of Simulator, not 0"),
        (MODEL.replace('self["tank"]', 'self["tnak"]'), "line 9: There is no 'tnak'"),
        (MODEL.replace("self.delay:", "1 / 0:"), "line 10: ZeroDivisionError"),
        ("import sys\nsys.exit(3)", "line 2: SystemExit"),
    ],
)
def test_a_faulty_model_is_refused_with_its_line_and_the_old_one_stays(
    fitted, tmp_path, text, cause
):
    (tmp_path / "other.py").write_text(textwrap.dedent(text))
    with pytest.raises(WorkbenchError, match=cause):
        fitted.load(tmp_path / "other.py")
    assert not fitted.stale
    assert fitted.residuals() == []


def test_still_frames_are_averaged_up_to_the_first_change():
    rng, level = np.random.default_rng(0), np.r_[np.full(100, 0.3), np.full(100, 0.6)]
    estimates = [
        estimate_first(SCENE, np.column_stack([0 * level, rng.normal(level, 0.02)]))
        for _ in range(50)
    ]
    errors = np.array([own.mean[1] - 0.3 for own in estimates])
    assert errors.std() == pytest.approx(estimates[0].sd[1], rel=0.3)
    assert abs(errors).max() < 0.01


def test_the_worked_example_finds_what_plain_mujoco_was_given(
    request, tmp_path, monkeypatch, capsys
):
    folder = request.config.rootpath / "examples/magnet"
    monkeypatch.chdir(tmp_path)
    planted = runpy.run_path(str(folder / "record.py"))
    study = runpy.run_path(str(folder / "study.py"))
    assert re.search(r"cart.slide departs at step 3\d", capsys.readouterr().out)
    values = study["bench"].belief().values
    assert values == pytest.approx({name: planted[name.upper()] for name in values}, rel=0.02)
    # At rest, the spring balances the pull.
    rest_m = (study["low_m"] + study["high_m"]) / 2
    assert 8 * rest_m == pytest.approx(0.9 * np.exp((rest_m - 0.15) / 0.09), rel=0.03)
    with pytest.raises(WorkbenchError, match="no world to act in"):
        study["bench"].execute([Wait(1)])
