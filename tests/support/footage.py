"""Small datasets whose frames show their own number, counted through all episodes."""

import json
import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from truetwin.logs.formats.lerobot.video import _keeping_priority

KEY, FPS, ROWS, EPISODES = "observation.images.front", 30, 40, 3
NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
X265 = "log-level=none:pools=1:frame-threads=1:scenecut=0:b-adapt=0:repeat-headers=1"
ENCODINGS = {
    "av1": ("libsvtav1", {"g": "2", "preset": "12", "svtav1-params": "lp=1"}),
    "av1, long groups": ("libsvtav1", {"g": "32", "preset": "12", "svtav1-params": "lp=1"}),
    "h264": ("libx264", {"g": "2", "x264-params": "repeat-headers=1"}),
    "h264, B-frames": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}),
    "h264, open groups": (
        "libx264",
        {"x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0:open-gop=1"},
    ),
    "hevc": ("libx265", {"g": "2", "x265-params": X265}),
    "hevc, open groups": ("libx265", {"g": "12", "x265-params": f"{X265}:bframes=4"}),
}


def picture(number):
    """Eight stripes give the number in binary, above a red band."""
    image = np.zeros((64, 128, 3), np.uint8)
    image[:48] = np.repeat(number >> np.arange(8) & 1, 16)[:, None] * 255
    image[48:, :, 0] = 255
    return image


def number_in(image):
    assert (image.shape, image.dtype) == ((64, 128, 3), np.uint8)
    assert image[56, 64, 0] > 200 > 50 > image[56, 64, 2]
    return int((image[24, 8::16, 1] > 128) @ (1 << np.arange(8)))


def image_bytes(number, suffix=".png"):
    return cv2.imencode(suffix, picture(number)[..., ::-1])[1].tobytes()


def write_video(
    file, numbers, encoding="h264, B-frames", ticks=None, fps=FPS, flags="faststart", zoom=1
):
    os.environ.setdefault("SVT_LOG", "1")
    file.parent.mkdir(parents=True, exist_ok=True)
    encoder, options = ENCODINGS[encoding]
    with av.open(str(file), "w", options={"movflags": flags}) as container, _keeping_priority():
        stream = container.add_stream(encoder, fps, options=options | {"threads": "1"})
        stream.height, stream.width, stream.pix_fmt = 64 * zoom, 128 * zoom, "yuv420p"
        for number, tick in zip(numbers, ticks or range(len(numbers)), strict=True):
            frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def write_table(file, columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file, row_group_size=25)


def write_dataset(root, version, encoding="h264, B-frames", first_tick=0, cell=None, edit=None):
    """`cell` gives each row's image, in place of video. `edit` changes the rows before writing."""
    count = ROWS * EPISODES
    episode, frame = np.divmod(np.arange(count), ROWS)
    action = 0.4 * np.sin(np.outer(np.arange(count) / FPS, np.arange(1, 7)))
    columns = {"observation.state": (0.9 * action).tolist(), "action": action.tolist()}
    columns |= {"timestamp": frame / FPS, "episode_index": episode}
    if cell:
        columns[KEY] = [cell(number) for number in range(count)]
    if edit:
        edit(columns)
    if version == "v3.0":
        write_table(root / "data/chunk-000/file-000.parquet", columns)
        starts = np.arange(EPISODES) * ROWS / FPS
        listed = {"chunk_index": [0] * EPISODES, "file_index": [0] * EPISODES}
        listed |= {"from_timestamp": starts, "to_timestamp": starts + ROWS / FPS}
        listed = {f"videos/{KEY}/{name}": values for name, values in listed.items()}
        listed["episode_index"] = np.arange(EPISODES)
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", listed)
        videos = {V3_VIDEO.format(video_key=KEY, chunk_index=0, file_index=0): range(count)}
    else:
        videos = {}
        for k in range(EPISODES):
            rows = {name: values[k * ROWS : (k + 1) * ROWS] for name, values in columns.items()}
            write_table(root / f"data/chunk-000/episode_{k:06}.parquet", rows)
            name = V2_VIDEO.format(video_key=KEY, episode_chunk=0, episode_index=k)
            videos[name] = range(k * ROWS, (k + 1) * ROWS)
    for name, numbers in () if cell else videos.items():
        write_video(root / name, numbers, encoding, range(first_tick, first_tick + len(numbers)))

    joints = {"dtype": "float32", "shape": [6], "names": NAMES}
    camera = {"dtype": "image" if cell else "video", "shape": [64, 128, 3]}
    info = {
        "codebase_version": version,
        "fps": FPS,
        "chunks_size": 1000,
        "video_path": V3_VIDEO if version == "v3.0" else V2_VIDEO,
        "features": {"observation.state": joints, "action": joints, KEY: camera},
    }
    (root / "meta").mkdir(exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root
