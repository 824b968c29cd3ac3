"""A twin alone, or predicting logged episodes."""

from collections.abc import Mapping

import mujoco
import numpy as np

from truetwin.commands.view.subject import ShownEpisode, Subject, channels_of, path_at
from truetwin.core.arrays import Floats
from truetwin.errors import LogError, ViewError
from truetwin.logs.reading import LogOptions, Paths, open_logs
from truetwin.logs.recording import Episode
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.robot import Robot
from truetwin.tasks.filming.studio import arm_figure, plain_looks
from truetwin.twin.twin import Twin
from truetwin.twin.vetting import vet_for
from truetwin.vision.camera import Camera
from truetwin.vision.pictures.variety import as_found
from truetwin.vision.pinhole import Pinhole


class BareArm:
    """A robot on a plain table, at its base plane."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.figure, self._looks = arm_figure(robot), plain_looks(robot)

    def moving(
        self,
        path: Floats,
        note: str,
        cameras: Mapping[str, Camera],
        logged: Episode | None = None,
        real_path: Floats | None = None,
    ) -> ShownEpisode:
        """Return it on a path with one pose for each frame of `logged`, or else with one pose."""
        pinholes = {name: Pinhole.of(camera) for name, camera in cameras.items()}
        return ShownEpisode(
            logged.time_s if logged else np.zeros(1),
            full_qpos(self._robot, path),
            mujoco.MjData(self._robot.model),
            self._looks.table,
            as_found(self._looks, self.figure, pinholes, None),
            note,
            logged=logged,
            real_path=real_path,
        )


def twin_subject(twin: Twin, name: str, logs: Paths | None, options: LogOptions) -> Subject:
    """Each episode is the twin's free-running prediction, with the logged arm beside it."""
    if not twin.robot.has_geometry:
        raise ViewError(
            f"The twin {name} has no model of the arm, so there is nothing to draw. Fit again with"
            " --robot and an MJCF or URDF file."
        )
    channels, episodes = twin.channels, tuple[Episode, ...]()
    if logs:
        opened = open_logs(logs, options, twin.robot, twin.channels, limits=twin.limits)
        vet_for(twin, opened)
        channels, episodes = channels or opened.recording.channels, opened.recording.episodes
    elif options != LogOptions():
        raise ViewError("Flags that read logs were given, but no logs. Name them after the twin.")
    arm, zeros = BareArm(twin.robot), twin.zeros

    def load(number: int) -> ShownEpisode:
        if not episodes:
            note = "To see episodes, name logs after the twin."
            return arm.moving(_first_pose(twin)[None] + zeros, note, twin.cameras)
        episode = episodes[number]
        cameras = twin.cameras | (twin.rig.cameras_in(episode) if twin.rig else {})
        real = path_at(episode, episode.time_s)
        if episode.command.shape[1]:
            path = twin.predict([episode], workers=1)[0] + zeros
            note = "The twin runs free, from the commands and the first state."
            return arm.moving(path, note, cameras, episode, None if real is None else real + zeros)
        if real is None:
            raise LogError(f"Episode {episode.name} has neither commands nor states.")
        note = "The log has no commands to predict from, so this is the logged arm."
        return arm.moving(real + zeros, note, cameras, episode)

    names, sliders = [episode.name for episode in episodes], channels_of(twin.robot, channels)
    return Subject("twin", name, twin.robot, arm.figure, sliders, twin.limits, zeros, names, load)


def _first_pose(twin: Twin) -> Floats:
    """Take the most ordinary of the poses that the real arm was seen in, or else the model's."""
    if len(seen := twin.seen):
        return np.asarray(seen[np.abs(seen - np.median(seen, axis=0)).sum(axis=1).argmin()])
    return np.asarray(np.clip(twin.robot.model.qpos0[twin.robot.qpos_ids], *twin.limits.T))
