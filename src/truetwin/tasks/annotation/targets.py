"""Take from the video what the objects are put on or in: a plate, a mat, a bowl."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.tasks.annotation.draft import Level, SceneDraft, spread
from truetwin.tasks.annotation.footage import DemonstrationVideo
from truetwin.tasks.annotation.levels import STEP_M, with_stands
from truetwin.tasks.annotation.sighted import CLEAR, filmed_episodes
from truetwin.tasks.task import Demonstration, Receptacle
from truetwin.vision import silhouettes as solid
from truetwin.vision.silhouettes import Crop, FoundSolid, Outline, SolidViews, colour_odds, surround
from truetwin.vision.stills import varied_times_s

_EPISODES = 4  # that give its shape
_STILLS = 12
_WIDEST_M, _TALLEST_M = 0.3, 0.15
_CORE_M = 0.025  # around the place, where its colours are first taken
_THINNEST_M = 0.002
_WALL_M = 0.004  # of a container. A silhouette does not show it.
_SD = np.array([0.05, 0.05, 1.0, 10.0, 0.3, 0.3, 0.1, 1.0])
_SAME_SIZE = 0.15  # One thing is this much alike in size from episode to episode.


def with_targets(
    video: DemonstrationVideo,
    shown: Sequence[Demonstration],
    draft: SceneDraft,
    anew: bool,
    progress: Progress,
) -> SceneDraft:
    """Look under each place for a patch of its own colour. `video` must have the objects in it.

    Unless `anew`, only the poses of the draft's own receptacles are looked for.
    """
    episodes = filmed_episodes(video, shown)
    pattern = shown[episodes[0]]
    for k, move in enumerate(pattern.moves):
        if move.onto or move.place == move.pick:
            continue
        progress("Looking for the target", k / len(pattern.moves))
        spot, name = 2 * k + 1, f"target_{k + 1}" if k else "target"
        least_m = max(draft.objects[move.object].size_m[:-1], default=0.02)
        if anew:
            thing = _shape(video, shown, spread(episodes, _EPISODES), spot, draft, least_m)
        else:
            name = draft.levels[spot].receptacle or ""
            thing = draft.receptacles[name] if name in draft.filmed else None
        if thing is None:
            continue

        outline: Outline = "box" if thing.length_m else "cylinder"
        size_m = np.array([thing.width_m, thing.length_m or thing.width_m, thing.height_m])
        poses = dict(draft.receptacle_poses)
        for episode in episodes:
            crops = _crops(video, shown[episode], episode, spot, draft)
            found = _fitted(crops, shown[episode], spot, draft, outline, size_m, size_m)
            if found and found.contrast >= CLEAR:
                poses[episode, spot] = tuple(found.solid[[solid.X, solid.Y, solid.YAW]].tolist())
        seat_m = thing.wall_m or thing.height_m or 0.0
        levels = (
            *draft.levels[:spot],
            Level(draft.table_m + seat_m, name),
            *draft.levels[spot + 1 :],
        )
        draft = replace(
            draft,
            levels=levels,
            receptacles={**draft.receptacles, name: thing},
            receptacle_poses=poses,
            filmed=draft.filmed | {name},
        )
    return with_stands(draft, pattern) if anew else draft


def _shape(
    video: DemonstrationVideo,
    shown: Sequence[Demonstration],
    episodes: Sequence[int],
    spot: int,
    draft: SceneDraft,
    least_m: float,
) -> Receptacle | None:
    low_m, high_m = (
        np.array([least_m, least_m, _THINNEST_M]),
        np.array([_WIDEST_M] * 2 + [_TALLEST_M]),
    )
    outlines: tuple[Outline, ...] = ("cylinder", "box")
    crops = {k: _crops(video, shown[k], k, spot, draft) for k in episodes}
    fits = {
        outline: [
            fit
            for k in episodes
            if (fit := _fitted(crops[k], shown[k], spot, draft, outline, low_m, high_m))
            and fit.contrast >= CLEAR
        ]
        for outline in outlines
    }
    outline = max(fits, key=lambda own: sum(fit.contrast for fit in fits[own]))
    sizes_m = np.reshape([fit.solid[solid.WIDTH : solid.WALL] for fit in fits[outline]], (-1, 3))
    sizes_m[:, :2] = np.sort(sizes_m[:, :2]) if outline == "box" else sizes_m[:, :1]
    if not len(sizes_m):
        return None
    width_m, length_m, height_m = np.median(sizes_m, axis=0).round(4).tolist()
    alike = (np.abs(sizes_m[:, :2] / [width_m, length_m] - 1) < _SAME_SIZE).all(axis=1)
    if alike.sum() <= len(episodes) / 2 or length_m > 0.95 * _WIDEST_M:
        return None
    sizes = {"width_m": width_m, "length_m": length_m if outline == "box" else None}
    rise_m = round(draft.levels[spot].height_m - draft.table_m, 4)
    if height_m < rise_m + 1.5 * STEP_M:
        return Receptacle(
            shape="box" if outline == "box" else "cylinder",
            height_m=max(rise_m, _THINNEST_M),
            **sizes,
        )
    return Receptacle(
        shape="bin" if outline == "box" else "bowl", height_m=height_m, wall_m=_WALL_M, **sizes
    )


def _crops(
    video: DemonstrationVideo, shown: Demonstration, episode: int, spot: int, draft: SceneDraft
) -> list[Crop]:
    """Return the views in which a place is not hidden."""
    seen = video.everything[episode]
    stills = video.stills(episode, varied_times_s(seen.episode.time_s, seen.path, _STILLS))
    point_m = np.array([*shown.spots[spot].xy_m, draft.levels[spot].height_m])
    crops = [Crop(still, point_m, 0.7 * _WIDEST_M) for still in stills]
    return [crop for crop in crops if crop.is_clear[crop.within(2 * _CORE_M)].mean() > 0.3]


def _fitted(
    crops: Sequence[Crop],
    shown: Demonstration,
    spot: int,
    draft: SceneDraft,
    outline: Outline,
    low_m: Floats,
    high_m: Floats,
) -> FoundSolid | None:
    """Fit a solid of sizes between two. It must lie under the place, and not under the pick."""
    place = shown.spots[spot]
    if not crops:
        return None
    guess = np.array([*place.xy_m, draft.table_m, 0.0, *low_m, 0.0])
    play = np.array([*[high_m[:2].max() / 2] * 2, 0, math.pi / 2 * (outline == "box")])
    low, high = (
        np.concatenate([guess[:4] + by, size, [0]]) for by, size in ((-play, low_m), (play, high_m))
    )
    if outline == "cylinder":
        high[solid.LENGTH] = low[solid.LENGTH]
    marked = [(crop, crop.within(_CORE_M), ~crop.within(_WIDEST_M / 2)) for crop in crops]
    for _ in range(2):
        found = SolidViews(crops, colour_odds(marked)).fit(outline, guess, low, high, _SD)
        insides = [crop.covered(outline, found.solid) for crop in crops]
        marked = [
            (c, inside, surround(inside) | ~c.within(_WIDEST_M / 2) & ~inside)
            for c, inside in zip(crops, insides, strict=True)
        ]
    own = found.solid
    if outline == "box" and own[solid.WIDTH] > own[solid.LENGTH]:  # Its x is the shorter side.
        own[[solid.WIDTH, solid.LENGTH]], own[solid.YAW] = (
            own[[solid.LENGTH, solid.WIDTH]],
            own[solid.YAW] + math.pi / 2,
        )

    def covers(xy_m: tuple[float, float]) -> bool:
        cos, sin = math.cos(own[solid.YAW]), math.sin(own[solid.YAW])
        along_m = np.array([[cos, sin], [-sin, cos]]) @ (xy_m - own[:2])
        if outline == "box":
            return bool((np.abs(along_m) < own[[solid.WIDTH, solid.LENGTH]] / 2).all())
        return bool(np.linalg.norm(along_m) < own[solid.WIDTH] / 2)

    return found if covers(place.xy_m) and not covers(shown.spots[spot - 1].xy_m) else None
