"""LeRobot's format, v2.0 to v3.0: its files, `info.json`, and the rows that list its episodes.

The reader, the checker and the writer all go by this one description.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import PydanticUseDefault

from truetwin.core import storage
from truetwin.errors import DatasetError, TruetwinError

VERSIONS = ("v2.0", "v2.1", "v3.0")

INFO = "meta/info.json"
STATS = "meta/stats.json"
TASKS = "meta/tasks.parquet"
EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
# Where truetwin puts frames and videos. Any dataset's own templates are in its `Info`.
DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
V2_TASKS = "meta/tasks.jsonl"
V2_EPISODES = "meta/episodes.jsonl"
V2_EPISODE_STATS = "meta/episodes_stats.jsonl"  # since v2.1

BOOKKEEPING = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}
"""The columns that every dataset has, and their types."""

FILES_PER_CHUNK = 1000  # LeRobot's default
MAX_META_BYTES = 16 * storage.MIB  # A real JSON file of `meta/` has a few kB.

# Plain fields only, so that filling one in cannot take much memory.
_TEMPLATE = re.compile(r"(?:[^{}]|\{[a-z_]+(?::0\dd)?\}){1,300}")


class FileIndex(BaseModel):
    """Which file of a v3.0 series, such as the data files or one camera's videos."""

    chunk_index: int
    file_index: int

    @classmethod
    def numbered(cls, number: int, **fields: float) -> Self:
        """Return the index of the file with this running number."""
        chunk, file = divmod(number, FILES_PER_CHUNK)
        return cls(chunk_index=chunk, file_index=file, **fields)

    @classmethod
    def from_columns(cls, row: Mapping[str, Any], prefix: str) -> Self:
        """Undo `columns`."""
        return cls(**{name: row[f"{prefix}/{name}"] for name in cls.model_fields})

    def columns(self, prefix: str) -> dict[str, Any]:
        """Return its part of a row of `meta/episodes`."""
        return {f"{prefix}/{name}": value for name, value in self}

    def path(self, template: str, camera: str = "") -> str:
        """Fill in one of truetwin's templates."""
        return template.format(video_key=camera, **dict(self))


class VideoIndex(FileIndex):
    """Which of a camera's videos holds an episode, and from when to when."""

    from_timestamp: float
    to_timestamp: float


class EpisodeRow(BaseModel):
    """An episode as `meta/` lists it. v2.x has a file for each, so it gives only the first two."""

    episode_index: int
    length: int = Field(strict=True, ge=1)
    dataset_from_index: int | None = None
    dataset_to_index: int | None = None
    data: FileIndex | None = None
    videos: dict[str, VideoIndex] = {}

    @classmethod
    def needed(cls, columns: Iterable[str]) -> list[str]:
        """Choose what `from_columns` reads, from a table that is mostly statistics."""
        fields = cls.model_fields | VideoIndex.model_fields
        return [name for name in columns if name.rpartition("/")[2] in fields]

    @classmethod
    def from_columns(cls, row: Mapping[str, Any], cameras: Iterable[str]) -> Self:
        """Read a row of v3.0. A `KeyError` names a missing column."""
        return cls(
            episode_index=row["episode_index"],
            length=row["length"],
            dataset_from_index=row["dataset_from_index"],
            dataset_to_index=row["dataset_to_index"],
            data=FileIndex.from_columns(row, "data"),
            videos={key: VideoIndex.from_columns(row, f"videos/{key}") for key in cameras},
        )

    def columns(
        self, task: str, statistics: Mapping[str, Mapping[str, Any]], listed_in: FileIndex
    ) -> dict[str, Any]:
        """Return the whole row of v3.0."""
        assert self.data is not None
        row = {
            "episode_index": self.episode_index,
            "tasks": [task],
            "length": self.length,
            **self.data.columns("data"),
            "dataset_from_index": self.dataset_from_index,
            "dataset_to_index": self.dataset_to_index,
        }
        for key, figures in statistics.items():
            row |= {f"stats/{key}/{name}": values for name, values in figures.items()}
        row |= listed_in.columns("meta/episodes")
        for key, video in self.videos.items():
            row |= video.columns(f"videos/{key}")
        return row


class VideoSpan(NamedTuple):
    """An episode's stretch of a video. Its frame k is shown at `start_s` + k / fps."""

    file: str  # from the dataset's folder
    start_s: float
    stop_s: float


class _Lenient(BaseModel):
    """Many datasets come from home-made recorders, so a value that is wrong counts as absent."""

    model_config = ConfigDict(frozen=True, strict=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _or_default(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise PydanticUseDefault from None


def _flat_names(names: Any) -> Any:
    """Accept {"motors": [...]} and [[...]], as v2.x has them."""
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        names = names[0]
    return list(map(str, names)) if isinstance(names, list) else None


class FeatureEntry(_Lenient):
    """One entry of `features`."""

    dtype: str | None = None
    shape: list[Annotated[int, Field(gt=0)]] | None = None
    names: Annotated[list[str] | None, BeforeValidator(_flat_names)] = None
    units: list[Any] | None = None  # one a name; truetwin's addition, which LeRobot ignores
    info: dict[str, Any] = {}  # of a video: its codec, pixel format and so on
    video_info: dict[str, Any] = {}  # the same, in early datasets

    @property
    def width(self) -> int | None:
        """The number of values in a vector."""
        return self.shape[0] if self.shape and len(self.shape) == 1 else None

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The height and width of a colour image, whichever end its channels are at."""
        match self.shape:
            case [height, width, 3] | [3, height, width]:
                return height, width
        return None

    def document(self) -> dict[str, Any]:
        """Return what was given, as `info.json` holds it."""
        return self.model_dump(exclude_unset=True)


class Info(_Lenient):
    """`meta/info.json`, with its keys in the order in which they are written."""

    codebase_version: Annotated[str, BeforeValidator(lambda given: str(given)[:10])] = ""
    robot_type: str | None = None
    # The totals are kept as given, so that a message can quote a wrong one.
    total_episodes: Any = 0
    total_frames: Any = 0
    total_tasks: Any = 0
    chunks_size: int = 0
    data_files_size_in_mb: int = 100
    video_files_size_in_mb: int = 200
    fps: int | float = Field(default=0, gt=0, lt=1e6)  # 0 if there is none
    splits: dict[str, str] = {}
    data_path: str | None = None
    video_path: str | None = None
    features: dict[str, Any] = {}  # to the letter: LeRobot merges only equal entries
    storage_format: str | None = Field(default=None, exclude=True)

    @property
    def is_v2(self) -> bool:
        """Whether each episode has files of its own."""
        return self.codebase_version.startswith("v2")

    @property
    def cameras(self) -> list[str]:
        """The features that are stored as video."""
        return [key for key in self.features if self.feature(key).dtype == "video"]

    def feature(self, key: str) -> FeatureEntry:
        """Return a feature's entry, which is empty if there is none."""
        entry = self.features.get(key)
        return FeatureEntry.model_validate(entry if isinstance(entry, dict) else {})

    def data_file(self, episode: EpisodeRow) -> str:
        """Name the file that holds an episode's frames. A `ValueError` blames the template."""
        return self._path("data_path", episode, episode.data)

    def video_span(self, episode: EpisodeRow, camera: str) -> VideoSpan:
        """Say where an episode's video lies: a whole file in v2.x, and part of one in v3.0.

        It needs the rate, which `read_complete_info` ensures.
        """
        video = episode.videos.get(camera)
        file = self._path("video_path", episode, video, camera)
        if video is None:
            return VideoSpan(file, 0, episode.length / self.fps)
        return VideoSpan(file, video.from_timestamp, video.to_timestamp)

    def _path(
        self, key: str, episode: EpisodeRow, index: FileIndex | None, camera: str = ""
    ) -> str:
        if not _TEMPLATE.fullmatch(template := getattr(self, key) or ""):
            raise ValueError(f"{key} is not a template of paths")
        if index is None:
            number = episode.episode_index
            chunk = number // self.chunks_size if self.chunks_size > 0 else 0
            # LeRobot knows no `chunk_index` in v2.x, but some recorders write it.
            fields = {"episode_index": number, "episode_chunk": chunk, "chunk_index": chunk}
        else:
            fields = {"chunk_index": index.chunk_index, "file_index": index.file_index}
        try:
            path = Path(template.format(video_key=camera, **fields))
        except KeyError as error:
            version = self.codebase_version
            raise ValueError(f"{key} has the field {error}, which {version} lacks") from None
        if path.anchor or ".." in path.parts:
            raise ValueError(f"{key} leads out of the dataset")
        return path.as_posix()


def read_info(file: Path, error: type[TruetwinError] = DatasetError) -> Info:
    """Read `info.json`, of which anything but `features` may be absent or wrong."""
    content = storage.read_json(file, MAX_META_BYTES, error)
    if not isinstance(content, dict) or not isinstance(content.get("features"), dict):
        raise error(f'{file} is damaged: it has no "features". Restore it, or remove it.')
    return Info.model_validate(content)


def read_complete_info(file: Path) -> Info:
    """Read `info.json`, with a known version, a rate, and a type and shape for every feature."""
    info = read_info(file)
    if (version := info.codebase_version) not in VERSIONS:
        known = ", ".join(VERSIONS)
        raise DatasetError(f"{file} gives the version {version!r}; truetwin knows {known}.")
    if not info.fps:
        raise DatasetError(f'{file} is damaged: "fps" is not a positive number.')
    for key in info.features:
        if (entry := info.feature(key)).dtype is None or entry.shape is None:
            raise DatasetError(f"{file} is damaged: {key!r} lacks a dtype or a shape of integers.")
    return info
