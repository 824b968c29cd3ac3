"""Firmware, groups of settings, the residual and efforts, against an independent simulation."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from support.sts import Servos, sways
from support.twins import SERVO, STICKY, make_twin, waves

import truetwin
from truetwin.commands.fit.diagnosis import diagnose
from truetwin.commands.reports.findings import describe
from truetwin.core.workers.threads import Threads
from truetwin.errors import TwinError
from truetwin.logs.recording import Efforts, Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.fitting.adapt import adapt
from truetwin.twin.fitting.costs import costs
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.mechanisms.learned_residual import WEIGHTS
from truetwin.twin.store import write_twin
from truetwin.twin.tuning import NO_PROFILE
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

SO101 = builtin("so101")
WITHOUT_PROFILE = Servos(acceleration=None)


def fitted(episodes, **options):
    return calibrate(SO101, Recording(SO101_JOINTS, tuple(episodes), ()), **options).twin


def recorded(servos, seeds, pace=1.0, **options):
    return [servos.record(f"run_{k}", sways(k, pace=pace), **options) for k in seeds]


def rmse(predictions, episodes):
    return np.sqrt(
        np.mean((np.vstack(predictions) - np.vstack([e.position for e in episodes])) ** 2)
    )


def having(twin, name):
    return [effect.joint for effect in twin.effects if effect.name == name]


@pytest.mark.slow
def test_the_firmware_holds_at_six_times_the_speed_of_the_logs(monkeypatch):
    slow, fast = recorded(Servos(), range(6), 0.4), recorded(Servos(), [9], 2.4)
    twin = fitted(slow)
    assert having(twin, "derivative_action") == list(SO101_JOINTS)
    assert rmse(twin.predict(fast), fast) < 0.006
    drawn = twin.draws(200)["shoulder_pan.acceleration_limit.acceleration"]
    assert 25 < drawn.min() < drawn.max() < 60
    monkeypatch.setattr("truetwin.twin.fitting.estimate.firmware_of", lambda robot: None)
    assert rmse(fitted(slow).predict(fast), fast) > 1.5 * rmse(twin.predict(fast), fast)


def test_five_real_episodes_keep_the_firmware_and_show_the_same_arm_as_fifty(tape_twin, shared):
    few = truetwin.fit(shared / "data/so101_tape", options=truetwin.LogOptions(episodes="0:5"))
    assert having(few.twin, "derivative_action") == list(SO101_JOINTS)
    notable = [own.cost.effects[0].name for own in few.findings if own.level == "notable"]
    assert "acceleration_limit" not in notable
    assert not truetwin.compare(few.twin, tape_twin).changed
    later_s = few.twin.parameters["shoulder_pan.delay.time"] + 0.04
    late = few.twin.with_parameters({"shoulder_pan.delay.time": later_s})
    (change,) = truetwin.compare(tape_twin, late).changes
    assert (change.joint, change.name) == ("shoulder_pan", "delay")


@pytest.mark.slow
def test_other_servos_get_no_firmware_groups_or_residual():
    arm = StandInArm(3, Faults.plain(3))
    twin = fitted([arm.record(f"run_{k}", m) for k, m in enumerate(varied_motions(3, 7, 7))])
    assert {effect.name for effect in twin.effects if not effect.assumed} == set(STICKY)
    assert not twin.groups


@pytest.mark.parametrize(("acceleration", "level"), [(39.0, "ordinary"), (7.7, "notable")])
def test_a_known_servos_usual_profile_is_nothing_to_fix(acceleration, level):
    firmware = {
        "acceleration_limit": {"acceleration": acceleration},
        "derivative_action": {"time": 0.022},
    }
    twin, command = make_twin(every_joint=SERVO | firmware), sways(0, 3.0, 2.5)
    twin = replace(twin, effects=tuple(replace(e, held_out_gain=0.2) for e in twin.effects))
    episode = replace(waves(SO101, 3.0), command=command, position=command)
    with Threads(1) as threads:
        problem = PreparedEpisodes(SO101, twin.limits, [episode], threads).whole_arm
        found = diagnose(twin, costs(twin, problem, 1000))
    (profile,) = [own for own in found if own.cost.effects[0].name == "acceleration_limit"]
    assert profile.level == level
    assert ("Ignore it" in profile.advice) == (level == "ordinary")


@pytest.fixture(scope="module")
def mixed():
    return fitted([*recorded(Servos(), range(6)), *recorded(WITHOUT_PROFILE, range(6, 10))])


@pytest.mark.slow
def test_episodes_without_the_profile_are_a_group(mixed, tmp_path):
    own, other = mixed.groups
    assert set(own.episodes) == {f"run_{k}" for k in range(6)}
    assert other.tuning.acceleration_rad_s2 == NO_PROFILE
    assert any("4 of 10 episodes" in n and "no limit on acceleration" in n for n in mixed.notes)
    write_twin(mixed, tmp_path)
    assert truetwin.load_twin(tmp_path).groups == mixed.groups
    with pytest.raises(TwinError, match="no group 2"):
        mixed.in_group(2)


@pytest.mark.slow
@pytest.mark.parametrize(("servos", "group"), [(Servos(), 0), (WITHOUT_PROFILE, 1)])
def test_a_prefix_picks_its_group_and_reads_nothing_later(mixed, servos, group):
    (episode,) = recorded(servos, [20], 1.5)
    adapted = adapt(mixed, episode, 0.4)
    assert adapted.group == group
    wrong = mixed.in_group(1 - group).predict([episode])
    assert rmse([adapted.prediction], [episode]) < 0.5 * rmse(wrong, [episode])
    blind = replace(episode, position=episode.position.copy())
    blind.position[adapted.frames :] = 5.0
    assert np.array_equal(adapt(mixed, blind, 0.4).prediction, adapted.prediction)


@pytest.mark.slow
def test_a_doubled_gain_is_a_group_of_any_servo():
    usual, motions = Faults.plain(4), varied_motions(4, 9, 6)
    arms = [StandInArm(4, usual)] * 6 + [StandInArm(4, replace(usual, gain=2 * usual.gain))] * 3
    twin = fitted([arm.record(f"run_{k}", motions[k]) for k, arm in enumerate(arms)])
    _, other = twin.groups
    assert other.episodes == ("run_6", "run_7", "run_8")
    assert other.tuning.gain_factor == pytest.approx(2, rel=0.15)


@pytest.mark.slow
def test_a_residual_learns_what_no_mechanism_has():
    servos = Servos(ripple=0.09)
    twin, new = fitted(recorded(servos, range(8))), recorded(servos, [20, 21])
    assert having(twin, "learned_residual") == ["shoulder_pan"]
    without = replace(twin, effects=tuple(e for e in twin.effects if not e.mechanism.learned))
    first = [replace(episode, position=episode.position[:, :1]) for episode in new]
    errors = [rmse([p[:, :1] for p in own.predict(new)], first) for own in (twin, without)]
    assert errors[0] < 0.6 * errors[1]


def with_residual(weights, **extent):
    extent = {"low": -0.5, "span": 1.0, "top_speed": 3.0, "reach": 0.012} | extent
    return make_twin(
        shoulder_pan={"learned_residual": extent | dict(zip(WEIGHTS, weights, strict=True))}
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_weights_make_a_joint_unstable(seed):
    twin = with_residual(np.random.default_rng(seed).normal(0, 1e3, len(WEIGHTS)), reach=50.0)
    episode = waves(SO101, seconds=6)
    episode.command[100:] = episode.command[100]
    (predicted,) = twin.predict([episode])
    assert np.ptp(predicted[-50:, 0]) < 1e-5
    assert abs(predicted[-1, 0] - episode.command[-1, 0]) < 0.07


def test_a_residual_is_nothing_outside_its_data_and_the_same_in_mujoco():
    episode, weights = waves(SO101), np.random.default_rng(0).uniform(-1, 1, len(WEIGHTS))
    (plain,), twin = make_twin().predict([episode]), with_residual(weights)
    assert with_residual(weights, low=2.0).predict([episode])[0] == pytest.approx(plain, abs=1e-6)
    assert np.abs(twin.predict([episode])[0] - plain).max() > 0.004
    in_mujoco = twin.predict([episode], engine="mujoco")[0]
    assert np.abs(twin.predict([episode])[0] - in_mujoco).mean() < 1e-4


@pytest.mark.slow
def test_a_sagging_supply_is_found():
    twin = fitted(recorded(Servos(sag=0.03), range(6), 1.6))
    assert having(twin, "supply_sag") == [None]


def test_a_profile_moves_alike_in_a_scene_with_shorter_steps():
    firmware = {"acceleration_limit": {"acceleration": 39.0}, "derivative_action": {"time": 0.022}}
    twin, command = make_twin(every_joint=SERVO | firmware), sways(0, 3.0, 2.5)
    episode = replace(waves(SO101, 3.0), command=command, position=command)
    model = SO101.spec().compile()
    model.opt.timestep, model.opt.disableflags = 0.002, mujoco.mjtDisableBit.mjDSBL_CONTACT
    attached = twin.attach(model).replay(mujoco.MjData(model), Timeline.of(episode, 0.002))
    assert np.abs(attached - twin.predict([episode])[0]).mean() < 0.0015


@pytest.mark.slow
def test_efforts_fix_the_scale_that_positions_cannot():
    # Positions are those of the stock arm with a gain of 16.
    episodes = recorded(Servos(density=0.75), range(5), efforts=True)
    twin = fitted(episodes, search=False)
    assert twin.parameters["shoulder_lift.link_mass.change"] == pytest.approx(-0.25, abs=0.03)
    assert twin.parameters["shoulder_lift.servo.gain"] == pytest.approx(12, rel=0.15)
    assert rmse(twin.predict(episodes), episodes) < 0.002

    in_percent = [replace(e, efforts=Efforts(e.time_s, 30 * e.efforts.values)) for e in episodes]
    twin = fitted(in_percent, search=False)
    assert not having(twin, "link_mass")
    assert any("efforts are not used" in note for note in twin.notes)


def test_a_tables_efforts_follow_their_joints(tmp_path):
    episode, names = waves(SO101), SO101_JOINTS[::-1]
    torques = np.arange(1.0, 7.0) + episode.time_s[:, None]
    header = [f"{name}_{kind}" for kind in ("pos_rad", "cmd_rad") for name in names]
    header = ["time_s", *header, *(f"Torque {name} (Nm)" for name in SO101_JOINTS), "torque_enable"]
    columns = episode.time_s, episode.position[:, ::-1], episode.command[:, ::-1], torques
    table = np.column_stack([*columns, np.ones(len(torques))])
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=",".join(header), comments="")
    (read,) = truetwin.read_logs(tmp_path / "a.csv").episodes
    assert read.efforts.values == pytest.approx(torques)


@pytest.mark.parametrize(
    ("column", "torque"),
    [
        ("elbow_effort", 2.0),
        ("elbow torque [N·m]", 2.0),
        ("tau_elbow_nm", 2.0),
        ("elbow_torque (mNm)", 0.002),
        ("elbow_torque_mN_m", 0.002),
        ("elbow_effort (mA)", None),
        ("elbow_torque (%)", None),
    ],
)
def test_an_effort_is_read_in_its_unit_or_not_at_all(tmp_path, column, torque):
    rows = (f"{k / 50},{np.sin(k / 20)},{np.sin(k / 20 + 0.1)},2\n" for k in range(60))
    header = f"time_s,elbow_pos (rad),elbow_cmd (rad),{column}\n"
    (tmp_path / "a.csv").write_text(header + "".join(rows), encoding="utf-8")
    (read,) = truetwin.read_logs(tmp_path / "a.csv").episodes
    assert (read.efforts and read.efforts.values.mean()) == pytest.approx(torque)


def test_gravitys_share_is_told_of_the_arm_as_it_was_weighed():
    lighter = SERVO | {"link_mass": {"change": -0.25}}
    twin = make_twin(SO101, lighter, {"gravity_compensation": {"share": 0.75}})
    weighed = tuple(replace(e, assumed=e.name == "link_mass") for e in twin.effects)
    (effect,) = [own for own in twin.effects if own.name == "gravity_compensation"]
    episode = waves(SO101)
    episode.command[:] = episode.position[0]
    assert twin.predict([episode])[0] == pytest.approx(episode.command, abs=1e-4)
    assert "100% of gravity" in describe(effect, replace(twin, effects=weighed))


@pytest.mark.slow
def test_a_real_pendulum_that_stalls_under_its_weight_is_fitted_with_its_model(shared, caplog):
    logs, model = shared / "data/bam_pendulum", shared / "models/pendulum.xml"
    errors = truetwin.fit(logs, robot=model).twin.validation.after
    assert "stops following" not in caplog.text
    assert errors.arm.mae < 0.03
    assert errors.tool.mae == pytest.approx(0.1 * errors.arm.mae, rel=0.02)  # the bob's distance


def test_a_real_bags_efforts_are_the_torques_that_hold_its_arm(shared):
    (episode,) = truetwin.read_logs(shared / "data/franka_bag").episodes
    assert np.median(episode.efforts.values[:, 3]) == pytest.approx(16.5, abs=1.5)


def test_impossible_settings_in_a_stored_group_are_refused(tmp_path):
    write_twin(make_twin(), tmp_path)
    content = json.loads((tmp_path / "twin.json").read_text())
    group = {"gain_factor": -1, "extra_delay_s": 0, "acceleration_rad_s2": None, "episodes": []}
    (tmp_path / "twin.json").write_text(json.dumps(content | {"groups": [group]}))
    with pytest.raises(TwinError, match="gain_factor"):
        truetwin.load_twin(tmp_path)
