"""Use the objects' poses, where a dataset has them as `observation.environment_state`.

A policy that was trained on those poses must be told the same ones in the twin: the middle at the
same height, and the same axes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.meta import read_meta
from truetwin.logs.formats.lerobot.reader import read_lerobot
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT
from truetwin.logs.formats.options import ReadOptions
from truetwin.robots.poses import from_vectors, tilt_of, wrapped, yaw_of
from truetwin.tasks.annotation.acts import Act, spot_at
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import (
    BITE_M,
    STEP_M,
    Shown,
    fingertips_m,
    floor_m,
    with_stands,
)
from truetwin.tasks.scene.acceptance import TOPPLED_DEG
from truetwin.tasks.scene.naming import objects_named
from truetwin.tasks.task import Demonstration, Object

Tracks = Mapping[str, Floats]
"""By episode, (frames, 2 * objects, 7): each object's pose, and then each one's target's."""

_SAME_M = 0.03  # between a tracked object and the fingers that take it
_USUAL_ASPECTS = (0.5, 3.0)  # of an object's height to its width


def read_tracks(folder: Path) -> Tracks:
    """Return nothing unless a LeRobot dataset names its poses as `expand` does."""
    names = (
        (read_meta(folder)[0].feature(ENVIRONMENT).names or []) if (folder / INFO).is_file() else []
    )
    if not (objects := objects_named(names)):
        return {}
    episodes = read_lerobot(folder, ReadOptions(state=ENVIRONMENT)).episodes.values()
    return {e.name: e.position.reshape(-1, 2 * len(objects), 7) for e in episodes}


def poses_in(tracks: Tracks, seen: Seen) -> Floats | None:
    """Return (rows, 2 * objects, 4, 4) for an episode's rows, if all are poses."""
    track, numbers = tracks.get(seen.episode.name), seen.episode.frame_numbers
    if track is None or len(track) <= numbers[-1]:
        return None
    vectors = track[numbers].reshape(-1, 7).astype(float)
    if not np.allclose(
        np.linalg.norm(vectors[:, 3:], axis=1) + 0 * vectors.sum(axis=1), 1, atol=0.01
    ):
        return None
    return from_vectors(vectors).reshape(len(numbers), -1, 4, 4)


class TrackedSpots:
    """The tracked pose at each spot of the demonstrations, if all agree with the gripper."""

    def __init__(self, shown: Shown, acts: Sequence[Sequence[Act]]) -> None:
        self._shown, self._are_anchors = shown, acts[0][0].marks is not None
        by_episode = zip(shown, zip(*acts, strict=True), strict=True)
        self._poses = {raw.episode: _at_spots(own) for (_, raw), own in by_episode}
        self.are_known = all(poses is not None for poses in self._poses.values())

    def sized(self, draft: SceneDraft, measured_table: bool) -> SceneDraft:
        """Give the table and the objects heights at which each middle is where it was tracked."""
        if any(level.height_m != draft.table_m for level in draft.levels[::2]):
            return draft  # The middle does not tell a support's height from the object's.
        names = [move.object for move in self._shown[0][1].moves]
        middles_m = np.median([poses[::2, 2, 3] for poses in self._known.values()], axis=0)
        widths_m = np.array([draft.objects[name].size_m[0] for name in names])
        gripped_m = np.quantile(fingertips_m(self._shown)[:, ::2], 0.8, axis=0, method="higher")
        highest_m = min(
            floor_m([seen for seen, _ in self._shown]), np.min(2 * middles_m - gripped_m - BITE_M)
        )
        table_m, aspects = draft.table_m, 2 * middles_m / widths_m
        if not measured_table:  # An arm usually stands on its table, and an object is squat.
            is_usual = (_USUAL_ASPECTS[0] < aspects).all() and (aspects < _USUAL_ASPECTS[1]).all()
            table_m = round(
                min(0.0 if is_usual else np.min(middles_m - widths_m / 2), highest_m), 4
            )
        if (heights_m := 2 * (middles_m - table_m)).min() < BITE_M:
            return draft
        objects = dict(draft.objects) | {
            name: draft.objects[name].model_copy(update={"height_m": round(float(height_m), 4)})
            for name, height_m in zip(names, heights_m, strict=True)
        }
        rises_m = (
            np.median([poses[1::2, 2, 3] for poses in self._known.values()], axis=0) - middles_m
        )
        rises_m = np.column_stack([0 * rises_m, rises_m * (rises_m > STEP_M / 2)]).ravel()
        levels = tuple(Level(float(table_m + rise_m)) for rise_m in rises_m)
        draft = replace(draft, table_m=float(table_m), objects=objects, levels=levels, tracked=True)
        return with_stands(draft, self._shown[0][1])

    def in_their_axes(
        self, objects: Mapping[str, Object], shown: Sequence[Demonstration]
    ) -> tuple[dict[str, Object], list[Demonstration]]:
        """Turn each spot by the quarter turns that the dataset's axes differ from the gripper's."""
        quarters: dict[str, list[int]] = {name: [] for name in objects}
        turned = []
        for demonstration in shown:
            poses, moves = self._known.get(demonstration.episode), list(demonstration.moves)
            for k, move in enumerate(moves if poses is not None else ()):
                assert poses is not None
                apart = wrapped(yaw_of(poses[2 * k]) - math.radians(move.pick.yaw_deg))
                is_box = objects[move.object].shape in ("box", "bin")
                quarters[move.object].append(round(apart / (math.pi / 2)))
                by = quarters[move.object][-1] * math.pi / 2 if is_box else apart
                yaws = {
                    key: round(math.degrees(wrapped(math.radians(spot.yaw_deg) + by)), 1)
                    for key, spot in (("pick", move.pick), ("place", move.place))
                }
                moves[k] = move.model_copy(
                    update={
                        end: getattr(move, end).model_copy(update={"yaw_deg": yaw})
                        for end, yaw in yaws.items()
                    }
                )
                if self._are_anchors:  # The user has said exactly where it was.
                    ends = ("pick", "place")[: 1 + (move.frames.release is not None)]
                    spots = {
                        end: spot_at(pose, getattr(move, end).support_height_m).model_copy(
                            update={"receptacle": getattr(move, end).receptacle}
                        )
                        for end, pose in zip(ends, poses[2 * k :], strict=False)
                    }
                    moves[k] = move.model_copy(update=spots)
            turned.append(demonstration.model_copy(update={"moves": tuple(moves)}))
        things = dict(objects)
        for name, own in quarters.items():
            if own and objects[name].length_m and np.mean(np.mod(own, 2)) > 0.5:
                across = {"width_m": objects[name].length_m, "length_m": objects[name].width_m}
                things[name] = objects[name].model_copy(update=across)
        return things, turned

    @property
    def _known(self) -> dict[str, Floats]:
        return {name: poses for name, poses in self._poses.items() if poses is not None}


def _at_spots(acts: Sequence[Act]) -> Floats | None:
    """Return (spots, 4, 4), if each object stood upright between the fingers that took it."""
    poses = []
    for act in acts:
        if act.track is None:
            return None
        before = act.track.poses[max(act.first - act.seen.frames_in(0.5), 0)]
        is_taken = math.dist(before[:2, 3], act.point_m(act.first)[:2]) < _SAME_M or act.marks
        if not is_taken or math.degrees(tilt_of(before)) > TOPPLED_DEG:
            return None
        poses += [before, act.track.poses[act.rows[1]] if act.grip.released else before]
    return np.array(poses)
