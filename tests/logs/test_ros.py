import bz2
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BPoly
from support.bags import (
    ARRAY,
    CONTROLLER,
    JOINT_STATE,
    TEXT,
    TRAJECTORY,
    Message,
    series,
    storage_file,
    wall,
    write_bag,
)

import truetwin
from truetwin import LogOptions, TruetwinError
from truetwin.errors import LogError
from truetwin.logs.formats.detect import read_log
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.ros import bag as bag_module
from truetwin.logs.formats.ros import files, streams

NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
CONTAINERS = ("ros1", "sqlite3", "mcap")
TIME = np.arange(60) / 50


def motion(time_s):
    return 0.3 * np.sin(np.outer(time_s, np.arange(1, 7))) + np.linspace(-0.5, 0.5, 6)


COMMAND, STATE = motion(TIME), motion(TIME - 0.04)


def states(topic="/joint_states", names=NAMES, **clocks):
    return series(topic, JOINT_STATE, TIME, names, STATE[:, : len(names)], **clocks)


def commands(topic="/joint_commands", kind=JOINT_STATE, columns=slice(None), **clocks):
    return series(topic, kind, TIME, NAMES[columns], COMMAND[:, columns], **clocks)


def controller(topic="/arm/controller_state"):
    return series(topic, CONTROLLER, TIME, NAMES, list(zip(COMMAND, STATE, strict=True)))


def trajectory(at_s, points, names=NAMES[:1], stamp=0):
    return Message("/arm/joint_trajectory", TRAJECTORY, wall(at_s), stamp, names, points)


WHOLE = list(zip(TIME, COMMAND, strict=True))
KINDS = {
    "joint_state": states() + commands(),
    "trajectory": [*states(), trajectory(0, WHOLE, NAMES)],
    "streamed": states() + [trajectory(t, [(0, row)], NAMES, wall(t)) for t, row in WHOLE],
    "array": states() + commands("/position_controller/commands", ARRAY),
    "controller": controller(),
}


@pytest.fixture
def write(tmp_path):
    def written(messages, container="mcap", **options):
        path = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        return write_bag(path, messages, container, **options)

    return written


def raw(path, **options):
    return read_log(path, ReadOptions(**options))


def said(log, kind):
    return " ".join(finding.message for finding in log.findings if finding.kind == kind)


def assert_is_the_motion(path, **options):
    recording = truetwin.read_logs(path, options=LogOptions(**options))
    (episode,) = recording.episodes
    assert recording.joint_names == NAMES
    assert_allclose(episode.time_s, TIME, atol=1e-6)
    assert_allclose(episode.position, STATE, atol=1e-9)
    assert_allclose(episode.command_at(TIME + 1e-6), COMMAND, atol=1e-9)
    assert_allclose(episode.command_time_s[[0, -1]], TIME[[0, -1]], atol=1e-6)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", KINDS)
def test_one_motion_is_the_same_in_every_kind_of_bag(write, kind, container):
    assert_is_the_motion(write([*KINDS[kind], Message("/chat", TEXT, wall(0))], container))


@pytest.mark.parametrize(
    ("container", "compression"),
    [("ros1", "bz2"), ("ros1", "lz4"), ("sqlite3", "file"), ("sqlite3", "message")]
    + [("mcap", mode) for mode in ("file", "message", "storage")],
)
def test_compressed_bags(write, container, compression):
    bag = write(KINDS["joint_state"], container, compression=compression)
    assert_is_the_motion(bag)
    if compression != "file":
        assert_is_the_motion(storage_file(bag))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_lone_file_is_recognised_by_its_content_and_left_alone(write, tmp_path, container):
    folder = tmp_path / "take #1, 50% ok?"
    folder.mkdir()
    lone = shutil.copy(storage_file(write(KINDS["joint_state"], container)), folder / "log.dat")
    assert_is_the_motion(lone)
    assert list(folder.iterdir()) == [lone]


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize(
    ("release", "topic", "container"),
    [
        ("foxy", "/arm/state", "sqlite3"),
        ("humble", "/arm/state", "sqlite3"),
        ("humble", "/arm/controller_state", "mcap"),
        ("jazzy", "/arm/controller_state", "mcap"),
    ],
)
def test_every_version_of_the_controllers_state(write, release, topic, container, bare):
    assert_is_the_motion(write(controller(topic), container, release=release, bare=bare))


def test_a_definition_in_an_unknown_encoding_does_no_harm(write):
    for container in ("sqlite3", "mcap"):
        file = storage_file(write(KINDS["joint_state"], container))
        file.write_bytes(file.read_bytes().replace(b"ros2msg", b"unknown"))
        assert_is_the_motion(file)


def test_a_split_bag_is_one_episode(write):
    messages = sorted(KINDS["joint_state"], key=lambda m: m.received)
    bag, rest = write(messages[:50]), storage_file(write(messages[50:]))
    metadata = bag / "metadata.yaml"
    listing = {"relative_file_paths": [f"old/{storage_file(bag).name}", rest.name]}
    metadata.write_text(json.dumps({"rosbag2_bagfile_information": listing}))
    with pytest.raises(LogError, match=f"{rest.name} is missing"):
        raw(bag)
    shutil.move(rest, bag)
    assert_is_the_motion(bag)


def test_a_folder_of_bags_skips_the_damaged_one(write, tmp_path):
    bags = [write(KINDS["joint_state"], container) for container in CONTAINERS]
    bags[0].write_bytes(bags[0].read_bytes()[:5000])
    with closing(sqlite3.connect(tmp_path / "notes.db")) as other:
        other.execute("CREATE TABLE notes(text)")
    log = raw(tmp_path)
    assert [episode.name for episode in log.episodes.values()] == ["run1", "run2"]
    assert ["run0 is damaged" in finding.message for finding in log.skipped.values()] == [True]


def test_states_alone_give_no_commands(write):
    log = raw(write(states() + commands("/velocity_controller/commands", ARRAY)))
    assert log.command_names == ()
    assert log.episodes[0].command.shape == (len(TIME), 0)
    assert set(log.units.values()) == {"si"}
    assert "/velocity_controller/commands" in said(log, "topics")


# Joints and publishers


def test_the_order_of_joints_may_change_between_messages(write):
    random = np.random.default_rng(0)
    messages = []
    for m in KINDS["joint_state"]:
        order = random.permutation(6)
        names = tuple(NAMES[k] for k in order)
        messages.append(Message(m.topic, m.type, m.received, m.stamp, names, m.values[order]))
    assert_is_the_motion(write(messages))


@pytest.mark.parametrize("topic", ["/joint_states", "/gripper/joint_states"])
@pytest.mark.parametrize("arm_kind", [JOINT_STATE, ARRAY])
@pytest.mark.parametrize("gripper_kind", [JOINT_STATE, ARRAY])
def test_the_arm_and_the_gripper_have_their_own_publishers(write, topic, arm_kind, gripper_kind):
    messages = series(topic, JOINT_STATE, TIME, NAMES[5:], STATE[:, 5:])
    messages += states(topic.replace("gripper", "arm"), NAMES[:5])
    messages += commands("/a_gripper/commands", gripper_kind, slice(5, 6))
    messages += commands("/arm/commands", arm_kind, slice(5))
    assert_is_the_motion(write(messages))


def test_a_slow_gripper_is_interpolated_and_waits_for_its_first_command(write):
    slow = np.array([0.0, 0.1, 0.2, 0.3, 0.4])
    messages = states(names=NAMES[:5]) + commands(columns=slice(5))
    messages += series("/joint_states", JOINT_STATE, slow, ["gripper"], 1 + slow[:, None])
    messages += series("/gripper/command", JOINT_STATE, [0.31], ["gripper"], [[0.7]])
    episode = raw(write(messages)).episodes[0]
    assert_allclose(episode.position[:21, 5], 1 + TIME[:21])
    assert np.isnan(episode.position[TIME > 0.91, 5]).all()
    assert_allclose(episode.command_at(TIME)[:, 5], np.where(TIME < 0.31, 1.0, 0.7))
    assert_allclose(episode.command_at(TIME)[:, :5], COMMAND[:, :5])


def test_messages_without_a_position_for_each_joint_are_left_out(write):
    odd = [Message("/joint_states", JOINT_STATE, wall(0.5), wall(0.5), NAMES, [1.0])]
    odd += [Message("/position_controller/commands", ARRAY, wall(0.5), values=[1.0, 2.0])]
    bag = write(KINDS["array"] + odd)
    assert_is_the_motion(bag)
    assert said(raw(bag), "unusable_messages").count("1 messages") == 2


def test_states_before_the_first_command_are_left_out(write):
    log = raw(write(states() + commands()[25:]))
    assert log.episodes[0].frame_numbers[0] == 25
    assert "first 0.5 s" in said(log, "late_commands")


def test_nameless_commands_say_that_their_order_is_assumed(write):
    log = raw(write(KINDS["array"]))
    assert log.command_names == tuple(f"joint_{k}" for k in range(6))
    assert "assumed" in said(log, "assumed_order")
    assert "suggest" not in said(log, "assumed_order")


def test_a_wrong_assumed_order_is_noticed(write):
    bag = write(states() + commands("/arm/commands", ARRAY, slice(None, None, -1)))
    flag = said(raw(bag), "assumed_order").split("--command-joints ")[-1]
    assert_is_the_motion(bag, command_joints=flag)


def test_joints_counted_from_one_are_not_shifted(write):
    names = [f"joint_{k}" for k in range(1, 7)]
    bag = write(states(names=names) + commands("/arm/commands", ARRAY))
    assert_allclose(truetwin.read_logs(bag).episodes[0].command, COMMAND)
    with pytest.raises(LogError, match="--command-joints"):
        truetwin.read_logs(write(states(names=names) + commands("/arm/cmd", ARRAY, slice(5))))


@pytest.mark.parametrize("gripper", [[], commands("/hand/command", columns=slice(5, 6))])
def test_nameless_commands_of_another_width_need_the_flag(write, gripper):
    bag = write(states() + commands("/arm/commands", ARRAY, slice(4)) + gripper)
    with pytest.raises(LogError, match="--command-joints"):
        truetwin.read_logs(bag)
    names = NAMES[:4] + NAMES[5:] * bool(gripper)
    recording = truetwin.read_logs(bag, options=LogOptions(command_joints=",".join(names)))
    assert recording.joint_names == names


# Topics


def test_rival_topics_are_listed_with_their_types(write):
    bag = write(states("/follower/joint_states") + commands("/leader/joint_states"))
    with pytest.raises(LogError, match=r"--state.*/leader/joint_states \(sensor_msgs/JointState\)"):
        raw(bag)
    assert_is_the_motion(bag, command="/leader/joint_states")
    assert_is_the_motion(bag, state="follower/joint_states", command="leader/joint_states")
    with pytest.raises(LogError, match="same joints"):
        raw(bag, state="/follower/joint_states,/leader/joint_states")
    with pytest.raises(LogError, match=r"/typo has no messages.*/follower/joint_states"):
        raw(bag, state="/typo")
    with pytest.raises(LogError, match=r"--command.*trajectory_msgs/JointTrajectory"):
        raw(write(KINDS["trajectory"] + commands()))


def test_a_topic_of_unclear_purpose_is_not_guessed(write):
    bag = write(states() + commands("/numbers", ARRAY))
    with pytest.raises(LogError, match=r"--command.*/numbers \(std_msgs/Float64MultiArray\)"):
        raw(bag)
    assert raw(bag, state="/joint_states").command_names == ()
    assert_is_the_motion(bag, command="/numbers")


def test_several_topics_can_be_named(write):
    messages = commands("/x", ARRAY, slice(3)) + commands("/a", ARRAY, slice(3, 6))
    assert_is_the_motion(write(states() + messages), command="/x, /a")


def test_the_controllers_set_point_is_preferred_to_its_trajectory(write):
    messages = [*states(), *controller(), *controller("/arm/state"), trajectory(0, [(1, [2.0])])]
    assert_is_the_motion(write(messages, release="humble"))


def test_a_bag_without_joints_lists_what_it_has(write):
    with pytest.raises(LogError, match=r"/chat \(std_msgs/String\)"):
        raw(write([Message("/chat", TEXT, wall(0))]))


# Clocks


def simulated(time_s):
    return round((12 + time_s) * 1e9)


def slowly(time_s):
    return wall(2.5 * time_s)


@pytest.mark.parametrize(
    "messages",
    [
        states(stamp=None) + commands(stamp=None),
        states(stamp=None) + commands(stamp=simulated),
        states(stamp=simulated) + commands(),
        states() + commands(stamp=lambda t: wall(t + 3)),
        states(stamp=lambda _: wall(0)) + commands(),
        states(stamp=lambda t: simulated(t) if t < 0.5 else simulated(t - 9)) + commands(),
        states(stamp=lambda t: round(t * 1e9)) + commands("/arm/commands", ARRAY),
        states(stamp=simulated, received=slowly) + commands(stamp=None, received=slowly),
        states(stamp=simulated, received=slowly) + commands(stamp=slowly, received=slowly),
        [*states(stamp=simulated), trajectory(0, WHOLE, NAMES)],
        [*states(stamp=simulated), trajectory(-0.5, WHOLE, NAMES, wall(0))],
        [*states(stamp=simulated), trajectory(-0.5, WHOLE, NAMES, simulated(0))],
        [*states(), trajectory(0, WHOLE, NAMES, simulated(0))],
    ],
)
def test_streams_on_different_clocks_end_on_one(write, messages):
    assert_is_the_motion(write(messages))


def test_stamps_are_trusted_over_the_jitter_of_delivery(write):
    random = np.random.default_rng(1)

    def late(time_s):
        return wall(time_s + random.uniform(0.001, 0.015))

    bag = write(states(received=late) + commands(received=lambda t: wall(t + 0.1)))
    assert_is_the_motion(bag)
    assert not raw(bag).findings
    assert_is_the_motion(write(states(received=late) + commands(stamp=None)))
    log = raw(write(states(stamp=simulated, received=late) + commands(received=late)))
    assert_allclose(log.episodes[0].command_time_s, TIME, atol=0.014)
    assert "/joint_commands is stamped by a clock" in said(log, "clock")


# Trajectories


def followed(write, *trajectories, container="mcap"):
    still = series("/joint_states", JOINT_STATE, TIME, NAMES[:2], np.full((len(TIME), 2), 0.25))
    return raw(write(still + list(trajectories), container)).episodes[0].command_at(TIME)


@pytest.mark.parametrize("given", [1, 2, 3])
def test_segments_are_linear_cubic_or_quintic(write, given):
    knots = np.array([[0.25, 0.0, 0.0], [1.0, 0.5, -2.0], [-0.5, 0.0, 1.0]])[:, :given]
    points = [(t, *knot[:, None]) for t, knot in zip((0.4, 1.0), knots[1:], strict=True)]
    expected = BPoly.from_derivatives([0, 0.4, 1.0], knots)(np.minimum(TIME, 1.0))
    assert_allclose(followed(write, trajectory(0, points))[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("second", "times", "values"),
    [
        (trajectory(0.4, [(0.2, [0.0])]), [0, 0.4, 0.6], [0, 0.4, 0]),
        (trajectory(0.2, [(0.2, [0.0])], stamp=wall(0.6)), [0, 0.6, 0.8], [0, 0.6, 0]),
        (trajectory(0.6, [(0.1, [9]), (0.8, [0])], stamp=wall(0)), [0, 0.6, 0.8], [0, 0.6, 0]),
        (trajectory(0.8, [(0.1, [9.0])], stamp=wall(0)), [0, 1], [0, 1]),
        (trajectory(0.4, [(0.2, [9.0]), (0.1, [9.0])]), [0, 1], [0, 1]),
        (trajectory(0.4, [(0.2, [9.0])], NAMES[1:2]), [0, 1], [0, 1]),
        (trajectory(0.4, [], ()), [0, 0.4], [0, 0.4]),
    ],
    ids=["now", "later", "begun", "over", "disordered", "other joints", "stop"],
)
def test_a_new_trajectory_replaces_the_rest_of_the_old(write, second, times, values):
    first = trajectory(0, [(0, [0.0]), (1, [1.0])])
    command = followed(write, first, second, container="ros1")
    assert_allclose(command[:, 0], np.interp(TIME, times, values), atol=1e-9)


def test_a_replacement_keeps_the_velocity_and_in_ros_1_omitted_joints_finish(write):
    first = trajectory(0, [(0, [0, 0]), (1, [1, 1])], NAMES[:2])
    command = followed(write, first, trajectory(0.4, [(0.6, [0.0], [0.0])]), container="ros1")
    rest = BPoly.from_derivatives([0.4, 1.0], [[0.4, 1.0], [0.0, 0.0]])
    assert_allclose(command[20:51, 0], rest(TIME[20:51]), atol=1e-9)
    assert_allclose(command[:, 1], np.minimum(TIME, 1.0), atol=1e-9)


def test_an_endless_trajectory_is_sampled_only_while_there_are_states(write):
    log = raw(write([*states(), trajectory(0, [(2e9, [1.0])])]))
    assert len(log.episodes[0].command) < 200


# Damage and limits


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_truncated_bag_names_the_file(write, container):
    bag = write(KINDS["joint_state"], container)
    file = storage_file(bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(LogError, match=f"{file.name} is damaged or cut short: .+ killed"):
        raw(bag)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("container", "kind", "compression"),
    [
        ("ros1", "joint_state", None),
        ("ros1", "controller", "lz4"),
        ("sqlite3", "array", None),
        ("sqlite3", "joint_state", "file"),
        ("mcap", "trajectory", None),
        ("mcap", "streamed", None),
        ("mcap", "controller", "storage"),
    ],
)
def test_any_damage_gives_a_result_or_our_own_error(write, container, kind, compression):
    bag = write(
        [m for m in KINDS[kind] if m.received < wall(0.3)], container, compression=compression
    )
    random = np.random.default_rng(7)
    refused = 0
    for file in [bag] if bag.is_file() else sorted(bag.iterdir()):
        whole = file.read_bytes()
        used = np.flatnonzero(np.frombuffer(whole.replace(b" ", b"\0"), np.uint8))  # not padding
        for trial in range(8 if file.suffix == ".yaml" else 40):
            data = bytearray(whole)
            if trial % 4 == 0:
                del data[random.integers(len(data)) :]
            else:
                for place in random.choice(used, random.integers(1, 6)):
                    data[min(place + random.integers(3), len(data) - 1)] ^= random.integers(1, 256)
            file.write_bytes(data)
            try:
                truetwin.read_logs(bag)
            except TruetwinError:
                refused += 1
        file.write_bytes(whole)
    assert refused


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (streams, "MAX_MESSAGES"),
        (streams, "MAX_BYTES"),
        (streams, "MAX_VALUES"),
        (files, "MAX_CHUNK_BYTES"),
        (bag_module, "MAX_MESSAGE_BYTES"),
    ],
)
def test_limits(write, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(LogError, match=r"limit.* 100\b"):
        raw(write(KINDS["joint_state"]))


def test_unpacking_stops_at_the_limit():
    with pytest.raises(ValueError, match="limit"):
        files.unpacked(bz2.compress(bytes(5000)), 1000)


def test_without_rosbags_the_error_says_how_to_install_it(write, monkeypatch):
    bag = write(states())
    monkeypatch.setitem(sys.modules, "rosbags.rosbag2", None)
    with pytest.raises(LogError, match=r'pip install "\.\[ros\]"'):
        raw(bag)
