"""Take a task's cameras, its things' colours and its looks from the video."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from truetwin.core.arrays import Floats, Pixels
from truetwin.core.progress import Progress
from truetwin.robots.reach import reach_m
from truetwin.tasks.annotation.draft import spread
from truetwin.tasks.annotation.footage import DemonstrationVideo
from truetwin.tasks.filming.cameras import task_camera
from truetwin.tasks.scene.shapes import PREFIX
from truetwin.tasks.task import TaskCamera
from truetwin.vision.pictures.backgrounds import backdrop
from truetwin.vision.pictures.fittings import carve_fittings
from truetwin.vision.pictures.learning import FilmedEpisode, learn_looks
from truetwin.vision.pictures.looks import Looks, Rgb
from truetwin.vision.pinhole import Pinhole
from truetwin.vision.stills import Still, varied_times_s

_TAKES = 6  # episodes whose surroundings are kept
_STILLS = 24  # of each, for each camera
_AROUND_HAND = 0.16  # of the reach, within which fittings are looked for


def appearance(
    video: DemonstrationVideo, episodes: Sequence[int], progress: Progress
) -> tuple[Looks, dict[str, TaskCamera], dict[str, Rgb]]:
    """Return the looks, the cameras and the things' colours. `video` must have the things in it."""
    times_s = {
        k: varied_times_s(video.everything[k].episode.time_s, video.everything[k].path, _STILLS)
        for k in spread(episodes, _TAKES)
    }
    progress("Looking at the hand", 0.0)
    gripper = video.everything[0].gripper
    middle_m, radius_m = gripper.T_hand_tool[:3, 3] / 2, _AROUND_HAND * reach_m(gripper.robot)
    fittings = carve_fittings(
        _fixed_views(video, times_s), gripper.fingers.hand, middle_m, radius_m
    )
    if fittings:
        video.fit_out(fittings)
    filmed = [
        FilmedEpisode(
            video.everything[k].episode.name, video.cameras[k], partial(video.stills, k, own)
        )
        for k, own in times_s.items()
    ]
    looks, colours = learn_looks(filmed, video.figure, video.table, progress)
    placements = {(c.name, c.episodes[0]): c for own in video.cameras for c in own.values()}
    cameras = {
        name: task_camera(Pinhole.of(last), gripper)
        for name in looks.cameras
        if (last := looks.last_seen(name))
    }
    colours = {body.removeprefix(PREFIX): rgb for body, rgb in colours.items()}
    return replace(looks, placements=list(placements.values()), fittings=fittings), cameras, colours


def _fixed_views(
    video: DemonstrationVideo, times_s: Mapping[int, Floats]
) -> Iterator[tuple[list[Still], Pixels]]:
    for episode, own_s in times_s.items():
        stills = video.stills(episode, own_s, fixed_only=True)
        for camera in dict.fromkeys(still.camera for still in stills):
            own = [still for still in stills if still.camera == camera]
            yield own, backdrop(own, None)
