"""Each world's hidden physics against closed forms, and the judge against cheats."""

import importlib
import math
from dataclasses import replace

import numpy as np
import pytest

from truetwin.errors import WorkbenchError
from truetwin.explore import Pick, Place, Push, Simulator, Wait
from truetwin.explore.rehearsal import play
from truetwin.worlds.tabletops import NAMES, boil, bridge, domino, gust, make_world
from truetwin.worlds.tabletops.session import Session


def begun(name, stage=0, seed=0, physics=None):
    """Return a world's constants, one of its tasks, and the truth at its start."""
    world = make_world(name, seed)
    task, start = world.stages[stage].task, world.stages[stage].start
    sim = (physics or world.physics)(task.scene, world.constants, task.scene.state(start))
    return world.constants, task, sim


def endless(task):
    return replace(task, goal=(), rules=())


def column(outcome, name):
    return outcome.predicted[:, outcome.final.scene.columns.index(name)]


def clip_of(sim, colour):
    index = ("red", "blue", "green", "gold").index(colour)
    return next(f"clip_{own.name[-1]}" for own in sim.things("balloon") if own["colour"] == index)


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_draws_the_constants_from_their_ranges_and_the_test_comes_last(name):
    ranges = importlib.import_module(f"truetwin.worlds.tabletops.{name}").RANGES
    first, again, other = (make_world(name, seed) for seed in (1, 1, 2))
    assert first.constants == again.constants
    for key, (low, high) in ranges.items():
        declared = first.physics.parameters()[key]
        assert declared.low < low <= first.constants[key] <= high < declared.high
        assert first.constants[key] != other.constants[key]
    training = [stage.task.training for stage in first.stages]
    assert training == [True] * (len(training) - 1) + [False]
    assert all(own.task.description and own.task.sketches for own in first.stages)


@pytest.mark.parametrize("name", NAMES)
def test_what_an_agent_is_handed_does_not_depend_on_the_hidden_constants(name, monkeypatch):
    def handed():
        task, sim = begun(name, -1, physics=Simulator)[1:]
        model, sketch = task.scene.model, task.sketches[0]
        plan = sketch.plan(sim, [0.4] * len(sketch.choices))
        return plan, *(
            own.tolist() for own in (model.body_mass, model.geom_friction, model.dof_damping)
        )

    before, ranges = handed(), importlib.import_module(f"truetwin.worlds.tabletops.{name}").RANGES
    for key, (low, high) in list(ranges.items()):
        monkeypatch.setitem(ranges, key, (1.1 * low, 1.1 * high))
    assert handed() == before


def test_noise_has_its_stated_size_and_is_drawn_once_a_step():
    session = Session(make_world("boil", 0))
    scene, seen, wait = session.task.scene, [], Wait(200)
    for action in session.actions(wait):
        session.step(action)
        seen.append(session.observe())
    assert np.array_equal(session.observe(), seen[-1])
    spread = dict(zip(scene.columns, np.std(seen, axis=0), strict=True))
    for name, sd in (("jug_1.x", 0.0125), ("jug_1.yaw", 0.05), ("jug_1.water", 0.07)):
        assert spread[name] == pytest.approx(sd, rel=0.2)
    assert spread["burner.on"] == spread["jug_1.held"] == 0
    assert not any("heat" in name for name in scene.columns)


def test_steps_and_resets_share_one_budget_and_a_test_has_no_reset():
    world = make_world("boil", 0)
    session = Session(replace(world, budget=3))
    action = next(session.actions(Wait(1)))
    session.step(action)
    session.reset()
    with pytest.raises(WorkbenchError, match="only once this one is won"):
        session.advance()
    with pytest.raises(WorkbenchError, match="finite"):
        session.step([math.nan] * len(action))
    session.step(action)
    with pytest.raises(WorkbenchError, match="All 3 steps"):
        session.step(action)
    with pytest.raises(WorkbenchError, match="cannot be reset"):
        Session(replace(world, stages=world.stages[1:])).reset()


def test_a_chain_of_dominoes_wins_and_a_lone_push_does_not():
    _, task, sim = begun("domino")
    assert play(sim.branch(), domino.chain(sim, 2, 0.3, 1, 1), task).status == "won"
    assert play(sim, [Push("green"), Wait(30)], task).status == "running"


@pytest.mark.parametrize(
    ("cheat", "rule"),
    [
        ([Push("purple"), Wait(20)], "falls_first"),
        ([Push("blue_1"), Wait(20)], "falls_first"),
        ([Pick("green")], "left_in_place(green)"),
        ([Pick("purple")], "left_in_place(purple)"),
        ([Push("green"), Wait(20), Push("purple"), Wait(20)], "pushes_only"),
    ],
)
def test_the_judge_catches_a_cheat_at_dominoes(cheat, rule):
    _, task, sim = begun("domino")
    outcome = play(sim, cheat, task)
    assert outcome.status == "lost"
    assert rule in outcome.reason


@pytest.mark.parametrize(
    ("changes", "status"),
    [({}, "won"), ({"linger": 0}, "running"), ({"height_m": 0.06}, "running")],
)
def test_a_bridge_stands_only_if_its_faces_were_wetted(changes, status):
    _, task, sim = begun("bridge")
    sim.wet_steps = 12
    good = {"beyond_m": 0.018, "height_m": 0.025, "linger": 16, "gap_m": 0.003, "rest": 70}
    assert play(sim, bridge.span(sim, **good | changes), task).status == status


def test_glue_cures_after_its_time_and_is_used_up():
    constants, task, sim = begun("bridge")
    spots = {"span_1.y": 0, "span_2.y": 0.103, "span_1.wet_front": 1}
    for name in ("span_1", "span_2"):
        spots |= {f"{name}.x": 0.4, f"{name}.yaw": math.pi / 2}
    sim.put(task.scene.state(spots, sim.state()))
    wet = column(play(sim, [Wait(80)], task), "span_1.wet_front")
    assert np.argmin(wet) == math.ceil(constants["cure_steps"])
    play(sim, [Pick("span_1")], task)
    assert sim["span_2"]["z"] == pytest.approx(sim["span_1"]["z"], abs=0.003)
    assert sim["span_2"]["z"] > 0.15


@pytest.mark.parametrize("seed", range(3))
def test_balloons_hold_the_box_where_lift_equals_weight(seed):
    constants, task, sim = begun("balloons", 2, seed)
    plan = [Push(clip_of(sim, "green")), Wait(40), Push(clip_of(sim, "blue")), Wait(90)]
    outcome = play(sim, plan, task)
    weight_n, lift_n = (
        9.81 * (constants["pine_kg"] + 0.01),
        constants["green_n"] + constants["blue_n"],
    )
    assert sim["box"]["z"] == pytest.approx(constants["fade_m"] * (1 - weight_n / lift_n), abs=1e-3)
    assert outcome.status == "won"


def test_too_much_lift_bursts_a_balloon_and_loses():
    _, task, sim = begun("balloons", 2)
    outcome = play(sim, [*(Push(f"clip_{k}") for k in range(1, 5)), Wait(60)], task)
    assert outcome.status == "lost"
    assert "intact" in outcome.reason


def test_a_jug_fills_at_its_rate_and_boils_unseen_until_it_simmers():
    constants, task, sim = begun("boil")
    outcome = play(sim, boil.brew(sim, round(1 / constants["fill_rate"]), 150), task)
    water, bubbling = column(outcome, "jug_1.water"), column(outcome, "jug_1.bubbling")
    assert water[-1] == pytest.approx(
        (column(outcome, "faucet.on").sum() - 1) * constants["fill_rate"]
    )
    unseen = np.argmax(bubbling > 0) - np.argmax(column(outcome, "burner.on"))
    assert unseen == math.ceil(constants["simmer"] / constants["heat_rate"])
    assert outcome.status == "won"


def test_a_half_full_jug_never_boils_and_water_without_a_jug_is_spilled():
    _, task, sim = begun("boil")
    assert not column(play(sim.branch(), boil.brew(sim, 20, 200), task), "jug_1.bubbling").any()
    assert "dry(faucet)" in play(sim, [Push("faucet_switch"), Wait(60)], task).reason


def test_the_fan_accelerates_a_rolling_ball_as_its_force_and_drag_predict():
    constants, task, sim = begun("fan")
    outcome = play(sim, [Push("north_switch"), Wait(30)], task)
    seconds = (column(outcome, "north_fan.on").sum() - 1) / 12
    rolling_kg, resistance_n = 1.4 * 0.01, 6e-5 / 0.04 * 0.01 * 9.81
    limit = (constants["wind_n"] - resistance_n) / constants["drag"]
    expected = limit * (1 - math.exp(-constants["drag"] * seconds / rolling_kg))
    assert sim["ball"].velocity == pytest.approx([0, expected, 0], abs=0.03 * expected)


def test_an_unbraked_ball_falls_off_the_open_route():
    _, task, sim = begun("fan", 1)
    assert "on_deck" in play(sim, [Push("east_switch"), Wait(150)], task).reason


def test_a_gust_fells_the_light_domino_only_and_dies_away():
    constants, task, sim = begun("gust")
    tilts = {}
    for name in ("grey", "green"):
        outcome = play(sim.branch(), gust.blow({name: 0.2}), endless(task))
        tilts[name] = outcome.final[name].tilt
    assert tilts == pytest.approx({"grey": math.pi / 2, "green": 0}, abs=0.02)
    on = column(outcome, "fan.on")
    seconds = np.argmax(on[::-1]) / 12
    assert outcome.final.memory["wind"] == pytest.approx(math.exp(-seconds / constants["decay_s"]))


def test_laying_a_domino_down_by_hand_loses_the_gust():
    _, task, sim = begun("gust")
    plan = [Pick("grey"), Place(0.5, -0.12, 0.075), Push("grey"), Wait(20)]
    assert "hands_off" in play(sim, plan, task).reason
