"""A task text for each episode."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import TESTS
from support.attempts import FILMED, PLAIN, attempt, contents, opened, record
from support.crashes import before_each_step, restore, states_during

import truetwin
from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.stream import Filing
from truetwin.logs.formats.lerobot.texts import task_texts
from truetwin.tasks.recorder import opening
from truetwin.tasks.recorder.manifest import read_manifest

# By attempt. The second and the sixth fail, so their texts must not appear.
TEXTS = ["Öffne die Tür", "Unused", None, "Stack", "Öffne die Tür", "Unused", "Push"]
OF_EPISODES = ["Öffne die Tür", PLAIN.task, "Stack", "Öffne die Tür", "Push"]
DATA, TASKS = "data/chunk-000/file-000.parquet", "meta/tasks.parquet"
ROWS = "meta/episodes/chunk-000/file-000.parquet"


def run(folder, texts=TEXTS, schema=PLAIN):
    with opened(folder, schema) as recorder:
        for number in range(recorder.attempted, len(texts)):
            recorder.commit(replace(attempt(number, schema), task=texts[number]))
        recorder.finish({})
    return folder


def rows(folder, part):
    files = sorted(folder.glob(f"{part}/*/*.parquet"))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def test_every_table_has_each_episodes_text(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "FILING", Filing(episodes_per_file=2, rows_per_file=4))
    out = run(tmp_path / "out")
    tasks = pq.read_table(out / TASKS).to_pydict()
    assert tasks == {"task_index": [0, 1, 2, 3], "task": list(dict.fromkeys(OF_EPISODES))}
    frames = rows(out, "data")
    numbers = [frame["task_index"] for frame in frames]
    assert [tasks["task"][k] for k in numbers] == [OF_EPISODES[f["episode_index"]] for f in frames]
    assert [row["tasks"] for row in rows(out, "meta/episodes")] == [[t] for t in OF_EPISODES]
    assert json.loads((out / "meta/info.json").read_text())["total_tasks"] == 4
    stats = json.loads((out / "meta/stats.json").read_text())["task_index"]
    assert stats["max"] + stats["mean"] == pytest.approx([3, np.mean(numbers)])
    index = json.loads(truetwin.verify(out, index=tmp_path / "index.json").index.read_text())
    assert [row["task"] for row in index["attempts"] if row["receipt"]] == OF_EPISODES
    assert task_texts(out) == {str(k): text for k, text in enumerate(OF_EPISODES)}


def test_a_text_that_no_episode_has_is_not_listed(tmp_path):
    assert pq.read_table(run(tmp_path, ["Stack"]) / TASKS)["task"].to_pylist() == ["Stack"]
    assert truetwin.verify(tmp_path).passed


def test_the_datasets_own_text_is_recorded_as_the_released_version_did(tmp_path):
    stored = TESTS / "fixtures/dataset-v1-interrupted/truetwin/journal.jsonl"
    journal = run(tmp_path, [PLAIN.task] * 4) / "truetwin/journal.jsonl"
    assert journal.read_bytes() == stored.read_bytes()


def test_a_stored_dataset_takes_new_texts(tmp_path):
    out = shutil.copytree(TESTS / "fixtures/dataset-v1", tmp_path / "out")
    assert truetwin.verify(run(out, TEXTS, FILMED)).passed
    assert list(task_texts(out).values()) == [PLAIN.task] * 3 + OF_EPISODES[3:]


@pytest.mark.slow
def test_a_crash_at_any_step_keeps_the_texts(tmp_path):
    states = states_during(tmp_path / "out", lambda: run(tmp_path / "out", TEXTS[:4]))
    for step, files in enumerate(filter(None, states)):
        folder = restore(tmp_path / str(step), files)
        if frames := rows(folder, "data"):  # LeRobot must find the text of every frame.
            assert max(f["task_index"] for f in frames) < len(pq.read_table(folder / TASKS))
        with before_each_step(lambda: None):
            assert contents(run(folder, TEXTS[:4])) == contents(tmp_path / "out"), step


@pytest.mark.parametrize(
    ("name", "key", "change"),
    [
        (TASKS, "task", lambda texts: [text.upper() for text in texts]),
        (DATA, "task_index", lambda numbers: [*numbers[:-1], (numbers[-1] + 1) % 4]),
        (ROWS, "tasks", lambda lists: lists[::-1]),
    ],
)
def test_receipts_catch_another_text_under_a_good_digest(tmp_path, name, key, change):
    with pq.ParquetFile(run(tmp_path) / name) as parquet:
        groups = [parquet.read_row_group(k) for k in range(parquet.num_row_groups)]
    with pq.ParquetWriter(tmp_path / name, groups[0].schema) as writer:
        for group in groups:
            changed = group.to_pydict() | {key: change(group[key].to_pylist())}
            writer.write_table(pa.table(changed, group.schema))
    manifest = read_manifest(tmp_path)
    manifest.files[name] = storage.file_digest(tmp_path / name)
    (tmp_path / "truetwin/manifest.json").write_bytes(manifest.sealed())
    assert {problem.file for problem in truetwin.verify(tmp_path).problems} == {name}


@pytest.mark.parametrize("text", ["", " ", 3, "a" * 10_001, "\udc80"], ids=range(5))
def test_a_text_that_cannot_be_stored_gets_no_receipt(tmp_path, text):
    with pytest.raises(DatasetError, match=r"gets no receipt: .* task"):
        run(tmp_path, [text])
    assert record(tmp_path, 1) == [0]


def test_a_retry_must_have_the_same_text(tmp_path):
    with opened(tmp_path) as recorder:
        recorder.commit(attempt(0))
        with pytest.raises(DatasetError, match="already has another attempt 0"):
            recorder.commit(replace(attempt(0), task="Stack"))
