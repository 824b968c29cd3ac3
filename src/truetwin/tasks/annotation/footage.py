"""The demonstrations' video, with the model laid over it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.errors import VideoError
from truetwin.logs.recording import Episode
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.poses import inverse
from truetwin.robots.surfaces import surfaces
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.filming.studio import figure_of
from truetwin.tasks.scene.replaying import arrangement_of, resting_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Demonstration
from truetwin.twin.twin import Twin
from truetwin.vision.calibration import find_rig
from truetwin.vision.camera import Camera, Rig, readings_digest
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.stills import Still, read_stills

logger = logging.getLogger(__name__)


def rig_of(twin: Twin, episodes: Sequence[Episode], progress: Progress) -> Rig | None:
    """Return the cameras that filmed these episodes: the twin's if it was fitted on them.

    Cameras that are found anew come with zeros, which add to the twin's.
    """
    filmed = [episode for episode in episodes if len(episode.footage)]
    if twin.rig and filmed and all(readings_digest(e) in twin.rig.numbers for e in filmed):
        return twin.rig.model_copy(update={"zeros": {}})
    if not filmed:
        return None
    found = find_rig(twin.geometry, filmed, progress)
    for cause in found.read_errors:
        logger.warning("%s", cause)
    return found.rig


class DemonstrationVideo:
    """Episodes count as in the logs. `cameras` has those that were found in each."""

    def __init__(
        self, everything: Sequence[Seen], cameras: Sequence[Mapping[str, Camera]], table: TableDisc
    ) -> None:
        self.everything, self.cameras, self.table = everything, cameras, table
        robot = everything[0].gripper.robot
        self.figure = Figure(robot.model, surfaces(robot, whole=True), robot.model.nbody)
        self._scene: Tabletop | None = None
        self._shown: Sequence[Demonstration] = ()
        self._receptacles = False
        self._damaged: set[int] = set()

    def furnish(self, scene: Tabletop, shown: Sequence[Demonstration], receptacles: bool) -> None:
        """From now on, the model has the objects too, and perhaps what bears them."""
        self._receptacles = receptacles
        self.figure, self._scene, self._shown = figure_of(scene), scene, shown

    def stills(self, episode: int, times_s: Floats) -> list[Still]:
        """Return each camera's frames at these times, or none if the video is damaged."""
        seen, data = self.everything[episode], mujoco.MjData(self.figure.model)
        scene, logged_s = self._scene, seen.episode.time_s
        if scene:
            whole = arrangement_of(self._shown[episode], scene)
            scene.arrange(
                data, whole if self._receptacles else replace(whole, stands=[], receptacles={})
            )

        def poses_at(time_s: float) -> Floats:
            pose = np.array([[np.interp(time_s, logged_s, joint) for joint in seen.path.T]])
            if scene:
                objects = _objects_at(time_s, pose, seen, self._shown[episode], scene)
                data.qpos = scene.qpos(pose, objects[None])[0]
            else:
                data.qpos = full_qpos(seen.gripper.robot, pose[0])
            return self.figure.poses(data)

        try:
            cameras = self.cameras[episode]
            return read_stills(seen.episode, cameras, times_s, self.figure, poses_at, self.table)
        except VideoError as error:
            if episode not in self._damaged:
                logger.warning("%s", error)
            self._damaged.add(episode)
            return []


def _objects_at(
    time_s: float, pose: Floats, seen: Seen, shown: Demonstration, scene: Tabletop
) -> Floats:
    """Return the objects' poses, if each goes with the gripper while it is held."""
    objects, names = arrangement_of(shown, scene).objects, [item.name for item in scene.items]
    for move in shown.moves:
        item = names.index(move.object)
        lift, release, retract = seen.rows_of(
            [move.frames.lift, move.frames.release, move.frames.retract]
        )
        if time_s > seen.episode.time_s[(release + retract) // 2]:
            objects[item] = resting_pose(move.place, item, scene)
        elif time_s > seen.episode.time_s[lift]:
            objects[item] = seen.gripper.poses(pose)[0] @ inverse(seen.tool[lift]) @ objects[item]
    return objects
