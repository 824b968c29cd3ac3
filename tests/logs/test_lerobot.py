"""LeRobot datasets and their lone files."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import logs
from support.logs import JOINTS, POS_NAMES, RANGES, inspect, kinds, names_of, read, refusal

from truetwin.logs.formats.lerobot import arrow_columns
from truetwin.logs.formats.lerobot.layout import INFO, read_complete_info
from truetwin.logs.formats.lerobot.listing import list_episodes

pytestmark = pytest.mark.filterwarnings("error")

MOTIONS = [logs.ticks(seed).to("normalized") for seed in range(4)]
TRUTHS = [logs.ticks(seed).to("rad") for seed in range(4)]
TABLE = logs.lerobot_table(MOTIONS)


def assert_holds(recording, numbers=range(4)):
    assert names_of(recording) == [str(number) for number in numbers]
    logs.assert_reads_as(recording, *(TRUTHS[k] for k in numbers), atol=logs.TICK / 2)


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


@pytest.fixture
def v3(tmp_path):
    return logs.write_lerobot(tmp_path / "v3", MOTIONS)


@pytest.fixture
def v2(tmp_path):
    return logs.write_lerobot(tmp_path / "v2", MOTIONS, version="v2.1")


@pytest.fixture
def lone(tmp_path):
    return lambda table: logs.write_parquet(tmp_path / "rows.parquet", table)


@pytest.mark.parametrize(
    ("version", "names"),
    [("v2.0", {"motors": POS_NAMES}), ("v2.1", [POS_NAMES]), ("v3.0", POS_NAMES)],
)
def test_versions(tmp_path, version, names):
    folder = logs.write_lerobot(tmp_path, MOTIONS, names, version)
    assert_holds(read(folder))
    result = inspect(folder)
    assert (result.format, result.robot, result.findings) == (f"LeRobot {version}", "so101", ())
    assert [joint.name for joint in result.joints] == list(POS_NAMES)
    assert [joint.range_ticks for joint in result.joints] == RANGES.tolist()


@pytest.mark.parametrize("kind", ["parquet", "stream", "file"])
def test_a_lone_file_is_recognised_from_its_content(tmp_path, kind):
    path = tmp_path / "rows.bin"
    if kind == "parquet":
        logs.write_parquet(path, TABLE)
    else:
        logs.write_arrow(path, TABLE, stream=kind == "stream")
    assert_holds(read(path))
    assert read(path).joint_names == JOINTS


def test_a_file_inside_a_dataset_takes_its_names(v3):
    file = v3 / "data/chunk-000/file-001.parquet"
    assert_holds(read(file), [2, 3])
    assert (read(file).channels[0].name, kinds(inspect(file))) == ("shoulder_pan.pos", [])


@pytest.mark.parametrize(
    "motion",
    [
        logs.waves().map(lambda x: 60 * x),
        MOTIONS[0].columns([0, 1, 2, 3, 5]),
        MOTIONS[0].columns([0, 1, 2, 3, 4, 4, 5]),
    ],
    ids=["no steps", "five joints", "seven joints"],
)
def test_nameless_columns_need_the_width_and_the_steps_of_an_so101(lone, motion):
    assert inspect(lone(logs.lerobot_table([motion]))).robot is None


def test_an_arm_that_shares_the_names_is_not_an_so101(tmp_path):
    assert inspect(logs.write_lerobot(tmp_path, MOTIONS, robot_type="koch_follower")).robot is None


def test_plain_lists_and_interleaved_episodes(lone):
    table = TABLE.sort_by("frame_index")
    assert_holds(read(lone(replaced(table, "action", table["action"].to_pylist()))))


def test_without_timestamps_the_rate_is_asked_for(lone):
    file = lone(TABLE.drop_columns("timestamp"))
    assert "--rate" in refusal(file)
    assert_holds(read(file, rate=30))


def test_files_without_an_episode_column_are_an_episode_each(v2):
    for file in v2.glob("data/*/*"):
        pq.write_table(pq.read_table(file).drop_columns("episode_index"), file)
    assert_holds(read(v2))


def test_other_columns_are_listed_and_can_be_named(lone):
    file = lone(TABLE.rename_columns({"observation.state": "qpos", "action": "ctrl"}))
    assert "ctrl, qpos" in refusal(file)
    assert "not numbers" in refusal(file, state="observation.images.top")
    assert_holds(read(file, state="qpos", command="ctrl"))


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("1:3", [1, 2]), (":1", [0]), ("2:", [2, 3]), ("2", [2]), ("3:99", [3])],
)
def test_episodes_are_selected_half_open(v3, text, numbers):
    assert_holds(read(v3, episodes=text), numbers)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("4:9", "numbered 0 to 3"), ("2:2", "selects nothing"), ("-1:", "takes A:B"), ("x", "A:B")],
)
def test_a_bad_selection(v3, text, cause):
    assert cause in refusal(v3, episodes=text)


def test_several_paths_number_their_episodes_on(v3, tmp_path):
    recording = read([v3, v3 / "data/chunk-000/file-001.parquet"], episodes="3:5")
    assert names_of(recording) == ["v3/3", "file-001/2"]


def test_a_file_without_its_footer_loses_only_its_own_episodes(v3):
    file = v3 / "data/chunk-000/file-000.parquet"
    file.write_bytes(file.read_bytes()[:-300])
    assert_holds(read(v3), [2, 3])
    (finding,) = inspect(v3).findings
    assert finding.kind == "missing_footer"
    assert "Episodes 0, 1 are skipped" in finding.message
    assert (inspect(file).fittable, inspect(file).episodes) == (False, 0)
    assert "no Parquet footer" in refusal(file)


DAMAGES = {
    "is empty": lambda file: file.write_bytes(b""),
    "git lfs pull": lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "is damaged": lambda file: file.write_bytes(b"PAR1" + bytes(99) + b"PAR1"),
    "has no rows": lambda file: pq.write_table(TABLE[:0], file),
    "no column": lambda file: pq.write_table(TABLE.drop_columns("observation.state"), file),
    "5 states": lambda file: pq.write_table(
        logs.lerobot_table([MOTIONS[1].columns(slice(5))], 1), file
    ),
}


@pytest.mark.parametrize("cause", DAMAGES)
def test_a_damaged_episode_is_skipped_by_name(v2, cause, caplog):
    DAMAGES[cause](v2 / "data/chunk-000/episode_000001.parquet")
    assert_holds(read(v2), [0, 2, 3])
    (warning,) = caplog.messages
    assert warning.startswith("Episode 1 is skipped")
    assert cause in warning
    assert_holds(read(v2, episodes="1:3"), [2])


def test_null_and_short_rows_cost_only_themselves(lone):
    rows = TABLE["observation.state"].to_pylist()
    rows[5], rows[9] = None, rows[9][:4]
    position = read(lone(replaced(TABLE, "observation.state", rows))).episodes[0].position
    assert np.flatnonzero(np.isnan(position).any(axis=1)).tolist() == [5, 9]
    np.testing.assert_allclose(position[10:], TRUTHS[0].state[10:], atol=logs.TICK)


def test_the_litter_of_macos_is_ignored(v3):
    (v3 / "data/chunk-000/._file-000.parquet").write_bytes(b"\0\5\x16\7")
    assert inspect(v3).findings == ()


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"fps": 20}, "20 fps, but the timestamps run at 30.0 Hz"),
        ({"total_episodes": 9}, "total_episodes as 9, but the data has 4"),
        ({"total_frames": 0}, "total_frames as 0, but the data has 600"),
        ({"names": ["a", "b"]}, "names 2 joints"),
    ],
)
def test_the_data_is_trusted_over_meta(tmp_path, wrong, said):
    folder = logs.write_lerobot(tmp_path, MOTIONS, **wrong)
    assert_holds(read(folder))
    assert set(kinds(inspect(folder))) == {"meta_mismatch"}
    assert said in inspect(folder).findings[0].message


def test_wrong_values_in_meta_count_as_absent(tmp_path):
    wrong = {"fps": "30", "robot_type": 7, "chunks_size": None, "splits": [], "video_path": 0}
    folder = logs.write_lerobot(tmp_path, MOTIONS)
    info = json.loads((folder / INFO).read_text()) | wrong
    info["features"]["action"] |= {"shape": "six", "dtype": None, "units": "deg"}
    info["features"]["other"] = None
    (folder / INFO).write_text(json.dumps(info))
    assert_holds(read(folder))
    assert [joint.name for joint in inspect(folder).joints] == list(POS_NAMES)


def test_missing_and_damaged_meta(v3):
    info = v3 / "meta/info.json"
    info.write_text(info.read_text()[:50])
    assert "info.json is damaged or cut short" in refusal(v3)
    info.write_text(json.dumps({"features": {}, "storage_format": "lance"}))
    assert "Lance" in refusal(v3)
    info.unlink()
    assert_holds(read(v3))
    assert kinds(inspect(v3)) == ["meta_mismatch"]


@pytest.mark.parametrize("plain_lists", [False, True])
def test_the_size_limit_counts_all_files(v3, monkeypatch, plain_lists):
    for file in v3.glob("data/*/*") if plain_lists else ():
        table = pq.read_table(file)
        for name in ("action", "observation.state"):
            table = replaced(table, name, table[name].to_pylist())
        pq.write_table(table, file)
    monkeypatch.setattr(arrow_columns, "MAX_VALUES", 6000)  # Each file has 4,200.
    assert "file-001.parquet, the dataset passes the limit of 6,000" in refusal(v3)


WIDER = [replace(m, state=np.column_stack([m.time_s, m.state])) for m in MOTIONS]


def test_different_widths_are_matched_by_name(tmp_path):
    motions = [replace(m, command=m.command[:, ::-1]) for m in WIDER]
    logs.write_lerobot(tmp_path, motions, ["x.vel", *POS_NAMES], action_names=JOINTS[::-1])
    assert_holds(read(tmp_path))
    (finding,) = inspect(tmp_path).findings
    assert finding.kind == "unpaired"
    assert "x.vel" in finding.message


def test_different_widths_without_names_need_a_flag(lone):
    file = lone(logs.lerobot_table(WIDER))
    assert "6 commands" in refusal(file)
    assert "--command-joints" in refusal(file)
    assert_holds(read(file, joints=",".join(["-", *JOINTS])))
    assert "6 names for 7 columns" in refusal(file, joints=",".join(JOINTS))


def test_both_flags_pair_columns_in_any_order(lone):
    file = lone(logs.lerobot_table([replace(m, command=m.command[:, ::-1]) for m in WIDER]))
    flags = {"joints": ",".join(["-", *JOINTS]), "command_joints": ",".join(JOINTS[::-1])}
    assert_holds(read(file, **flags))


def test_nameless_commands_follow_states_that_are_numbered_from_one(tmp_path):
    motion, names = logs.waves(joints=4), [f"joint_{k}" for k in range(1, 5)]
    folder = logs.write_lerobot(tmp_path / "set", [motion], names)
    info = json.loads((folder / "meta/info.json").read_text())
    info["features"]["action"]["names"] = None
    (folder / "meta/info.json").write_text(json.dumps(info))
    logs.assert_reads_as(read(folder, units="rad"), motion)


def test_two_nameless_arms(lone):
    recording = read(lone(logs.lerobot_table([MOTIONS[0].beside(MOTIONS[1])])))
    assert recording.joint_names[::6] == ("left_shoulder_pan", "right_shoulder_pan")
    logs.assert_reads_as(recording, TRUTHS[0].beside(TRUTHS[1]), atol=logs.TICK / 2)


def test_one_bad_episode_among_many_sound_ones(lone):
    motions = MOTIONS * 40
    motions[70] = motions[70].edit("command", (9, 2), np.inf)
    file = lone(logs.lerobot_table(motions))
    truths = TRUTHS * 40
    truths[70] = truths[70].edit("command", (9, 2), truths[70].command[8, 2])
    logs.assert_reads_as(read(file), *truths, atol=logs.TICK / 2)
    assert [(f.kind, f.episode) for f in inspect(file).findings] == [("nan", "70")]


@pytest.mark.parametrize(
    ("name", "episodes", "ranges"),
    [
        ("so101_tape", 50, [2688, 2345, 2200, 2234, 4095]),
        ("so101_sandrini", 4, [2549, 2303, 2205, 2287, 3835]),
    ],
)
def test_real_tick_ranges(shared, name, episodes, ranges):
    result = inspect(shared / "data" / name)
    assert (result.robot, result.episodes, result.fittable) == ("so101", episodes, True)
    assert [joint.unit for joint in result.joints] == ["normalized"] * 5 + ["percent"]
    assert [joint.range_ticks for joint in result.joints[:5]] == ranges


@pytest.mark.parametrize(
    ("name", "number", "camera", "file", "stop_s"),
    [
        ("so101_filmed", 4, "wrist", "chunk-000/{}/episode_000004.mp4", None),
        ("droid_lab", 8, "exterior_2", "chunk-000/{}/episode_000008.mp4", None),
        ("so101_bimanual", 24, "cam1", "chunk-000/{}/episode_000024.mp4", None),
        ("so101_sandrini", 3, "top", "{}/chunk-000/file-000.mp4", 1492 / 30),
    ],
)
def test_where_a_real_episodes_video_lies(shared, name, number, camera, file, stop_s):
    folder, camera = shared / "data" / name, f"observation.images.{camera}"
    info = read_complete_info(folder / INFO)
    _, episode = list(list_episodes(folder, info))[number]
    numbers = pq.read_table(folder / info.data_file(episode))["episode_index"].to_pylist()
    lasts_s = numbers.count(number) / info.fps
    span = info.video_span(episode, camera)
    assert span.file == "videos/" + file.format(camera)
    assert span.stop_s == pytest.approx(stop_s or lasts_s)
    assert span.stop_s - span.start_s == pytest.approx(lasts_s)


def test_the_real_rebot_is_in_degrees_and_no_so101(shared):
    result = inspect(shared / "data/rebot_b601")
    assert (result.robot, result.fittable) == (None, True)
    assert [(joint.unit, joint.range_ticks) for joint in result.joints] == [("deg", None)] * 7
