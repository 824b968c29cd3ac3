"""Fit one placement of a camera by itself, and judge whether the fit is real."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.errors import VideoError
from truetwin.vision.clips import Watched, frame_times, watch
from truetwin.vision.delay import rough_delay_s
from truetwin.vision.points import Points, tracks_of
from truetwin.vision.runs import CLEARLY_FIXED, Placement, Shot, is_mounted
from truetwin.vision.search import Way, best_refined, misfit, refined, search
from truetwin.vision.skeleton import WORLD, Skeleton
from truetwin.vision.tracks import Tracks
from truetwin.vision.view import ASPECT, FOCAL, PLACE, ZEROS, Reel, View

_MOST_CLIPS = 5  # that are tracked of one placement
_LONGEST_CLIP_S = 30.0
_SHORTEST_CLIP_S = 10.0
_FEWEST_FRAMES = 150  # of a clip, since slow video is cheap to track and gives few tracks
_MOST_TRACKS = 1200
_JUDGED_TRACKS = 400
_FEWEST_TRACKS = 25  # that the arm's motion must explain
_LEAST_EXPLAINED = 0.2  # of all tracks. Shadows, people and held objects make the rest.
CONVINCING = 0.45  # likewise
_EXPLAINED = 0.2  # of a track's travel: the most error with which it counts as explained
_WORST = 0.006  # likewise, of the frame's width
_CLEARLY_BETTER = 0.04  # in `misfit`
_THOROUGH = 3  # times the usual effort of a search
_PROMPT_S = 0.1  # A shorter delay is found from a start of 0.
_LINKS_BEFORE_THE_HAND = 3  # that may carry a camera
_ROLLS_RAD = (np.pi, np.pi / 2, -np.pi / 2)  # of a camera hung upside down, or on its side


@dataclass(frozen=True, eq=False)
class Sighting:
    """A placement's tracks, and the best view of them."""

    placement: Placement
    tracks: Tracks
    view: View

    @cached_property
    def explained(self) -> float:
        """The share of the tracks that move as the arm does."""
        tracks = self.tracks.thinned(_JUDGED_TRACKS)
        most_px = np.minimum(_EXPLAINED * tracks.travel_px, _WORST * self.view.reel.shape[1])
        return float(np.mean(Points.explained(self.view, tracks)[1] < most_px))

    @property
    def is_real(self) -> bool:
        """Whether the view explains so much that it is no chance fit."""
        share = self.explained
        return share >= _LEAST_EXPLAINED and share * len(self.tracks) >= _FEWEST_TRACKS

    @property
    def device(self) -> tuple[str, tuple[int, int]]:
        """What is the same for all placements of one physical camera in one mode."""
        return self.placement.device, self.view.reel.shape

    def misfit(self) -> float:
        """Return a figure by which two views of these tracks compare."""
        return misfit(self.view, self.tracks.thinned(_JUDGED_TRACKS))


def tracked(placement: Placement, budget_s: float, unreadable: dict[int, str]) -> list[Watched]:
    """Track some of a placement's episodes, spread over it. Add those that fail to `unreadable`."""
    shots = [shot for shot in placement.shots if not len(shot.stuck)] or placement.shots
    shots = [shot for shot in shots if shot.changed_share > 0] or shots
    usual_s = min(float(np.median([shot.episode.duration_s for shot in shots])), _SHORTEST_CLIP_S)
    count = int(np.clip(round(budget_s / max(usual_s, 1.0)), 1, min(_MOST_CLIPS, len(shots))))
    clips = []
    for k in np.linspace(0, len(shots) - 1, count).round().astype(int):
        try:
            clips.append(
                track(shots[k], np.clip(budget_s / count, _SHORTEST_CLIP_S, _LONGEST_CLIP_S))
            )
        except VideoError as error:
            unreadable[shots[k].number] = str(error)
    return clips


def track(shot: Shot, longest_s: float = _SHORTEST_CLIP_S) -> Watched:
    """Track the stretch of an episode in which the arm moves most."""
    episode, time_s = shot.episode, frame_times(shot.episode, shot.footage)
    longest_s = max(longest_s, _FEWEST_FRAMES * float(np.nanmedian(np.diff(time_s))))
    steps = np.nan_to_num(np.abs(np.diff(episode.position, axis=0))).sum(axis=1)
    travelled = np.append(0, np.cumsum(steps))
    within = np.interp(time_s + longest_s, episode.time_s, travelled)
    start_s = time_s[np.nanargmax(within - np.interp(time_s, episode.time_s, travelled))]
    frames: Ints = np.flatnonzero((time_s >= start_s) & (time_s <= start_s + longest_s))
    return watch(episode, shot.number, shot.footage, frames)


def sight(
    skeleton: Skeleton, placement: Placement, clips: Sequence[Watched], zero_sd: Floats
) -> Sighting | None:
    """Look for the camera in the likeliest ways first, until one is good. It needs some tracks."""
    if sum(len(clip.tracks) for clip in clips) < _FEWEST_TRACKS:
        return None
    reel, tried = Reel(skeleton, clips), list[Sighting]()
    tracks = tracks_of(reel).thinned(_MOST_TRACKS)

    def best_with(way: Way) -> Sighting:
        view = polished(search(reel, tracks, way), tracks, zero_sd)
        tried.append(_on_the_right_link(Sighting(placement, tracks, view), zero_sd))
        return max(tried, key=lambda sighting: sighting.explained)

    for way in _ways(reel):
        if (best := best_with(way)).explained >= CONVINCING:
            break
        # A view that explains few tracks may be a chance one, so look thoroughly on its link.
        if way.effort > 1 and best.is_real:
            if best.view.parent not in way.parents:
                best = best_with(way._replace(parents=[best.view.parent], late_s=best.view.late_s))
            break
    return best


def resight(
    sighting: Sighting, lens: Floats, neighbours: Sequence[View], zeros: Floats
) -> Sighting:
    """Fit a placement again, with a lens and zeros that are known from others."""
    reel, tracks, late_s = sighting.view.reel, sighting.tracks, neighbours[0].late_s
    guesses = [
        replace(view, reel=reel, lens=lens, zeros=zeros) for view in (sighting.view, *neighbours)
    ]
    view = best_refined(guesses, tracks, [PLACE])
    if (found := replace(sighting, view=view)).explained < CONVINCING:
        searched = search(
            reel, tracks, Way([neighbours[0].parent], late_s, effort=_THOROUGH), (lens, zeros)
        )
        found = min(found, replace(sighting, view=searched), key=Sighting.misfit)
    return replace(found, view=refined(found.view, tracks.thinned(_JUDGED_TRACKS), [PLACE], 1))


def is_as_good(sighting: Sighting, rival: Sighting) -> bool:
    """Tell whether a view with less freedom explains the tracks about as well."""
    return rival.explained < CONVINCING or sighting.misfit() < rival.misfit() + 2 * _CLEARLY_BETTER


def polished(view: View, tracks: Tracks, zero_sd: Floats) -> View:
    """Free the zeros and the pixels' shape too."""
    return refined(view, tracks.thinned(_JUDGED_TRACKS), [PLACE, FOCAL, ASPECT, ZEROS], 2, zero_sd)


def _ways(reel: Reel) -> Iterator[Way]:
    """Yield the ways to look for a camera, the likeliest first."""
    skeleton = reel.skeleton
    share = float(np.median([clip.changed_share for clip in reel.clips]))
    likely, other = (skeleton.hands, [WORLD]) if is_mounted(share) else ([WORLD], skeleton.hands)
    late_s = rough_delay_s(reel.clips)
    delays_s = (0.0, late_s) if abs(late_s) > _PROMPT_S else (0.0,)
    yield from (Way(likely, late_s) for late_s in delays_s)
    yield from (Way(likely, late_s, effort=_THOROUGH) for late_s in delays_s)
    if is_mounted(share):
        for _ in range(_LINKS_BEFORE_THE_HAND):
            likely = [before for link in likely if (before := skeleton.before(link)) != WORLD]
            yield from (Way(likely, late_s) for late_s in delays_s if likely)
    else:
        yield from (Way([WORLD], late_s, roll) for roll in _ROLLS_RAD for late_s in delays_s)
    if share > CLEARLY_FIXED:
        yield Way(other, 0.0)


def _on_the_right_link(sighting: Sighting, zero_sd: Floats) -> Sighting:
    """A camera on the forearm passes for one on the hand while the wrist hardly turns."""
    view, tracks = sighting.view, sighting.tracks
    if view.parent == WORLD or (before := view.reel.skeleton.before(view.parent)) == WORLD:
        return sighting
    frame = int(np.median(tracks.frame))
    rotation, origin_m = (part[frame, before] for part in view.links)
    moved = replace(view, parent=before, rotation=rotation.T, position_m=-origin_m @ rotation)
    rival = replace(sighting, view=polished(moved, tracks, zero_sd))
    is_better = rival.misfit() < sighting.misfit() - _CLEARLY_BETTER
    return _on_the_right_link(rival, zero_sd) if is_better else sighting
