"""Gather all that `expand` works from, and check it before any episode is run."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from truetwin.core import storage
from truetwin.errors import DatasetError, TaskError
from truetwin.logs.columns import listed
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.meta import read_meta
from truetwin.logs.formats.lerobot.schema import IMAGES, CameraFeature, Schema
from truetwin.logs.formats.lerobot.texts import task_texts
from truetwin.logs.reading import LogOptions, open_logs
from truetwin.logs.recording import Episode, Recording
from truetwin.robots.grippers.gripper import Gripper
from truetwin.tasks.annotation.holds import motion_digest
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.generation.features import own_features, source_schema
from truetwin.tasks.generation.workcell import Brief
from truetwin.tasks.packing import is_packed, unpack
from truetwin.tasks.scene.scenery import read_sceneries, twin_in
from truetwin.tasks.supplied import Supplied, read_supplied, recording_of
from truetwin.tasks.task import TaskCamera, TaskSpec
from truetwin.tasks.task_file import load_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin
from truetwin.twin.vetting import vet_for
from truetwin.vision.pictures.looks import Looks, looks_digest, read_looks

logger = logging.getLogger(__name__)

_ON_THE_GRIPPER = ("wrist", "hand", "gripper", "eye")


def open_task(
    file: Path, twin: Twin | str | os.PathLike[str] | None, mechanisms: MechanismFiles
) -> tuple[TaskSpec, dict[str, str], Twin]:
    """Return a task, the origins of its values, and its twin as `twin_in` gives it.

    A twin that is given replaces the task's own.
    """
    task, origins = load_task(file)
    if twin is None:
        if task.twin is None:
            raise TaskError(f"{file} names no twin. Add a line such as `twin: my_twin`.")
        if not (twin := file.parent / task.twin).exists():
            raise TaskError(
                f"{file} names the twin {task.twin}, which is not found from the task's folder. If"
                " either has moved, correct the line `twin:`."
            )
    opened = as_twin(twin, mechanisms)
    if strange := [joint for joint in task.zeros_rad if joint not in opened.joint_names]:
        raise TaskError(
            f"{file}: zeros_rad names {strange[0]}, and the twin is of another arm,"
            f" {opened.robot.name}, with {listed(list(opened.joint_names))}."
        )
    return task, origins, twin_in(task, opened)


def gripper_of(task: TaskSpec, twin: Twin) -> Gripper:
    """Return the twin's gripper, if the task was made for this model."""
    gripper = Gripper(twin.robot)
    if task.robot_geometry_sha256 not in (None, gripper.digest):
        raise TaskError(
            "It was annotated with another model of the robot than this twin has. Annotate"
            " again with this twin, or delete robot_geometry_sha256."
        )
    return gripper


def demonstrations_of(task: TaskSpec, folder: Path, twin: Twin) -> tuple[Recording, Supplied]:
    """Read the episode of each demonstration that is used, and any bundles that they are."""
    if not task.used:
        raise TaskError("No demonstration has use: true. Each one's flags say why.")
    _check_planning(task, twin)
    if is_packed(task):
        return _demonstrated(task, unpack(source_of(task, folder), twin)[0]), {}
    recording, supplied = read_demonstrations(_paths(task, folder), twin, _options(task, folder))
    return _demonstrated(task, recording), supplied


def source_of(task: TaskSpec, folder: Path) -> Path:
    """Return where a task's first logs are on this machine."""
    return place_of(_paths(task, folder)[0])


def place_of(logs: str) -> Path:
    """Return a path as it is, and for an address on the Hub its copy in the cache."""
    return hub.fetch(logs)[0] if hub.is_address(logs) else Path(logs)


def texts_of(logs: Sequence[str | os.PathLike[str]], episodes: Sequence[Episode]) -> list[str]:
    """Return each episode's task in words, or "" where its logs have none."""
    found = [task_texts(place_of(os.fspath(path))) for path in logs]
    if len(found) == 1:
        texts = [found[0].get(str(episode.number), "") for episode in episodes]
    else:
        # Merged logs number their episodes anew, so only a text that all of them have is sure.
        every = {text for own in found for text in own.values() or [""]}
        texts = [every.pop() if len(every) == 1 else ""] * len(episodes)
    return [(e.text or own).strip()[:2000] for e, own in zip(episodes, texts, strict=True)]


def looks_of(task: TaskSpec, folder: Path) -> Looks | None:
    """Read what the logs' video showed, if the task has that."""
    return read_looks(folder / task.looks) if task.looks else None


def brief_of(
    task: TaskSpec,
    folder: Path,
    twin: Twin,
    cameras: Sequence[str] = (),
    source_features: bool = False,
    vary_looks: bool = False,
    seed: int = 0,
    recovery: float = 0.0,
) -> Brief:
    """Read the logs and models of a task. Its paths start at `folder`."""
    (recording, supplied), source = demonstrations_of(task, folder, twin), source_of(task, folder)
    vectors = own_features(recording, task.objects_told, recovery > 0)
    if source_features:
        schema = source_schema(_schema_of(source, task, cameras), vectors)
        views = {key: view_for(key, task) for key in schema.cameras}
    else:
        if unknown := [name for name in cameras if name not in task.cameras]:
            known = listed(list(task.cameras)) or "none"
            raise TaskError(f"The task has no camera {unknown[0]!r}; it has {known}. Add it there.")
        views = {IMAGES + name: task.cameras[name] for name in cameras}
        filmed = {key: CameraFeature(view.height, view.width) for key, view in views.items()}
        kind = read_meta(source)[0].robot_type if (source / INFO).is_file() else None
        kind = kind if isinstance(kind, str) else twin.robot.name
        schema = Schema(task.fps, kind, task.instruction, vectors, filmed)
    gripper = gripper_of(task, twin)
    for key, view in views.items():
        pinhole_of(key.removeprefix(IMAGES), view, gripper)
    if vary_looks and not views:
        raise TaskError("--vary-looks changes the videos, and there are none. Add --cameras.")
    sceneries, looks = read_sceneries(task, folder), looks_of(task, folder) if views else None
    # The copy of the twin has no compiled kernel, so it can be sent to workers.
    return Brief(
        task,
        replace(twin),
        recording,
        sceneries,
        schema,
        views,
        vary_looks,
        seed,
        recovery,
        looks,
        supplied,
    )


def identity_of(brief: Brief) -> dict[str, str]:
    """Name what shapes the episodes. Where the files lie, comments and the count do not."""
    task, twin = brief.task, brief.twin
    content = task.model_dump(mode="json", exclude={"twin", "logs", "cameras", "looks"})
    content["version"] = 1  # Opening a task in a later format changes no episode.
    models = [
        (robot.xml, sorted(robot.assets)) for robot in (twin.robot, *brief.sceneries.values())
    ]
    spread = twin.uncertainty.covariance.tolist() if twin.uncertainty else None
    parts: Mapping[str, Any] = {
        "task": [content, models[1:]],
        "twin": [twin.parameters, spread, twin.limits.tolist(), models[0]],
        "demonstrations": [motion_digest(episode) for episode in brief.recording.episodes],
        "cameras": [
            {key: camera.model_dump() for key, camera in brief.cameras.items()},
            brief.vary_looks,
            *([looks_digest(brief.looks)] if brief.looks else []),
        ],
    }
    if bundles := [
        own.digests for shown in task.used for own in brief.supplied.get(shown.episode, ())
    ]:
        parts = {**parts, "bundles": bundles}
    digests = {key: storage.digest(json.dumps(part).encode()) for key, part in parts.items()}
    return digests | {"seed": str(brief.seed), "recovery": f"{brief.recovery:g}"}


def _check_planning(task: TaskSpec, twin: Twin) -> None:
    planning, layouts = task.planning, task.layouts
    arm = [
        name for name, on_arm in zip(twin.joint_names, twin.robot.arm_joints, strict=True) if on_arm
    ]
    if planning.speed_limits and not set(planning.speed_limits) & set(arm):
        raise TaskError(
            f"The task is for an arm with {listed(list(planning.speed_limits))}, and the twin is of"
            f" another, {twin.robot.name}. Use the twin that it was annotated with."
        )
    for key in ("speed_limits", "acceleration_limits"):
        if set(getattr(planning, key)) != set(arm):
            raise TaskError(f"planning.{key} must have one value for each of {', '.join(arm)}.")
    offsets = [(*layout.object_xyyaw, *layout.target_xyyaw) for layout in layouts.listed]
    regions = [(region.xy_m, region.yaw_deg) for region in (layouts.object, layouts.target)]
    if planning.authority == "qpos" and (any(map(any, offsets or regions)) or planning.repeat > 1):
        raise TaskError(
            "The authority qpos replays the demonstrated joints, so nothing may move. Pass"
            " --xy-range 0 --yaw-range 0 and keep repeat at 1, or choose hybrid or eef_pose."
        )


def _paths(task: TaskSpec, folder: Path) -> list[str]:
    return [path if hub.is_address(path) else str(folder / path) for path in task.logs.paths]


def _options(task: TaskSpec, folder: Path) -> LogOptions:
    given = task.logs.options
    if unknown := set(given) - {field.name for field in fields(LogOptions)}:
        raise TaskError(f"logs.options has {min(unknown)!r}, which is no flag of `annotate`.")
    try:
        options = TypeAdapter(LogOptions).validate_python(given)
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise TaskError(f"logs.options.{key} is not valid. Put a text in quotes.") from error
    return replace(options, calibration=[folder / path for path in options.calibration])


def _demonstrated(task: TaskSpec, recording: Recording) -> Recording:
    """Return the episode of each demonstration, if it is still what was annotated."""
    episodes = []
    for shown in task.used:
        named = [episode for episode in recording.episodes if episode.name == shown.episode]
        if not named:
            known = listed([episode.name for episode in recording.episodes])
            raise TaskError(f"{recording.source} has no episode {shown.episode}; it has {known}.")
        if not (same := [e for e in named if shown.sha256 in (None, motion_digest(e))]):
            raise TaskError(
                f"Episode {shown.episode} of {recording.source} is not the one that was annotated,"
                " or is read in other units. Annotate again, or delete its sha256 from the task."
            )
        episodes.append(same[0])
    return recording.with_episodes(episodes)


def _schema_of(source: Path, task: TaskSpec, cameras: Sequence[str]) -> Schema:
    if not (source / INFO).is_file():
        raise DatasetError(
            f"--source-features needs a LeRobot dataset, and {source} has no {INFO}."
        )
    schema = Schema.of_dataset(source, task.instruction)
    if schema.fps != task.fps:
        raise TaskError(f"The source dataset has {schema.fps} fps. Set the task's fps to that.")
    names = [key.removeprefix(IMAGES) for key in schema.cameras]
    if cameras and set(cameras) != set(names):
        raise TaskError(
            f"With --source-features the cameras are the source's ({listed(names) or 'none'})."
            " Leave out --cameras."
        )
    return schema


def view_for(key: str, task: TaskSpec) -> TaskCamera:
    """Return the task's camera for a dataset's feature, or one to stand in for it."""
    name = key.removeprefix(IMAGES)
    if name in task.cameras:
        return task.cameras[name]
    stand_in = "wrist" if any(word in name.lower() for word in _ON_THE_GRIPPER) else "front"
    if stand_in not in task.cameras:
        raise TaskError(f"The source dataset has a camera {name}. Add it to the task's cameras.")
    logger.warning(
        "The task has no camera %s, so it gets the view of %s. Add it to match yours.",
        name,
        stand_in,
    )
    return task.cameras[stand_in]


def read_demonstrations(
    logs: Sequence[str | os.PathLike[str]], twin: Twin, options: LogOptions
) -> tuple[Recording, Supplied]:
    """Read logs, and refuse those that are faulty or of another arm; or read a user's bundles."""
    if supplied := read_supplied(logs):
        if any(getattr(options, field.name) for field in fields(options)):
            raise TaskError("Bundles state their own joints, units and times. Leave out the flags.")
        return recording_of(supplied, twin), supplied
    opened = open_logs(logs, options, twin.robot, twin.channels, limits=twin.limits)
    vet_for(twin, opened)
    return opened.recording, {}
