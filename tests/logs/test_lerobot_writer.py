import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import truetwin
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
NAMES = tuple(f"{joint}.pos" for joint in JOINTS)
FEATURES = {
    "action": Feature(NAMES),
    "observation.state": Feature(NAMES),
    "next.reward": Feature(("reward",)),
}
LENGTHS = (90, 61)
FPS = 30
TASK = "Sweep each joint by 20°"
DATA = "data/chunk-000/file-000.parquet"
EPISODE_ROWS = "meta/episodes/chunk-000/file-000.parquet"
COUNTERS = ("frame_index", "episode_index", "index", "task_index")


def sweep(frames):
    phase = np.arange(frames)[:, None] / FPS * np.linspace(2, 4, 6) + frames
    return {
        "action": 30 + 20 * np.sin(phase),
        "observation.state": np.asfortranarray(30 + 19 * np.sin(phase - 0.3)),
        "next.reward": np.linspace(0, 1, frames)[:, None],
    }


EPISODES = [sweep(frames) for frames in LENGTHS]


def write(folder, features=FEATURES, episodes=EPISODES, fps=FPS, robot_type="so101_follower"):
    write_lerobot(folder, features, episodes, fps=fps, task=TASK, robot_type=robot_type)


def load(path):
    return json.loads(path.read_bytes())


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "dataset").mkdir()
    write(tmp_path / "dataset")
    return tmp_path / "dataset"


def test_info_has_the_documented_keys_and_no_others(dataset):
    vector = {"dtype": "float32", "shape": [6], "names": list(NAMES)}
    assert load(dataset / "meta/info.json") == {
        "codebase_version": "v3.0",
        "robot_type": "so101_follower",
        "fps": 30,
        "total_episodes": 2,
        "total_frames": 151,
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {"train": "0:2"},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": None,
        "features": {
            "action": vector,
            "observation.state": vector,
            "next.reward": {"dtype": "float32", "shape": [1], "names": ["reward"]},
            "timestamp": {"dtype": "float32", "shape": [1], "names": None},
            **{key: {"dtype": "int64", "shape": [1], "names": None} for key in COUNTERS},
        },
    }


def test_frames_have_the_schema_that_lerobot_imposes(dataset):
    table = pq.read_table(dataset / DATA)
    assert {field.name: field.type for field in table.schema} == {
        "action": pa.list_(pa.float32(), 6),
        "observation.state": pa.list_(pa.float32(), 6),
        "next.reward": pa.float32(),
        "timestamp": pa.float32(),
        **dict.fromkeys(COUNTERS, pa.int64()),
    }
    columns = table.to_pydict()
    for key in FEATURES:
        given = np.concatenate([episode[key] for episode in EPISODES])
        assert columns[key] == given.astype(np.float32).squeeze().tolist()
    assert columns["frame_index"] == [*range(90), *range(61)]
    assert columns["timestamp"] == np.float32(np.divide(columns["frame_index"], FPS)).tolist()
    assert columns["episode_index"] == [0] * 90 + [1] * 61
    assert columns["index"] == list(range(151))
    assert columns["task_index"] == [0] * 151
    metadata = pq.read_metadata(dataset / DATA)
    assert tuple(metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)) == LENGTHS


def test_episode_rows_point_at_their_frames(dataset):
    table = pq.read_table(dataset / EPISODE_ROWS)
    table = table.select([name for name in table.column_names if not name.startswith("stats/")])
    assert table.to_pydict() == {
        "episode_index": [0, 1],
        "tasks": [[TASK], [TASK]],
        "length": [90, 61],
        "dataset_from_index": [0, 90],
        "dataset_to_index": [90, 151],
        "data/chunk_index": [0, 0],
        "data/file_index": [0, 0],
        "meta/episodes/chunk_index": [0, 0],
        "meta/episodes/file_index": [0, 0],
    }
    assert set(table.drop_columns("tasks").schema.types) == {pa.int64()}


def test_the_task_text_is_the_pandas_index(dataset):
    table = pq.read_table(dataset / "meta/tasks.parquet")
    assert table.to_pylist() == [{"task_index": 0, "task": TASK}]
    pandas = table.schema.pandas_metadata
    assert pandas["index_columns"] == ["task"]
    assert [column["field_name"] for column in pandas["columns"]] == table.column_names


def test_statistics_agree_with_numpy(dataset):
    frames = pq.read_table(dataset / DATA).to_pydict()
    overall = load(dataset / "meta/stats.json")
    first, second = pq.read_table(dataset / EPISODE_ROWS).to_pylist()
    assert overall.keys() == frames.keys()
    whole = {f"stats/{key}/{name}": v for key in overall for name, v in overall[key].items()}
    for stored, rows in [(whole, slice(None)), (first, slice(90)), (second, slice(90, None))]:
        for key, column in frames.items():
            values = np.reshape(column, (151, -1))[rows]
            expected = {
                name: getattr(np, name)(values, 0) for name in ("min", "max", "mean", "std")
            }
            levels = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
            expected |= {name: np.quantile(values, level, axis=0) for name, level in levels.items()}
            expected["count"] = np.array([len(values)])
            for name, value in expected.items():
                assert stored[f"stats/{key}/{name}"] == pytest.approx(value.tolist(), rel=1e-12)


def test_it_reads_back_as_it_was_given(dataset):
    recording = truetwin.read_logs(dataset, options=truetwin.LogOptions(units="deg"))
    assert tuple(channel.name for channel in recording.channels) == NAMES
    for read, given in zip(recording.episodes, EPISODES, strict=True):
        for values, key in [(read.command, "action"), (read.position, "observation.state")]:
            np.testing.assert_allclose(recording.in_log_units(values), given[key], atol=1e-4)
        np.testing.assert_allclose(read.time_s, np.arange(len(given["action"])) / FPS, atol=1e-6)


def test_one_frame_of_actions_alone_is_a_dataset(tmp_path):
    write(tmp_path, {"action": Feature(NAMES)}, [{"action": np.ones((1, 6))}], robot_type=None)
    assert load(tmp_path / "meta/info.json")["robot_type"] is None
    assert load(tmp_path / "meta/stats.json")["action"]["std"] == [0] * 6


def with_action(values):
    return {"episodes": [EPISODES[0], {**EPISODES[1], "action": values}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": []}, "at least one"),
        ({"features": {}}, "at least one"),
        ({"fps": 0}, "whole number"),
        ({"fps": 29.97}, "whole number"),
        ({"features": {"index": Feature(NAMES)}}, "does not allow"),
        ({"features": {"arm/action": Feature(NAMES)}}, "does not allow"),
        ({"features": {"action": Feature(("a", "a"))}}, "distinct names"),
        ({"features": {"action": Feature(())}}, "distinct names"),
        ({"features": {"action": Feature(NAMES)}}, "Episode 0 has"),
        (with_action(np.zeros((61, 5))), "action of episode 1 has shape"),
        (with_action(np.zeros(6)), "has shape"),
        (with_action(np.zeros((0, 6))), "has shape"),
        (with_action(np.zeros((60, 6))), "differ in length"),
        (with_action(np.full((61, 6), np.nan)), "not finite"),
        (with_action(np.full((61, 6), 1e39)), "not finite"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        write(tmp_path, **change)
    assert not any(tmp_path.iterdir())
