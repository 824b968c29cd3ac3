"""A task's recorded episodes, to be replayed in its scene and filmed beside the real video."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from truetwin.core.arrays import Floats, Pixels
from truetwin.errors import TaskError
from truetwin.logs.selection import selected
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.briefing import demonstrations_of, gripper_of, looks_of, open_task
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio, filmed_at
from truetwin.tasks.scene.replaying import Replayed, SceneReplayer, command_period_s
from truetwin.tasks.scene.scenery import poses_seen, read_sceneries
from truetwin.twin.custom import MechanismFiles
from truetwin.vision.pictures.variety import Setup
from truetwin.vision.pinhole import Pinhole


class Reenactment:
    """Episodes count as the task's used demonstrations do."""

    def __init__(self, file: Path, mechanisms: MechanismFiles = ()) -> None:
        task, _, twin = open_task(file, None, mechanisms)
        self.task, self.twin, self._folder = task, twin, file.parent
        try:
            self.recording = demonstrations_of(task, file.parent, twin)[0]
            gripper, episodes = gripper_of(task, twin), self.recording.episodes
            self.everything = [Seen(episode, gripper, twin.zeros) for episode in episodes]
            if not self.everything[0].is_commanded:
                raise TaskError(
                    f"{self.recording.source} has no commands, so there is nothing to replay."
                )
            poses = poses_seen(twin, episodes)
            sceneries, period_s = (
                read_sceneries(task, file.parent),
                command_period_s(self.everything),
            )
            self._replayer = SceneReplayer(task, twin, gripper, sceneries, period_s, poses)
            self._cameras = {n: pinhole_of(n, own, gripper) for n, own in task.cameras.items()}
        except TaskError as error:
            raise TaskError(f"{file}: {error}") from error
        self.scene = self._replayer.scene

    def chosen(self, episodes: str | None) -> list[int]:
        """Return those that `--episodes` selects, by their numbers in the logs."""
        numbers = [own.number or 0 for own in self.recording.episodes]
        within = selected(episodes, set(numbers))
        return [k for k, number in enumerate(numbers) if number in within]

    def replay(self, episode: int) -> Replayed:
        """Send an episode's recorded commands to the twin."""
        return self._replayer.run(self.everything[episode], self.task.used[episode])

    @cached_property
    def studio(self) -> Studio:
        """With the cameras that filmed the logs, or else with all the task's."""
        looks = looks_of(self.task, self._folder)
        real = {n: own for n, own in self._cameras.items() if looks and n in looks.cameras}
        return Studio(self.scene, real or self._cameras, looks)

    def setups(self, episode: int) -> Mapping[str, Setup]:
        """Return how each camera filmed an episode. One that has moved since is put back."""
        studio, own = self.studio, self.recording.episodes[episode]
        moved = {
            camera.name: Pinhole.of(camera)
            for camera in studio.looks.placements
            if own.number in camera.episodes
            and camera.name in studio.cameras
            and camera != studio.looks.last_seen(camera.name)
        }
        return studio.setups_of(own.name, moved)

    def real_frames(self, episode: int, camera: str, time_s: Floats) -> Iterator[Pixels] | None:
        """Yield the frame that was stored last before each time, if that camera filmed the episode.

        The times must increase. Reading raises `VideoError` if the video is absent or damaged.
        """
        return filmed_at(self.recording.episodes[episode], camera, time_s)
