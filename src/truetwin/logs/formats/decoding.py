"""Chosen frames of an MP4 video, and single images, as RGB. PyAV is imported only to decode."""

import bisect
import contextlib
import math
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

from truetwin.core.arrays import Ints, Pixels
from truetwin.errors import VideoError
from truetwin.logs.footage import DatasetFiles, Frames, cause_of

MAX_SIDE_PX = 8192
"""A frame may have the area of a square this wide: twice an 8K frame's, and 200 MB as RGB."""

# FFmpeg then refuses a larger frame wherever it comes, and fails where it would hide damage.
_DECODER = {"max_pixels": str(MAX_SIDE_PX**2), "err_detect": "explode", "threads": "1"}
_CODECS = ("av1", "h264", "hevc", "mpeg4", "vp9", "mjpeg")  # what recorders put in an MP4 file
_MOST_REORDERED = 16  # frames between one's place in the file and its showing, by H.264's limit
_WORTH_A_SEEK = 3  # frames skipped; a seek costs about as much as decoding these
_MOST_PACKETS = 5_000_000  # listed for one episode: twelve hours at over 100 frames a second
_PNG_MARK = b"\x89PNG\r\n\x1a\n"  # how every PNG file begins
_JPEG_MARK = b"\xff\xd8\xff"  # and every JPEG file
_JPEG_SIZE_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # each "start of frame"


class RowStretch(NamedTuple):
    """An episode's part of a video. Frame k is shown `start_s` + k / `fps` after the first."""

    start_s: float
    frames: int
    fps: float
    is_whole_file: bool = False


@dataclass
class _Index:
    """Where frames lie, in the ticks of their stream. Listing them decodes nothing."""

    shown: list[int] = field(default_factory=list)  # each frame's time, in order
    keys: list[tuple[int, int]] = field(default_factory=list)  # times to show and decode key frames
    is_cut: bool = False  # the file lacks its end
    is_to_end: bool = True  # no frame follows those listed


def read_video(files: DatasetFiles, name: str, stretch: RowStretch | None, numbers: Ints) -> Frames:
    """Yield frames of a stretch. Without one, frame k is the file's k-th, whatever its rate."""
    wanted = sorted({int(number) for number in numbers if number >= 0})
    wanted = [number for number in wanted if stretch is None or number < stretch.frames]
    if not wanted:
        return
    import av

    file, shown = files.file(name), files.shown(name)
    try:
        # The format is fixed, so that a file cannot pass itself off as a playlist of others.
        with av.open(
            os.fspath(file), format="mp4", options=_DECODER, metadata_errors="ignore"
        ) as container:
            stream = _video_stream(container, shown)
            index, times = _locate(stream, stretch, wanted, shown)
            found = {times[number]: number for number in wanted if number in times}
            to_rgb = _converter()
            for frame in _decoded(stream, index, list(found), shown):
                yield found[frame.pts], to_rgb(frame).to_ndarray()
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        raise VideoError(f"{shown} is damaged, cut short or not MP4: {cause_of(error)}.") from error
    # Frames are stored out of order, so a file's lost end may leave gaps among its last ones.
    last = max(times, default=-1)
    lacks_end = any(number not in times and number > last - _MOST_REORDERED for number in wanted)
    is_shared = stretch is not None and not stretch.is_whole_file
    if lacks_end and (index.is_cut or not times or (is_shared and index.is_to_end)):
        raise VideoError(f"{shown} is cut short: it ends before the episode does.")


def decode_image(data: bytes, shown: str) -> Pixels:
    """Decode a PNG or JPEG image, which messages call `shown`."""
    import av

    if not data.startswith((_PNG_MARK, _JPEG_MARK)):
        raise VideoError(f"{shown} is neither PNG nor JPEG.")
    is_png = data.startswith(_PNG_MARK)
    try:
        width, height = struct.unpack_from(">II", data, 16) if is_png else _jpeg_size(data)
        _check_size(width, height, shown)
        decoder: Any = av.CodecContext.create("png" if is_png else "mjpeg", "r")
        decoder.options = _DECODER | {"err_detect": "explode+crccheck"}
        frame, *_ = decoder.decode(av.Packet(data)) or decoder.decode(None)
        image: Pixels = _converter()(frame).to_ndarray()
    except (av.FFmpegError, struct.error, ValueError) as error:
        raise VideoError(f"{shown} is damaged or cut short.") from error
    return image


def _jpeg_size(data: bytes) -> tuple[int, int]:
    """Walk the segments to the one that gives the width and height."""
    place = 2
    while True:
        marker, length = struct.unpack_from(">xBH", data, place)
        if marker in _JPEG_SIZE_MARKERS:
            height, width = struct.unpack_from(">HH", data, place + 5)
            return width, height
        place += 1 if marker == 0xFF else 2 + length  # 0xFF may pad a marker.


def _check_size(width: int, height: int, shown: str) -> None:
    if width * height > MAX_SIDE_PX**2:
        raise VideoError(
            f"{shown} has {width} x {height} pixels a frame; the limit is the area of"
            f" {MAX_SIDE_PX} x {MAX_SIDE_PX}."
        )


def _video_stream(container: Any, shown: str) -> Any:
    if not container.streams.video:
        raise VideoError(f"{shown} holds no video.")
    stream = container.streams.video[0]
    decoder = stream.codec_context
    codec = decoder.codec.canonical_name if decoder else "an unknown codec"
    if codec not in _CODECS:
        raise VideoError(f"{shown} is in {codec}; convert it to AV1, H.264 or HEVC.")
    _check_size(decoder.width, decoder.height, shown)
    if not decoder.width * decoder.height:  # FFmpeg forgets a size that is over its limit.
        raise VideoError(f"{shown} is damaged, or has over {MAX_SIDE_PX} x {MAX_SIDE_PX} pixels.")
    decoder.options, decoder.thread_count = dict(_DECODER), 1
    if codec == "h264":  # It would fail on a seek into an open group. It marks damage instead.
        decoder.options = _DECODER | {"err_detect": "0"}
    return stream


def _locate(
    stream: Any, stretch: RowStretch | None, wanted: list[int], shown: str
) -> tuple[_Index, dict[int, int]]:
    """List the frames around those wanted, and return their times by their numbers."""
    if stretch is None:
        index = _listed(stream, math.inf, shown)
        return index, dict(enumerate(index.shown))
    period = 1 / (stretch.fps * float(stream.time_base))
    start = (stream.start_time or 0) + stretch.start_s / float(stream.time_base)
    if stretch.is_whole_file:
        index = _listed(stream, math.inf, shown)
        # Home-made recorders write a frame a row, at any stated rate. So time decides only where
        # the file lasts as long as the episode with another count, as when frames were dropped.
        last = (max(index.shown, default=start) - start) / period
        if len(index.shown) == stretch.frames or not -1.5 < last - stretch.frames < 0:
            return index, dict(enumerate(index.shown))
    else:
        stream.container.seek(int(start + (wanted[0] - _MOST_REORDERED) * period), stream=stream)
        index = _listed(stream, start + (wanted[-1] + 1) * period, shown, is_from_start=False)
    places = {time: (time - start) / period for time in index.shown}
    nearest_last = sorted(places, key=lambda time: -abs(math.remainder(places[time], 1)))
    return index, {round(places[time]): time for time in nearest_last}


def _listed(stream: Any, until: float, shown: str, is_from_start: bool = True) -> _Index:
    """List the frames from where the file stands, at least all that are shown before `until`."""
    index, count, latest, is_trimmed = _Index(), 0, -math.inf, False
    for packet in stream.container.demux(stream):
        if not packet.size or packet.pts is None or packet.dts is None:
            continue
        if packet.is_corrupt:
            index.is_cut = True
            break
        if packet.dts > until:
            index.is_to_end = False
            break
        if (count := count + 1) > _MOST_PACKETS:
            raise VideoError(f"{shown} has over {_MOST_PACKETS:,} frames in one episode.")
        latest = packet.dts
        if packet.is_keyframe:
            index.keys.append((packet.pts, packet.dts))
        if packet.is_discard:  # An edit list hides it, and the header still counts it.
            is_trimmed = True
        else:
            index.shown.append(packet.pts)
    index.is_cut |= is_from_start and not is_trimmed and count < stream.frames
    # Frames that are lost may belong before the last ones that are not, and would renumber them.
    index.shown = sorted(time for time in index.shown if not index.is_cut or time <= latest)
    index.keys.sort()
    return index


def _decoded(stream: Any, index: _Index, times: list[int], shown: str) -> Iterator[Any]:
    """Yield the frames at increasing times, and seek wherever that saves decoding."""
    import av

    damaged = f"{shown} is damaged, or grows past {MAX_SIDE_PX} x {MAX_SIDE_PX} pixels,"
    frames: Iterator[Any] | None = None
    done = 0  # how many of the listed frames lie behind the decoder
    for time in times:
        at = f"at {float((time - (stream.start_time or 0)) * stream.time_base):.2f} s"
        if not (before := bisect.bisect_right(index.keys, time, key=lambda key: key[0])):
            raise VideoError(f"{shown} is damaged {at}: no key frame comes before.")
        key_time, key_decoded = index.keys[before - 1]
        if frames is None or bisect.bisect_left(index.shown, key_time) - done > _WORTH_A_SEEK:
            frames = _from_key(stream, key_decoded)
        try:
            # A damaged frame spoils those after it, up to the next key frame.
            group = (own for own in frames if own.pts is not None and own.pts >= key_time)
            frame = next((own for own in group if own.pts >= time or own.is_corrupt), None)
        except av.FFmpegError as error:
            raise VideoError(f"{damaged} {at}.") from error
        if frame is None or frame.pts != time or frame.is_corrupt:
            raise VideoError(f"{damaged} {at}.")
        done = bisect.bisect_right(index.shown, time)
        yield frame


def _from_key(stream: Any, decoded_at: int) -> Iterator[Any]:
    """Decode from a key frame on. A seek may land before it, where nothing needs decoding."""
    stream.container.seek(decoded_at, stream=stream)
    for packet in stream.container.demux(stream):
        if packet.is_corrupt:  # The file ends within it.
            yield from stream.codec_context.decode(None)
            return
        if packet.dts is None or packet.dts >= decoded_at:
            yield from packet.decode()


def _converter() -> Callable[[Any], Any]:
    """Return a conversion to RGB that keeps its tables from one frame to the next."""
    from av.video.reformatter import VideoReformatter

    return partial(VideoReformatter().reformat, format="rgb24", **_one_thread())


@cache
def _one_thread() -> dict[str, Any]:
    """Newer PyAV converts on every core unless told not to, and older PyAV cannot be told."""
    import av

    setting: dict[str, Any] = {"threads": 1}
    with contextlib.suppress(TypeError):
        av.VideoFrame(2, 2, "rgb24").reformat(**setting)
        return setting
    return {}
