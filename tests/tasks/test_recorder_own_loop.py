"""`DatasetRecorder`, as a user's own loop calls it."""

import errno
import json
import os
import re
import shutil
from dataclasses import replace

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import TESTS, attempts
from support.attempts import contents
from support.crashes import before_each_step, restore, states_during

import truetwin
from truetwin import DatasetRecorder, TruetwinError
from truetwin.errors import DatasetError, OutputError
from truetwin.tasks.recorder.manifest import read_manifest

STATE, TOP = "observation.state", "observation.images.top"
FEATURES = {"action": ["a", "b"], STATE: ["a", "b"]}
FILMED = FEATURES | {TOP: (32, 48)}
PASSED = {"lifted": True}
# The bundle's phases start at 0, 2 and 3, and its last sample is 5.
TRACE = [None, ("pick", 0), ("pick", 1.25), ("pick", 2), ("pick", 3), ("pick", 5), ("pick", 5)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture
def bundle(tmp_path):
    attempts.attach(tmp_path)
    return tmp_path / attempts.BUNDLE


def opened(folder, features=FEATURES, **options):
    return DatasetRecorder(folder, features, **{"fps": 30, "task": "Reach"} | options)


def frames(seed=0, count=7):
    path = seed + np.arange(2 * count).reshape(count, 2) / 8
    return {"action": path, STATE: -path}


def images(count=7):
    return np.array([np.full((32, 48, 3), [30 * k, 200, 60], np.uint8) for k in range(count)])


def rows(folder, part="data"):
    return pq.read_table(folder / part / "chunk-000/file-000.parquet").to_pydict()


def loop(folder, count):
    with opened(folder, attachments={"notes.txt": b"mine"}) as recorder:
        while (number := recorder.attempted) < count:
            recorder.add(frames(number), {"lifted": number != 1}, task=f"Text {number}")


def test_the_manuals_example_prints_what_it_says(tmp_path, monkeypatch, capsys):
    page = (TESTS.parent / "docs/datasets.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert capsys.readouterr().out == example.rpartition("# ")[2]


def test_episodes_and_failures_are_stored_as_given(out):
    with opened(out, FILMED) as recorder:
        first = recorder.add(frames(1) | {TOP: images()}, PASSED, record={"x": np.arange(2)})
        assert recorder.add({}, {"lifted": True, "placed": np.False_}) is None
        recorder.reject("timeout", record={"after_s": 3})
        steps = [{"action": [k, 1], STATE: [2, 3], TOP: image} for k, image in enumerate(images(3))]
        second = recorder.add(steps, PASSED, terminal=steps[0] | {STATE: [4, 5]}, task="Push")
    assert [(r.episode, r.frames, r.task) for r in (first, second)] == [
        (0, 7, None),
        (1, 3, "Push"),
    ]
    assert [(a.outcome, a.reason, a.record) for a in recorder.attempts()] == [
        ("accepted", None, {"x": [0, 1]}),
        ("failed", "placed", {}),
        ("failed", "timeout", {"after_s": 3}),
        ("accepted", None, {}),
    ]
    assert rows(out)["action"] == [*frames(1)["action"].tolist(), [0, 1], [1, 1], [2, 1]]
    assert rows(out, "truetwin/lineage")["terminal"][1][-1] == {"key": STATE, "values": [4, 5]}
    with av.open(out / f"videos/{TOP}/chunk-000/file-000.mp4") as video:
        seen = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    np.testing.assert_allclose(np.int16(seen), np.int16([*images(), *images(3)]), atol=10)
    assert truetwin.verify(out).passed


def test_features_may_be_lerobots_own_or_a_datasets(out, tmp_path):
    features = {
        "action": {"dtype": "float64", "shape": (2,), "names": {"motors": ["a", "b"]}},
        "next.done": {"dtype": "bool", "shape": (1,), "names": None},
        "next.reward": 1,
        TOP: {"dtype": "video", "shape": (32, 48, 3), "names": ["height", "width", "channels"]},
        "index": {"dtype": "int64", "shape": (1,), "names": None},
    }
    given = {"action": [[0.1, 0.2]] * 2, "next.done": [False, True], "next.reward": [0, 0.5]}
    with opened(out, features, robot_type="arm") as recorder:
        recorder.add(given | {TOP: iter(images(2))}, PASSED)
    assert {key: rows(out)[key] for key in given} == given
    with opened(tmp_path / "alike", out) as recorder:
        recorder.add(given | {TOP: images(2)}, PASSED)
    theirs, ours = ((f / "meta/info.json").read_text() for f in (out, tmp_path / "alike"))
    assert ours == theirs
    with pytest.raises(DatasetError, match="has 30 fps, not 20"):
        opened(tmp_path / "slow", out, fps=20)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"checks": {}}, "lacks the checks lifted"),
        ({"checks": {"lifted": 0.02}}, "lifted is 0.02, not True or False"),
        ({"checks": True}, "checks must be a dict"),
        ({"frames": frames()}, f"lacks the feature {TOP}"),
        ({"frames": []}, "a list of one dict a frame"),
        ({"frames": [np.zeros(2)]}, "frame 0 is a ndarray"),
        ({"extra": 1}, "'extra', which is not among the features"),
        ({"action": [[1, 2], [3]]}, "action is not an array"),
        ({"action": [["1", "2"]] * 7}, "not numbers"),
        ({"action": np.zeros((7, 3))}, "has shape (7, 3)"),
        ({"action": np.zeros((6, 2))}, "differ in length"),
        ({"action": np.full((7, 2), np.nan)}, "not finite"),
        ({"action": np.full((7, 2), 1e200)}, "beyond 1e+100"),
        ({TOP: images() / 255}, f"{TOP} cannot be encoded: An image is float64"),
        ({TOP: None}, f"{TOP} cannot be encoded"),
        ({TOP: images(6)}, "has 6 frames of 48x32 av1, not 7"),
        ({"terminal": np.zeros(2)}, "must be a dict by feature"),
        ({"terminal": {"action": [0, 0]}}, f"lacks {STATE}"),
        ({"trace": TRACE}, "'pick', which is not among the bundles"),
        ({"record": {"arm": object()}}, "not JSON"),
        ({"task": ""}, "A task must be a text"),
        ({"number": 3}, "out of turn"),
        ({"number": "0"}, "whole number"),
    ],
)
def test_bad_input_records_nothing_and_the_loop_goes_on(out, change, message):
    good = {"frames": frames() | {TOP: images()}, "checks": PASSED}
    is_option = {*change} <= {*good, "terminal", "trace", "record", "task", "number"}
    with opened(out, FILMED, required_checks=["lifted"]) as recorder:
        before = contents(out)
        with pytest.raises(DatasetError, match=re.escape(message)):
            recorder.add(**good | (change if is_option else {"frames": good["frames"] | change}))
        assert contents(out) == before
        recorder.reject("gave_up")
    assert recorder.attempted == 1


def test_an_episode_needs_a_check_and_an_open_recorder(out):
    with opened(out) as recorder, pytest.raises(DatasetError, match="needs at least one"):
        recorder.add(frames(), {})
    for unopened in (recorder, opened(out)):
        with pytest.raises(DatasetError, match="in a `with` block"):
            unopened.add(frames(), PASSED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["action"]}, "features must be a dict"),
        ({"features": {"action": "ab"}}, "The feature action is given as 'ab'"),
        ({"features": {"action": {"dtype": "int64", "shape": [3], "names": ["a"]}}}, "is given as"),
        ({"features": FEATURES | {TOP: (33, 48)}}, "even sizes"),
        ({"features": FEATURES | {"timestamp": 1}}, "a feature called 'timestamp'"),
        ({"fps": 29.97}, "whole number"),
        ({"fps": "30"}, "fps must be a number"),
        ({"task": None}, "A task must be a text"),
        ({"required_checks": "lifted"}, "required_checks: it should be a list"),
        ({"attachments": {"../notes": b""}}, "cannot be the name of a file"),
        ({"attachments": {"notes": "absent.txt"}}, "absent.txt is not a file to attach"),
        ({"attachments": {"all": "."}}, "the dataset lies within it"),
        ({"attachments": {"prototype.json": b"{}"}}, "Give it in bundles"),
        ({"bundles": {"pick": "absent"}}, "absent does not exist"),
        ({"bundles": {"pick": {"folder": ".", "video": []}}}, "Is it videos?"),
        ({"calibrations": ["absent.json"]}, "The calibration absent.json is not a file"),
    ],
)
def test_bad_arguments_leave_no_folder(out, monkeypatch, options, message):
    monkeypatch.chdir(out.parent)
    with pytest.raises(TruetwinError, match=re.escape(message)), opened(out, **options):
        pass
    assert not out.exists()


def test_an_exception_keeps_the_episodes_and_leaves_the_dataset_unfinished(out):
    def interrupted():
        with opened(out) as recorder:
            for seed in range(3):
                recorder.add(frames(seed), PASSED)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (truetwin.verify(out).status, len(rows(out)["index"])) == ("unfinished", 21)
    with opened(out), pytest.raises(DatasetError, match="Another process"), opened(out):
        pass
    assert truetwin.verify(out).passed


@pytest.mark.slow
def test_a_crash_at_any_step_resumes_to_the_same_bytes(out, tmp_path):
    states = states_during(out, lambda: loop(out, 3))
    assert len(states) > 30
    for step, files in enumerate(filter(None, states)):
        with before_each_step(lambda: None):
            loop(restore(tmp_path / str(step), files), 3)
        assert contents(tmp_path / str(step)) == contents(out), step


def add_on_a_full_disk(recorder, step):
    left = iter(range(step, -1000, -1))

    def fill():
        if next(left) == 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with before_each_step(fill), pytest.raises(OutputError, match="make the same call again"):
        recorder.add(frames(), PASSED)


@pytest.mark.parametrize("stride", [8, pytest.param(1, marks=pytest.mark.slow)])
def test_the_same_call_after_a_failed_write_stores_one_episode(out, tmp_path, stride):
    steps = []
    with opened(out) as recorder, before_each_step(lambda: steps.append(None)):
        receipt = recorder.add(frames(), PASSED)
    assert len(steps) > 30
    for step in range(0, len(steps), stride):
        with before_each_step(lambda: None), opened(tmp_path / str(step)) as recorder:
            add_on_a_full_disk(recorder, step)
            assert recorder.add(frames(), PASSED) == receipt
        assert contents(tmp_path / str(step)) == contents(out), step


def test_only_a_retry_is_taken_for_one(out):
    with opened(out) as recorder:
        add_on_a_full_disk(recorder, 20)  # late enough for the episode to be on the disk
        assert [recorder.add(frames(1), PASSED).episode for _ in range(2)] == [1, 2]
    with opened(out) as recorder:
        assert recorder.add(frames(1), PASSED, number=2).episode == 2
        with pytest.raises(DatasetError, match="already has another attempt 2"):
            recorder.add(frames(2), PASSED, number=2)
    assert recorder.accepted == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"identity": {"seed": 1}}, "seed (0, now 1)"),
        ({"required_checks": ["placed"]}, "required checks (none, now placed)"),
        ({"attachments": {"notes": b"other"}}, "attachment notes"),
        ({"calibrations": [__file__]}, "calibration"),
        ({"task": "Push"}, "task text (Reach, now Push)"),
    ],
)
def test_another_run_is_refused_without_a_word_of_flags(out, change, message):
    options = {"identity": {"seed": 0}, "attachments": {"notes": b"mine"}}
    with opened(out, **options):
        pass
    with pytest.raises(DatasetError) as refusal, opened(out, **options | change):
        pass
    assert message in str(refusal.value)
    assert " --" not in str(refusal.value)


def test_neither_kind_of_dataset_is_taken_for_the_other(out, tmp_path):
    loop(out, 1)
    before = contents(out)
    with pytest.raises(DatasetError, match="by a DatasetRecorder"):
        attempts.record(out, 1, force=True)
    assert contents(out) == before
    attempts.record(tmp_path / "expanded", 1)
    with pytest.raises(DatasetError, match="by `expand`"), opened(tmp_path / "expanded"):
        pass


@pytest.mark.parametrize(
    ("own_checks", "message"), [(None, "lacks the checks geometry"), (("placed",), "placed")]
)
def test_verify_applies_the_rules_that_the_manifest_names(out, own_checks, message):
    loop(out, 1)
    manifest = read_manifest(out).model_copy(update={"own_checks": own_checks})
    (out / "truetwin/manifest.json").write_bytes(manifest.sealed())
    (problem,) = truetwin.verify(out).problems
    assert message in problem.message


def test_expand_needs_a_trace_even_without_bundles(out):
    with (
        attempts.Recorder.open(out, attempts.PLAIN, {}, lambda _: None) as recorder,
        pytest.raises(DatasetError, match="no trace"),
    ):
        recorder.commit(replace(attempts.attempt(0), trace=None))


def test_attachments_and_bundles_are_kept_and_traced(out, bundle, tmp_path):
    (bundle / "notes.txt").write_text("no part of it")
    restore(tmp_path / "code", {"a/run.py": b"pass"})
    with opened(out, bundles={"pick": bundle}, attachments={"code": tmp_path / "code"}) as recorder:
        recorder.add(frames(count=14), PASSED, trace=2 * TRACE)
    kept = contents(out / "truetwin/attachments")
    assert kept.pop("files/code/a/run.py") == b"pass"
    assert kept == {f"sources/pick/{k}": v for k, v in contents(bundle).items() if k != "notes.txt"}
    lineage = rows(out, "truetwin/lineage")
    assert lineage["step_call_index"] == [[-1, *[0] * 6, -1, *[1] * 6]]
    assert lineage["step_plan_index"] == [[-1, 0, 1, 2, 3, 4, 4] * 2]
    assert lineage["calls"][0][1] == {
        "source": "sources/pick",
        "left": [0, 1, 2, 3, 5],
        "right": [0, 2, 2, 3, 5],
        "weight": [0, 0.25, 0, 0, 0],
        "source_events": [0, 2, 3, 5],
        "plan_events": [0, 2, 3, 4],
    }
    moved = shutil.move(bundle, tmp_path / "moved")
    with opened(out, bundles={"pick": moved}, attachments={"code": tmp_path / "code"}):
        pass
    index = json.loads(truetwin.verify(out, index=tmp_path / "index.json").index.read_text())
    assert index["attempts"][0]["sources"] == ["truetwin/attachments/sources/pick"] * 2


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (None, "it has no trace"),
        ([None] * 7, "has no call"),
        (TRACE[1:], "each of its 7 frames"),
        ([*TRACE[:3], ("pick", 2.01), *TRACE[4:]], "never falls exactly on sample 2 of 'pick'"),
        ([*TRACE[:5], ("pick", 2), ("pick", 5)], "goes back in 'pick' at frame 5"),
        ([*TRACE[:6], ("pick", 6)], "but 'pick' has 0 to 5"),
        (list(range(7)), "has 0 at frame 0, not (bundle, sample)"),
    ],
)
def test_with_bundles_an_episode_must_follow_one(out, bundle, trace, message):
    with (
        opened(out, bundles={"pick": bundle}) as recorder,
        pytest.raises(DatasetError, match=re.escape(message)),
    ):
        recorder.add(frames(), PASSED, trace=trace)
