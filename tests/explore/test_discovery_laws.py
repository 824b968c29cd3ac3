"""The search finds planted laws, and writes them as a model that predicts what it never saw."""

from dataclasses import replace

import numpy as np
import planted
import pytest

from truetwin.explore import Scene, Set, Simulator, Thing, Wait, Workbench, unknown
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.laws import (
    Above,
    Flag,
    Force,
    Latch,
    Law,
    Near,
    Rate,
    Setting,
    Weld,
)
from truetwin.explore.discovery.series import Series
from truetwin.explore.discovery.source import Source
from truetwin.explore.discovery.theorist import Theorist
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.explore.lab.trace import Trace
from truetwin.twin.engines.plain import no_log_file
from truetwin.worlds.tabletops.session import Session


def recorded(physics, *pulses):
    bench = Workbench(Session(planted.idle(physics), 1))
    for k, pulse in enumerate(pulses):
        if k:
            bench.reset()
        bench.execute([Wait(16), *planted.pulse(None, *pulse)])
    return bench


def explained(physics, *pulses):
    bench = recorded(physics, *pulses)
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    return bench, " ".join(next(e for e in bench.events if e["event"] == "laws")["sentences"])


@pytest.mark.parametrize(
    ("physics", "words", "truth"),
    [
        pytest.param(
            planted.Attraction,
            "towards the coil, less with distance",
            {"puck_force_fade_m": 0.5},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Puff,
            "Then the push dies away",
            {"puck_force_decay_s": 1.5},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.StickyMat,
            "the mat, the puck's friction",
            {"puck_friction_reach_m": 0.2},
            marks=pytest.mark.slow,
        ),
        (planted.Leak, "charge falls to a limit", {"charge_fall_per_step": 0.015}),
        pytest.param(
            planted.Sieve,
            "The puck's charge falls",
            {"charge_rise_per_step": 0.025},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Doormat,
            "the mat",
            {"count_rise_per_step": 0.05, "count_rise_reach_m": 0.15},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Battery,
            "charge is above a threshold",
            {"charge_rise_per_step": 0.02, "charge_fall_per_step": 0.005, "lit_set_threshold": 0.7},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_planted_law_is_found_and_predicts_another_experiment(physics, words, truth):
    bench, sentences = explained(physics, (22, 50), (70, 60))
    assert words in sentences
    assert {k: bench.believed.values[k] for k in truth} == pytest.approx(truth, rel=0.15)
    (unseen,) = recorded(physics, (56, 70)).recordings
    worst = max(bench.validate([unseen])[unseen.name].values())
    assert worst < min(5, max(Workbench([unseen]).validate()[unseen.name].values()) / 10)


@pytest.mark.slow
def test_a_force_that_gives_out_gains_the_condition_that_ended():
    bench = recorded(planted.Spent, (25, 10))
    with no_log_file():
        (theorist := Theorist(bench, fitting=True)).revise()
        bench.reset()
        bench.execute([Wait(16), *planted.pulse(None, 70)])
        theorist.revise()
    assert "live = 1 and the coil's count is below a threshold, the puck is" in bench.model.text
    assert bench.believed.values["puck_force_threshold"] == pytest.approx(0.9, abs=0.06)


@pytest.mark.slow
def test_a_new_force_gains_the_condition_that_an_earlier_episode_lacked():
    bench = recorded(planted.Primed, (20, 5))
    bench.reset()
    bench.execute([Wait(90), *planted.pulse(None, 20, 10)])
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    assert "live = 1 and the coil's count is above a threshold, the puck is" in bench.model.text
    assert bench.residuals() == []


@pytest.mark.slow
def test_a_decay_and_a_friction_that_hide_each_other_are_both_found():
    bench = Workbench(Session(planted.idle(planted.Tiring, oriented=True), 1))
    bench.execute([Wait(16), *planted.pulse(None, 40, 10), *planted.pulse(None, 8, 20)])
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    found = bench.believed.values
    assert found["puck_force_decay_s"] == pytest.approx(2.5, rel=0.2)
    assert found["puck_friction_coefficient"] == pytest.approx(0.12, rel=0.2)


@pytest.mark.slow
def test_a_condition_that_only_the_last_frames_refute_is_dropped():
    _, sentences = explained(planted.Tripped, (90, 10))
    assert "When the coil's count is above a threshold, the puck is pushed" in sentences


def test_a_fit_does_not_take_the_tripping_of_a_threshold_for_chaos():
    class Unsure(planted.Tripped):
        mark, push_n = unknown(-3, 3), unknown(0.03, 3)

    bench = recorded(planted.Tripped, (90, 10))
    bench.load(Unsure)
    intervals = bench.fit(near={"mark": 0.755, "push_n": 0.2}).intervals()
    assert intervals["mark"] == pytest.approx((0.755, 0.755), abs=0.02)
    assert intervals["push_n"] == pytest.approx((0.2, 0.2), rel=0.1)


def test_a_drag_that_a_switch_changes_is_not_taken_for_a_plain_one():
    bench = Workbench(Session(planted.braked(), 1))
    drive = [Set("motor", 1), Wait(20), Set("motor", 0), Wait(8)]
    bench.execute([Wait(16), *drive, *planted.pulse(None, 30, 0), *drive])
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    assert "When the coil has live = 1, the cart's damping changes." in bench.model.text
    assert bench.believed.values["cart_damping_coefficient"] == pytest.approx(0.8, rel=0.15)


def braked_runs(*runs):
    """Revise after each run of so many steps driven, coasted and braked. Return the last laws."""
    bench = Workbench(Session(planted.braked(), 2))
    with no_log_file():
        theorist = Theorist(bench, fitting=True)
        for driven, coasted, braked in runs:
            drive = [Set("motor", 1), Wait(driven), Set("motor", 0), Wait(coasted)]
            bench.execute([Wait(16), *drive, Set("coil.live", 1), Wait(braked)])
            theorist.revise()
            bench.reset()
    return [own["sentences"] for own in bench.events if own["event"] == "laws"][-1]


def test_of_two_switched_parameters_that_explain_all_the_one_with_fewer_conditions_wins():
    assert braked_runs((6, 4, 60)) == ["When the coil has live = 1, the cart's damping changes."]


@pytest.mark.slow
def test_a_plain_drag_gives_way_to_a_switched_one_instead_of_being_patched():
    assert braked_runs((4, 1, 60)) == ["The cart's damping is not the scene's."]
    laws = braked_runs((4, 1, 60), (25, 1, 20))
    assert laws == ["When the coil has live = 1, the cart's damping changes."]


def test_noise_alone_gives_no_law():
    assert explained(Simulator, (40, 150), (200, 10))[1] == ""


@pytest.mark.slow
def test_the_written_model_can_be_edited_loaded_and_fitted_from_scratch(tmp_path):
    bench, _ = explained(planted.Battery, (70, 60))
    (file := tmp_path / "model.py").write_text(bench.model.text)
    again = Workbench(bench.recordings)
    again.load(file)
    assert again.fit().values["lit_set_threshold"] == pytest.approx(0.7, rel=0.05)
    assert again.residuals() == []
    file.write_text(bench.model.text.replace('puck["lit"] = 1', "pass"))
    again.fit(quiet=True)
    assert "puck.lit" in [own.column for own in again.residuals()]
    assert max(map(len, bench.model.text.splitlines())) <= 100


@pytest.mark.parametrize("timing", ["", "in a row", "in all"])
def test_the_fast_replay_of_a_feature_equals_the_written_model(timing):
    bench = recorded(planted.Attraction, (9, 5))
    bench.execute(planted.pulse(None, 60, 30))
    (trace,), steps = bench.recordings, {"steps": 12.5} if timing else {}
    live, dead = Flag("other", "live"), Flag("subject", "live", False, "coil")
    theory = (
        Law("puck", Rate("charge", 1), "coil", (live, Near(measure="level")), timing),
        Law("puck", Rate("charge", -1), "", (dead, Above("subject", "z", False))),
    )
    theory = (
        replace(theory[0], values={"amount": 0.03, "reach": 0.66, **steps}, known={"limit": 0.9}),
        replace(theory[1], values={"amount": 0.01, "threshold": 0.5}),
    )
    source = Source(theory, vocabulary_of([trace]))
    pushed = type("Both", (source.model().physics, planted.Attraction), {})
    pushed.mechanisms = lambda sim: [own.mechanisms(sim) for own in pushed.__bases__]
    bench.load(pushed.given(source.values()))
    predicted = bench.predict(trace)
    charge = predicted[:, trace.scene.index("puck.charge")]
    series = Series(
        [Footage(trace.scene, predicted)], ("puck", "charge"), {(0, "puck"): charge}, 1, ()
    )
    assert charge.max() == 0.9 > charge[-1]
    assert np.abs(series.errors(theory, forgiving=False)).max() < 1e-12


def test_a_hidden_latch_and_a_third_things_threshold_and_axis_are_written_as_planted():
    (trace,) = recorded(Simulator, (12, 10)).recordings
    live, counts = Flag("other", "live"), Above("subject", "count", name="coil")
    theory = (
        Law("puck", Setting("friction"), "coil", (live,), "once"),
        Law("puck", Force("other", 1, 1, name="coil"), "mat", (counts, Near())),
    )
    theory = (
        theory[0].having({"amount": 0.01, "usual": 0.05, "steps": 19.5}),
        theory[1].having({"amount": 0.06, "threshold": -1, "reach": 0.7}),
    )
    source = Source(theory, vocabulary_of([trace]))
    sims = source.model().physics(trace.scene, source.values()), planted.Waxed(trace.scene)
    for sim in sims:
        for skill in planted.pulse(None, 12, 10) * 2:
            for action in skill.actions(sim):
                sim.step(action)
    assert sims[1]["puck"]["y"] > 0.1
    assert np.array_equal(sims[0].state(), sims[1].state())
    assert "along the coil's y axis" in source.sentences()[1]


def test_names_from_a_scene_stay_names_in_the_written_model():
    odd, feature = 'class"""\nraise SystemExit #\\', "2 é'\")"
    mjcf = """<mujoco><worldbody>
      <body name="a b"><freejoint/><geom size="0.1"/></body>
      <body name="self" pos="1 0 0"><freejoint/><geom size="0.1"/></body>
    </worldbody></mujoco>"""
    scene = Scene(mjcf, {"a b": Thing(odd, {feature: 0}), "self": Thing("self", {"min": 1})})
    theory = (
        Law(odd, Latch(feature, 1.0), "self", (Flag("other", "min"),)),
        Law(odd, Force("line", 0, -1, "square", "while"), "self", (Flag("subject", feature),)),
        Law("self", Weld(), odd, (Flag("subject", feature, name="a b"),)),
        Law(odd, Setting("mass"), per=("subject", ""), values={"amount:a b": 2.0}),
    )
    theory = (theory[0], theory[1].having({"amount": 1, "fade": 1, "decay": 1}), *theory[2:])
    trace = Trace("t", scene, list(scene.observe(scene.state({})[None])))
    sim = Source(theory, vocabulary_of([trace])).model().physics(scene)
    sim.step(sim.action)
    assert sim["a b"][feature] == 1
    assert sim["self"].is_welded_to(sim["a b"])
