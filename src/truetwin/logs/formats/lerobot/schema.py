"""What a LeRobot dataset holds in each frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.meta import Meta

INFO = "meta/info.json"
MAX_META_BYTES = 16 * storage.MIB
VERSIONS = ("v2.0", "v2.1", "v3.0")

ACTION, STATE, ENVIRONMENT = "action", "observation.state", "observation.environment_state"

BOOKKEEPING = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
"""The columns that every dataset has, and their types."""

CODECS = ("av1", "h264", "hevc", "mpeg4")
_CODEC_ALIASES = {"libsvtav1": "av1", "avc1": "h264", "libx264": "h264", "mp4v": "mpeg4"}
_DTYPES = ("float32", "float64", "int32", "int64", "bool")
_MAX_WIDTH = 100_000
_MIN_PIXELS, _MAX_PIXELS = 16, 8192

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
        own = {"dtype": self.dtype, "shape": [len(self.names)], "names": list(self.names)}
        return self.copied or own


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
        return self.copied or {
            "dtype": "video",
            "shape": [self.height, self.width, 3],
            "names": ["height", "width", "channels"],
            "info": {
                "video.height": self.height,
                "video.width": self.width,
                "video.codec": self.codec,
                "video.pix_fmt": self.pixel_format,
                "video.fps": fps,
                "video.channels": 3,
                "has_audio": False,
                "is_depth_map": False,
            },
        }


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
                key: self.bookkeeping.get(key, {"dtype": dtype, "shape": [1], "names": None})
                for key, dtype in BOOKKEEPING.items()
            },
        }

    @classmethod
    def of_dataset(cls, folder: Path, task: str) -> "Schema":
        """Return exactly the features of a dataset, so that LeRobot can merge another with it.

        LeRobot merges v3.0 only, so those of v2.x are given as its converter leaves them.
        """
        file = Path(folder) / INFO
        info = read_info(file)
        entries = dict(info["features"])
        if info["codebase_version"] != "v3.0":
            rate = {"fps": int(info["fps"])}
            entries = {k: e if e["dtype"] == "video" else e | rate for k, e in entries.items()}
        bookkeeping = {key: entries.pop(key) for key in BOOKKEEPING if key in entries}
        try:
            for key, entry in bookkeeping.items():
                if entry["dtype"] != BOOKKEEPING[key]:
                    raise SchemaError(f"{key} is {entry['dtype']}, not {BOOKKEEPING[key]}.")
            cameras = {k: _camera(k, e) for k, e in entries.items() if e["dtype"] == "video"}
            vectors = {k: _vector(k, e) for k, e in entries.items() if k not in cameras}
            return cls(info["fps"], info.get("robot_type"), task, vectors, cameras, bookkeeping)
        except SchemaError as error:
            raise DatasetError(
                f"The features of {file} cannot be copied: {error} Use a copy of the dataset"
                " without that feature, or do not match its features."
            ) from error


def read_info(file: Path) -> dict[str, Any]:
    """Read `info.json`, with a known version, a rate, and a type and shape for every feature."""
    info = storage.read_json(file, MAX_META_BYTES, DatasetError)
    if not isinstance(info, dict) or not isinstance(info.get("features"), dict):
        raise DatasetError(f'{file} is damaged: it has no "features".')
    if info.get("codebase_version") not in VERSIONS:
        version, known = Meta(info).version, ", ".join(VERSIONS)
        raise DatasetError(f"{file} gives the version {version!r}; truetwin knows {known}.")
    if Meta(info).fps is None:
        raise DatasetError(f'{file} is damaged: "fps" is not a positive number.')
    for key, entry in info["features"].items():
        shape = entry.get("shape") if isinstance(entry, dict) else None
        sized = isinstance(shape, list) and all(isinstance(n, int) and n > 0 for n in shape)
        if not sized or not isinstance(entry.get("dtype"), str):
            raise DatasetError(f"{file} is damaged: {key!r} lacks a dtype or a shape of integers.")
    return info


def image_size(entry: Entry) -> tuple[int, int] | None:
    """Return the height and width of a colour image, whichever end its channels are at."""
    match entry["shape"]:
        case [height, width, 3] | [3, height, width]:
            return height, width
    return None


def _vector(key: str, entry: Entry) -> Feature:
    if entry["dtype"] == "image":
        raise SchemaError(f"{key} is stored as single images; truetwin writes cameras as video.")
    if len(entry["shape"]) != 1 or (width := entry["shape"][0]) > _MAX_WIDTH:
        raise SchemaError(f"{key} has the shape {entry['shape']}; truetwin writes vectors.")
    names, _ = Meta({"features": {key: entry}}).names(key, width)
    return Feature(names or tuple(map(str, range(width))), entry["dtype"], entry)


def _camera(key: str, entry: Entry) -> CameraFeature:
    parts = [part for name in ("video_info", "info") if isinstance(part := entry.get(name), dict)]
    about = {name: value for part in parts for name, value in part.items()}
    size = image_size(entry)
    if size is None or about.get("is_depth_map") or about.get("video.is_depth_map"):
        raise SchemaError(f"{key} is not a colour video; truetwin writes no depth maps.")
    if about.get("has_audio"):
        raise SchemaError(f"{key} has sound, which truetwin does not write.")
    codec = str(about.get("video.codec", CameraFeature.codec))
    pixel_format = str(about.get("video.pix_fmt", CameraFeature.pixel_format))
    return CameraFeature(*size, _CODEC_ALIASES.get(codec, codec), pixel_format, entry)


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
