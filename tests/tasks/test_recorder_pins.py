"""The pins of source videos and calibrations."""

import hashlib
import json
from dataclasses import replace

import pytest
from support import attempts, footage, logs
from support.demos import annotated

import truetwin
from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.footage import DatasetFiles
from truetwin.logs.formats.lerobot.reader import read_lerobot
from truetwin.logs.formats.options import ReadOptions
from truetwin.tasks import briefing
from truetwin.tasks.recorder.provenance import pin_sources
from truetwin.tasks.recorder.recorder import Recorder


def pinned(file):
    return {"sha256": hashlib.sha256(file.read_bytes()).hexdigest(), "bytes": file.stat().st_size}


def episodes_of(root, files=None):
    return read_lerobot(root, ReadOptions(), files).episodes


def videos(origins):
    return pin_sources(origins).model_dump(mode="json")["videos"]


def indexed(folder):
    return json.loads(truetwin.verify(folder, index=f"{folder}.json").index.read_text())["attempts"]


def test_a_shared_video_is_hashed_once_and_pinned_with_each_span(tmp_path, monkeypatch):
    episodes, hashed = episodes_of(footage.write_dataset(tmp_path, "v3.0")), []
    digest = storage.file_digest
    monkeypatch.setattr(storage, "file_digest", lambda file: hashed.append(file) or digest(file))
    found = videos({"a": episodes[0], "b": episodes[1], "c": episodes[1]})
    (file,), length_s = tmp_path.rglob("*.mp4"), footage.ROWS / footage.FPS
    assert hashed == [file]
    assert found["b"] == [
        {"kind": "video", "name": file.relative_to(tmp_path).as_posix(), "camera": "front"}
        | pinned(file)
        | {"span_s": [length_s, 2 * length_s]}
    ]
    assert found["a"][0]["span_s"] == [0, length_s]


def test_a_video_that_is_not_at_hand_is_named_and_never_fetched(tmp_path):
    class Remote(DatasetFiles):
        def fetch(self, name):
            pytest.fail("It was downloaded.")

    files = sorted(footage.write_dataset(tmp_path, "v2.1").rglob("*.mp4"))
    files[0].unlink()
    files[1].write_text("version https://git-lfs.github.com/spec/v1\n")
    found = videos({str(k): e for k, e in episodes_of(tmp_path, Remote(tmp_path)).items()})
    assert [found[k][0]["name"].endswith(files[int(k)].name) for k in "012"] == [True] * 3
    assert [found[k][0].get("sha256") for k in "012"] == [None, None, pinned(files[2])["sha256"]]


def test_single_images_pin_their_data_file(tmp_path):
    footage.write_dataset(tmp_path, "v2.1", cell=footage.image_bytes)
    (pin,) = videos({"a": episodes_of(tmp_path)[1]})["a"]
    assert pin["name"] == "data/chunk-000/episode_000001.parquet"
    assert pinned(tmp_path / pin["name"]).items() < pin.items()


def test_droids_videos_are_pinned(tmp_path):
    log = logs.write_droid_json(tmp_path / "train/1.json", logs.panda())
    file = footage.write_video(tmp_path / "videos/train/1/2.mp4", range(3))
    found = videos({"a": truetwin.read_logs(log).episodes[0]})["a"]
    assert [pin["name"] for pin in found] == [f"videos/train/1/{k}.mp4" for k in range(3)]
    assert pinned(file).items() < found[2].items()


def record(folder, provenance):
    """The first episode follows one bundle, and the second a copy of it."""

    def attach(attachments):
        attempts.attach(attachments)
        (attachments / attempts.BUNDLE).rename(attachments / "sources/other")
        attempts.attach(attachments)
        (attachments / "twin").mkdir()
        (attachments / "twin/twin.json").write_text("{}")
        provenance(attachments).write(attachments)

    first = attempts.attempt(0)
    calls = (replace(first.trace.calls[0], source="sources/other"),)
    with Recorder.open(folder, attempts.PLAIN, {}, attach) as recorder:
        recorder.commit(first)
        recorder.commit(replace(first, number=1, trace=replace(first.trace, calls=calls)))
        recorder.finish({})
    return folder


def test_the_index_gives_each_episode_the_pins_of_its_own_source(tmp_path):
    episodes = episodes_of(footage.write_dataset(tmp_path / "logs", "v2.1"))
    origins = {attempts.BUNDLE: episodes[2], "sources/other": episodes[0]}
    arm = logs.write_calibration(tmp_path / "arm.json")
    out = record(tmp_path / "out", lambda at: pin_sources(origins, [arm], at / "twin/twin.json"))
    twin, files = "truetwin/attachments/twin/twin.json", sorted(tmp_path.rglob("*.mp4"))
    for row, file in zip(indexed(out), (files[2], files[0]), strict=True):
        video, *others = row["pins"]
        assert pinned(file).items() < video.items()
        assert others == [
            {"kind": "calibration", "name": "arm.json"} | pinned(arm),
            {"kind": "twin_cameras", "name": twin} | pinned(out / twin),
        ]
    assert tmp_path.name not in (out / "truetwin/attachments/provenance.json").read_text()


def test_verify_reads_the_pins(tmp_path):
    wrong = pin_sources({"sources/absent": [logs.write_calibration(tmp_path / "a.mp4")]})
    (problem,) = truetwin.verify(record(tmp_path / "wrong", lambda _: wrong)).problems
    assert "'sources/absent', which is not attached" in problem.message
    newer = record(tmp_path / "newer", lambda _: wrong.model_copy(update={"version": 2}))
    with pytest.raises(DatasetError, match="Upgrade truetwin"):
        truetwin.verify(newer)


@pytest.mark.slow
def test_expand_pins_its_demonstrations_video_and_calibration(tmp_path, monkeypatch):
    arm = logs.write_calibration(tmp_path / "arm.json")
    task = annotated(tmp_path / "task", options=truetwin.LogOptions(calibration=[arm])).out
    filmed = episodes_of(footage.write_dataset(tmp_path / "logs", "v2.1"))[1].footage
    read = briefing.read_demonstrations

    def with_video(*arguments):
        recording, _ = read(*arguments)
        return recording.with_episodes([replace(e, footage=filmed) for e in recording.episodes]), {}

    monkeypatch.setattr(briefing, "read_demonstrations", with_video)
    out = truetwin.expand(task, tmp_path / "out", count=1, workers=1).out
    video, calibration = indexed(out)[-1]["pins"]
    assert pinned(sorted(tmp_path.rglob("*.mp4"))[1]).items() < video.items()
    assert calibration == {"kind": "calibration", "name": "arm.json"} | pinned(arm)
