"""The report of a task's replay: the real video beside the simulated one."""

import base64
import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.core.arrays import Floats, Pixels
from truetwin.core.progress import Progress
from truetwin.errors import VideoError
from truetwin.logs.formats.lerobot.schema import CameraFeature
from truetwin.logs.formats.lerobot.video import encode_video
from truetwin.tasks.reenactment import Reenactment
from truetwin.tasks.scene.replaying import NOT_BORNE_OUT, Replayed

logger = logging.getLogger(__name__)

_FILMED = 2  # successes, and as many failures
_MOST_CAMERAS = 3
_HEIGHT_PX = 240
_FPS = 10
_MOST_FRAMES = 400  # A longer episode plays faster.


def stall_sentence(moves: Sequence[Mapping[str, float]]) -> str:
    """Compare where the simulated and the real fingers stopped on the objects."""
    ours, real = (
        1000 * np.median([m[key] for m in moves]) for key in ("held_width_m", "real_held_width_m")
    )
    return f"The fingers stall {ours:.1f} mm apart, where the real ones did at {real:.1f} mm."


def render_replays(
    play: Reenactment, replays: Mapping[int, Replayed], passed: bool, progress: Progress
) -> str:
    """Return the page. `replays` are by episode."""
    good = [k for k, own in replays.items() if not own.fault]
    bad = [k for k, own in replays.items() if own.fault and own.rollout.stable]
    filmed, clips = good[:_FILMED] + bad[:_FILMED], []
    for done, k in enumerate(filmed):
        progress(f"Filming episode {replays[k].episode}", done / len(filmed))
        clips.append(_clip(play, k, replays[k]))
    header = ["episode", "aside, mm", "held, mm", "really held, mm", "result"]
    keys = "placement_xy_m", "held_width_m", "real_held_width_m"
    rows = [
        [
            own.episode,
            *(", ".join(f"{1000 * m[key]:.1f}" for m in own.moves) for key in keys),
            _result(own),
        ]
        for own in replays.values()
    ]
    held = [move for k in good for move in replays[k].moves]
    return render(
        "replay/report.html",
        succeeded=len(good),
        total=len(replays),
        passed=passed,
        advice=NOT_BORNE_OUT,
        stall=stall_sentence(held) if held else "",
        clips=clips,
        rows=[header, *rows],
    )


def _result(own: Replayed) -> str:
    return f"{own.fault.reason}: {own.fault.detail}" if own.fault else "succeeds"


def _clip(play: Reenactment, episode: int, own: Replayed) -> dict[str, Any]:
    seen, gripper = play.everything[episode], play.scene.gripper
    count = min(math.ceil((own.time_s[-1] - own.time_s[0]) * _FPS), _MOST_FRAMES)
    samples = np.linspace(0, len(own.time_s) - 1, count).round()
    time_s, rows, cameras = own.time_s[samples.astype(int)], [], []
    for name, setup in itertools.islice(play.setups(episode).items(), _MOST_CAMERAS):
        width, height = setup.pinhole.size_px
        size = 2 * round(_HEIGHT_PX * width / height / 2), _HEIGHT_PX
        small = replace(
            setup,
            pinhole=setup.pinhole.resized(size),
            blur_px=max(setup.blur_px * _HEIGHT_PX / height, 0.5),
        )
        ours = play.studio.film(
            small, own.rollout.qpos, own.arrangement, samples, np.random.default_rng(0)
        )
        rows.append((ours, _real(play, episode, name, time_s, size)))
        cameras.append(name)
    has_real = any(real for _, real in rows)

    def frames() -> Iterator[Pixels]:
        for k, ours in enumerate(zip(*(own for own, _ in rows), strict=True)):
            real = [
                shown[min(k, len(shown) - 1)] if shown else 0 * image
                for image, (_, shown) in zip(ours, rows, strict=True)
            ]
            yield np.vstack([np.hstack(real), np.hstack(ours)]) if has_real else np.hstack(ours)

    video = ""
    if rows:
        first, rest = next(images := frames()), images
        feature = CameraFeature(first.shape[0], first.shape[1], codec="h264")
        video = base64.b64encode(
            encode_video(itertools.chain([first], rest), feature, _FPS).data
        ).decode()
    ours_m = gripper.gap_m(gripper.opening(own.rollout.readings + play.twin.zeros))
    real_s = seen.episode.time_s - own.time_s[0]
    return {
        "title": f"Episode {own.episode}, {_result(own)}",
        "video": video,
        "caption": ", ".join(cameras)
        + (": real above, and the twin below." if has_real else ", in the twin."),
        "curves": [
            [
                "commanded",
                packed(real_s),
                packed(1000 * gripper.gap_m(seen.sent_opening)),
                "#9aa3b2",
            ],
            ["real", packed(real_s), packed(1000 * gripper.gap_m(seen.opening)), "#1c2330"],
            ["twin", packed(own.time_s - own.time_s[0]), packed(1000 * ours_m), "#0b6bcb"],
        ],
    }


def _real(
    play: Reenactment, episode: int, camera: str, time_s: Floats, size: tuple[int, int]
) -> list[Pixels]:
    try:
        images = play.real_frames(episode, camera, time_s) or ()
        return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
    except VideoError as error:
        if play.task.looks:  # Otherwise `annotate` found no video either.
            logger.warning("%s", error)
        return []
