"""What `fit` and `compare` tell an arm's owner is true, ranked, and said once."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.twins import STICKY, make_twin

import truetwin
from truetwin.commands.reports.findings import describe
from truetwin.core.inference.parameter import Parameter
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.robots.builtin import builtin, without_model
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.uncertainty import Uncertainty
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

ONE = without_model(["elbow"], [False])
TIME_S = np.arange(3000) / 50


def wander(time_s):
    return 0.5 * np.sin(0.9 * time_s) + 0.3 * np.sin(2.3 * time_s) + 0.1 * np.sin(5.1 * time_s)


def write_log(file, position, command):
    table = np.column_stack([TIME_S, position, command])
    np.savetxt(file, table, delimiter=",", header="time,elbow_pos,elbow_cmd", comments="")
    return file


def notable(result):
    return [finding for finding in result.findings if finding.level == "notable"]


def test_a_delay_of_900_ms_is_the_one_finding(shared):
    (finding,) = truetwin.fit(shared / "cases/logs/delay_900ms.csv").findings
    assert finding.words.startswith("elbow follows its commands")
    assert float(finding.words.split()[4]) == pytest.approx(900, abs=20)


def fit_joint(position, command):
    episode = Episode("0", TIME_S, position[:, None], TIME_S, command[:, None])
    return calibrate(ONE, Recording(ONE.joint_names, (episode,), ())).twin


def test_a_delay_of_several_times_the_first_bound_is_found():
    twin = fit_joint(wander(np.maximum(TIME_S - 2.2, 0)), wander(TIME_S))
    assert twin.parameters["elbow.delay.time"] == pytest.approx(2.2, abs=0.04)


def test_an_offset_past_its_first_bound_is_found():
    twin = fit_joint(wander(TIME_S - 0.05), wander(TIME_S) + 0.8)
    assert twin.parameters["elbow.zero_offset.angle"] == pytest.approx(-0.8, abs=0.01)


def test_a_value_on_a_bound_is_not_stated():
    twin = make_twin(ONE, {**STICKY, "stribeck_friction": {"excess": 5.0, "speed": 0.1}})
    priors = {"elbow.stribeck_friction.excess": Parameter("1", 0.0, 5.0, 0.2)}
    twin = replace(
        twin, uncertainty=Uncertainty(priors, np.eye(1), np.zeros(1), np.zeros((1, 1)), np.zeros(1))
    )
    assert not any(character.isdigit() for character in describe(twin.effects[-1], twin))


def test_sag_without_a_model_is_not_friction(shared):
    (finding,) = truetwin.fit(shared / "cases/logs/sag_without_model.csv").findings
    assert "sag that changes with the angle" in finding.words
    assert "spring" in finding.text


def test_slight_sag_about_another_zero_is_measured(tmp_path):
    def pendulum(time_s, state):
        torque = 10 * (wander(time_s) - state[0]) - 0.6 * state[1] - 0.5 * np.cos(state[0] + 0.7)
        return state[1], torque / 0.02

    motion = solve_ivp(pendulum, TIME_S[[0, -1]], [0, 0], t_eval=TIME_S, rtol=1e-6).y[0]
    result = truetwin.fit(write_log(tmp_path / "log.csv", motion, wander(TIME_S + 0.01)))
    assert [finding.cost.effects[0].name for finding in notable(result)] == ["gravity_sag"]
    values = result.twin.parameters
    sag = np.array([values[f"elbow.gravity_sag.{key}"] for key in ("sine", "cosine")])
    expected = 0.05 * np.array([np.sin(0.7), -np.cos(0.7)])
    np.testing.assert_allclose(sag / values["elbow.servo.gain"], expected, atol=0.003)
    episodes = truetwin.read_logs(tmp_path / "log.csv").episodes
    in_both = [result.twin.predict(episodes, engine=name)[0] for name in ("kernel", "mujoco")]
    np.testing.assert_allclose(*in_both, atol=1e-3)


@pytest.mark.slow
def test_backlash_is_told_from_friction_in_the_logs_own_names(shared):
    result = truetwin.fit(shared / "cases/logs/backlash_1deg")
    interval = result.twin.intervals["elbow_flex.backlash.width"]
    assert 0.5 < np.degrees(interval.low) < 1.0 < np.degrees(interval.high) < 1.5
    (finding,) = notable(result)
    assert finding.words.startswith("elbow_flex.pos has 1")
    assert "dead band" in finding.text
    assert "tighten" in finding.advice
    # Half the play, at the 20 to 30 cm from the elbow to the fingertips.
    assert 1.5e-3 < finding.cost.rms < 3e-3


def test_a_stop_is_said_once_and_in_the_logs_unit(tmp_path, caplog):
    command = wander(TIME_S)
    position = np.minimum(wander(np.maximum(TIME_S - 0.06, 0)), 0.4)
    with caplog.at_level(logging.WARNING, "truetwin"):
        result = truetwin.fit(write_log(tmp_path / "log.csv", position, command))
    assert "stop" not in caplog.text
    first = result.to_dict()["findings"][0]
    assert first["finding"].startswith("elbow stops at 0.4")
    assert " rad, though commanded to" in first["finding"]
    assert "recalibrate" in first["advice"]


def test_sizes_come_in_the_logs_unit():
    ticks = Channel("motor_3", "elbow", "ticks", scale=np.pi / 2048, offset=-np.pi)
    twin = make_twin(ONE, {**STICKY, "backlash": {"width": np.pi / 128}})
    words = describe(twin.effects[-1], replace(twin, channels=(ticks,)))
    assert words == "motor_3 has 16 ticks (1.4°) of backlash"


def fit_arm(faults, seed):
    arm, robot = StandInArm(0, faults), builtin("so101")
    episodes = [arm.record(str(k), m) for k, m in enumerate(varied_motions(seed, 6, 7))]
    return calibrate(robot, Recording(robot.joint_names, tuple(episodes), ()))


@pytest.fixture(scope="module")
def sound():
    return fit_arm(Faults.plain(2), seed=0)


@pytest.mark.slow
def test_a_sound_arm_has_only_ordinary_costs(sound):
    assert [cost.ordinary for cost in sound.costs] == [True, True]


@pytest.mark.slow
def test_compare_names_each_parameter_that_changed(sound):
    worn = Faults.plain(2)
    worn.gain[1] *= 0.7
    worn.coulomb[2] *= 2
    worn.latency_s[4] += 0.03
    changes = truetwin.compare(sound.twin, fit_arm(worn, seed=1).twin).changes
    found = {(change.joint, change.name): change for change in changes}
    gain, friction, delay = (
        found.pop(place)
        for place in (
            ("shoulder_lift", "servo"),
            ("elbow_flex", "dry_friction"),
            ("wrist_roll", "delay"),
        )
    )
    assert not found
    assert gain.after / gain.before == pytest.approx(0.7, abs=0.05)
    assert friction.after / friction.before == pytest.approx(2, rel=0.15)
    assert delay.after - delay.before == pytest.approx(0.03, abs=0.005)


@pytest.mark.slow
def test_a_stop_that_both_twins_doubt_hides_no_change_at_its_joint():
    faults = Faults.plain(2)
    faults.lowest[4] = -0.3
    twin = fit_arm(faults, seed=0).twin
    doubted = twin.uncertainty.covariance.copy()
    stop = list(twin.uncertainty.priors).index("wrist_roll.lower_stop.position")
    doubted[stop, stop] = 1.0
    twin = replace(twin, uncertainty=replace(twin.uncertainty, covariance=doubted))
    later_s = twin.parameters["wrist_roll.delay.time"] + 0.015
    (change,) = truetwin.compare(
        twin, twin.with_parameters({"wrist_roll.delay.time": later_s})
    ).changes
    assert (change.joint, change.name) == ("wrist_roll", "delay")


@pytest.mark.slow
def test_compare_weighs_a_payload(sound):
    loaded = fit_arm(replace(Faults.plain(2), payload_kg=0.1), seed=2).twin
    (change,) = truetwin.compare(sound.twin, loaded).changes
    assert change.name == "payload"
    assert change.after - change.before == pytest.approx(0.1, rel=0.15)
