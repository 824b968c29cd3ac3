import errno
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import TESTS, attempts
from support.attempts import (
    EXTRAS,
    FILMED,
    IDENTITY,
    PLAIN,
    accepted_numbers,
    attempt,
    contents,
    opened,
    record,
)
from support.crashes import PowerCut, before_each_step, restore, states_during

import truetwin
from truetwin.errors import DatasetError, OutputError
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.stream import Filing
from truetwin.tasks.recorder import contents as recorder_contents
from truetwin.tasks.recorder import opening
from truetwin.tasks.recorder.payload import read_payload

FIXTURES = TESTS / "fixtures"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(opening, "FILING", Filing(episodes_per_file=2, rows_per_file=4))


def table(folder, part):
    files = sorted(folder.glob(f"{part}/*/*.parquet"))
    return [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]


def confirmed(folder):
    journal = folder / "truetwin/journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True) if journal.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"\n")]


def assert_loads(folder):
    """Read as LeRobot does: every table whole, and as much of them as info.json promises."""
    frames, rows = table(folder, "data"), table(folder, "meta/episodes")
    assert [frame["index"] for frame in frames] == list(range(len(frames)))
    assert {f["episode_index"] for f in frames} <= {
        entry["receipt"]["episode"] for entry in confirmed(folder) if entry["receipt"]
    }
    if (folder / "meta/info.json").exists():
        info = json.loads((folder / "meta/info.json").read_text())
        assert info["total_episodes"] <= len(rows)
        assert max([0, info["total_frames"], *(r["dataset_to_index"] for r in rows)]) <= len(frames)


def test_accepted_attempts_alone_become_episodes(out, small_files):
    record(out, 5)
    recording = truetwin.read_logs(out, options=truetwin.LogOptions(units="deg"))
    assert tuple(channel.name for channel in recording.channels) == attempts.NAMES
    for episode, number in zip(recording.episodes, [0, 2, 3, 4, 6], strict=True):
        given = attempt(number).frames
        np.testing.assert_allclose(recording.in_log_units(episode.command), given["action"])
    with opened(out) as recorder:
        assert (recorder.attempted, recorder.accepted) == (7, 5)
        summaries = list(recorder.attempts())
    assert [s.episode for s in summaries] == [0, None, 1, 2, 3, None, 4]
    assert (summaries[1].reason, summaries[5].outcome) == ("slip", "unreachable")
    assert (summaries[1].checks, summaries[1].record) == (attempt(1).checks, attempt(1).record)


def test_lineage_holds_the_terminal_observation_and_the_trace(out, small_files):
    record(out, 3)
    row, given = table(out, "truetwin/lineage")[2], attempt(3)
    assert (row["episode_index"], row["attempt"]) == (2, 3)
    state = given.terminal["observation.state"].tolist()
    assert row["terminal"] == [{"key": "observation.state", "values": state}]
    assert row["step_plan_index"] == given.trace.step_plan_index.tolist()
    assert row["calls"][0]["weight"] == given.trace.calls[0].weight.tolist()
    assert (out / "truetwin/attachments" / row["calls"][0]["source"] / "normalized.npz").exists()


def test_pooled_statistics_agree_with_numpy(out, small_files):
    record(out, 5)
    actions = np.concatenate([attempt(n).frames["action"] for n in accepted_numbers(5)])
    stored = json.loads((out / "meta/stats.json").read_text())["action"]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(stored[name], getattr(actions, name)(axis=0))
    assert stored["count"] == [len(actions)]
    assert ((actions < stored["q10"]).mean(axis=0) <= 0.2).all()
    assert (np.less(stored["min"], stored["q10"]) & np.less(stored["q90"], stored["max"])).all()


def test_waiting_episodes_enter_lerobots_files_on_closing(out):
    with opened(out) as recorder:
        for number in range(4):
            recorder.commit(pickle.loads(pickle.dumps(attempt(number))))
        assert len(table(out, "meta/episodes")) == 2
        waiting = read_payload(out / "truetwin/pending/episode-000002.npz")
        np.testing.assert_equal(waiting.vectors, attempt(3).frames)
    assert len(table(out, "meta/episodes")) == 3
    for key in attempt(0).frames:
        given = np.concatenate([attempt(number).frames[key] for number in accepted_numbers(3)])
        np.testing.assert_equal([frame[key] for frame in table(out, "data")], given)


def test_extending_gives_the_bytes_of_one_run_and_few_files(out, tmp_path, monkeypatch):
    monkeypatch.setattr("truetwin.logs.formats.lerobot.stream._ROWS_PER_GROUP", 3)
    record(tmp_path / "once", 7, FILMED)
    assert [record(out, count, FILMED) for count in (3, 3, 7)] == [
        [0, 1, 2, 3],
        [],
        [4, 5, 6, 7, 8],
    ]
    assert contents(out) == contents(tmp_path / "once")
    assert len([name for name in contents(out) if name.endswith((".parquet", ".mp4"))]) == 5


@pytest.mark.slow
def test_a_crash_at_any_step_loses_and_doubles_nothing(out, tmp_path, small_files):
    states = states_during(out, lambda: [record(out, count, FILMED) for count in (1, 3)])
    assert len(states) > 60
    whole = 0
    for step, files in enumerate(filter(None, states)):
        folder = restore(tmp_path / str(step), files)
        assert_loads(folder)
        result = truetwin.verify(folder)
        assert result.status == "unfinished" or result.passed, (step, result.problems)
        whole += result.passed
        payloads = [name for name in files if name.endswith(".npz") and "pending" in name]
        stored = [accepted_numbers(3)[int(name[-10:-4])] for name in payloads]
        done = [*stored, *(entry["number"] for entry in confirmed(folder))]
        with before_each_step(lambda: None):
            assert record(folder, 3, FILMED) == [n for n in range(4) if n not in done]
        assert contents(folder) == contents(out), step
    assert whole == 2  # once after each run


def test_a_crash_while_replacing_leaves_one_dataset_or_the_other(out, tmp_path):
    record(out, 2)
    (out / "notes.txt").write_text("mine")
    other = {"identity": IDENTITY | {"seed": "1"}, "force": True}

    def replace_it():
        with opened(out, **other):
            pass

    states = states_during(out, replace_it)
    assert len(states) > 10
    for step, files in enumerate(states):
        with before_each_step(lambda: None), opened(restore(tmp_path / str(step), files), **other):
            assert contents(tmp_path / str(step)) == contents(out)


@pytest.mark.parametrize("end", [b"", bytes(199) + b"\n"], ids=["kill", "power cut"])
def test_a_torn_line_is_written_again_from_its_payload(out, tmp_path, end):
    with opened(out) as recorder:
        for number in range(4):
            recorder.commit(attempt(number))
        files = contents(out)
    files["truetwin/journal.jsonl"] = files["truetwin/journal.jsonl"][:-200] + end
    assert record(restore(tmp_path / "torn", files), 3) == record(out, 3) == []
    assert contents(tmp_path / "torn") == contents(out)


def test_a_commit_outlasts_a_power_cut(out, monkeypatch, small_files):
    cut, lost = PowerCut(monkeypatch), []
    record(out, 4, FILMED, on_commit=lambda _: lost.extend(cut.would_lose(out)))
    monkeypatch.setattr(opening, "FILING", Filing())
    other = out.with_name("with-payloads")
    record(other, 3, on_commit=lambda _: lost.extend(cut.would_lose(other)))
    assert lost + cut.would_lose(out) == []


@pytest.mark.slow
def test_a_write_that_fails_at_any_step_is_retried(out, tmp_path):
    steps = []
    with opened(out) as recorder, before_each_step(lambda: steps.append(None)):
        recorder.commit(attempt(0))
    assert len(steps) > 30
    for failing in range(len(steps)):
        left = iter(range(failing, -1000, -1))

        def fill(left=left):
            if next(left) == 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with before_each_step(lambda: None), opened(tmp_path / str(failing)) as recorder:
            with before_each_step(fill), pytest.raises(OutputError, match="No space left"):
                recorder.commit(attempt(0))
            recorder.commit(attempt(0))
            assert (recorder.attempted, recorder.accepted) == (1, 1)
        assert contents(tmp_path / str(failing)) == contents(out), failing


@posix
@pytest.mark.parametrize(("limit", "kept"), [(1000, 0), (30_000, 1)])
def test_a_disk_that_fills_inside_a_file_keeps_what_it_can(out, tmp_path, limit, kept):
    import resource

    record(out, 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        with pytest.raises(OutputError, match="run the same command"):
            record(out, 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_loads(out)
    assert record(out, 3) == list(range(kept, 4))
    record(tmp_path / "once", 3)
    assert contents(out) == contents(tmp_path / "once")


def test_a_file_that_does_not_read_back_keeps_its_payload(out, monkeypatch):
    def zeroed(vectors, *rest):
        return new_episode({key: 0 * values for key, values in vectors.items()}, *rest)

    new_episode = recorder_contents.NewEpisode
    with monkeypatch.context() as patch:
        patch.setattr(recorder_contents, "NewEpisode", zeroed)
        with pytest.raises(OutputError, match="episode 0 did not read back from data/"):
            record(out, 1)
    assert table(out, "data") == []
    assert record(out, 1) == []
    assert truetwin.verify(out).passed


def writer(folder, count):
    """Start a real process, and wait for its first commit."""
    command = [sys.executable, "-m", "support.attempts", folder, str(count)]
    process = subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


@pytest.mark.slow
@posix
def test_real_kills_lose_and_double_nothing(out, tmp_path):
    for delay_s in random.Random(0).sample(range(60), 3):
        with writer(out, 10**6) as process:
            time.sleep(delay_s / 1000)
            process.kill()
            acknowledged = [int(line) for line in process.stdout]
        assert process.returncode == -signal.SIGKILL
        assert_loads(out)
        assert len(confirmed(out)) > max(acknowledged, default=0)
        assert truetwin.verify(out).status == "unfinished"
    count = len(confirmed(out)) + 2
    record(out, count)
    record(tmp_path / "once", count)
    assert contents(out) == contents(tmp_path / "once")


def test_a_second_writer_is_refused(out):
    with writer(out, 10**6) as process:
        try:
            with pytest.raises(DatasetError, match="Another process is recording"):
                record(out, 1, force=True)
        finally:
            process.kill()
    with opened(out), pytest.raises(DatasetError, match="Another process"):
        record(out, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"identity": IDENTITY | {"twin": "c3"}}, r"another twin \(b2, now c3\)\. Pass --force"),
        ({"identity": IDENTITY | {"light": "on"}}, r"another light \(none, now on\)"),
        ({"schema": replace(PLAIN, fps=20)}, r"another frame rate \(30, now 20\)"),
        ({"schema": FILMED}, "another set of features"),
    ],
)
def test_another_run_is_refused_or_replaces_only_ours(out, tmp_path, change, message):
    record(out, 2)
    (out / "meta/notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(DatasetError, match=message):
        record(out, 1, **change)
    assert contents(out) == before
    assert record(out, 2, force=True) == []
    record(out, 1, force=True, **change)
    record(tmp_path / "fresh", 1, **change)
    assert contents(out) == contents(tmp_path / "fresh") | {"meta/notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["data/chunk-000/file-000.parquet", "truetwin/journal.jsonl"])
def test_damage_is_not_built_on(out, name):
    record(out, 1)
    (out / name).write_bytes((out / name).read_bytes()[:-1] + b"?")
    with pytest.raises(DatasetError, match=Path(name).name):
        record(out, 2)
    if name.endswith(".parquet"):  # It may as well be the user's edit.
        with pytest.raises(DatasetError, match="kept even with --force"):
            record(out, 1, force=True)
        (out / name).unlink()
    assert record(out, 1, force=True) == [0]


def test_damage_during_a_run_is_not_given_a_fresh_digest(out):
    def damage(number):
        (out / "meta/stats.json").write_text((out / "meta/stats.json").read_text() + " ")

    with pytest.raises(DatasetError, match=r"stats\.json has changed"):
        record(out, 2, on_commit=damage)


@pytest.mark.parametrize("name", ["meta/info.json", "data/chunk-000/file-001.parquet"])
def test_a_dataset_that_lerobot_recorded_into_is_kept(out, name):
    record(out, 1)
    (out / name).write_text('{"total_episodes": 2}')
    before = contents(out)
    with pytest.raises(DatasetError, match="kept even with --force"):
        record(out, 1, identity={}, force=True)
    assert contents(out) == before


def test_the_users_files_are_never_replaced(out):
    restore(out, {"notes.txt": b"mine"})
    for path in (out, out / "notes.txt"):
        with pytest.raises(OutputError, match="kept even with --force"):
            record(path, 1, force=True)
    assert [path.name for path in out.iterdir()] == ["notes.txt"]
    (out / "notes.txt").unlink()
    with opened(out) as recorder:
        recorder.finish({"old.txt": b"ours"})
        recorder.finish(EXTRAS)
        assert not (out / "old.txt").exists()
        (out / "old.txt").write_text("mine")
        with pytest.raises(OutputError, match=r"old\.txt is not truetwin's"):
            recorder.finish({"old.txt": b"ours"})


@posix
def test_nothing_is_removed_through_a_link(out, tmp_path):
    record(out, 1)
    (out / "data").rename(tmp_path / "elsewhere")
    (out / "data").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(DatasetError, match="is a link out of"):
        record(out, 1, identity={}, force=True)
    assert list(contents(tmp_path / "elsewhere")) == ["chunk-000/file-000.parquet"]


def test_only_the_same_attempt_may_be_committed_again(out):
    with opened(out) as recorder:
        for number in (0, 0, 1, 1, 2):
            recorder.commit(attempt(number))
        with pytest.raises(DatasetError, match="already has another attempt 2"):
            recorder.commit(replace(attempt(3), number=2))
    assert len(confirmed(out)) == 3


def test_other_types_and_numpy_values_are_stored(out):
    added = {"next.done": Feature(("done",), "bool"), "ticks": Feature(("a", "b"), "int64")}
    frames = {"next.done": np.eye(10)[:, -1:], "ticks": np.ones((10, 2)), **attempt(0).frames}
    numbers = {"slip_mm": np.float32("nan"), "at": np.arange(2)}
    with opened(out, replace(PLAIN, vectors=PLAIN.vectors | added)) as recorder:
        for number in range(2):
            recorder.commit(replace(attempt(0), number=number, frames=frames, record=numbers))
        assert next(recorder.attempts()).record == {"slip_mm": None, "at": [0, 1]}
        recorder.finish({})
    assert table(out, "data")[-1]["next.done"] is True
    assert truetwin.verify(out).passed


@pytest.mark.parametrize(
    ("name", "schema", "status"),
    [("dataset-v1", FILMED, "whole"), ("dataset-v1-interrupted", PLAIN, "unfinished")],
)
def test_a_stored_dataset_verifies_and_resumes(out, name, schema, status):
    shutil.copytree(FIXTURES / name, out)
    assert truetwin.verify(out).status == status
    assert record(out, 4, schema) == [4]
    assert truetwin.verify(out).passed
    actions = np.concatenate([attempt(n).frames["action"] for n in accepted_numbers(4)])
    assert [frame["action"] for frame in table(out, "data")] == actions.tolist()
