"""The search finds planted laws, and writes them as a model that predicts what it never saw."""

import planted
import pytest

from truetwin.explore import Set, Simulator, Wait, Workbench, unknown
from truetwin.explore.discovery.theorist import Theorist
from truetwin.twin.engines.plain import no_log_file
from truetwin.worlds.tabletops.session import Session

# The attracted puck must stop short of the coil. Only a puck that coasts onto the mat tells its
# friction from a pull that weakens near it.
PULSES = {
    planted.Attraction: ((22, 50), (62, 60)),
    planted.StickyMat: ((22, 50), (26, 50), (70, 60)),
}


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
            "towards the coil, in proportion to an exponential decay with the distance",
            {"puck_force_fade_m": 0.5},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Puff,
            "decay with the time since the coil has live = 1",
            {"puck_force_fade_s": 1.5},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.StickyMat,
            "the mat is short, the puck's friction",
            {"puck_friction_reach_m": 0.2},
            marks=pytest.mark.slow,
        ),
        (planted.Leak, "charge falls as far as 0.6", {"charge_fall_size": 0.18}),
        pytest.param(
            planted.Sieve,
            "The puck's charge falls",
            {"charge_rate_size": 0.3},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Doormat,
            "the mat",
            {"count_rate_size": 0.6, "count_rate_reach_m": 0.15},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            planted.Battery,
            "charge is above a threshold",
            {"charge_rise_size": 0.24, "charge_fall_size": 0.06, "lit_latch_threshold": 0.7},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_planted_law_is_found_and_predicts_another_experiment(physics, words, truth):
    bench, sentences = explained(physics, *PULSES.get(physics, ((22, 50), (70, 60))))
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
    for steps in (90, 72):  # With one wait alone, the count could stand for the switch.
        bench.reset()
        bench.execute([Wait(steps), *planted.pulse(None, 20, 10)])
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    (laws,) = (own for own in bench.events if own["event"] == "laws")
    (push,) = (own for own in laws["sentences"] if "is pushed" in own)
    assert "has live = 1" in push
    assert "count is above a threshold" in push
    assert bench.residuals() == []


@pytest.mark.slow
def test_a_decay_and_a_friction_that_hide_each_other_are_both_found():
    bench = Workbench(Session(planted.idle(planted.Tiring, oriented=True), 1))
    bench.execute([Wait(16), *planted.pulse(None, 40, 10), *planted.pulse(None, 8, 20)])
    with no_log_file():
        Theorist(bench, fitting=True).revise()
    found = bench.believed.values
    assert found["puck_force_fade_s"] == pytest.approx(2.5, rel=0.2)
    assert found["puck_friction_size"] == pytest.approx(0.12, rel=0.2)


@pytest.mark.slow
def test_a_condition_that_only_the_last_frames_refute_is_dropped():
    _, sentences = explained(planted.Tripped, (90, 10))
    assert "When the coil's count is above a threshold, the puck is pushed" in sentences


@pytest.mark.slow
def test_a_lift_that_fades_with_height_is_found_though_it_hovers_nearly_all_the_time():
    bench, sentences = explained(planted.Hover, (200, 0))
    assert sentences.count("is pushed") == 1
    assert "live = 1, the puck is pushed" in sentences
    truth = {"puck_force_size": 2.5, "puck_force_zero_m": 3.2 / 2.5, "puck_damping_size": 0.8}
    assert {k: abs(v) for k, v in bench.believed.values.items()} == pytest.approx(truth, rel=0.1)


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
    assert bench.believed.values["cart_damping_size"] == pytest.approx(0.8, rel=0.15)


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
    assert again.fit().values["lit_latch_threshold"] == pytest.approx(0.7, rel=0.05)
    assert again.residuals() == []
    file.write_text(bench.model.text.replace('puck["lit"] = self.lit_latch_value', "pass"))
    again.fit(quiet=True)
    assert "puck.lit" in [own.column for own in again.residuals()]
    assert max(map(len, bench.model.text.splitlines())) <= 100
