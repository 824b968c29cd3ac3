"""Episodes' footage, against frames that show their own number, and on real datasets."""

import json
import pickle
import struct
import subprocess
import sys

import av
import numpy as np
import pytest
from support.footage import (
    ENCODINGS,
    KEY,
    ROWS,
    image_bytes,
    number_in,
    write_dataset,
    write_video,
)

import truetwin
from truetwin.errors import VideoError
from truetwin.logs.formats import decoding
from truetwin.logs.reading import open_logs

VERSIONS = "v2.1", "v3.0"
CHOICES = [range(ROWS), [0], [ROWS - 1], [1, 2, 17, 38], range(3, ROWS, 7), range(0, ROWS, 5), []]


def episodes_of(logs, **options):
    return truetwin.read_logs(logs, options=truetwin.LogOptions(units="rad", **options)).episodes


def seen(episode, numbers=range(ROWS)):
    frames = episode.footage[0].read(np.array(numbers, dtype=int))
    return [(number, number_in(image)) for number, image in frames]


def assert_exact(root):
    for k, episode in enumerate(episodes_of(root)):
        assert [(own.camera, own.rows_a_frame) for own in episode.footage] == [("front", 1)]
        for numbers in CHOICES:
            assert seen(episode, numbers) == [(n, k * ROWS + n) for n in numbers]
        assert seen(episode, [-1, 5, ROWS, 10**9]) == [(5, k * ROWS + 5)]


def first_video(root):
    return min(root.rglob("*.mp4"))


def edit_info(root, change):
    info = json.loads((root / "meta/info.json").read_text())
    change(info)
    (root / "meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize("first_tick", [0, 47])
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("version", VERSIONS)
def test_video_is_exact_to_the_frame(tmp_path, version, encoding, first_tick):
    assert_exact(write_dataset(tmp_path, version, encoding, first_tick))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_frame_can_be_sought(tmp_path, encoding):
    episode = episodes_of(write_dataset(tmp_path, "v3.0", encoding))[1]
    assert [seen(episode, [n]) for n in range(ROWS)] == [[(n, ROWS + n)] for n in range(ROWS)]


def test_frames_between_those_wanted_are_not_decoded(tmp_path, monkeypatch):
    episode = episodes_of(write_dataset(tmp_path, "v3.0", "h264"))[2]
    decoded, from_key = [], decoding._from_key
    monkeypatch.setattr(
        decoding, "_from_key", lambda *given: (decoded.append(f) or f for f in from_key(*given))
    )
    assert seen(episode, [1, 37]) == [(1, 81), (37, 117)]
    assert len(decoded) == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"fps": 20},
        {"flags": "frag_keyframe+empty_moov"},
        {"ticks": [k + k // 3 for k in range(ROWS)]},
        {"numbers": [200, 201, 202, *range(ROWS)], "ticks": range(-3, ROWS)},
        {"numbers": [k // 2 for k in range(2 * ROWS)], "fps": 60},
    ],
    ids=["wrong rate", "fragments", "uneven", "trimmed", "twice the rate"],
)
def test_a_home_made_video_keeps_its_frames_with_their_rows(tmp_path, settings):
    write_video(first_video(write_dataset(tmp_path, "v2.1")), **{"numbers": range(ROWS)} | settings)
    for numbers in CHOICES:
        assert seen(episodes_of(tmp_path)[0], numbers) == [(n, n) for n in numbers]


def test_a_dropped_frame_does_not_shift_the_others(tmp_path):
    kept = [k for k in range(ROWS) if k not in (7, 8)]
    write_video(first_video(write_dataset(tmp_path, "v2.1")), kept, ticks=kept)
    assert seen(episodes_of(tmp_path)[0]) == [(n, n) for n in kept]


@pytest.mark.parametrize("form", ["png", "jpeg", "bare bytes", "path", "bare path"])
@pytest.mark.parametrize("version", VERSIONS)
def test_images_are_exact_to_the_frame(tmp_path, version, form):
    def cell(number):
        data, name = image_bytes(number, ".jpg" if form == "jpeg" else ".png"), f"{number}.png"
        if "path" in form:
            (tmp_path / name).write_bytes(data)
            return name if "bare" in form else {"bytes": None, "path": name}
        return data if "bare" in form else {"bytes": data, "path": name}

    assert_exact(write_dataset(tmp_path, version, cell=cell))


def test_images_follow_their_rows_where_episodes_are_interleaved(tmp_path):
    def interleave(columns):
        order = np.argsort(columns["timestamp"], kind="stable")
        columns.update({name: [values[k] for k in order] for name, values in columns.items()})

    assert_exact(write_dataset(tmp_path, "v3.0", cell=image_bytes, edit=interleave))


def test_footage_and_numbers_survive_repair_selection_joining_and_pickling(tmp_path, monkeypatch):
    def spoil(columns):
        columns["timestamp"][ROWS + 5] = np.nan
        columns["timestamp"][ROWS + 20 : 2 * ROWS] += 100

    write_dataset(tmp_path / "a", "v2.1")
    write_dataset(tmp_path / "b", "v3.0", edit=spoil)
    monkeypatch.chdir(tmp_path)
    episodes = episodes_of(["a", "b"], episodes="2:5")
    monkeypatch.chdir(tmp_path / "a")
    assert [episode.number for episode in episodes] == [2, 3, 4, 4]
    assert seen(episodes[0], [1]) == [(1, 81)]
    assert seen(episodes[2], [1]) == [(1, 41)]
    parts = episodes[2].frames(slice(4, 6)), episodes[3].frames(slice(1, 3))
    for part, rows in zip(pickle.loads(pickle.dumps(parts)), [(4, 6), (21, 22)], strict=True):
        assert part.number == 4
        assert seen(part, part.frame_numbers) == [(n, ROWS + n) for n in rows]


def test_a_lone_data_file_has_its_datasets_footage(tmp_path):
    write_dataset(tmp_path, "v2.1")
    (episode,) = episodes_of(tmp_path / "data/chunk-000/episode_000002.parquet")
    assert (episode.number, seen(episode, [3])) == (2, [(3, 83)])


def test_cameras_are_named_by_their_keys_and_depth_is_left_out(tmp_path):
    video = {"dtype": "video", "shape": [64, 128, 3]}
    more = {
        "observation.image.top": video,
        "observation.image": video,
        "observation.images.top_depth": video,
        "observation.images.range": video | {"info": {"video.is_depth_map": True}},
    }
    edit_info(write_dataset(tmp_path, "v2.1"), lambda info: info["features"].update(more))
    cameras = [own.camera for own in episodes_of(tmp_path)[0].footage]
    assert cameras == ["front", "top", "observation.image"]


def test_reading_logs_imports_no_decoder(tmp_path):
    script = (
        "import sys, truetwin;"
        "logs = truetwin.read_logs(sys.argv[1], options=truetwin.LogOptions(units='rad'));"
        "assert logs.episodes[0].footage[0].camera and not {'av', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_dataset(tmp_path, "v3.0")], check=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "is missing"),
        (lambda data: b"", "is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: data[:200], "cut short|no video|unknown codec"),
        (lambda data: b"not a video " * 99, "not MP4"),
        (lambda data: data.replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzz"), "unknown codec"),
        (lambda data: data[: (at := data.index(b"mdat") + 4)] + bytes(len(data) - at), "damaged"),
    ],
)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_bad_video_is_named_with_its_cause(tmp_path, capfd, version, change, cause):
    file = first_video(write_dataset(tmp_path, version))
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    capfd.readouterr()
    with pytest.raises(VideoError, match=f"{file.name} .*({cause})"):
        seen(episodes_of(tmp_path)[0])
    assert not capfd.readouterr().err


@pytest.mark.parametrize("encoding", ["av1", "h264, B-frames", "hevc, open groups"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_video_cut_anywhere_yields_true_frames_and_then_raises(tmp_path, version, encoding):
    file = max(write_dataset(tmp_path, version, encoding).rglob("*.mp4"))
    data, episode = file.read_bytes(), episodes_of(tmp_path)[2]
    with av.open(str(file)) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    for end in [start + extra for start in starts[-15:] for extra in (0, 2)]:
        file.write_bytes(data[:end])
        frames = []
        with pytest.raises(VideoError, match="cut short"):
            frames.extend(episode.footage[0].read(np.arange(ROWS)))
        assert len(frames) > 10
        assert all(number_in(image) == 2 * ROWS + number for number, image in frames)


@pytest.mark.parametrize("encoding", ["av1", "h264, B-frames", "hevc, open groups"])
def test_damage_midway_spares_the_frames_before_it(tmp_path, encoding):
    file = first_video(write_dataset(tmp_path, "v3.0", encoding))
    data = bytearray(file.read_bytes())
    with av.open(str(file)) as container:
        key = next(p for p in container.demux() if p.is_keyframe and p.pts * p.time_base > 0.7)
    data[key.pos + 8 : key.pos + key.size] = b"\xff" * (key.size - 8)
    file.write_bytes(data)
    first, _, last = episodes_of(tmp_path)
    assert seen(first, range(12)) == [(n, n) for n in range(12)]
    assert seen(last, [3]) == [(3, 83)]
    with pytest.raises(VideoError, match="damaged"):
        seen(first)


@pytest.mark.parametrize("template", ["../{episode_index}.mp4", "/{episode_index}.mp4", None])
def test_a_video_outside_the_dataset_is_refused(tmp_path, template):
    edit_info(write_dataset(tmp_path, "v2.1"), lambda info: info.update(video_path=template))
    with pytest.raises(VideoError, match=r"info\.json .*video_path"):
        seen(episodes_of(tmp_path)[0])


def test_a_lost_list_of_episodes_is_named(tmp_path):
    file = write_dataset(tmp_path, "v3.0") / "meta/episodes/chunk-000/file-000.parquet"
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(VideoError, match=r"file-000\.parquet is cut short"):
        seen(episodes_of(tmp_path)[0])
    file.unlink()
    with pytest.raises(VideoError, match="episodes does not list episode 0"):
        seen(episodes_of(tmp_path)[0])


def enlarged(suffix):
    data = image_bytes(0, suffix)
    sizes = (">II", 128, 64) if suffix == ".png" else (">HH", 64, 128)
    return data.replace(struct.pack(*sizes), struct.pack(sizes[0], 9000, 9000), 1)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (None, "neither an image nor"),
        (b"GIF89a", "neither PNG nor JPEG"),
        (image_bytes(0)[:99], "damaged or cut short"),
        (image_bytes(0, ".jpg")[:30], "damaged or cut short"),
        (image_bytes(0, ".jpg")[:-150], "damaged or cut short"),
        (enlarged(".png"), "9000 x 9000 pixels"),
        (enlarged(".jpg"), "9000 x 9000 pixels"),
        ("absent.png", "absent.png is missing"),
        ("../outside.png", "outside the dataset"),
        ("{outside}", "outside the dataset"),
    ],
    ids=range(10),
)
def test_a_bad_image_is_named_with_its_cause(tmp_path, cell, cause):
    (outside := tmp_path / "outside.png").write_bytes(image_bytes(0))
    cell = str(outside) if isinstance(cell, str) and cell == "{outside}" else cell
    root = write_dataset(tmp_path / "dataset", "v3.0", cell=lambda _: cell)
    with pytest.raises(VideoError, match=cause):
        seen(episodes_of(root)[0])


def test_an_image_feature_without_its_column_is_named(tmp_path):
    write_dataset(tmp_path, "v3.0", cell=image_bytes, edit=lambda columns: columns.pop(KEY))
    with pytest.raises(VideoError, match=f"has no column '{KEY}'"):
        seen(episodes_of(tmp_path)[0])


@pytest.mark.parametrize("small_frames", [0, 12])
@pytest.mark.parametrize("encoding", ["av1", "h264", "hevc"])
def test_frames_over_the_limit_are_refused_even_midway(
    tmp_path, monkeypatch, encoding, small_frames
):
    monkeypatch.setattr(decoding, "MAX_SIDE_PX", 128)
    monkeypatch.setitem(decoding._DECODER, "max_pixels", str(128**2))
    file = first_video(write_dataset(tmp_path, "v2.1", encoding))
    large = write_video(tmp_path / "large.mp4", range(12), encoding, zoom=2)
    small = write_video(tmp_path / "small.mp4", range(12), encoding)
    with av.open(str(file), "w") as joined:
        for k, part in enumerate([small, large] if small_frames else [large]):
            with av.open(str(part)) as source:
                if not k:
                    stream = joined.add_stream_from_template(source.streams[0], opaque=True)
                for packet in (packet for packet in source.demux() if packet.size):
                    shift = round(k / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    joined.mux(packet)
    frames = []
    with pytest.raises(VideoError, match="128 x 128"):
        frames.extend(episodes_of(tmp_path)[0].footage[0].read(np.arange(ROWS)))
    assert small_frames - 3 <= len(frames) <= small_frames
    assert all(number_in(image) == number for number, image in frames)


@pytest.mark.parametrize("above", ["", "annotation"])
def test_droids_frame_k_is_the_files_kth(tmp_path, above):
    angles = np.outer(np.linspace(0, 0.1, 30), np.ones(7)) + np.array([0, 0, 0, -2, 0, 2, 0])
    keys = "observation.state.joint_position", "action.joint_position"
    (split := tmp_path / above / "train").mkdir(parents=True)
    (split / "7.json").write_text(json.dumps(dict.fromkeys(keys, angles.tolist())))
    assert not truetwin.read_logs(split).episodes[0].footage
    for k in range(3):
        write_video(tmp_path / f"videos/train/7/{k}.mp4", range(50 * k, 50 * k + 10), fps=7)
    footage = pickle.loads(pickle.dumps(truetwin.read_logs(split).episodes[0])).footage
    assert [own.camera for own in footage] == ["exterior_1", "exterior_2", "wrist"]
    for k, own in enumerate(footage):
        assert own.rows_a_frame == 3
        assert [number_in(image) for _, image in own.read([2, 9, 10])] == [50 * k + 2, 50 * k + 9]


@pytest.mark.parametrize(
    ("name", "cameras", "video"),
    [
        ("so101_filmed", ["front", "wrist"], "so101_filmed/videos/*/*.wrist/episode_000002.mp4"),
        (
            "droid_lab",
            ["exterior_1", "exterior_2", "wrist"],
            "droid_lab/videos/*/*.wrist/episode_000002.mp4",
        ),
        ("droid/train", ["exterior_1", "exterior_2", "wrist"], "droid/videos/train/2/2.mp4"),
    ],
)
def test_real_footage_equals_a_plain_decoding(shared, name, cameras, video):
    episodes = open_logs(shared / "data" / name).recording.episodes
    for episode in episodes:
        assert [own.camera for own in episode.footage] == cameras
        for own in episode.footage:
            last = episode.frame_numbers[-1] // own.rows_a_frame
            assert [number for number, _ in own.read(np.array([0, last]))] == [0, last]
    with av.open(str(next((shared / "data").glob(video)))) as container:
        frames = enumerate(container.decode(video=0))
        plain = {k: frame.to_ndarray(format="rgb24") for k, frame in frames if k % 13 == 5}
    found = dict(episodes[2].footage[-1].read(np.array(list(plain))))
    assert episodes[2].number == 2
    np.testing.assert_equal(found, plain)


@pytest.mark.parametrize("name", ["so101_sandrini", "koch"])
def test_a_real_dataset_without_its_videos_says_so(shared, name):
    footage = truetwin.read_logs(shared / "data" / name).episodes[0].footage
    with pytest.raises(VideoError, match=r"\.mp4 is missing"):
        next(footage[0].read(np.arange(3)))
