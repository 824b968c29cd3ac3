"""DROID's `trajectory.h5`, and its episodes as JSON."""

import json

import h5py
import numpy as np
import pytest
from support import logs
from support.logs import assert_reads_as, inspect, kinds, names_of, read, refusal, write_droid_h5

pytestmark = pytest.mark.filterwarnings("error")

MOTION = logs.panda()
FINGER_TRAVEL_M = 0.0425
TRUTH = MOTION.map(lambda x: np.column_stack([x[:, :7], (1 - x[:, 7]) * FINGER_TRAVEL_M]))


@pytest.fixture
def h5(tmp_path):
    return tmp_path / "Mon_Jul_3" / "trajectory.h5"


def test_a_trajectory_is_a_panda_on_its_own_clocks(h5):
    late = np.arange(60) * 0.07 + 0.02 * (np.arange(60) > 30)
    recording = read(write_droid_h5(h5, MOTION.edit("time_s", ..., late)))
    assert_reads_as(recording, TRUTH.edit("time_s", ..., late))
    (episode,) = recording.episodes
    np.testing.assert_allclose(episode.command_time_s - episode.time_s, 0.05)
    assert (episode.name, inspect(h5).robot, inspect(h5).format) == ("Mon_Jul_3", "panda", "DROID")


@pytest.mark.parametrize("without", [(), ("skip_action",)], ids=["skip_action", "enabled"])
def test_a_skipped_command_leaves_the_previous_one_in_force(h5, without):
    (episode,) = read(write_droid_h5(h5, MOTION, [10, 11], without)).episodes
    held = episode.command_at(episode.time_s + 0.06)
    np.testing.assert_allclose(held[9:13], TRUTH.command[[9, 9, 9, 12]])
    assert len(episode.time_s) == 60
    assert kinds(inspect(h5)) == ["skipped_commands"]


def test_the_arm_holds_its_pose_until_the_first_command_is_sent(h5):
    (episode,) = read(write_droid_h5(h5, MOTION, range(5))).episodes
    held = episode.command_at(episode.time_s + 0.06)
    np.testing.assert_allclose(held[[0, 4, 5]], [TRUTH.state[0], TRUTH.state[0], TRUTH.command[5]])


def test_an_episode_with_every_command_skipped_is_left_out(tmp_path):
    write_droid_h5(tmp_path / "idle/trajectory.h5", MOTION, range(60))
    write_droid_h5(tmp_path / "pick/trajectory.h5", MOTION)
    assert names_of(read(tmp_path)) == ["pick"]
    assert ("no_commands", "idle") in [(f.kind, f.episode) for f in inspect(tmp_path).findings]


def test_without_clocks_or_a_gripper(h5):
    write_droid_h5(h5, MOTION, without=("timestamp", "gripper"))
    assert_reads_as(read(h5), TRUTH.columns(slice(7)))


def test_bad_trajectories(h5):
    whole = write_droid_h5(h5, MOTION).read_bytes()
    assert "no action/joint_target" in refusal(h5, command="action/joint_target")
    h5.write_bytes(whole[: len(whole) // 2])
    assert "damaged or cut short" in refusal(h5)
    write_droid_h5(h5, MOTION, without=("joint_positions",))
    assert "not a DROID trajectory" in refusal(h5)
    write_droid_h5(h5, MOTION, without=("action/joint",))
    assert kinds(inspect(h5)) == ["no_commands"]
    with h5py.File(h5, "a") as file:
        file["action/joint_position"] = MOTION.command[:-1, :7]
    assert "differ in length" in refusal(h5)


def test_a_huge_dataset_is_refused_before_it_is_read(h5):
    write_droid_h5(h5, MOTION, without=("action/joint",))
    with h5py.File(h5, "a") as file:
        file.create_dataset("action/joint_position", (10**11, 7), float, chunks=(100, 7))
    assert "up to 1,000,000 rows" in refusal(h5)


def test_a_link_to_another_file_is_not_followed(h5, tmp_path):
    other = write_droid_h5(tmp_path / "other.h5", MOTION)
    with h5py.File(write_droid_h5(h5, MOTION, without=("action/",)), "a") as file:
        file["action"] = h5py.ExternalLink(str(other), "action")
    assert kinds(inspect(h5)) == ["no_commands"]


def test_json_episodes(tmp_path):
    for name in ("10", "2", "3"):
        logs.write_droid_json(tmp_path / f"{name}.json", MOTION)
    (tmp_path / "notes.json").write_text('{"by": "me"}')
    (tmp_path / "3.json").write_text((tmp_path / "3.json").read_text()[:999])
    (tmp_path / "10.json").write_text((tmp_path / "10.json").read_text(), encoding="utf-16")
    assert names_of(read(tmp_path)) == ["2", "10"]
    assert_reads_as(read(tmp_path), TRUTH, TRUTH)
    assert [finding.episode for finding in inspect(tmp_path).findings] == ["3"]
    assert inspect(tmp_path, rate=10).rate_hz == pytest.approx(10)


def test_an_empty_json_episode_keeps_its_number(tmp_path):
    for name in "012":
        logs.write_droid_json(tmp_path / f"{name}.json", MOTION)
    (tmp_path / "0.json").write_bytes(b"")
    assert names_of(read(tmp_path, episodes="2:3")) == ["2"]
    assert [finding.episode for finding in inspect(tmp_path).findings] == ["0"]


def test_bad_json_episodes(tmp_path):
    file = logs.write_droid_json(tmp_path / "0.json", MOTION)
    assert "action.joint_position" in refusal(file, command="action.joints")
    content = json.loads(file.read_text())
    content["action.joint_position"][3].pop()
    file.write_text(json.dumps(content))
    assert "not rows of numbers of one length" in refusal(file)
    file.write_text('{"by": "me"}')
    assert "not a DROID episode" in refusal(file)


@pytest.mark.parametrize(
    ("unit", "per_metre"), [("m", 1), ("opening-m", 2), ("fraction", 1 / FINGER_TRAVEL_M)]
)
def test_a_pandas_gripper_in_a_table(tmp_path, unit, per_metre):
    names = [*(f"panda_joint{k}" for k in range(1, 8)), "gripper"]
    motion = TRUTH.map(lambda x: x * ([1] * 7 + [per_metre]))
    recording = read(logs.write_table(tmp_path / "panda.csv", motion, names))
    assert recording.channels[-1].unit == unit
    assert_reads_as(recording, TRUTH)


def test_the_real_episodes(shared):
    result = inspect(shared / "data/droid/train")
    assert (result.robot, result.episodes, result.fittable) == ("panda", 7, True)
    assert [joint.unit for joint in result.joints] == ["rad"] * 7 + ["closed-fraction"]
