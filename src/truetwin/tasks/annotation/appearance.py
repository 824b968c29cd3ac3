"""Take a task's cameras, its things' colours and its looks from the video."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from truetwin.core.progress import Progress
from truetwin.tasks.annotation.draft import spread
from truetwin.tasks.annotation.footage import DemonstrationVideo
from truetwin.tasks.filming.cameras import task_camera
from truetwin.tasks.scene.shapes import PREFIX
from truetwin.tasks.task import TaskCamera
from truetwin.vision.pictures.learning import FilmedEpisode, learn_looks
from truetwin.vision.pictures.looks import Looks, Rgb
from truetwin.vision.pinhole import Pinhole
from truetwin.vision.stills import varied_times_s

_TAKES = 6  # episodes whose surroundings are kept
_STILLS = 24  # of each, for each camera


def appearance(
    video: DemonstrationVideo, episodes: Sequence[int], progress: Progress
) -> tuple[Looks, dict[str, TaskCamera], dict[str, Rgb]]:
    """Return the looks, the cameras and the things' colours. `video` must have the things in it."""
    filmed = []
    for k in spread(episodes, _TAKES):
        seen = video.everything[k]
        times_s = varied_times_s(seen.episode.time_s, seen.path, _STILLS)
        filmed.append(
            FilmedEpisode(seen.episode.name, video.cameras[k], partial(video.stills, k, times_s))
        )
    looks, colours = learn_looks(filmed, video.figure, video.table, progress)
    placements = {(c.name, c.episodes[0]): c for own in video.cameras for c in own.values()}
    cameras = {
        name: task_camera(Pinhole.of(last), video.everything[0].gripper)
        for name in looks.cameras
        if (last := looks.last_seen(name))
    }
    colours = {body.removeprefix(PREFIX): rgb for body, rgb in colours.items()}
    return replace(looks, placements=list(placements.values())), cameras, colours
