"""A task in one folder with all that it needs, so that it can be moved or shared."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from zipfile import ZipInfo

import numpy as np
from pydantic import Field

from truetwin.core import storage
from truetwin.errors import TaskError
from truetwin.logs.recording import Episode, Recording
from truetwin.tasks.generation.workcell import Brief
from truetwin.tasks.task import SourceLogs, TaskSpec
from truetwin.tasks.task_file import dump_task
from truetwin.twin.store import write_twin
from truetwin.twin.twin import Twin
from truetwin.vision.pictures.looks import looks_bytes

TASK = "task.yaml"
DEMONSTRATIONS = "demonstrations.truetwin.zip"

_FORMAT = storage.FileFormat("truetwin.demonstrations", 1, TaskError)
_ABOUT = "about.json"
_ARRAYS = ("time_s", "position", "command_time_s", "command", "rows")
_MOST_BYTES = 1024 * storage.MIB  # An hour of an SO-101 is 13.


class DatasetTerms(storage.Record):
    """What a task's dataset calls things."""

    robot_type: str | None
    state: tuple[str, ...]
    action: tuple[str, ...]
    cameras: dict[str, tuple[int, int]]  # each one's width and height
    has_poses: bool  # It has `observation.environment_state`.


class _About(storage.Record):
    format: str = _FORMAT.name
    version: int = _FORMAT.version
    terms: DatasetTerms
    episodes: Annotated[list[str], Field(min_length=1)]


def keep_sources(brief: Brief, folder: Path) -> TaskSpec:
    """Write a brief's twin, looks and models into a folder. Return the task for that twin."""
    (folder / "twin").mkdir()
    # With the units of the frames, which need not be those of the logs that it was fitted to.
    write_twin(replace(brief.twin, channels=brief.recording.channels), folder / "twin")
    if brief.looks:
        (folder / "looks.zip").write_bytes(looks_bytes(brief.looks))
    for number, scenery in enumerate(brief.sceneries.values()):
        (place := folder / "models" / str(number)).mkdir(parents=True)
        for name, data in {"model.xml": scenery.xml.encode(), **scenery.assets}.items():
            (place / name).write_bytes(data)
    in_the_twin = {"zeros_rad": {}, "gripper_turn_deg": 0.0}
    files = {"twin": "twin", "looks": brief.looks and "looks.zip"}
    return brief.task.model_copy(update=in_the_twin | files)


def pack(brief: Brief, terms: DatasetTerms, folder: Path) -> None:
    """Fill a folder. Of the logs it gets the used demonstrations' joints, and no video."""
    task, episodes = keep_sources(brief, folder), brief.recording.episodes
    moved = {file: f"models/{k}/model.xml" for k, file in enumerate(brief.sceneries)}
    changes = {
        kind: {
            name: solid.model_copy(update={"file": moved.get(solid.file)})
            for name, solid in getattr(task, kind).items()
        }
        for kind in ("objects", "obstacles")
    }
    logs = {"logs": SourceLogs(paths=(DEMONSTRATIONS,)), "demonstrations": tuple(task.used)}
    (folder / TASK).write_bytes(dump_task(task.model_copy(update=changes | logs), {}).encode())
    about = _About(terms=terms, episodes=[episode.name for episode in episodes])
    entries = {_ABOUT: about.model_dump_json(indent=2).encode()} | {
        f"{k}/{name}.npy": storage.npy_bytes(getattr(replace(e, rows=e.frame_numbers), name))
        for k, e in enumerate(episodes)
        for name in _ARRAYS
    }
    (folder / DEMONSTRATIONS).write_bytes(storage.zipped(entries, compress=True))


def is_packed(task: TaskSpec) -> bool:
    """Tell whether a task has its demonstrations with it, in place of logs."""
    return Path(task.logs.paths[0]).name == DEMONSTRATIONS


def unpack(file: Path, twin: Twin) -> tuple[Recording, DatasetTerms]:
    """Read the demonstrations of a packed task."""

    def check(entries: list[ZipInfo]) -> None:
        if sum(entry.file_size for entry in entries) > _MOST_BYTES:
            raise TaskError(f"{file} unpacks to more than {_MOST_BYTES // storage.MIB} MiB.")

    storage.check_size(file, _MOST_BYTES, TaskError)
    entries = dict(storage.unzipped(file, file, TaskError, check))
    content = storage.parse_json(entries.get(_ABOUT, b"{}"), file, TaskError)
    about = storage.validated(_About, _FORMAT.upgraded(content, file), file, TaskError)
    episodes = [_episode(entries, k, name, file, twin) for k, name in enumerate(about.episodes)]
    return Recording(twin.joint_names, tuple(episodes), twin.channels, str(file)), about.terms


def _episode(entries: Mapping[str, bytes], k: int, name: str, file: Path, twin: Twin) -> Episode:
    arrays = [
        storage.parse_npy(entries.get(f"{k}/{array}.npy", b""), f"{file}: {k}/{array}", TaskError)
        for array in _ARRAYS
    ]
    frames, sent, joints = arrays[0].size, arrays[2].size, len(twin.joint_names)
    shapes = [(frames,), (frames, joints), (sent,), (sent, joints), (frames,)]
    if [array.shape for array in arrays] != shapes or not twin.channels:
        raise TaskError(f"{file} is damaged, or is not of this twin. Export the task again.")
    time_s, position, command_time_s, command, rows = arrays
    return Episode(name, time_s, position, command_time_s, command, rows.astype(np.int64))
