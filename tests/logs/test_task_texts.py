import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import logs

import truetwin
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.texts import task_texts
from truetwin.logs.formats.lerobot.writer import write_lerobot

TEXTS = {"0": "Pick", "1": "Push", "2": "Pick"}


@pytest.fixture
def dataset(tmp_path):
    episodes, features = [{"action": np.ones((4, 1))}] * 3, {"action": Feature(("slide",))}
    write_lerobot(tmp_path, features, episodes, fps=30, task=[*TEXTS.values()], robot_type=None)
    return tmp_path


def write_lines(file, *rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_writer_takes_a_text_for_each_episode(dataset):
    assert truetwin.verify(dataset).passed
    assert task_texts(dataset) == TEXTS


@pytest.mark.parametrize("first", ["meta/tasks.parquet", "data/chunk-000/file-000.parquet"])
def test_either_list_stands_in_for_the_other(dataset, first):
    listing = dataset / "meta/episodes/chunk-000/file-000.parquet"
    whole = listing.read_bytes()
    listing.write_bytes(whole[:-9])
    assert task_texts(dataset) == TEXTS
    (dataset / first).write_bytes(b"damaged")
    assert task_texts(dataset) == {}
    listing.write_bytes(whole)
    assert task_texts(dataset) == TEXTS


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_the_text_of_most_frames_outranks_the_list(tmp_path, version):
    logs.write_lerobot(tmp_path, [logs.waves(frames=5)] * 3, version=version)
    for file, numbers in zip(
        sorted(tmp_path.glob("data/*/*")), ([1, 0, 0, 0, 1], [7] * 5, [2] * 5), strict=True
    ):
        table = pq.read_table(file)
        kept = [name for name in table.column_names if name != "task_index"]
        pq.write_table(table.select(kept).append_column("task_index", [numbers]), file)
    tasks = ({"task_index": k, "task": text} for k, text in enumerate(["Mended", "Wait", ""]))
    write_lines(tmp_path / "meta/tasks.jsonl", *tasks)
    listed = enumerate([["Misspelt"], ["", "Listed"], []])
    write_lines(
        tmp_path / "meta/episodes.jsonl", *({"episode_index": k, "tasks": t} for k, t in listed)
    )
    assert task_texts(tmp_path) == {"0": "Mended", "1": "Listed"}


@pytest.mark.parametrize(
    ("name", "episodes", "different", "word"),
    [("piper", 19, 1, "carrot"), ("so101_sandrini", 4, 1, "cube"), ("droid_lab", 9, 5, "blue")],
)
def test_real_datasets(shared, name, episodes, different, word):
    texts = task_texts(shared / "data" / name)
    assert set(texts) == set(map(str, range(episodes)))
    assert (len(set(texts.values())), word in texts["0"]) == (different, True)


def test_logs_without_a_description_have_none(tmp_path):
    table = logs.write_table(tmp_path / "log.csv", logs.waves())
    assert task_texts(tmp_path) == task_texts(table) == task_texts(tmp_path / "absent") == {}
