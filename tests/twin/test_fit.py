"""Fits recover what was planted in an arm that shares no code with the twin."""

from dataclasses import replace

import numpy as np
import pytest
from support.twins import SERVO, STICKY, make_twin, waves

import truetwin
from truetwin.commands.reports.findings import findings
from truetwin.logs.recording import Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin, without_model
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.custom import load_mechanisms
from truetwin.twin.effect import Effect
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.fitting.limits import widen_limits
from truetwin.twin.fitting.split import hold_out
from truetwin.twin.mechanisms import library
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

SO101 = builtin("so101")


def fitted(robot, episodes, **options):
    return calibrate(robot, Recording(robot.joint_names, tuple(episodes), ()), **options)


def in_mujoco(twin, episodes):
    readings = twin.predict(episodes, engine="mujoco")
    rng = np.random.default_rng(0)
    return [
        replace(e, position=q + rng.normal(0, 2e-4, q.shape))
        for e, q in zip(episodes, readings, strict=True)
    ]


def found_in(twin):
    return {(f.effect.name, f.effect.joint) for f in findings(twin) if f.effect.name not in STICKY}


@pytest.fixture(scope="module")
def planted():
    """A stop that one episode shows, backlash, a payload, a table, and one knock."""
    motions = varied_motions(5, 12, seconds=9)
    motions = [m for m in motions if tool_positions(SO101, m[:1])[0, 0, 2] > 0.03][:8]
    for motion in motions:
        motion[:, 4] *= 0.4
    motions[2][:, 4] = 1.1 * np.sin(np.arange(len(motions[2])) / 50 * 2.2)
    faults = replace(Faults.plain(5), payload_kg=0.1, table_m=0.0)
    faults.lowest[4], faults.play[0] = -0.7, 0.02
    arm = StandInArm(5, faults)
    episodes = [arm.record(f"run_{k}", motion) for k, motion in enumerate(motions)]
    episodes[6].position[200:230, 3] += 0.15
    return faults, fitted(SO101, episodes).twin


@pytest.mark.slow
def test_the_search_finds_the_planted_mechanisms_and_no_others(planted):
    faults, twin = planted
    assert found_in(twin) == {
        *(("lower_stop", "wrist_roll"), ("backlash", "shoulder_pan")),
        *(("payload", None), ("surface", None)),
    }
    assert twin.parameters["wrist_roll.lower_stop.position"] == pytest.approx(-0.7, abs=2e-3)
    assert twin.parameters["shoulder_pan.backlash.width"] == pytest.approx(0.02, rel=0.15)
    assert twin.parameters["arm.payload.mass"] == pytest.approx(0.1, rel=0.15)
    assert twin.parameters["arm.surface.height"] == pytest.approx(faults.table_m, abs=3e-3)
    assert "wrist_roll stops at -40°, though commanded to -63°" in [f.words for f in findings(twin)]


@pytest.mark.slow
def test_a_knock_is_listed_and_bends_nothing(planted):
    faults, twin = planted
    knock = twin.unexplained[0]
    assert (knock.episode, knock.joint) == ("run_6", "wrist_flex")
    assert (knock.from_s, knock.to_s) == pytest.approx((4.0, 4.6), abs=0.05)
    values = twin.parameters
    lag_s = values["wrist_flex.damping.coefficient"] / values["wrist_flex.servo.gain"]
    assert lag_s == pytest.approx(faults.back_emf[3] / faults.gain[3], rel=0.05)


@pytest.mark.slow
def test_only_gravity_determines_a_gain(planted):
    faults, twin = planted
    lift, roll = (
        twin.intervals[f"{joint}.servo.gain"] for joint in ("shoulder_lift", "wrist_roll")
    )
    assert lift.determined
    assert lift.low < faults.gain[1] < lift.high
    assert not roll.determined


def test_the_fixed_set_recovers_the_servos_with_no_starting_guess():
    faults = Faults.plain(1)
    faults.top_speed[4] = 1.5
    arm = StandInArm(1, faults)
    episodes = [arm.record(str(k), motion) for k, motion in enumerate(varied_motions(1, 6, 8))]
    result = fitted(SO101, episodes, search=False)
    values = result.twin.parameters

    def each(name):
        return np.array([values[f"{joint}.{name}"] for joint in SO101_JOINTS])

    np.testing.assert_allclose(each("servo.gain")[1:3], faults.gain[1:3], rtol=0.05)
    np.testing.assert_allclose(each("delay.time"), faults.latency_s, atol=0.004)
    np.testing.assert_allclose(
        each("damping.coefficient") / each("servo.gain"), faults.back_emf / faults.gain, rtol=0.07
    )
    assert values["wrist_roll.speed_limit.speed"] == pytest.approx(1.5, rel=0.02)
    assert "elbow_flex.speed_limit.speed" not in values
    assert result.validation.after.arm.rmse < 1e-3 < 0.03 < result.validation.before.arm.rmse
    assert result.validation.exported.joints["elbow_flex"].rmse < 1e-3


@pytest.mark.slow
def test_gravity_compensation_is_recognised_on_a_seven_joint_arm():
    panda = builtin("panda")
    servo = {
        "servo": {"gain": 80.0},
        "damping": {"coefficient": 14.0},
        "armature": {"inertia": 0.3},
    }
    gripper = {"servo": {"gain": 900.0}, "damping": {"coefficient": 90.0}}
    truth = make_twin(
        panda, SERVO | servo, {"gravity_compensation": {"share": 1.0}}, gripper=gripper
    )
    episodes = in_mujoco(truth, [waves(panda, 4, 15, seed, reach=0.1) for seed in range(5)])
    result = fitted(panda, episodes, search=False)
    assert result.twin.parameters["arm.gravity_compensation.share"] == pytest.approx(1, abs=0.01)
    assert result.twin.parameters["joint2.servo.gain"] == pytest.approx(80, rel=0.1)
    assert result.validation.after.arm.rmse < 2e-3


TWO = without_model(["arm", "gripper"], [False, False])


def test_a_gripper_that_stalls_on_an_object_keeps_its_own_values():
    truth, time_s = make_twin(TWO), np.arange(400) / 50
    episodes = []
    for seed in range(6):
        episode = waves(TWO, 8, seed=seed)
        episode.command[:, 1] = np.clip(0.5 + 1.5 * np.cos(time_s * (1.5 + seed / 10)), 0, 1)
        episode.position[0] = episode.command[0]
        (free,) = in_mujoco(truth, [episode])
        free.position[:, 1] = np.maximum(free.position[:, 1], 0.4)
        episodes.append(free)
    twin = fitted(TWO, episodes).twin
    unobstructed = truth.predict(episodes[:1])[0][:, 1]
    assert unobstructed.min() < 0.02
    assert any(own.startswith("gripper is held open") for own in twin.notes)
    assert np.abs(twin.predict(episodes[:1])[0][:, 1] - unobstructed).mean() < 3e-3


def test_a_users_mechanism_joins_the_search(request):
    (cogging,) = load_mechanisms([request.config.rootpath / "examples/cogging.py"])
    truth = make_twin(TWO)
    ripple = Effect(cogging, "arm", {"in_phase": 0.15, "quadrature": -0.06})
    truth = replace(truth, effects=(*truth.effects, ripple))
    twin = fitted(
        TWO, in_mujoco(truth, [waves(TWO, 6, seed=k) for k in range(6)]), extra=[cogging]
    ).twin
    assert found_in(twin) == {("cogging", "arm")}
    values = twin.parameters
    assert values["arm.cogging.in_phase"] / values["arm.servo.gain"] == pytest.approx(
        0.01, rel=0.05
    )


@pytest.mark.parametrize("search", [True, False])
def test_a_users_mechanism_that_only_harms_is_left_out_with_a_note(tmp_path, search):
    (tmp_path / "wall.py").write_text(
        "from truetwin.mechanism import Mechanism, maximum, parameter\n"
        "class Wall(Mechanism):\n"
        "    name = 'wall'\n"
        "    at = parameter('rad', low=0.0, high=0.1, typical=0.05)\n"
        "    def command(self, joint, target):\n"
        "        return maximum(target, self.at)\n"
    )
    episodes = in_mujoco(make_twin(TWO), [waves(TWO, 4, seed=k) for k in range(5)])
    result = fitted(TWO, episodes, extra=load_mechanisms([tmp_path / "wall.py"]), search=search)
    assert result.validation.after.arm.mae < 2e-3
    assert sum("wall was tried, and is left out" in own for own in result.twin.notes) == 1


def test_the_result_does_not_depend_on_the_number_of_threads():
    episodes = in_mujoco(make_twin(TWO), [waves(TWO, 3, seed=k) for k in range(5)])
    one, three = (fitted(TWO, episodes, workers=workers).twin for workers in (1, 3))
    assert one.parameters == three.parameters
    assert one.intervals == three.intervals


def test_held_out_errors_come_from_a_fit_that_never_saw_them():
    episodes = in_mujoco(make_twin(TWO), [waves(TWO, 3, seed=k) for k in range(5)])
    (held,) = hold_out(tuple(episodes), seed=0)[1]
    honest = fitted(TWO, episodes, search=False)
    held.position[1:] += 0.05
    np.testing.assert_array_equal(fitted(TWO, episodes, search=False).after, honest.after)


def test_a_lone_episode_holds_out_a_block_that_moves():
    episode = waves(TWO, 20)
    episode.position[300:] = episode.position[300]
    for seed in range(5):
        kept, (held,) = hold_out((episode,), seed)
        assert np.ptp(held.position) > 0.1
        assert sorted(np.concatenate([part.frame_numbers for part in (*kept, held)])) == list(
            range(1000)
        )


@pytest.mark.slow
def test_a_real_arm_is_fitted_with_no_flags(shared):
    logs = shared / "data/so101_sandrini"
    result = truetwin.fit(logs, search=False, options=truetwin.LogOptions(episodes="0:3"))
    replayed = truetwin.replay(result.twin, logs, options=truetwin.LogOptions(episodes="3:4"))
    assert replayed.score.arm.rmse < 0.25 * replayed.command_score.arm.rmse


def test_limits_are_widened_to_what_a_real_arm_reached(shared):
    episodes = truetwin.read_logs(shared / "data/so101_tape").episodes
    position = np.vstack([episode.position for episode in episodes])
    limits, notes = widen_limits(SO101, episodes)
    assert (position.min(axis=0) < SO101.limits[:, 0] - 0.01).any()
    assert ((limits[:, 0] <= position) & (position <= limits[:, 1])).all()
    assert any("past the model's limit" in note for note in notes)


def test_short_episodes_that_begin_in_motion_give_the_true_delay():
    truth = make_twin(TWO)
    (whole,) = in_mujoco(truth, [waves(TWO, 31)])
    twin = fitted(TWO, [whole.frames(slice(k, k + 100)) for k in range(50, 1500, 100)]).twin
    assert found_in(twin) == set()
    assert twin.parameters["arm.delay.time"] == pytest.approx(
        truth.parameters["arm.delay.time"], abs=0.004
    )


def test_a_joint_that_never_moves_is_not_determined():
    episodes = in_mujoco(make_twin(TWO), [waves(TWO, 3, seed=k) for k in range(5)])
    for episode in episodes:
        episode.position[:, 1] = episode.command[:, 1] = 0.2
    intervals = fitted(TWO, episodes, search=False).twin.intervals
    assert intervals["arm.delay.time"].determined
    assert not any(i.determined for name, i in intervals.items() if name.startswith("gripper"))


@pytest.mark.slow
def test_slow_motion_gives_no_speed_limit():
    # At 30 Hz the firmware's limit smooths each step, although no joint comes near it.
    arm, slow = StandInArm(1003), np.vstack(varied_motions(3, 1, 7))
    command = np.column_stack([np.interp(np.arange(1400) / 4, np.arange(350), c) for c in slow.T])
    episode = arm.record("slow", command[::2] / 2, rate_hz=30)
    twin = fitted(SO101, [episode], search=False).twin
    assert np.abs(np.diff(episode.command, axis=0)).max() * 30 < 0.7 * arm.faults.top_speed.min()
    assert not [name for name in twin.parameters if "speed_limit" in name]


def test_a_model_with_other_zeros_is_refused(shared):
    with pytest.raises(truetwin.TruetwinError, match="shoulder_lift is centred on -90°"):
        truetwin.fit(
            shared / "data/so101_sandrini", robot=shared / "models/so101/so101_old_calib.xml"
        )


@pytest.mark.slow
def test_a_speed_limit_that_the_joint_exceeds_elsewhere_is_no_finding():
    free = make_twin(TWO)
    limit = Effect(library()["speed_limit"], "arm", {"speed": 0.8})
    limited = replace(free, effects=(*free.effects, limit))
    episodes = in_mujoco(limited, [waves(TWO, 6, seed=k) for k in range(5)])
    assert ("speed_limit", "arm") in found_in(fitted(TWO, episodes).twin)
    step = waves(TWO, 1)
    step.command[:] = step.position[0] + 0.3 * (step.time_s[:, None] > 0.3)
    twin = fitted(TWO, [*episodes, *in_mujoco(free, [step])]).twin
    assert ("speed_limit", "arm") not in found_in(twin)
