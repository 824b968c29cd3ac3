"""SAGE's folders of motions."""

from dataclasses import replace

import numpy as np
import pytest
from support import logs
from support.logs import JOINTS, assert_reads_as, inspect, names_of, read, refusal, write_sage

pytestmark = pytest.mark.filterwarnings("error")

MOTION, TRUTH = logs.ticks().to("sage"), logs.ticks().to("rad")


@pytest.mark.parametrize("per_second", [1e6, 1], ids=["real", "simulated"])
def test_a_motion_is_an_so101_in_radians(tmp_path, per_second):
    folder = write_sage(tmp_path / "wave", MOTION, per_second=per_second)
    recording = read(folder)
    assert (recording.joint_names, names_of(recording)) == (JOINTS, ["wave"])
    assert [channel.name for channel in recording.channels] == list(logs.SAGE_NAMES)
    assert_reads_as(recording, TRUTH)
    assert_reads_as(read(folder / "control.csv"), TRUTH)


def test_commands_keep_their_own_clock(tmp_path):
    sent_s = MOTION.time_s[::3] + 0.01
    write_sage(tmp_path, replace(MOTION, command=MOTION.command[::3]), command_time_s=sent_s)
    (episode,) = read(tmp_path).episodes
    np.testing.assert_allclose(episode.command_time_s - episode.time_s[0], sent_s)
    held = episode.command_at(episode.time_s)
    np.testing.assert_allclose(held[[3, 4]], TRUTH.command[[0, 3]], atol=1e-6)


def test_of_two_commands_at_one_instant_the_later_holds(tmp_path):
    sent_s = MOTION.edit("time_s", 6, MOTION.time_s[5]).time_s
    (episode,) = read(write_sage(tmp_path, MOTION, command_time_s=sent_s)).episodes
    np.testing.assert_allclose(episode.command_at(episode.time_s)[5], TRUTH.command[6], atol=1e-6)


def cut(keep):
    return lambda file: file.write_text(keep(file.read_text()))


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("control.csv", lambda file: file.unlink(), "control.csv does not exist"),
        ("state_motor.csv", cut(lambda text: ""), "state_motor.csv is empty"),
        ("state_motor.csv", cut(lambda text: text[:-30]), "line 151"),
        ("control.csv", cut(lambda text: "\n".join(text.split("\n")[:30])), "cut short"),
        ("control.csv", cut(lambda text: text.replace("[", "[x", 1)), "not a list of numbers"),
        ("joint_list.txt", cut(lambda text: text[9:]), "5 joints"),
    ],
)
def test_a_damaged_motion_is_skipped_by_name_or_alone_refused(tmp_path, file, damage, cause):
    for name in "abc":
        write_sage(tmp_path / name, MOTION)
    damage(tmp_path / "b" / file)
    assert names_of(read(tmp_path)) == ["a", "c"]
    assert names_of(read(tmp_path, episodes="1:3")) == ["c"]
    (finding,) = inspect(tmp_path).findings
    assert (finding.episode, finding.skips_episode) == ("b", True)
    assert cause in finding.message
    assert cause in refusal(tmp_path / "b")


def test_another_arm_is_in_radians_without_a_model(tmp_path):
    motion = logs.waves(joints=2)
    assert_reads_as(read(write_sage(tmp_path, motion, ["hip", "knee"])), motion)
    assert inspect(tmp_path).robot is None


def test_the_real_test_set(shared):
    result = inspect(shared / "data/so101_sage/test")
    assert (result.robot, result.episodes, result.frames) == ("so101", 10, 45_635)
    assert result.rate_hz == pytest.approx(50, abs=0.5)
    assert [joint.unit for joint in result.joints] == ["rad"] * 5 + ["fraction"]
    assert result.fittable
