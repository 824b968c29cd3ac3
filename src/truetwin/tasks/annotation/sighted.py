"""Take the table and the objects from the video."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.errors import TaskError
from truetwin.tasks.annotation.draft import Level, PlanarPose, SceneDraft, spread
from truetwin.tasks.annotation.footage import DemonstrationVideo
from truetwin.tasks.annotation.levels import floor_m, with_stands
from truetwin.tasks.task import Demonstration, Object
from truetwin.vision import silhouettes as solid
from truetwin.vision.silhouettes import (
    Crop,
    FoundSolid,
    Outline,
    SolidViews,
    colour_odds,
    interior,
    surround,
)
from truetwin.vision.stills import varied_times_s
from truetwin.vision.table import table_height_m

CLEAR = 0.5  # the least `FoundSolid.contrast` of something that was seen

_TABLE_EPISODES = 3
_TABLE_STILLS = 14
_TABLE_RANGE_M = (-0.07, 0.03)  # from what the gripper's heights suggest
_OFF_VIDEO_M = 0.015  # A measured table that is further from the one in the video is wrong.
_IN_TABLE_M = 0.02  # So is a table in the video that the arm goes deeper into.
_SIZE_EPISODES = 5
_STILLS = 6  # on the way to a grasp, and as many on the way from a release
_CROP_M = 0.09  # around a grasp, besides the object's width
_CORE_M = 0.012  # around it, besides half of that width: where the object's colours are first taken
_LIKE_TABLE_M = 0.007  # An object's foot that is this near the table is on it.
_HANDICAPS = {"box": 1.0, "cylinder": 0.99, "ring": 1.04}  # More freedom must earn a better score.
_LEAST_WALLS = 5  # across a ring, so that a finger fits into it
_ASIDE_M, _ASIDE_SD_M = 0.035, 0.015  # of an object from the fingertips
_TURNED, _TURNED_SD = math.radians(45), math.radians(20)  # and from square to them
_SIZE_SD_M = 0.04  # of a length or a height, from the logs' box
_LONGEST_M, _SHORTEST_M = 0.16, 0.005


def sighted_table_m(
    video: DemonstrationVideo,
    raws: Sequence[Demonstration],
    guess_m: float,
    measured_m: float | None,
) -> float | None:
    """Return the height of the textured plane under the spots, if the video shows one."""
    episodes = spread(filmed_episodes(video, raws), _TABLE_EPISODES)
    spots_m = np.array([spot.xy_m for k in episodes for spot in raws[k].spots])
    middle_m = np.append(spots_m.mean(axis=0), guess_m)
    radius_m = np.linalg.norm(spots_m - middle_m[:2], axis=1).max() + _CROP_M
    takes = []
    for k in episodes:
        seen = video.everything[k]
        takes.append(video.stills(k, varied_times_s(seen.episode.time_s, seen.path, _TABLE_STILLS)))
    low_m, high_m = np.add(guess_m, _TABLE_RANGE_M)
    table_m = table_height_m(takes, middle_m, radius_m, (low_m, high_m))
    if table_m is None or table_m > floor_m([video.everything[k] for k in episodes]) + _IN_TABLE_M:
        return None
    if measured_m is not None and abs(table_m - measured_m) > _OFF_VIDEO_M:
        raise TaskError(
            f"--table-height {measured_m:g} contradicts the logs: their video shows the table at"
            f" {table_m:.3f}, {1000 * abs(table_m - measured_m):.0f} mm from that. Leave it out, or"
            " give it in metres from the arm's base."
        )
    return table_m


def filmed_episodes(video: DemonstrationVideo, raws: Sequence[Demonstration]) -> list[int]:
    """Return the episodes that are used, and have a camera."""
    return [k for k, raw in enumerate(raws) if raw.use and video.cameras[k]]


@dataclass(frozen=True, eq=False)
class _Rest:
    """An object as it stood at one spot of one episode."""

    spot: int
    guess: Floats  # as `silhouettes` has a solid: the logs' box, between the fingertips
    crops: Sequence[Crop]
    empty: Sequence[Crop]  # the same place, while the object was not there


_Search = Callable[[_Rest], tuple[Floats, Floats, Floats]]  # a guess, the least and the most


class ObjectFinder:
    """Looks for each object where the fingers took it, and where they left it."""

    def __init__(
        self, video: DemonstrationVideo, raws: Sequence[Demonstration], draft: SceneDraft
    ) -> None:
        self._video, self._raws, self._first = video, raws, draft
        self._episodes = filmed_episodes(video, raws)
        self._pattern = raws[self._episodes[0]]

    def with_sizes(self, progress: Progress) -> SceneDraft:
        """Return the draft with the shapes, the sizes and the supports that a few episodes show."""
        draft, feet_m = self._first, dict[int, float]()
        objects, filmed = dict(draft.objects), set(draft.filmed)
        for done, name in enumerate(names := dict.fromkeys(m.object for m in self._pattern.moves)):
            progress("Measuring the objects", done / len(names))
            episodes = [self._rests(k, name) for k in spread(self._episodes, _SIZE_EPISODES)]
            outline = self._outline(episodes[:2])
            found = [
                (rest.spot, fit)
                for rests in episodes
                for rest, fit in zip(
                    rests, _fitted(rests, outline, _any_size(outline)), strict=True
                )
                if fit and fit.contrast >= CLEAR
            ]
            if len(found) < max(0.4 * sum(map(len, episodes)), 1):
                continue
            solids = np.array([fit.solid for _, fit in found])
            if "table" in filmed:  # A top is seen better than a foot, which lies in shadow.
                sunk_m = solids[:, solid.Z] - draft.table_m
                solids[:, solid.HEIGHT] += np.where(
                    np.abs(sunk_m) < _LIKE_TABLE_M, np.minimum(sunk_m, 0), 0
                )
            sizes_m = np.median(solids, axis=0).round(4).clip(0.002).tolist()
            objects[name] = Object(
                shape=outline,
                width_m=sizes_m[solid.WIDTH],
                length_m=sizes_m[solid.LENGTH] if outline == "box" else None,
                height_m=sizes_m[solid.HEIGHT],
                wall_m=sizes_m[solid.WALL] if outline == "ring" else None,
            )
            filmed.add(name)
            for spot in {spot for spot, _ in found}:
                feet_m[spot] = float(np.median([f.solid[solid.Z] for s, f in found if s == spot]))
        if not feet_m:
            return draft

        heights_m = [feet_m.get(k, level.height_m) for k, level in enumerate(draft.levels)]
        table_m, lowest_m = draft.table_m, min(feet_m.values())
        if "table" not in filmed and lowest_m < table_m + 3 * _LIKE_TABLE_M:
            table_m = float(np.mean([z for z in feet_m.values() if z < lowest_m + _LIKE_TABLE_M]))
            heights_m = [
                z if k in feet_m else z + table_m - draft.table_m for k, z in enumerate(heights_m)
            ]
            filmed.add("table")
        levels = tuple(Level(table_m if z < table_m + _LIKE_TABLE_M else z) for z in heights_m)
        draft = replace(
            draft, table_m=table_m, objects=objects, levels=levels, filmed=frozenset(filmed)
        )
        return with_stands(draft, self._pattern)

    def with_poses(self, draft: SceneDraft, progress: Progress) -> SceneDraft:
        """Return the draft with each object's poses, in all the episodes that show them."""
        poses: dict[tuple[int, int], PlanarPose] = {}
        names, doubts_m = {move.object for move in self._pattern.moves} & draft.filmed, []
        for done, k in enumerate(self._episodes):
            progress("Finding the objects", done / len(self._episodes))
            for name in sorted(names):
                thing, rests = draft.objects[name], self._rests(k, name)
                if thing.shape not in ("box", "cylinder", "ring"):
                    continue
                outline: Outline = thing.shape
                fits = _fitted(rests, outline, _of_size(thing, draft.levels))
                for rest, fit in zip(rests, fits, strict=True):
                    if fit and fit.contrast >= CLEAR:
                        x, y, _, yaw = fit.solid[:4].tolist()
                        poses[k, rest.spot] = x, y, yaw
                        doubts_m.append(fit.doubt_m)
        return replace(draft, object_poses=poses, doubt_m=float(np.median(doubts_m or [0.0])))

    def _outline(self, episodes: Sequence[Sequence[_Rest]]) -> Outline:
        """Choose the shape that covers the object's colours best."""
        scores: dict[Outline, float] = {"box": 0.0, "cylinder": 0.0, "ring": 0.0}
        if _LEAST_WALLS * episodes[0][0].guess[solid.WALL] > _LONGEST_M:
            del scores["ring"]
        for rests in episodes:
            for views, rest in zip(_first_views(rests), rests, strict=True):
                if views is None or rest.spot % 2:  # Where it is put, a bowl could pass for it.
                    continue
                for outline in scores:
                    found = views.fit(outline, *_any_size(outline)(rest), _spread_of(outline))
                    scores[outline] += max(found.score, 0) / _HANDICAPS[outline]
        return max(scores, key=lambda outline: scores[outline])

    def _rests(self, episode: int, name: str) -> list[_Rest]:
        seen, raw = self._video.everything[episode], self._raws[episode]
        box, rests = self._first.objects[name], []
        for k, move in enumerate(raw.moves):
            if move.object != name:
                continue
            at = move.at
            approach, close, transport, lower, retract, end = seen.rows_of(
                [at.approach, at.close, at.transport, at.lower, at.retract, at.end]
            )
            time_s = seen.episode.time_s
            spans = (approach, close, _STILLS), (transport, lower, 2), (retract, end, _STILLS)
            times_s = [
                varied_times_s(time_s[a : b + 1], seen.path[a : b + 1], n + 1) for a, b, n in spans
            ]
            # The fingers may be pushing it as they begin to close, and it may still be falling.
            stills = self._video.stills(
                episode, np.concatenate([times_s[0][:-1], times_s[1][1:-1], times_s[2][1:]])
            )
            for spot, there, gone in (
                (2 * k, (-np.inf, time_s[close]), (time_s[transport], np.inf)),
                (2 * k + 1, (time_s[retract], np.inf), (-np.inf, time_s[lower])),
            ):
                if spot % 2 and move.frames.retract is None:
                    continue
                shown, foot_m = raw.spots[spot], self._first.levels[spot].height_m
                width_m, length_m, height_m = (
                    np.resize(box.size_m, 3)
                    if box.shape == "box"
                    else (move.held_width_m, *[box.size_m[-1]] * 2)
                )
                guess = np.array(
                    [
                        *shown.xy_m,
                        foot_m,
                        math.radians(shown.yaw_deg),
                        width_m,
                        length_m,
                        height_m,
                        width_m,
                    ]
                )
                middle_m = np.array([*shown.xy_m, foot_m + height_m / 2])
                crops = [
                    [Crop(s, middle_m, _CROP_M + width_m / 2) for s in stills if a <= s.time_s <= b]
                    for a, b in (there, gone)
                ]
                core_m = _CORE_M + width_m / 2
                useful = [c for c in crops[0] if c.is_clear[c.within(core_m)].mean() > 0.3]
                rests.append(_Rest(spot, guess, useful, crops[1]))
        return rests


def _first_views(rests: Sequence[_Rest]) -> list[SolidViews | None]:
    """The object's colours are those that are near the fingertips only while it is there.

    They are taken at the pick if they can be, since a target has colours of its own.
    """
    saw_pick, marked = {c.camera for rest in rests if rest.spot % 2 == 0 for c in rest.crops}, []
    for rest in rests:
        core_m = _CORE_M + rest.guess[solid.WIDTH] / 2
        marked += [
            (
                crop,
                crop.within(core_m if rest.spot % 2 == 0 or crop.camera not in saw_pick else 0),
                ~crop.within(4 * core_m),
            )
            for crop in rest.crops
        ]
        marked += [(crop, crop.within(0), crop.within(4 * core_m)) for crop in rest.empty]
    odds = colour_odds(marked)
    return [SolidViews(rest.crops, odds) if rest.crops else None for rest in rests]


def _fitted(rests: Sequence[_Rest], outline: Outline, search: _Search) -> list[FoundSolid | None]:
    """Fit an episode's rests, take the colours again from inside the silhouettes, and fit again."""
    marked = []
    for rest, views in zip(rests, _first_views(rests), strict=True):
        if views:
            found = views.fit(outline, *search(rest), _spread_of(outline)).solid
            for crop in rest.crops:
                inside = crop.covered(outline, found)
                marked.append(
                    (crop, interior(inside), surround(inside) | ~crop.within(_CROP_M) & ~inside)
                )
            marked += [(crop, crop.within(0), crop.within(_CROP_M / 2)) for crop in rest.empty]
    odds = colour_odds(marked)
    return [
        SolidViews(rest.crops, odds).fit(outline, *search(rest), _spread_of(outline))
        if rest.crops
        else None
        for rest in rests
    ]


def _spread_of(outline: Outline) -> Floats:
    """How far a solid is expected to be from the guess. A ring lies beside the fingers."""
    aside_m = _LONGEST_M / 2 if outline == "ring" else _ASIDE_SD_M
    sizes_m = _LONGEST_M / 2, _SIZE_SD_M, _SIZE_SD_M, 1.0
    return np.array([aside_m, aside_m, _ASIDE_SD_M, _TURNED_SD, *sizes_m])


def _any_size(outline: Outline) -> _Search:
    """The gap between the fingers gives the width, or a ring's wall, better than pixels do."""

    def search(rest: _Rest) -> tuple[Floats, Floats, Floats]:
        aside_m = _LONGEST_M / 2 if outline == "ring" else _ASIDE_M
        play = np.array([aside_m, aside_m, _ASIDE_M, _TURNED * (outline == "box"), 0, 0, 0, 0])
        low, high = rest.guess - play, rest.guess + play
        free = {"box": [solid.LENGTH], "cylinder": [], "ring": [solid.WIDTH]}[outline]
        low[[solid.HEIGHT, *free]], high[[solid.HEIGHT, *free]] = _SHORTEST_M, _LONGEST_M
        if outline == "ring":
            low[solid.WIDTH] = _LEAST_WALLS * rest.guess[solid.WALL]
        return rest.guess, low, high

    return search


def _of_size(thing: Object, levels: Sequence[Level]) -> _Search:
    def search(rest: _Rest) -> tuple[Floats, Floats, Floats]:
        guess = rest.guess.copy()
        guess[solid.Z] = levels[rest.spot].height_m
        guess[solid.WIDTH :] = [
            size or 0 for size in (thing.width_m, thing.length_m, thing.height_m, thing.wall_m)
        ]
        aside_m = _ASIDE_M + (guess[solid.WIDTH] / 2 if thing.shape == "ring" else 0)
        play = np.array([aside_m, aside_m, 0, _TURNED * (thing.shape == "box"), 0, 0, 0, 0])
        return guess, guess - play, guess + play

    return search
