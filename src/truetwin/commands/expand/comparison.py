"""Generated episodes beside the recorded ones that they came from, for the report."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from typing import Any

import cv2
import numpy as np

from truetwin.commands.reports.page import jpeg, packed
from truetwin.core.arrays import Floats, Pixels
from truetwin.errors import VideoError
from truetwin.logs.recording import Episode
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio, filmed_at
from truetwin.tasks.generation.journalled import JournalledScene
from truetwin.tasks.generation.likeness import MEASURES, likeness
from truetwin.tasks.generation.tally import Tally
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.recorder.journal import Entry
from truetwin.vision.pictures.looks import Looks

_MOMENTS = ("approach", "close", "transport", "release", "end")
_HEIGHT_PX, _MOST_CAMERAS = 144, 2


def measures(tally: Tally, cell: Workcell) -> list[list[str]]:
    """Return a table: the median episode, and the range of eight in ten."""
    real, arm = [], cell.scene.gripper.kinematics.joints
    for episode, shown in zip(cell.brief.recording.episodes, cell.brief.task.used, strict=True):
        seen = Seen(episode, cell.scene.gripper, cell.brief.twin.zeros)
        first, last = seen.rows_of([shown.moves[0].frames.approach, shown.moves[-1].frames.end])
        commands = None if seen.commands is None else seen.commands[first : last + 1, arm]
        real.append(likeness(seen.path[first : last + 1, arm], commands, seen.period_s))

    def spread(episodes: Sequence[dict[str, float]], key: str) -> str:
        values = [own[key] for own in episodes if key in own]
        return (
            "{1:.3g} ({0:.3g} to {2:.3g})".format(*np.quantile(values, [0.1, 0.5, 0.9]))
            if values
            else ""
        )

    rows = [
        [words, spread(real, key), spread(tally.likenesses, key)] for key, words in MEASURES.items()
    ]
    return [["", "recorded", "generated"], *rows]


def pair(entry: Entry, cell: Workcell, looks: Callable[[], Looks | None]) -> dict[str, Any]:
    """Return the curves and the pictures of one episode that kept its motion, and of its source."""
    record, brief, scene = entry.record, cell.brief, cell.scene
    which = [shown.episode for shown in brief.task.used].index(record["demonstration"])
    real, move = brief.recording.episodes[which], brief.task.used[which].moves[0]
    qpos, period_s = np.array(record["motion"]["qpos"]), record["motion"]["period_s"]
    times_s = np.interp(astuple(move.at), real.frame_numbers, real.time_s)
    real_s = dict(zip(vars(move.at), times_s.tolist(), strict=True))
    read = real.frames(real.has_reading & (real.time_s >= real_s["approach"]))
    ours = brief.recording.in_log_units(qpos[:, scene.gripper.robot.qpos_ids] - brief.twin.zeros)
    theirs = brief.recording.in_log_units(read.position)

    known = looks()
    names = list(known.cameras if known else brief.task.cameras)[: _MOST_CAMERAS if known else 1]
    cameras = {
        n: pinhole_of(n, brief.task.cameras[n], scene.gripper)
        for n in names
        if n in brief.task.cameras
    }
    studio, strips = Studio(scene, cameras, known), {}
    arrangement = JournalledScene.model_validate(record).arrangement(np.empty((0, 4, 4)))
    samples = np.array([record["phases"][0][name] for name in _MOMENTS]) * scene.period_s / period_s
    for name, setup in studio.setups(np.random.default_rng(0), vary=False).items():
        width, height = setup.pinhole.size_px
        size = 2 * round(_HEIGHT_PX * width / height / 2), _HEIGHT_PX
        small = replace(
            setup, pinhole=replace(setup.pinhole.resized(size), late_s=0.0), blur_px=0.5
        )
        drawn = studio.film(small, qpos, arrangement, samples, np.random.default_rng(0))
        filmed = _filmed(real, name, np.array([real_s[own] for own in _MOMENTS]), size)
        caption = f"{name}: recorded above, generated below" if filmed else f"{name}, generated"
        strips[caption] = jpeg(np.vstack([np.hstack(row) for row in (filmed, list(drawn)) if row]))
    return {
        "title": f"Episode {entry.episode}, and the recorded episode {real.name} that it came from",
        "strips": strips,
        "times": [packed(read.time_s - read.time_s[0]), packed(period_s * np.arange(len(qpos)))],
        "joints": [
            [f"{channel.name}, {channel.unit}", packed(theirs[:, k]), packed(ours[:, k])]
            for k, channel in enumerate(brief.recording.channels)
        ],
    }


def _filmed(episode: Episode, camera: str, time_s: Floats, size: tuple[int, int]) -> list[Pixels]:
    try:
        images = itertools.islice(filmed_at(episode, camera, time_s) or (), len(time_s))
        shown = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
    except VideoError:  # The logs may have come without their videos.
        return []
    return list(shown) if len(shown) == len(time_s) else []
