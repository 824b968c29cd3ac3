"""Which columns are which joints of which robot, and the unit of each stream."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import logs
from support.logs import (
    JOINTS,
    POS_NAMES,
    assert_reads_as,
    inspect,
    kinds,
    read,
    refusal,
    write_lerobot,
    write_sage,
    write_table,
)

import truetwin
from truetwin.logs.reading import open_logs

TICKS = logs.ticks()
TRUTH = TICKS.to("rad")
TICK_ERROR = 1e-3  # LeRobot divides a turn by 4095, and the truth by 4096.
LOW, HIGH = np.array([-2.0, 0.0, -2.6]), np.array([2.0, 3.0, 0.0])
NUMBERED = ("joint1", "joint2", "joint3")


def write_model(path, names=NUMBERED):
    """Write a chain of three links, two of whose ranges lie to one side of zero."""
    links = (
        f'<body pos="0 0 .2"><joint name="{name}" axis="0 1 0" range="{low} {high}"/>'
        '<geom type="capsule" size=".01" fromto="0 0 0 0 0 .2"/>'
        for name, low, high in zip(names, LOW, HIGH, strict=True)
    )
    chain = "".join(links) + "</body>" * 3
    path.write_text(f'<mujoco><compiler angle="radian"/><worldbody>{chain}</worldbody></mujoco>')
    return path


def in_model(shares):
    return shares.map(lambda x: (LOW + HIGH) / 2 + x * (HIGH - LOW) / 2)


def mixed(states, commands):
    return replace(states, command=commands.command)


def units_of(inspection):
    return [joint.unit for joint in inspection.joints]


def test_speeds_and_torques_are_left_out(tmp_path):
    motion = TICKS.to("normalized")
    names = [*POS_NAMES, *(f"{j}.{kind}" for kind in ("vel", "torque") for j in JOINTS)]
    write_lerobot(tmp_path, [motion.beside(logs.waves(1, joints=12).map(lambda x: 300 * x))], names)
    assert_reads_as(read(tmp_path), TRUTH, atol=TICK_ERROR)


def test_commands_that_are_all_speeds_are_refused(tmp_path):
    write_lerobot(tmp_path, [TRUTH], action_names=[f"{joint}.vel" for joint in JOINTS])
    assert "not positions" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("robot_type", "robot"),
    [("piper", None), ("franka", None), ("so100_follower", "so101"), ("unknown", "so101")],
)
def test_the_stated_robot_outranks_the_names(tmp_path, robot_type, robot):
    write_lerobot(tmp_path, [TICKS.to("deg")], robot_type=robot_type)
    assert inspect(tmp_path).robot == robot
    assert inspect(tmp_path, "so101").robot == "so101"


def test_commands_under_other_names_are_paired_by_their_motion(tmp_path):
    motion, order = logs.waves(0, 600), [4, 0, 2, 1, 5]
    shuffled = replace(motion, command=motion.command[:, order])
    write_lerobot(tmp_path, [shuffled], list("abcdef"), action_names=list("vwxyf"))
    assert_reads_as(read(tmp_path), motion.columns(sorted(order)))


def test_joints_that_move_alike_are_not_paired_by_a_guess(tmp_path):
    write_lerobot(
        tmp_path, [logs.waves().columns([0, 0, 1])], list("abc"), action_names=list("xyz")
    )
    assert "--command-joints" in refusal(tmp_path)


def test_most_of_an_arm_is_never_dropped(tmp_path):
    unrelated = mixed(logs.waves(1), logs.waves(2)).edit("command", np.s_[:, :5], 0.5)
    write_lerobot(tmp_path, [unrelated], action_names=[*"vwxyz", "gripper"])
    assert not inspect(tmp_path).fittable
    assert "--command-joints" in refusal(tmp_path)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("pattern", ["joint{}", "joint_{}", "q{}"])
def test_numbered_joints_go_in_order_beside_a_gripper(tmp_path, pattern, first):
    motion = logs.panda().map(lambda x: x * [*[1] * 7, 0.04])
    names = [*(pattern.format(first + k) for k in range(7)), "gripper"]
    assert_reads_as(read(write_table(tmp_path / "log.csv", motion, names), "panda"), motion)


def test_too_few_joints_from_zero_are_refused(tmp_path):
    file = write_table(tmp_path / "log.csv", logs.waves(joints=3), ["joint0", "joint1", "joint2"])
    assert "--joints" in refusal(file, "panda")


def test_lerobots_port_of_droid_reads_as_droid_does(tmp_path):
    names = {"axes": [*(f"joint_{k}" for k in range(7)), "gripper"]}
    port = write_lerobot(tmp_path / "port", [logs.panda()], names, robot_type="Franka", fps=15)
    assert inspect(port).robot == "panda"
    (episode,) = read(logs.write_droid_json(tmp_path / "1.json", logs.panda())).episodes
    assert_reads_as(read(port), logs.Motion(episode.position, episode.command, episode.time_s))


@pytest.mark.parametrize("name", ["wrist_angle", "tool_ref", "state_arm", "load_lift"])
@pytest.mark.parametrize(
    ("state", "command"), [("{}_pos", "{}_cmd"), ("actual_pos_{} (rad)", "goal_pos_{} (rad)")]
)
def test_a_name_may_hold_one_of_our_words(tmp_path, name, state, command):
    motion, names = logs.waves(joints=3), ("wrist", name, "elbow")
    recording = read(write_table(tmp_path / "log.csv", motion, names, state=state, command=command))
    assert recording.joint_names == names
    assert_reads_as(recording, motion)


def test_a_speed_with_a_target_is_no_joint(tmp_path):
    names, layout = ("elbow", "elbow_speed"), {"state": "{}_actual", "command": "{}_target"}
    file = write_table(tmp_path / "log.csv", logs.waves(joints=2), names, **layout)
    assert read(file).joint_names == ("elbow",)


def test_normalized_spans_any_models_ranges(tmp_path):
    shares, model = logs.waves(joints=3), write_model(tmp_path / "arm.xml")
    file = write_table(tmp_path / "log.csv", shares.map(lambda x: 99 * x), NUMBERED)
    assert "--units normalized" in refusal(file, model)
    truth = in_model(shares.map(lambda x: 0.99 * x))
    assert_reads_as(read(file, model, units="normalized"), truth)
    clipped = shares.map(lambda x: np.clip(1.2 * x, -1, 1))
    file = write_table(file, clipped.map(lambda x: 100 * x), NUMBERED)
    assert_reads_as(read(file, model), in_model(clipped))


def test_millidegrees_show_the_range_of_normalized(tmp_path):
    low, high = np.array([-150, 0, -170]), np.array([150, 180, 0])
    degrees = logs.waves(joints=3).map(lambda x: np.round((low + high + x * (high - low)) / 2, 3))
    normalized = degrees.map(lambda x: 200 * (x - low) / (high - low) - 100)
    folder = write_lerobot(tmp_path / "log", [normalized], NUMBERED)
    assert_reads_as(read(folder, write_model(tmp_path / "arm.xml")), degrees.map(np.radians))


def test_lerobots_degrees_count_from_the_middle_of_any_models_range(tmp_path):
    degrees = TICKS.to("deg").columns([0, 1, 2])
    folder = write_lerobot(tmp_path / "log", [degrees], NUMBERED)
    truth = degrees.map(lambda x: np.radians(x) + (LOW + HIGH) / 2)
    assert_reads_as(read(folder, write_model(tmp_path / "arm.xml")), truth)


def test_degrees_are_refused_for_an_so101_model_with_other_zeros(tmp_path, shared):
    write_lerobot(tmp_path, [TICKS.to("deg")])
    assert "--robot so101" in refusal(tmp_path, shared / "models/so101/so101_old_calib.xml")


@pytest.mark.parametrize(
    ("states", "commands"),
    [("deg", "rad"), ("rad", "sage"), ("normalized", "rad"), ("normalized", "deg")],
)
def test_each_stream_is_read_in_its_own_unit(tmp_path, states, commands):
    write_lerobot(tmp_path, [mixed(TICKS.to(states), TICKS.to(commands))])
    assert_reads_as(read(tmp_path), TRUTH, atol=TICK_ERROR)
    assert set(kinds(inspect(tmp_path))) == {"two_units"}


@pytest.mark.parametrize(
    ("states", "commands"),
    [("rad", "normalized"), ("deg", "normalized"), ("deg", "ticks"), ("ticks", "rad")],
)
def test_a_stream_whose_range_is_unknown_needs_the_calibration(tmp_path, states, commands):
    folder = write_lerobot(tmp_path / "log", [mixed(TICKS.to(states), TICKS.to(commands))])
    assert "different units" in refusal(folder)
    assert "--calibration" in refusal(folder)
    calibration = [logs.write_calibration(tmp_path / "arm.json")]
    assert_reads_as(read(folder, calibration=calibration), TRUTH, atol=TICK_ERROR)


def test_one_column_in_another_unit_is_converted(tmp_path):
    motion = TRUTH.edit("command", np.s_[:, 2], np.degrees(TRUTH.command[:, 2]))
    assert_reads_as(read(write_table(tmp_path / "log.csv", motion)), TRUTH)


@pytest.mark.parametrize(("reach", "creep"), [(0.1, 1 / 57), (1.0, 1e-4)])
def test_a_joint_that_only_creeps_is_not_in_another_unit(tmp_path, reach, creep):
    command = reach * TRUTH.command[:, 2]
    motion = TRUTH.edit("command", np.s_[:, 2], command).edit("state", np.s_[:, 2], creep * command)
    assert_reads_as(read(write_table(tmp_path / "log.csv", motion)), motion)


@pytest.mark.parametrize("factor", [1000, 0.1])
def test_commands_in_no_known_unit_are_refused(tmp_path, factor):
    file = write_table(tmp_path / "log.csv", replace(TRUTH, command=factor * TRUTH.command))
    assert "different units" in refusal(file)


def test_stated_units_decide_unless_the_motion_contradicts_them(tmp_path):
    layout = {"state": "{}_pos (deg)", "command": "{}_cmd (rad)"}
    file = write_table(tmp_path / "log.csv", mixed(TRUTH.map(np.degrees), TRUTH), **layout)
    assert_reads_as(read(file), TRUTH)
    assert "different units" in refusal(write_table(file, TRUTH.map(np.degrees), **layout))


@pytest.mark.parametrize("later", [0.0, np.nan])
def test_a_log_to_replay_keeps_the_unit_of_the_twins_commands(tmp_path, later):
    motion = mixed(TRUTH.map(np.degrees), TRUTH)
    first = open_logs(write_table(tmp_path / "log.csv", motion))
    for own in (motion, TRUTH.map(np.degrees)):
        file = write_table(tmp_path / "blind.csv", own.edit("state", np.s_[1:], later))
        (episode,) = open_logs(file, None, first.robot, first.recording.channels).recording.episodes
        np.testing.assert_allclose(episode.command, TRUTH.command, atol=1e-6)


@pytest.mark.parametrize("unit", ["rad", "deg", "normalized"])
def test_slow_sagging_servos_are_not_taken_for_another_unit(tmp_path, unit):
    for seed in range(14):
        rng, command = np.random.default_rng(seed), logs.ticks(seed, 300).command
        share, sag = rng.uniform(0.03, 0.5, 6), rng.uniform(-60, 60, 6)
        state = command + sag
        for k in range(1, len(state)):
            state[k] = state[k - 1] + share * (command[k - 1] + sag - state[k - 1])
        state[:, 5] = np.maximum(state[:, 5], np.quantile(state[:, 5], rng.uniform(0, 0.6)))
        motion = logs.Motion(np.round(state), command, np.arange(300) / logs.FPS).to(unit)
        found = kinds(inspect(write_table(tmp_path / "log.csv", motion)))
        assert not {"two_units", "ambiguous_units"} & set(found)


@pytest.mark.parametrize("flag", [{"time_unit": "10us"}, {"rate": 30.0}])
def test_sages_tens_of_microseconds_are_questioned(tmp_path, flag):
    write_sage(tmp_path, TICKS.to("sage"), per_second=1e5)
    assert "--time-unit 10us" in refusal(tmp_path)
    assert_reads_as(read(tmp_path, **flag), TRUTH)


def test_sage_needs_no_list_of_joints(tmp_path):
    for name, motion, truth in (("a", TICKS.to("sage"), TRUTH), ("b", logs.waves(), logs.waves())):
        (write_sage(tmp_path / name, motion) / "joint_list.txt").unlink()
        assert_reads_as(read(tmp_path / name), truth)


@pytest.mark.parametrize(
    ("path", "robot", "units"),
    [
        ("cases/logs/lekiwi", "so101", ["normalized"] * 5 + ["percent"]),
        ("cases/logs/droid_port", "panda", ["rad"] * 7 + ["closed-fraction"]),
        ("cases/logs/v2_files_left_in_v3", "so101", ["deg"] * 5 + ["percent"]),
        ("data/koch", None, ["normalized"] * 5),
        ("data/piper", None, ["normalized"] * 5 + ["percent"]),
        ("data/franka_csv", None, ["rad"] * 7),
    ],
)
def test_strangers_logs_need_no_flag(shared, path, robot, units):
    result = inspect(shared / path)
    assert (result.robot, units_of(result), result.fittable) == (robot, units, True)


@pytest.mark.parametrize("case", ["commands_in_radians", "two_units_stated.csv"])
def test_the_cases_in_two_units_track_their_commands(shared, case):
    for episode in read(shared / "cases/logs" / case).episodes:
        assert np.abs(episode.position - episode.command).mean() < 0.1


def test_a_servo_that_is_switched_off_is_not_in_another_unit(shared):
    assert "ambiguous_units" not in kinds(
        inspect(shared / "data/bam_pendulum/kp200_lift_and_drop.csv")
    )


def test_the_real_piper_moves_within_its_makers_limits(shared):
    recording = truetwin.read_logs(shared / "data/piper", robot=shared / "models/piper/piper.xml")
    assert recording.joint_names == tuple(f"joint{k}" for k in (1, 2, 3, 5, 6, 7))
    ends = [[c.scale * x + c.offset for x in (-100, 100)] for c in recording.channels[:4]]
    np.testing.assert_allclose(
        np.degrees(ends), [[-150, 150], [0, 180], [-170, 0], [-70, 70]], atol=1e-6
    )


def test_the_other_cases(shared):
    cases = shared / "cases/logs"
    viperx = read(cases / "viperx.csv", shared / "models/viperx/vx300s.xml")
    assert (viperx.channels[4].name, viperx.channels[4].joint) == ("wrist_angle", "wrist_angle")
    assert not inspect(cases / "sage_realman").fittable
    assert math.isclose(read(cases / "sage_realman", time_unit="10us").duration_s, 5, abs_tol=0.01)
    assert inspect(cases / "v2_files_left_in_v3").frames == 2400
