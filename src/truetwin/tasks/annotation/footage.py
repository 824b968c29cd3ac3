"""The demonstrations' video, with the model laid over it."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.errors import VideoError
from truetwin.logs.recording import Episode
from truetwin.robots.grippers.mounting import can_turn, with_gripper_turned
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.poses import inverse
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.draft import spread
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.filming.studio import arm_figure, figure_of
from truetwin.tasks.scene.replaying import arrangement_of
from truetwin.tasks.scene.scenery import resting_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Demonstration
from truetwin.twin.twin import Twin
from truetwin.vision.calibration import find_rig
from truetwin.vision.camera import WORLD_NAME, Camera, Rig, readings_digest
from truetwin.vision.mounting import best_mounting
from truetwin.vision.pictures.figure import body_poses
from truetwin.vision.pictures.fittings import Fittings
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.stills import Still, read_stills, varied_times_s

logger = logging.getLogger(__name__)

_MOUNTINGS_DEG = (0.0, -45.0, 45.0, 90.0)  # Two fingers look the same half a turn on.


def rig_of(twin: Twin, episodes: Sequence[Episode], progress: Progress) -> Rig | None:
    """Return the cameras that filmed these episodes: the twin's if it was fitted on them.

    Cameras that are found anew come with zeros, which add to the twin's.
    """
    filmed = [episode for episode in episodes if len(episode.footage)]
    if not filmed:
        return None
    if twin.rig and all(readings_digest(e) in twin.rig.numbers for e in filmed):
        return twin.rig.model_copy(update={"zeros": {}})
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
        self.figure = arm_figure(everything[0].gripper.robot)
        self._scene: Tabletop | None = None
        self._shown: Sequence[Demonstration] = ()
        self._receptacles = False
        self._damaged: set[int] = set()

    def furnish(self, scene: Tabletop, shown: Sequence[Demonstration], receptacles: bool) -> None:
        """From now on, the model has the objects too, and perhaps what bears them."""
        self._receptacles = receptacles
        self.figure, self._scene, self._shown = figure_of(scene), scene, shown

    def fit_out(self, fittings: Fittings) -> None:
        """From now on, the model's hand has what the real one carries."""
        if self._scene:
            self.figure = figure_of(self._scene, fittings)
        else:
            self.figure = arm_figure(self.everything[0].gripper.robot, fittings)

    def stills(self, episode: int, times_s: Floats, fixed_only: bool = False) -> list[Still]:
        """Return each camera's frames at these times, or none if the video is damaged."""
        seen, data = self.everything[episode], mujoco.MjData(self.figure.model)
        scene = self._scene
        if scene:
            whole = arrangement_of(self._shown[episode], scene)
            scene.arrange(
                data, whole if self._receptacles else replace(whole, stands=[], receptacles={})
            )

        def poses_at(time_s: float) -> Floats:
            pose = _pose_at(time_s, seen)[None]
            if scene:
                objects = _objects_at(time_s, pose, seen, self._shown[episode], scene)
                data.qpos = scene.qpos(pose, objects[None])[0]
            else:
                data.qpos = full_qpos(seen.gripper.robot, pose[0])
            return self.figure.poses(data)

        try:
            cameras = {
                n: own
                for n, own in self.cameras[episode].items()
                if own.parent == WORLD_NAME or not fixed_only
            }
            return read_stills(seen.episode, cameras, times_s, self.figure, poses_at, self.table)
        except VideoError as error:
            if episode not in self._damaged:
                logger.warning("%s", error)
            self._damaged.add(episode)
            return []


def gripper_turn_deg(video: DemonstrationVideo, episodes: Sequence[int]) -> float:
    """Return how far the real gripper is turned on its flange. `video` must have only the arm."""
    gripper = video.everything[0].gripper
    if not can_turn(gripper.fingers):
        return 0.0
    robots = [with_gripper_turned(gripper.robot, math.radians(by)) for by in _MOUNTINGS_DEG]
    takes, openings = [], []
    for k in spread(episodes, 2):
        seen = video.everything[k]
        logged_s, stills = (
            seen.episode.time_s,
            video.stills(k, varied_times_s(seen.episode.time_s, seen.path, 16)),
        )
        for camera in dict.fromkeys(still.camera for still in stills):
            own = [still for still in stills if still.camera == camera]
            takes.append(
                [
                    [_with(robot, still, _pose_at(still.time_s, seen)) for still in own]
                    for robot in robots
                ]
            )
            openings.append(np.interp([still.time_s for still in own], logged_s, seen.opening))
    fingers = [body for side in gripper.fingers.sides for body in side]
    return _MOUNTINGS_DEG[best_mounting(takes, openings, fingers)]


def _with(robot: Robot, still: Still, pose: Floats) -> Still:
    """Return a still with the links placed as another robot has them, whose shapes are the same."""
    data = mujoco.MjData(robot.model)
    data.qpos = full_qpos(robot, pose)
    return replace(still, moment=still.moment.posed(body_poses(robot.model, data)))


def _pose_at(time_s: float, seen: Seen) -> Floats:
    return np.array([np.interp(time_s, seen.episode.time_s, joint) for joint in seen.path.T])


def _objects_at(
    time_s: float, pose: Floats, seen: Seen, shown: Demonstration, scene: Tabletop
) -> Floats:
    """Return the objects' poses, if each goes with the gripper while it is held."""
    objects, names = arrangement_of(shown, scene).objects, [item.name for item in scene.items]
    for move in shown.moves:
        item = names.index(move.object)
        lift, release, retract = seen.rows_of([move.at.lift, move.at.release, move.at.retract])
        if release < retract and time_s > seen.episode.time_s[(release + retract) // 2]:
            objects[item] = resting_pose(move.place, item, scene)
        elif time_s > seen.episode.time_s[lift]:
            objects[item] = seen.gripper.poses(pose)[0] @ inverse(seen.tool[lift]) @ objects[item]
    return objects
