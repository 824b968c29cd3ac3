"""Open a task in the names, order and cameras of its dataset."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from truetwin.errors import TaskError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.meta import read_meta
from truetwin.logs.formats.lerobot.schema import (
    ACTION,
    ENVIRONMENT,
    IMAGES,
    STATE,
    CameraFeature,
    Feature,
)
from truetwin.robots.grippers.gripper import Gripper
from truetwin.tasks.briefing import brief_of, looks_of, open_task, source_of, view_for
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.generation.workcell import Brief
from truetwin.tasks.packing import TASK, DatasetTerms, is_packed, unpack
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.twin import Twin

Sizes = Mapping[str, tuple[int, int]]
"""Cameras by name, each with its width and height."""


@dataclass(frozen=True, eq=False)
class OpenedTask:
    """A brief without cameras, and what its dataset has. It refers to no file."""

    brief: Brief
    terms: DatasetTerms

    @property
    def task_cameras(self) -> Sizes:
        """The cameras as the task's file has them."""
        return {name: (own.width, own.height) for name, own in self.brief.task.cameras.items()}

    def sizes(self, cameras: Iterable[str] | Sizes | None) -> Sizes:
        """Return the dataset's cameras for None. One that is named has its size in the task."""
        if cameras is None:
            return self.terms.cameras
        known = {**self.terms.cameras, **self.task_cameras}
        names = cameras.split(",") if isinstance(cameras, str) else list(cameras)
        if unknown := [name for name in names if name not in known]:
            has = listed(list(known)) or "none"
            raise TaskError(f"The task has no camera {unknown[0]!r}; it has {has}. Add it there.")
        given = cameras if isinstance(cameras, Mapping) else known
        return {name: (given[name][0], given[name][1]) for name in names}

    def filmed(self, sizes: Sizes, vary_looks: bool = False) -> Brief:
        """Return the brief with these cameras."""
        views = {IMAGES + name: view_for(IMAGES + name, self.brief.task) for name in sizes}
        videos = {IMAGES + name: CameraFeature(*size[::-1]) for name, size in sizes.items()}
        schema = replace(self.brief.schema, cameras=videos)
        return replace(self.brief, schema=schema, cameras=views, vary_looks=vary_looks)


def open_as_dataset(
    task: str | os.PathLike[str] | OpenedTask,
    twin: Twin | str | os.PathLike[str] | None = None,
    mechanisms: MechanismFiles = (),
) -> OpenedTask:
    """Open a task's file, or the folder that it was exported to."""
    if isinstance(task, OpenedTask):
        return task
    file = Path(task) / TASK if (Path(task) / TASK).is_file() else Path(task)
    content, _, opened = open_task(file, twin, mechanisms)
    try:
        if content.planning.repeat > 1 or any(
            len({move.object for move in shown.moves}) < len(shown.moves) for shown in content.used
        ):
            raise TaskError(
                "It moves an object more than once, and a policy is judged on one move of each."
                " Set repeat to 1, and use: false on such demonstrations."
            )
        brief = replace(
            brief_of(content, file.parent, opened), looks=looks_of(content, file.parent)
        )
        gripper = Gripper(opened.robot)
        for name, camera in content.cameras.items():
            pinhole_of(name, camera, gripper)
        source = source_of(content, file.parent)
        terms = unpack(source, opened)[1] if is_packed(content) else _terms_of(source, brief)
    except TaskError as error:
        raise TaskError(f"{file}: {error}") from error
    vectors = {**brief.schema.vectors, ACTION: Feature(terms.action), STATE: Feature(terms.state)}
    schema = replace(brief.schema, robot_type=terms.robot_type, vectors=vectors)
    return OpenedTask(replace(brief, schema=schema), terms)


def _terms_of(source: Path, brief: Brief) -> DatasetTerms:
    ours = brief.schema.vectors[STATE].names
    names, has_poses = {STATE: ours, ACTION: ours}, False
    filmed = {footage.camera for footage in brief.recording.episodes[0].footage}
    cameras = {n: (own.width, own.height) for n, own in brief.task.cameras.items() if n in filmed}
    if (source / INFO).is_file():
        info = read_meta(source)[0]
        has_poses = ENVIRONMENT in info.features
        for key in names:
            theirs = info.feature(key).names or ()
            if sorted(map(key_of, theirs)) == sorted(map(key_of, ours)):
                names[key] = tuple(theirs)
        sizes = {key: info.feature(key).image_size for key in info.features}
        cameras = {
            key.removeprefix(IMAGES): size[::-1]
            for key, size in sizes.items()
            if size and key.startswith(IMAGES)
        }
    return DatasetTerms(
        robot_type=brief.schema.robot_type,
        state=names[STATE],
        action=names[ACTION],
        cameras=cameras,
        has_poses=has_poses,
    )
