"""MP4 video as LeRobot reads it: a constant rate from time 0, and one frame a row."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.errors import DatasetError, first_line
from truetwin.logs.formats.lerobot.schema import CameraFeature
from truetwin.logs.formats.lerobot.stats import Statistics, image_statistics

# One thread, so that the bytes repeat. LeRobot's merge joins videos under the first one's header,
# so h264 and hevc repeat theirs in the stream. Its own hevc does not, and so needs ours to be the
# same: the settings there must stay its defaults.
_ENCODERS = {
    "av1": ("libsvtav1", {"crf": "30", "preset": "12", "svtav1-params": "lp=1"}),
    # Unless it is told to be independent of the CPU, x264's bytes vary with stale memory.
    "h264": (
        "libx264",
        {"crf": "23", "preset": "veryfast", "x264-params": "repeat-headers=1:cpu-independent=1"},
    ),
    "hevc": (
        "libx265",
        {"crf": "30", "x265-params": "pools=1:frame-threads=1:repeat-headers=1:log-level=none"},
    ),
    "mpeg4": ("mpeg4", {"qmin": "3", "qmax": "3"}),
}
# Training reads frames at random, so every other one is a key frame.
_EVERY_ENCODER = {"g": "2", "threads": "1"}
# LeRobot's encoders stamp a frame for decoding this many frames before it is shown. Its merge
# fails on the seam between two videos that differ in this, so ours are stamped the same.
_DECODING_LEAD = {"h264": 1, "hevc": 2}
_MP4 = {"fflags": "+bitexact"}
_SAMPLED_PIXELS = 100  # a side, for the statistics


@dataclass(frozen=True)
class Video:
    """One camera's view of one episode."""

    data: bytes = field(repr=False)  # an MP4 file
    statistics: Statistics


@dataclass(frozen=True)
class VideoStream:
    """What an MP4 file holds."""

    height: int
    width: int
    codec: str
    frames: int
    fps: float


def encode_video(images: Iterable[NDArray[np.uint8]], camera: CameraFeature, fps: int) -> Video:
    """Encode RGB images of (height, width, 3) as they come. The same images give the same bytes."""
    import av

    encoder, options = _ENCODERS[camera.codec]
    if encoder not in av.codecs_available:
        raise DatasetError(f"This build of av has no {encoder}. Install the one from PyPI.")
    os.environ.setdefault("SVT_LOG", "1")  # Errors only, or it prints a page for every video.
    stride = max(1, max(camera.height, camera.width) // _SAMPLED_PIXELS)
    histogram, frames, buffer = np.zeros((3, 256), np.int64), 0, io.BytesIO()
    with av.open(buffer, "w", format="mp4", options=_MP4) as container:
        stream: Any = container.add_stream(encoder, fps, options=options | _EVERY_ENCODER)
        coder = stream.codec_context
        coder.height, coder.width = camera.height, camera.width
        coder.pix_fmt = camera.pixel_format
        try:
            for image in images:
                _check_image(image, camera)
                if not frames:
                    _open_encoder(coder, camera, fps)
                for channel in range(3):
                    sample = image[::stride, ::stride, channel].ravel()
                    histogram[channel] += np.bincount(sample, minlength=256)
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
                frame.pts, frames = frames, frames + 1
                container.mux(stream.encode(frame))
        finally:  # Also when interrupted, or the encoder complains on stderr.
            if frames:
                container.mux(stream.encode())
    if not frames:
        raise DatasetError("A video needs at least one image.")
    return Video(buffer.getvalue(), image_statistics(histogram, frames))


def _open_encoder(coder: Any, camera: CameraFeature, fps: int) -> None:
    import av

    try:
        with _keeping_priority():
            coder.open()
    except av.FFmpegError as error:
        raise DatasetError(
            f"The {camera.codec} encoder refuses {camera.width}x{camera.height} at {fps} fps."
        ) from error


@contextmanager
def _keeping_priority() -> Iterator[None]:
    """Run as root on Linux, SVT-AV1 makes its caller real-time for good, which starves the rest."""
    if sys.platform != "linux":
        yield
        return
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, priority)


def join_videos(parts: Iterable[Path | bytes], fps: int, path: Path) -> None:
    """Write videos from `encode_video`, or from here, back to back without encoding them again.

    The result is the same however the parts were joined before.
    """
    import av

    options = _MP4 | {"movflags": "faststart"}
    with av.open(os.fspath(path.absolute()), "w", format="mp4", options=options) as container:
        joined, frame, tick = None, 0, Fraction(1, fps)
        for part in parts:
            with _opened(part) as stream:
                if joined is None:
                    joined = container.add_stream_from_template(stream, opaque=True)
                    joined.codec_context.bit_rate = 0  # or the header has the first part's
                start, lead = frame, _DECODING_LEAD.get(_codec(stream), 0)
                for packet in _packets(stream):
                    shown = start + round(packet.pts * packet.time_base * fps)
                    packet.stream, packet.time_base = joined, tick
                    packet.pts, packet.dts, packet.duration = shown, frame - lead, 1
                    container.mux(packet)
                    frame += 1


def read_stream(source: Path | bytes) -> VideoStream:
    """Describe a video, without decoding it."""
    with _opened(source) as stream:
        # Counted, because the header of a file that was cut short still gives the full number.
        frames = sum(not packet.is_corrupt for packet in _packets(stream))
        fps, coder = float(stream.average_rate or 0), stream.codec_context
        return VideoStream(coder.height, coder.width, _codec(stream), frames, fps)


def read_packets(source: Path | bytes) -> Iterator[bytes]:
    """Yield each frame as it is encoded. Joining videos does not change these."""
    with _opened(source) as stream:
        yield from map(bytes, _packets(stream))


def _codec(stream: Any) -> str:
    return str(stream.codec_context.codec.canonical_name)


def _packets(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Any]:
    import av

    name = source if isinstance(source, Path) else "The video"
    # The format is fixed, so that a file cannot pass itself off as a playlist of others.
    file = os.fspath(source.absolute()) if isinstance(source, Path) else io.BytesIO(source)
    try:
        with av.open(file, format="mp4") as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise DatasetError(f"{name} holds no video.")
            yield container.streams.video[0]
    except (av.FFmpegError, UnicodeError) as error:
        if isinstance(error, OSError):  # such as a full disk, while joining
            raise
        raise DatasetError(f"{name} is damaged or cut short: {first_line(error)}") from error


def _check_image(image: NDArray[np.uint8], camera: CameraFeature) -> None:
    if image.dtype != np.uint8 or image.shape != (camera.height, camera.width, 3):
        raise DatasetError(
            f"An image is {image.dtype} {image.shape}, but its camera takes uint8"
            f" {(camera.height, camera.width, 3)}."
        )
