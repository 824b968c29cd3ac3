import hashlib
import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import attempts
from support.attempts import FILMED, FRONT, attempt, contents, opened, record
from support.crashes import restore

from truetwin import verify
from truetwin.core import storage
from truetwin.errors import DatasetError, OutputError
from truetwin.logs.formats.lerobot.stream import Filing
from truetwin.tasks.recorder import opening
from truetwin.tasks.recorder.manifest import read_manifest
from truetwin.tasks.recorder.recorder import Recorder

DATA = "data/chunk-000/file-000.parquet"
ROWS = "meta/episodes/chunk-000/file-000.parquet"
VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
LINEAGE = "truetwin/lineage/chunk-000/file-000.parquet"
MANIFEST, JOURNAL = "truetwin/manifest.json", "truetwin/journal.jsonl"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "FILING", Filing(episodes_per_file=3, rows_per_file=6))
        record(folder, 5, FILMED)
    return contents(folder)


@pytest.fixture
def dataset(files, tmp_path):
    return restore(tmp_path / "dataset", files)


@pytest.fixture
def foreign(dataset):
    shutil.rmtree(dataset / "truetwin")
    return dataset


def blamed(folder):
    result = verify(folder)
    assert all(str(folder / problem.file) in problem.message for problem in result.problems)
    assert result.passed != bool(result.problems)
    return [problem.file for problem in result.problems]


def flipped(data, position, mask=1):
    changed = bytearray(data)
    changed[position] ^= mask
    return changed


def edit_table(file, key, change):
    table = pq.read_table(file)
    values = change(table[key].to_pylist())
    pq.write_table(table.drop_columns(key).append_column(key, pa.array(values)), file)


def edit_json(file, **change):
    file.write_text(json.dumps(json.loads(file.read_text()) | change))


def reseal(folder, **change):
    """Give the manifest the digests of the files as they are, as a faulty writer would."""
    manifest = read_manifest(folder)
    digests = {name: storage.file_digest(folder / name) for name in manifest.files}
    (folder / MANIFEST).write_bytes(
        manifest.model_copy(update={"files": digests} | change).sealed()
    )


def test_a_flipped_byte_in_any_file_is_named(dataset, files):
    assert blamed(dataset) == []
    assert {DATA, VIDEO, LINEAGE, MANIFEST, JOURNAL, "report.html"} < set(files)
    chance = random.Random(0)
    for name, data in files.items():
        for position in (0, -1, *chance.sample(range(len(data)), 3)):
            (dataset / name).write_bytes(flipped(data, position, 1 << chance.randrange(8)))
            assert blamed(dataset) == [name], position
        (dataset / name).write_bytes(data)


def test_every_byte_of_the_manifest_is_covered(dataset, files):
    for position in range(len(files[MANIFEST])):
        (dataset / MANIFEST).write_bytes(flipped(files[MANIFEST], position))
        assert blamed(dataset) == [MANIFEST], position


def test_a_missing_emptied_or_longer_file_is_named(dataset, files):
    for name, data in files.items():
        (dataset / name).unlink()
        assert blamed(dataset) == [name]
        for other in (b"", data + b" "):
            (dataset / name).write_bytes(other)
            assert blamed(dataset) == [name]
        (dataset / name).write_bytes(data)


@pytest.mark.parametrize(
    "name", ["notes.txt", "data/chunk-000/file-007.parquet", "truetwin/pending/episode-000005.npz"]
)
def test_a_stray_file_is_named(dataset, files, name):
    assert blamed(restore(dataset, {name: files[DATA], ".git/HEAD": b""})) == [name]


def test_a_journal_that_lost_or_swapped_whole_lines_is_named(dataset, files):
    lines = files[JOURNAL].splitlines(keepends=True)
    for other in (lines[:-1], [lines[1], lines[0], *lines[2:]], [*lines, lines[-1]]):
        (dataset / JOURNAL).write_bytes(b"".join(other))
        assert blamed(dataset) == [JOURNAL]


def test_a_waiting_payload_is_checked_too(tmp_path):
    with opened(tmp_path / "live") as recorder:
        for number in range(4):
            recorder.commit(attempt(number))
        files = contents(tmp_path / "live")
    name = "truetwin/pending/episode-000002.npz"
    assert blamed(restore(tmp_path / "copy", files | {name: flipped(files[name], 10)})) == [name]


def test_receipts_catch_content_that_has_a_good_digest(dataset, files):
    with pq.ParquetFile(dataset / DATA) as parquet:
        groups = [parquet.read_row_group(k) for k in range(3)]
    groups[1] = groups[1].set_column(0, "action", groups[1]["observation.state"])
    with pq.ParquetWriter(dataset / DATA, groups[0].schema) as writer:
        for group in groups:
            writer.write_table(group)
    edit_table(dataset / LINEAGE, "attempt", lambda numbers: [0, 2, 4])
    (dataset / VIDEO).write_bytes(flipped(files[VIDEO], -1))
    reseal(dataset)
    assert sorted(blamed(dataset)) == [DATA, LINEAGE, VIDEO]


def test_a_trace_must_have_the_events_of_its_bundle(tmp_path):
    good = attempt(0)
    call = good.trace.calls[0]
    call = replace(call, source_events=call.source_events[1:], plan_events=call.plan_events[1:])
    with opened(tmp_path) as recorder:
        recorder.commit(replace(good, trace=replace(good.trace, calls=(call,))))
        recorder.finish({})
    (problem,) = verify(tmp_path).problems
    assert "events [2, 3, 5], but sources/0-pick_up has [0, 2, 3, 5]" in problem.message


def test_a_bundle_must_load(tmp_path):
    def attach(folder):
        attempts.attach(folder)
        edit_json(folder / attempts.BUNDLE / "prototype.json", control_dt=1 / 16)

    with Recorder.open(tmp_path, attempts.PLAIN, {}, attach) as recorder:
        recorder.finish({})
    assert blamed(tmp_path) == [f"truetwin/attachments/{attempts.BUNDLE}/prototype.json"]


def test_a_newer_format_is_not_called_damage(dataset):
    reseal(dataset, version=2)
    with pytest.raises(DatasetError, match="Upgrade truetwin"):
        verify(dataset)


def test_a_manifest_cannot_name_files_outside_its_dataset(dataset, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    reseal(dataset, files=read_manifest(dataset).files | {"../mine.txt": ""})
    assert blamed(dataset) == [MANIFEST]
    with pytest.raises(DatasetError, match="kept even with --force"):
        record(dataset, 1, force=True)
    assert (tmp_path / "mine.txt").exists()


def test_the_index_has_every_attempt_and_is_written_once(dataset, files, tmp_path):
    path = verify(dataset, index=tmp_path / "index.json").index
    index = json.loads(path.read_text())
    assert index["files"] == {name: hashlib.sha256(b).hexdigest() for name, b in files.items()}
    assert [row["episode"] for row in index["attempts"]] == [0, None, 1, 2, 3, None, 4]
    failed, last = index["attempts"][1], index["attempts"][-1]
    assert (failed["reason"], failed["record"]) == ("slip", attempt(1).record)
    assert last["videos"] == {FRONT: VIDEO.replace("file-000", "file-001")}
    assert last["sources"] == [f"truetwin/attachments/{attempts.BUNDLE}"]
    assert not path.stat().st_mode & 0o222
    for taken, message in ((path, "never replaced"), (dataset / "index.json", "stray file")):
        with pytest.raises(OutputError, match=message):
            verify(dataset, index=taken)
    assert contents(dataset) == files


def test_failed_attempts_alone_are_indexed_once_the_run_is_finished(tmp_path):
    folder, path = tmp_path / "dataset", tmp_path / "index.json"
    with opened(folder) as recorder:
        recorder.commit(replace(attempt(1), number=0))
        assert verify(folder, index=path).status == "unfinished"
        assert not path.exists()
        recorder.finish({})
    verify(folder, index=path)
    assert [row["outcome"] for row in json.loads(path.read_text())["attempts"]] == ["failed"]


def cut(file):
    file.write_bytes(file.read_bytes()[:-100])


def column(key, change):
    return lambda file: edit_table(file, key, change)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (DATA, cut, "no Parquet footer"),
        (DATA, lambda f: pq.write_table(pq.read_table(f)[:-1], f), "31 rows, but its episodes"),
        (DATA, lambda f: pq.write_table(pq.read_table(f).drop_columns("action"), f), "lacks the"),
        (DATA, column("action", lambda rows: [row[:5] for row in rows]), "5 values a row, not 6"),
        (DATA, column("action", lambda rows: [*rows[:-1], None]), "row 31, action is missing"),
        (DATA, column("index", lambda rows: [0, *rows[:-1]]), "row 1, index does not follow"),
        (DATA, column("timestamp", lambda rows: np.multiply(rows, 1.1)), "timestamp is not"),
        (DATA, column("task_index", lambda rows: np.add(rows, 1)), "names no task"),
        (ROWS, cut, "no Parquet footer"),
        (ROWS, column("episode_index", lambda rows: [0, 1, 3, 4, 5]), "3 stands where 2 belongs"),
        (ROWS, column("dataset_to_index", lambda rows: np.add(rows, 1)), "has the rows"),
        (ROWS, lambda file: file.unlink(), "is missing"),
        (VIDEO, lambda file: file.write_bytes(b"no video"), "damaged or cut short"),
        (VIDEO, lambda f: f.write_bytes(f.read_bytes()[:-300]), "of the 10 images of episode 2"),
        (VIDEO, lambda f: shutil.copy(f.with_stem("file-001"), f), "images of episode 1"),
        ("data/chunk-001/file-000.parquet", lambda f: restore(f.parent, {f.name: b""}), "belongs"),
        ("meta/tasks.parquet", lambda f: pq.write_table(pa.table({"task_index": [0]}), f), "index"),
        ("meta/stats.json", lambda file: edit_json(file, action={}), "lacks 'min'"),
        ("meta/info.json", lambda file: edit_json(file, total_frames=9), "total_frames as 9"),
        ("meta/info.json", lambda file: edit_json(file, data_path="../x"), "leads out"),
        ("meta/info.json", lambda f: edit_json(f, data_path="{file_index:9999d}"), "template"),
        ("meta/info.json", lambda file: edit_json(file, codebase_version="v1.6"), "knows v2.0"),
        ("meta/info.json", lambda file: file.write_text("[]"), 'no "features"'),
    ],
)
def test_a_fault_in_anyones_dataset_is_named(foreign, name, damage, message):
    damage(foreign / name)
    assert blamed(foreign) == [name]
    assert message in verify(foreign).problems[0].message


@pytest.mark.parametrize("images", [1, 4])
def test_episodes_that_share_images_are_named(foreign, images):
    shift_s = np.array([0, 0, images / FILMED.fps, 0, 0])
    for end in ("from", "to"):
        edit_table(foreign / ROWS, f"videos/{FRONT}/{end}_timestamp", lambda s: s - shift_s)
    assert blamed(foreign) == [VIDEO]
    assert f"episodes 1 and 2 overlap by {images} images" in verify(foreign).problems[0].message


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_the_old_layout_is_checked(foreign, version):
    frames = pq.read_table(foreign / DATA)
    shutil.rmtree(foreign / "data")
    lines = {"tasks": [{"task_index": 0, "task": "Move"}], "episodes": [], "episodes_stats": []}
    for number in range(3):
        own = frames.filter(np.equal(frames["episode_index"], number))
        (foreign / f"data/chunk-{number // 2:03d}").mkdir(parents=True, exist_ok=True)
        pq.write_table(own, foreign / f"data/chunk-{number // 2:03d}/episode_{number:06d}.parquet")
        video = attempt(attempts.accepted_numbers(3)[number], FILMED).videos[FRONT].data
        restore(foreign, {f"videos/{FRONT}/{number}.mp4": video})
        lines["episodes"].append({"episode_index": number, "length": len(own)})
    for name, rows in lines.items():
        (foreign / f"meta/{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    edit_json(
        foreign / "meta/info.json",
        codebase_version=version,
        total_episodes=3,
        total_frames=len(frames),
        chunks_size=2,
        data_path="data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        video_path="videos/{video_key}/{episode_index}.mp4",
    )
    assert (verify(foreign).version, blamed(foreign)) == (version, [])
    cut(foreign / "data/chunk-001/episode_000002.parquet")
    assert blamed(foreign) == ["data/chunk-001/episode_000002.parquet"]


def test_real_datasets(shared):
    assert blamed(shared / "data/rebot_b601") == []
    # The shared copy has no videos.
    assert [name[-4:] for name in blamed(shared / "data/so101_sandrini")] == [".mp4"] * 2
    # Written by a script of its own, with a template that LeRobot cannot fill.
    assert blamed(shared / "data/so101_bimanual") == ["meta/info.json"]


def test_the_command_exits_with_its_verdict(cli, dataset, files):
    whole = cli("verify", "dataset", "--json")
    assert (whole.returncode, json.loads(whole.stdout)["attempts"]) == (0, 7)
    (dataset / VIDEO).write_bytes(flipped(files[VIDEO], 900))
    damaged = cli("verify", "dataset")
    assert damaged.returncode == 1
    assert f"{VIDEO} has changed" in damaged.stdout
    shutil.rmtree(restore(dataset, files) / "truetwin")
    other = cli("verify", "dataset")
    assert other.returncode == 0
    assert "Only the format was checked" in other.stdout
    nothing = cli("verify", "dataset/meta")
    assert (nothing.returncode, nothing.stdout) == (2, "")
    assert "is not a LeRobot dataset" in nothing.stderr
