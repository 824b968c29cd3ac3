"""What truetwin can write in each frame of a LeRobot dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.layout import (
    BOOKKEEPING,
    INFO,
    FeatureEntry,
    Info,
    read_complete_info,
)
from truetwin.logs.formats.lerobot.meta import column_names

ACTION = "action"
IMAGES = "observation.images."  # before a camera's name
STATE = "observation.state"
ENVIRONMENT = "observation.environment_state"

CODECS = ("av1", "h264", "hevc", "mpeg4")
_CODEC_ALIASES = {"libsvtav1": "av1", "avc1": "h264", "libx264": "h264", "mp4v": "mpeg4"}
_DTYPES = ("float32", "float64", "int32", "int64", "bool")
_MAX_WIDTH = 100_000  # of a copied vector, since each of its values gets a name
_MIN_PIXELS = 16  # a side: one block of the encoders
_MAX_PIXELS = 8192  # a side: 8K video
_MAX_TEXT = 10_000  # characters of a task's text, which each of its episodes repeats

Entry = Mapping[str, Any]
"""One feature as `info.json` describes it."""


class SchemaError(DatasetError, ValueError):
    """Features that LeRobot's format cannot hold, or frames that do not match their features."""


@dataclass(frozen=True)
class Feature:
    """A vector a frame."""

    names: tuple[str, ...]
    dtype: str = "float32"
    copied: Entry | None = field(default=None, repr=False)
    """Another dataset's entry, kept to the letter: LeRobot merges only equal entries."""

    def entry(self) -> Entry:
        """Describe the feature for `info.json`."""
        entry = FeatureEntry(dtype=self.dtype, shape=[len(self.names)], names=list(self.names))
        return self.copied or entry.document()


@dataclass(frozen=True)
class CameraFeature:
    """A colour image a frame, stored as video. The defaults are LeRobot's."""

    height: int
    width: int
    codec: str = "av1"
    pixel_format: str = "yuv420p"
    copied: Entry | None = field(default=None, repr=False)

    def entry(self, fps: int) -> Entry:
        """Describe the feature for `info.json`."""
        entry = FeatureEntry(
            dtype="video",
            shape=[self.height, self.width, 3],
            names=["height", "width", "channels"],
            info={
                "video.height": self.height,
                "video.width": self.width,
                "video.codec": self.codec,
                "video.pix_fmt": self.pixel_format,
                "video.fps": fps,
                "video.channels": 3,
                "has_audio": False,
                "is_depth_map": False,
            },
        )
        return self.copied or entry.document()


@dataclass(frozen=True)
class Schema:
    """A dataset's rate, robot, task and features. One that cannot be written is refused."""

    fps: int
    robot_type: str | None
    task: str
    vectors: Mapping[str, Feature]
    cameras: Mapping[str, CameraFeature] = field(default_factory=dict)
    bookkeeping: Mapping[str, Entry] = field(default_factory=dict, repr=False)
    """Another dataset's entries for the columns of `BOOKKEEPING`."""

    def __post_init__(self) -> None:
        if not 1 <= self.fps < 1e6 or self.fps % 1:
            raise SchemaError(f"fps must be a positive whole number, not {self.fps}.")
        object.__setattr__(self, "fps", int(self.fps))
        if not self.vectors:
            raise SchemaError("A dataset needs at least one feature that is a vector.")
        for key in (*self.vectors, *self.cameras):
            # A camera's key is also the name of a folder.
            unfit = not key.strip(".") or not key.isprintable() or "/" in key or "\\" in key
            if unfit or key in BOOKKEEPING or (key in self.vectors and key in self.cameras):
                raise SchemaError(f"LeRobot does not allow a feature called {key!r}.")
        for key, vector in self.vectors.items():
            _check_vector(key, vector)
        for key, camera in self.cameras.items():
            _check_camera(key, camera)

    def features(self) -> dict[str, Entry]:
        """Return `features` of `info.json`."""
        return {
            **{key: vector.entry() for key, vector in self.vectors.items()},
            **{key: camera.entry(self.fps) for key, camera in self.cameras.items()},
            **{
                key: self.bookkeeping.get(key)
                or FeatureEntry(dtype=dtype, shape=[1], names=None).document()
                for key, dtype in BOOKKEEPING.items()
            },
        }

    @classmethod
    def of_dataset(cls, folder: Path, task: str) -> "Schema":
        """Return exactly the features of a dataset, so that LeRobot can merge another with it.

        LeRobot merges v3.0 only, so those of v2.x are given as its converter leaves them.
        """
        file = Path(folder) / INFO
        info = read_complete_info(file)
        rate = {"fps": int(info.fps)} if info.is_v2 else {}
        vectors, cameras, bookkeeping = {}, {}, {}
        try:
            for key, copied in info.features.items():
                entry = info.feature(key)
                if key in BOOKKEEPING:
                    if entry.dtype != BOOKKEEPING[key]:
                        raise SchemaError(f"{key} is {entry.dtype}, not {BOOKKEEPING[key]}.")
                    bookkeeping[key] = copied | rate
                elif entry.dtype == "video":
                    cameras[key] = _camera(key, entry, copied)
                else:
                    vectors[key] = _vector(info, key, copied | rate)
            return cls(cast(int, info.fps), info.robot_type, task, vectors, cameras, bookkeeping)
        except SchemaError as error:
            raise DatasetError(
                f"The features of {file} cannot be copied: {error} Use a copy of the dataset"
                " without that feature, or do not match its features."
            ) from error


def check_text(text: object) -> None:
    """Refuse what cannot be stored as a task's text."""
    if not isinstance(text, str) or not text.strip() or len(text) > _MAX_TEXT:
        raise SchemaError(
            f"A task must be a text of 1 to {_MAX_TEXT:,} characters, not {text!r:.40}."
        )
    if text.encode(errors="replace").decode() != text:
        raise SchemaError(f"The task {text!r:.40} is not valid Unicode.")


def _vector(info: Info, key: str, copied: Entry) -> Feature:
    entry = info.feature(key)
    if entry.dtype == "image":
        raise SchemaError(f"{key} is stored as single images; truetwin writes cameras as video.")
    if entry.width is None or entry.width > _MAX_WIDTH:
        raise SchemaError(f"{key} has the shape {entry.shape}; truetwin writes vectors.")
    names, _ = column_names(info, key, entry.width)
    return Feature(names or tuple(map(str, range(entry.width))), str(entry.dtype), copied)


def _camera(key: str, entry: FeatureEntry, copied: Entry) -> CameraFeature:
    about, size = entry.video_info | entry.info, entry.image_size
    if size is None or about.get("is_depth_map") or about.get("video.is_depth_map"):
        raise SchemaError(f"{key} is not a colour video; truetwin writes no depth maps.")
    if about.get("has_audio"):
        raise SchemaError(f"{key} has sound, which truetwin does not write.")
    codec = str(about.get("video.codec", CameraFeature.codec))
    pixel_format = str(about.get("video.pix_fmt", CameraFeature.pixel_format))
    return CameraFeature(*size, _CODEC_ALIASES.get(codec, codec), pixel_format, copied)


def _check_vector(key: str, vector: Feature) -> None:
    # lerobot-replay keys each action by name, so a repeated name would lose a joint.
    if not vector.names or len(set(vector.names)) < len(vector.names):
        raise SchemaError(f"{key} needs distinct names, not {vector.names}.")
    if vector.dtype not in _DTYPES:
        raise SchemaError(f"{key} is {vector.dtype}; truetwin writes {', '.join(_DTYPES)}.")


def _check_camera(key: str, camera: CameraFeature) -> None:
    if camera.codec not in CODECS:
        raise SchemaError(f"{key} is {camera.codec} video; truetwin writes {', '.join(CODECS)}.")
    if camera.pixel_format != "yuv420p" and (camera.pixel_format, camera.codec) not in (
        ("yuv444p", "h264"),
        ("yuv444p", "hevc"),
    ):
        raise SchemaError(
            f"{key} has {camera.pixel_format} pixels; truetwin writes yuv420p, and yuv444p in h264"
            " and hevc."
        )
    if any(n % 2 or not _MIN_PIXELS <= n <= _MAX_PIXELS for n in (camera.height, camera.width)):
        raise SchemaError(
            f"{key} is {camera.width}x{camera.height} pixels; video needs even sizes from"
            f" {_MIN_PIXELS} to {_MAX_PIXELS}."
        )
