import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from support.attempts import FILMED, FRONT, accepted_numbers, attempt, image, record

import truetwin
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.schema import CODECS, CameraFeature, Schema
from truetwin.logs.formats.lerobot.video import encode_video, join_videos, read_stream

CAMERA = FILMED.cameras[FRONT]


def decode(source):
    with av.open(source) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


def assert_shows(pixels, planted):
    corners = [4, -4], [4, -4]
    np.testing.assert_allclose(pixels[corners], planted[corners], atol=8)


@pytest.mark.parametrize("codec", CODECS)
def test_videos_repeat_and_join_at_a_constant_rate(codec, tmp_path, capfd):
    camera = replace(CAMERA, codec=codec)
    images = [image(camera, 0, k) for k in range(9)]
    parts = [encode_video(iter(images[k : k + 3]), camera, 25).data for k in (0, 3, 6)]
    assert encode_video(images[:3], camera, 25).data == parts[0]
    assert capfd.readouterr() == ("", "")
    join_videos(parts, 25, tmp_path / "once.mp4")
    join_videos(parts[:2], 25, tmp_path / "half.mp4")
    join_videos([tmp_path / "half.mp4", parts[2]], 25, tmp_path / "twice.mp4")
    assert (tmp_path / "once.mp4").read_bytes() == (tmp_path / "twice.mp4").read_bytes()
    with av.open(tmp_path / "once.mp4") as container:
        first = next(container.demux())
        # As read from LeRobot's own files; its merge needs them equal.
        assert -25 * first.dts * first.time_base == {"h264": 1, "hevc": 2}.get(codec, 0)
    frames = decode(tmp_path / "once.mp4")
    assert [time_s for time_s, _ in frames] == pytest.approx(np.arange(9) / 25)
    for (_, pixels), planted in zip(frames, images, strict=True):
        assert_shows(pixels, planted)


ENCODE = """
import sys, numpy as np
from truetwin.logs.formats.lerobot.schema import CameraFeature
from truetwin.logs.formats.lerobot.video import encode_video
still = np.random.default_rng(0).integers(0, 255, (45, 60, 3), np.uint8).repeat(8, 0).repeat(8, 1)
images = (np.roll(still, k, axis=1) for k in range(8))
sys.stdout.buffer.write(encode_video(images, CameraFeature(360, 480, "h264"), 30).data)
"""


def test_the_bytes_of_h264_do_not_depend_on_stale_memory():
    """glibc fills new memory as this variable says."""
    fills = (os.environ | {"MALLOC_PERTURB_": own} for own in ("1", "77"))
    first, second = (subprocess.check_output([sys.executable, "-c", ENCODE], env=e) for e in fills)
    assert len(first) > 1000
    assert first == second


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this scheduler.")
def test_encoding_does_not_make_the_process_real_time():
    encode_video([image(CAMERA, 0, 0)], replace(CAMERA, codec="av1"), 25)
    assert os.sched_getscheduler(0) != os.SCHED_FIFO


def test_a_renderer_may_flip_and_reuse_its_buffer():
    def render():
        buffer = np.empty((64, 96, 3), np.uint8)
        for k in range(4):
            buffer[:] = image(CAMERA, 0, k)[::-1]
            yield buffer[::-1]

    frames = decode(io.BytesIO(encode_video(render(), CAMERA, 30).data))
    for k in range(4):
        assert_shows(frames[k][1], image(CAMERA, 0, k))


def test_image_statistics_agree_with_numpy():
    images = np.random.default_rng(0).integers((0, 50, 90), (60, 200, 256), (3, 64, 96, 3))
    stored = encode_video(images.astype(np.uint8), CAMERA, 30).statistics
    pixels = images.reshape(-1, 3) / 255
    expected = {name: getattr(pixels, name)(axis=0) for name in ("min", "max", "mean", "std")}
    expected["q10"] = np.quantile(pixels, 0.1, axis=0, method="inverted_cdf")
    for name, values in expected.items():
        np.testing.assert_allclose(stored[name], values.reshape(3, 1, 1), strict=True)
    assert stored["count"] == [3]


def test_each_row_finds_its_image(tmp_path):
    record(tmp_path, 3, FILMED)
    frames = decode(tmp_path / f"videos/{FRONT}/chunk-000/file-000.mp4")
    rows = pq.read_table(tmp_path / "meta/episodes/chunk-000/file-000.parquet").to_pylist()
    for row, number in zip(rows, accepted_numbers(3), strict=True):
        for k in range(len(attempt(number).frames["action"])):
            wanted_s = row[f"videos/{FRONT}/from_timestamp"] + k / 30
            (pixels,) = [own for time_s, own in frames if abs(time_s - wanted_s) < 1e-4]
            assert_shows(pixels, image(CAMERA, number, k))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "at least one"),
        ([np.zeros((64, 96, 3))], "is float64"),
        ([np.zeros((96, 64, 3), np.uint8)], r"takes uint8 \(64, 96, 3\)"),
    ],
)
def test_wrong_images_are_refused(images, message):
    with pytest.raises(DatasetError, match=message):
        encode_video(images, CAMERA, 30)


FEATURES = {
    "action": {"dtype": "float64", "shape": [2], "names": {"motors": ["a", "b"]}},
    "observation.effort": {"dtype": "float32", "shape": [1], "names": None},
    "observation.images.top": {
        "dtype": "video",
        "shape": [3, 48, 80],
        "names": ["channels", "height", "width"],
        "video_info": {"video.codec": "h264", "video.pix_fmt": "yuv444p", "video.fps": 20.0},
    },
    "timestamp": {"dtype": "float32", "shape": [1], "names": ["time"]},
}


def source(folder, features=FEATURES, **info):
    (folder / "meta").mkdir()
    info = {"codebase_version": "v3.0", "fps": 20, "robot_type": "arm", "features": features} | info
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def test_a_sources_features_are_written_to_the_letter(tmp_path):
    schema = Schema.of_dataset(source(tmp_path), "Stack")
    assert schema.vectors["action"].names == ("a", "b")
    camera = replace(schema.cameras["observation.images.top"], copied=None)
    assert camera == CameraFeature(48, 80, "h264", "yuv444p")
    record(tmp_path / "ours", 2, schema)
    info = json.loads((tmp_path / "ours/meta/info.json").read_text())
    assert {key: info["features"][key] for key in FEATURES} == FEATURES
    assert (info["fps"], info["robot_type"]) == (20, "arm")
    stored = pq.read_schema(tmp_path / "ours/data/chunk-000/file-000.parquet")
    assert stored.field("action").type.value_type == "double"
    assert truetwin.verify(tmp_path / "ours").passed


def test_features_of_v2_are_as_lerobots_converter_leaves_them(tmp_path):
    features = Schema.of_dataset(source(tmp_path, codebase_version="v2.1"), "").features()
    assert features["action"] == FEATURES["action"] | {"fps": 20}
    assert features["observation.images.top"] == FEATURES["observation.images.top"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dtype": "image", "shape": [48, 64, 3]}, "other is stored as single images"),
        ({"dtype": "string", "shape": [1]}, "other is string"),
        ({"dtype": "float32", "shape": [4, 4]}, r"other has the shape \[4, 4\]"),
        ({"dtype": "video", "shape": [48, 64, 1]}, "no depth maps"),
        ({"dtype": "video", "shape": [47, 64, 3]}, "even sizes"),
        ({"dtype": "video", "shape": [48, 64, 3], "info": {"video.codec": "vp9"}}, "is vp9 video"),
        ({"dtype": "video", "shape": [48, 64, 3], "info": {"has_audio": True}}, "has sound"),
        ({"dtype": "video"}, "'other' lacks"),
    ],
)
def test_features_that_cannot_be_written_are_named(tmp_path, entry, message):
    with pytest.raises(DatasetError, match=message):
        Schema.of_dataset(source(tmp_path, FEATURES | {"other": entry}), "")


def test_a_video_whose_tags_are_not_text_is_read_or_refused_by_name():
    data = encode_video([image(CAMERA, 0, 0)], CAMERA, 25).data
    assert b"VideoHandler" in data
    with contextlib.suppress(DatasetError):  # PyAV decodes tags strictly before version 19.
        assert read_stream(data.replace(b"VideoHandler", b"Video\xff\xfendler")) == read_stream(
            data
        )
