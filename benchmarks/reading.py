"""Time `read_logs` on a million LeRobot frames, beside pyarrow reading just the needed columns."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import truetwin

BAR = 3.0
FPS = 30
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RANGES = np.array([2688, 2345, 2200, 2234, 4095, 1452])
LEADER_RANGES = np.array([2611, 2370, 2190, 2301, 4095, 1260])
NEEDED = ["observation.state", "action", "timestamp", "episode_index"]
CAMERAS = ("observation.images.front", "observation.images.wrist")
IMAGE_BYTES = 200  # Neither reader touches the images, so small ones only spare the disk.
FRAMES_A_FILE = 180_000
LAYOUTS = {  # frames in an episode, and in a row group
    "a row group an episode": (900, 900),
    "short episodes": (300, 300),
    "large row groups": (900, FRAMES_A_FILE),
    "short episodes, large row groups": (300, FRAMES_A_FILE),
}


def positions(time_s: np.ndarray, ranges: np.ndarray) -> pa.Array:
    """Return a motion in whole ticks, as -100..100 and a gripper's percent."""
    share = 0.5 + 0.4 * np.sin(time_s[:, None] * np.linspace(0.5, 1.3, 6) + np.arange(6))
    values = np.round(share * ranges) / ranges * ([200] * 5 + [100]) - ([100] * 5 + [0])
    return pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), 6)


def images(count: int, rng: np.random.Generator) -> pa.Array:
    """Return a camera's column, of bytes that compress no better than a JPEG."""
    data = pa.py_buffer(rng.bytes(count * IMAGE_BYTES))
    content = pa.Array.from_buffers(pa.binary(IMAGE_BYTES), count, [None, data]).cast(pa.binary())
    return pa.StructArray.from_arrays([content, pa.nulls(count, pa.string())], ["bytes", "path"])


def write_dataset(folder: Path, frames: int, episode_frames: int, group_frames: int) -> None:
    """Write a LeRobot v3.0 dataset with its cameras embedded."""
    rng = np.random.default_rng(0)
    (folder / "data/chunk-000").mkdir(parents=True)
    for number, first in enumerate(range(0, frames, FRAMES_A_FILE)):
        index = np.arange(first, min(first + FRAMES_A_FILE, frames))
        episode, frame = np.divmod(index, episode_frames)
        columns = {
            "action": positions(index / FPS, LEADER_RANGES),
            "observation.state": positions(index / FPS - 0.12, RANGES),
            **{camera: images(len(index), rng) for camera in CAMERAS},
            "timestamp": (frame / FPS).astype(np.float32),
            "frame_index": frame,
            "episode_index": episode,
            "index": index,
            "task_index": np.zeros_like(index),
        }
        file = folder / f"data/chunk-000/file-{number:03d}.parquet"
        pq.write_table(pa.table(columns), file, row_group_size=group_frames)
    vector = {"dtype": "float32", "shape": [6], "names": [f"{joint}.pos" for joint in JOINTS]}
    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "total_frames": frames,
        "features": {"action": vector, "observation.state": vector},
    }
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text(json.dumps(info))


def read_with_pyarrow(folder: Path) -> list[pa.Table]:
    """Read the needed columns of each file, and nothing more."""
    return [pq.ParquetFile(file).read(NEEDED) for file in sorted(folder.glob("data/*/*.parquet"))]


def measure(folder: Path, repeats: int) -> list[float]:
    """Return the median seconds of pyarrow, `read_logs` and `inspect`, taking turns."""
    readers: list[Callable[[Path], object]]
    readers = [read_with_pyarrow, truetwin.read_logs, truetwin.inspect]
    seconds: list[list[float]] = [[] for _ in readers]
    for _ in range(repeats):
        for reader, own in zip(readers, seconds, strict=True):
            start = time.perf_counter()
            reader(folder)
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in seconds]


def main() -> None:
    """Print each layout's times and ratios, and exit 1 if `read_logs` misses the bar."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    print(f"{arguments.frames:,} frames; the bar for read_logs is {BAR:g} x pyarrow")
    print(f"{'layout':<34}{'pyarrow':>9}{'read_logs':>18}{'inspect':>18}")
    ratios = []
    for name, layout in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_dataset(folder, arguments.frames, *layout)
            # This also warms the imports and the file cache.
            channels = truetwin.read_logs(folder).channels
            if [channel.range_ticks for channel in channels] != RANGES.tolist():
                raise SystemExit(f"The dataset was misread: {channels}")
            base, *ours = measure(folder, arguments.repeats)
        print(f"{name:<34}{base:7.3f} s" + "".join(f"{s:9.3f} s{s / base:5.1f} x" for s in ours))
        ratios.append(ours[0] / base)
    if max(ratios) > BAR:
        raise SystemExit(f"read_logs misses the bar: {max(ratios):.1f} x")


if __name__ == "__main__":
    main()
