"""`inspect`: each finding planted in a sound log, the real unfittable sets, and the command."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import logs
from support.logs import JOINTS, TICK, kinds, read

import truetwin

pytestmark = pytest.mark.filterwarnings("error")

SOUND = logs.ticks(frames=300).to("rad")
ELBOW = np.s_[:, 2]


@pytest.fixture
def csv(tmp_path):
    return tmp_path / "run.csv"


def test_a_sound_log(csv):
    motion = logs.ticks(frames=300).to("deg")
    result = truetwin.inspect(logs.write_table(csv, motion))
    assert (result.format, result.robot, result.episodes, result.frames) == (
        "table",
        "so101",
        1,
        300,
    )
    assert (result.findings, result.fittable) == ((), True)
    assert result.rate_hz == pytest.approx(30, rel=1e-3)
    assert [joint.lag_s for joint in result.joints] == pytest.approx([4 / 30] * 6, abs=0.011)
    errors = np.sqrt(np.mean((motion.command - motion.state) ** 2, axis=0))
    assert [joint.tracking_error for joint in result.joints] == pytest.approx(errors)


def frames(motion, kept):
    return logs.Motion(motion.state[kept], motion.command[kept], motion.time_s[kept])


PLANTED = {  # the motion; then the finding's kind and joint, and whether a fit is still possible
    "copies": (replace(SOUND, command=SOUND.state), "commands_copy_state", None, False),
    "next states": (
        replace(SOUND, command=np.roll(SOUND.state, -1, axis=0)),
        *("commands_copy_state", None, False),
    ),
    "one copy": (
        SOUND.edit("command", ELBOW, SOUND.state[ELBOW]),
        *("commands_copy_state", "elbow_flex", True),
    ),
    "limp": (SOUND.edit("state", ELBOW, 0.3), "not_following", "elbow_flex", True),
    "reversed": (SOUND.edit("state", ELBOW, -SOUND.state[ELBOW]), "reversed", "elbow_flex", False),
    "stop": (
        SOUND.edit("state", ELBOW, np.maximum(SOUND.state[ELBOW], -0.5)),
        *("joint_stop", "elbow_flex", True),
    ),
    "still joint": (SOUND.map(lambda x: x * [1, 1, 0, 1, 1, 1]), "joint_still", "elbow_flex", True),
    "still arm": (SOUND.map(lambda x: 0 * x + 0.2), "no_motion", None, False),
    "other zero": (
        SOUND.map(lambda x: x + 1.7 * np.eye(6)[2]),
        *("out_of_range", "elbow_flex", False),
    ),
    "glitch": (SOUND.edit("state", (99, 2), 100), "glitch", "elbow_flex", True),
    "gap": (frames(SOUND, np.r_[:100, 115:300]), "gap", None, True),
    "repeated row": (frames(SOUND, np.r_[:100, 99:300]), "repeated_time", None, True),
    "swapped rows": (frames(SOUND, np.r_[:99, 100, 99, 101:300]), "backward_time", None, True),
    "time far ahead": (SOUND.edit("time_s", 99, 1e6), "backward_time", None, True),
    "NaN state": (SOUND.edit("state", (99, 2), np.nan), "nan", None, True),
    "NaN command": (SOUND.edit("command", (99, 2), np.nan), "nan", None, True),
    "NaN time": (SOUND.edit("time_s", 99, np.nan), "nan", None, True),
    "short": (frames(SOUND, np.s_[:55]), "too_short", None, False),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_gives_its_finding_and_no_other(csv, fault):
    motion, kind, joint, fittable = PLANTED[fault]
    result = truetwin.inspect(logs.write_table(csv, motion))
    assert [(finding.kind, finding.joint) for finding in result.findings] == [(kind, joint)]
    assert result.fittable == fittable
    assert (joint or "") in result.findings[0].message


def test_no_joint_following_cannot_be_fitted(csv):
    result = truetwin.inspect(logs.write_table(csv, SOUND.edit("state", ..., 0.1)))
    assert (set(kinds(result)), result.fittable) == ({"not_following"}, False)


def test_states_without_commands(csv, tmp_path):
    logs.write_rows(csv, [row[:7] for row in logs.table_rows(SOUND)])
    result = truetwin.inspect(csv)
    assert (kinds(result), result.fittable, result.robot) == (["no_commands"], False, "so101")
    other = logs.write_table(tmp_path / "other.csv", SOUND)
    assert "run.csv has no commands" in logs.refusal([other, csv])


def test_a_stop_is_given_in_the_logs_own_unit(csv):
    motion = logs.ticks(frames=300)
    motion = motion.edit("state", ELBOW, np.maximum(motion.state[ELBOW], 1700))
    assert "at 1700 ticks" in truetwin.inspect(logs.write_table(csv, motion)).findings[0].message


def test_flip_mends_a_reversed_joint_and_a_reversed_gripper(csv):
    motion = logs.ticks(frames=300).to("deg")
    motion = replace(motion, command=motion.command * [1, 1, -1, 1, 1, -1] + 100 * np.eye(6)[5])
    logs.write_table(csv, motion)
    assert [f.joint for f in truetwin.inspect(csv).findings] == ["elbow_flex", "gripper"]
    logs.assert_reads_as(read(csv, flip=["elbow_flex,gripper"]), SOUND, atol=TICK / 2)
    assert "--flip names 'knee'" in logs.refusal(csv, flip=["knee"])


@pytest.mark.parametrize("lost_at_the_wrap", [False, True])
def test_an_encoder_wrap_is_undone(csv, lost_at_the_wrap):
    angle = logs.waves(3, joints=2).map(lambda x: np.round(3900 + 500 * x))
    angle = angle.map(lambda x: x - 4096 * (angle.state[0] >= 4096))
    wrapped = angle.map(lambda x: x % 4096)
    if lost_at_the_wrap:
        jumps = np.abs(np.diff(wrapped.state, axis=0, prepend=wrapped.state[:1])) > 2000
        wrapped, angle = (m.edit("state", jumps, np.nan) for m in (wrapped, angle))
    logs.write_table(csv, wrapped, ["a", "b"])
    logs.assert_reads_as(read(csv), angle.map(lambda x: (x - 2048) * TICK))
    assert [f.joint for f in truetwin.inspect(csv).findings if f.kind == "encoder_wrap"] == [
        "a",
        "b",
    ]


def test_repairs_keep_the_other_frames_and_their_numbers(csv):
    motion = SOUND.edit("time_s", 99, 1e6).edit("state", (0, 1), np.nan).edit("state", (7, 0), 50)
    (episode,) = read(logs.write_table(csv, motion)).episodes
    kept = np.r_[1:99, 100:300]
    np.testing.assert_array_equal(episode.frame_numbers, kept)
    expected = SOUND.edit("state", (7, 0), np.nan).state[kept]
    np.testing.assert_allclose(episode.position, expected, atol=1e-8)


def test_a_long_pause_parts_an_episode(csv):
    logs.write_table(csv, SOUND.edit("time_s", np.s_[100:], SOUND.time_s[100:] + 3600))
    assert [episode.frame_numbers[0] for episode in read(csv).episodes] == [0, 100]


@pytest.mark.parametrize(
    ("kind", "motion"),
    [
        ("nan", SOUND.edit("state", ELBOW, np.nan)),
        ("nan", SOUND.edit("state", np.s_[50:], np.nan)),
        ("nan", SOUND.edit("command", ELBOW, np.nan)),
        ("repeated_time", SOUND.edit("time_s", ..., 0)),
        ("backward_time", replace(SOUND, time_s=SOUND.time_s[::-1])),
        ("rate", replace(SOUND, time_s=1000 * SOUND.time_s)),
        ("damaged_episode", frames(SOUND, np.s_[:1])),
    ],
)
def test_an_episode_beyond_repair_is_skipped_by_name(tmp_path, kind, motion):
    result = truetwin.inspect(logs.write_lerobot(tmp_path, [SOUND, motion, SOUND]))
    assert [(f.kind, f.episode) for f in result.findings if f.skips_episode] == [(kind, "1")]
    assert (result.episodes, result.frames, result.fittable) == (2, 600, True)


def test_a_stop_in_one_episode_of_a_large_log_is_found(tmp_path):
    motions = [SOUND.map(lambda x: x / 4)] * 400
    motions[7] = PLANTED["stop"][0]
    file = logs.write_parquet(tmp_path / "rows", logs.lerobot_table(motions))
    assert kinds(truetwin.inspect(file, robot="so101")) == ["joint_stop"]


def test_one_long_episode_is_judged_from_end_to_end(tmp_path):
    motion = logs.waves(frames=250_000, joints=2)
    motion = motion.edit("state", np.s_[:200_000, 1], 0).edit("command", np.s_[:200_000, 1], 0)
    result = truetwin.inspect(logs.write_lerobot(tmp_path, [motion], ["a", "b"]))
    assert kinds(result) == ["episodes_joined"]  # where the second joint springs to life
    assert [joint.lag_s for joint in result.joints] == pytest.approx([4 / 30] * 2, abs=0.011)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("so101_bimanual", "commands_copy_state", "copies of the state"),
        ("so100_no_commands", "no_commands", "no commands"),
        ("ur_rtde", "no_motion", "stands still"),
    ],
)
def test_the_real_unfittable_sets(shared, cli, tmp_path, name, kind, cause):
    result = truetwin.inspect(shared / "data" / name)
    assert (kinds(result)[0], result.fittable) == (kind, False)
    run = cli("fit", shared / "data" / name, "--out", "twin")
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
    assert not any(tmp_path.iterdir())


def test_cameras_are_listed_with_their_size_or_their_fault(shared):
    filmed, bare = (truetwin.inspect(shared / "data" / n) for n in ("so101_filmed", "koch"))
    assert filmed.cameras == {"front": "640 x 480", "wrist": "320 x 240"}
    assert bare.cameras
    assert all(own.endswith(".mp4 is missing") for own in bare.cameras.values())


def test_the_command_prints_json(cli, csv):
    motion = logs.ticks(frames=300).to("normalized")
    logs.write_table(csv, motion.edit("command", ELBOW, -motion.command[ELBOW]))
    run = cli("inspect", csv, "--json")
    content = json.loads(run.stdout)
    assert run.returncode == 0
    assert (content["episodes"], content["frames"], content["fittable"]) == (1, 300, False)
    assert content["joints"][0].items() >= {"name": JOINTS[0], "unit": "normalized"}.items()
    assert [joint["range_ticks"] for joint in content["joints"]] == logs.RANGES.tolist()
    (finding,) = content["findings"]
    assert (finding["kind"], finding["joint"]) == ("reversed", "elbow_flex")
    assert "--flip elbow_flex" in finding["message"]


def test_the_command_prints_text_and_takes_flags(cli, tmp_path):
    logs.write_lerobot(tmp_path / "set", [logs.ticks(seed).to("deg") for seed in range(3)], fps=20)
    run = cli("inspect", "set", "--episodes", "1:3")
    for text in ("2; 300 frames", "step by 360/4095", "gives 20 fps", "can be fitted"):
        assert text in run.stdout


def test_the_command_exits_2_on_bad_input(cli):
    run = cli("inspect", "absent.csv", "--json")
    assert (run.returncode, run.stdout) == (2, "")
    assert "absent.csv does not exist" in run.stderr
    assert "Traceback" not in run.stderr
