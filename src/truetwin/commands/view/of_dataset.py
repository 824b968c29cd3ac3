"""A generated dataset's stored frames, in the scene that it keeps among its attachments."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from truetwin.commands.view.of_twin import BareArm
from truetwin.commands.view.subject import ShownEpisode, Subject, path_at
from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.meta import read_meta
from truetwin.logs.formats.lerobot.reader import read_lerobot
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.reading import LogOptions, open_logs, warn_or_refuse
from truetwin.logs.recording import Episode
from truetwin.robots.files import read_scenery
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import from_vectors
from truetwin.robots.robot import Robot
from truetwin.tasks.briefing import looks_of, open_task
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.generation.journalled import JournalledScene
from truetwin.tasks.recorder.journal import Journal
from truetwin.tasks.recorder.manifest import ATTACHMENTS, JOURNAL, read_manifest
from truetwin.tasks.scene.scenery import build_scene, model_files
from truetwin.tasks.task import TaskSpec
from truetwin.twin.custom import MechanismFiles
from truetwin.vision.pictures.figure import Figure

_TASK = "task-as-used.yaml"


def dataset_subject(folder: Path, options: LogOptions, mechanisms: MechanismFiles) -> Subject:
    """Nothing is simulated, and the logs that the dataset was made from are not needed."""
    journal, kept = Journal(folder, read_manifest(folder)), folder / ATTACHMENTS
    if journal.episodes == len(journal.waiting):
        raise DatasetError(f"{folder} has no episode yet. Run `expand` to its end.")
    if not (kept / _TASK).is_file():
        return _without_scene(folder, options)
    task, _, twin = open_task(kept / _TASK, None, mechanisms)
    if isinstance(units := task.logs.options.get("units"), str):  # They are the logs' own.
        options = replace(options, units=options.units or units)
    opened = open_logs(folder, options, twin.robot, twin.channels, limits=twin.limits)
    warn_or_refuse([finding for finding in opened.findings if finding.fatal])
    episodes, gripper = opened.recording.episodes, Gripper(twin.robot)

    scene = build_scene(task, gripper, _sceneries(task, kept), 1 / task.fps, twin.seen + twin.zeros)
    filmed = {footage.camera for footage in episodes[0].footage} or set(task.cameras)
    cameras = {n: pinhole_of(n, own, gripper) for n, own in task.cameras.items() if n in filmed}
    studio = Studio(scene, cameras, looks_of(task, kept))
    records = {entry.episode: (entry.number, entry.record) for entry in journal}
    has_objects = ENVIRONMENT in read_meta(folder)[0].features
    things = read_lerobot(folder, ReadOptions(state=ENVIRONMENT)).episodes if has_objects else {}

    def load(index: int) -> ShownEpisode:
        episode = episodes[index]
        if episode.number is None or episode.number not in records:
            raise DatasetError(f"Episode {episode.name} is not in {folder / JOURNAL}.")
        attempt, record = records[episode.number]
        fixed = storage.validated(JournalledScene, record, folder / JOURNAL, DatasetError)
        note = f"Attempt {attempt}, which was accepted. These are its stored frames."
        objects = np.tile(scene.parked(fixed.table_m), (len(episode.time_s), 1, 1, 1))
        if has_objects:  # Their targets follow them.
            told = [k for k, item in enumerate(scene.items) if not item.stands_for]
            for name in next(
                (s.objects for s in task.used if s.episode == record.get("demonstration")), ()
            ):
                if place := scene.items[scene.item_named(name)].stands_for:
                    told[task.objects_told.index(place)] = scene.item_named(name)
            vectors = things[episode.number].position[episode.frame_numbers, : 7 * len(told)]
            objects[:, told] = from_vectors(np.reshape(vectors, (-1, 7)).astype(float)).reshape(
                -1, len(told), 4, 4
            )
        else:
            note += " They do not hold the objects' poses, so only the videos show those."
        return ShownEpisode(
            episode.time_s,
            scene.qpos(_stored_path(episode) + twin.zeros, objects),
            *studio.laid(fixed.arrangement(objects[0])),
            studio.setups(np.random.default_rng(0), vary=False),
            note,
            succeeded=True,
            logged=episode,
        )

    arm = twin.robot, studio.figure, opened.recording.channels, twin.limits, twin.zeros
    return Subject("dataset", folder.absolute().name, *arm, [e.name for e in episodes], load)


def _without_scene(folder: Path, options: LogOptions) -> Subject:
    """Show the videos, and the arm if the frames tell which it is and in what units."""
    opened = open_logs(folder, options)
    robot, episodes, channels = opened.robot, opened.recording.episodes, opened.recording.channels
    arm, note = BareArm(robot), "This dataset keeps no twin and no scene."
    figure, doubts = arm.figure, [finding.message for finding in opened.findings if finding.fatal]
    if doubts:
        figure, channels = Figure(robot.model, [], robot.model.nbody), ()
        note += f" The arm is not drawn. {doubts[0]}"

    def load(index: int) -> ShownEpisode:
        return arm.moving(_stored_path(episodes[index]), note, {}, episodes[index])

    zeros, names = np.zeros(len(robot.joint_names)), [episode.name for episode in episodes]
    name = folder.absolute().name
    return Subject("dataset", name, robot, figure, channels, robot.limits, zeros, names, load)


def _stored_path(episode: Episode) -> Floats:
    if (path := path_at(episode, episode.time_s)) is None:
        raise DatasetError(f"Episode {episode.name} has no states. `verify` finds damage.")
    return path


def _sceneries(task: TaskSpec, kept: Path) -> dict[str, Robot]:
    """The task's own paths no longer hold. Its models are kept by number, in this order."""
    files = model_files(task)
    return {file: read_scenery(kept / f"models/{k}/model.xml") for k, file in enumerate(files)}
