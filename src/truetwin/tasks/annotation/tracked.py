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
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.levels import BITE_M, Shown, fingertips_m, floor_m
from truetwin.tasks.scene.acceptance import TOPPLED_DEG
from truetwin.tasks.scene.tabletop import pose_names
from truetwin.tasks.task import Demonstration, Object

Tracks = Mapping[str, Floats]
"""By episode, (frames, objects, 7): a position and a quaternion for each row of the log."""

_SAME_M = 0.03  # between a tracked object and the fingers that take it
_USUAL_ASPECTS = (0.5, 2.0)  # of an object's height to its width


def read_tracks(folder: Path) -> Tracks:
    """Return nothing unless a LeRobot dataset names its poses as `expand` does."""
    names = (
        (read_meta(folder)[0].feature(ENVIRONMENT).names or []) if (folder / INFO).is_file() else []
    )
    objects = [name.removesuffix(".x") for name in names[: len(names) // 2 : 7]]
    if not objects or tuple(names) != pose_names(objects):
        return {}
    episodes = read_lerobot(folder, ReadOptions(state=ENVIRONMENT)).episodes.values()
    return {
        e.name: e.position[:, : 7 * len(objects)].reshape(-1, len(objects), 7) for e in episodes
    }


class TrackedSpots:
    """The tracked pose at each spot of the demonstrations, if all agree with the gripper."""

    def __init__(self, tracks: Tracks, shown: Shown) -> None:
        self._shown = shown
        self._poses = {raw.episode: _at_spots(tracks.get(raw.episode), raw) for _, raw in shown}
        self.are_known = all(poses is not None for poses in self._poses.values())

    def sized(self, draft: SceneDraft, measured_table: bool) -> SceneDraft:
        """Give the table and the objects heights at which each middle is where it was tracked."""
        if any(level.height_m != draft.table_m for level in draft.levels):
            return draft  # The middle does not tell a support's height from the object's.
        names = [move.object for move in self._shown[0][1].moves]
        middles_m = np.median([poses[::2, 2, 3] for poses in self._known.values()], axis=0)
        widths_m = np.array([draft.objects[name].size_m[0] for name in names])
        gripped_m = np.quantile(fingertips_m(self._shown)[:, ::2], 0.8, axis=0, method="higher")
        highest_m = min(floor_m(self._shown), np.min(2 * middles_m - gripped_m - BITE_M))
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
        levels = (Level(float(table_m)),) * len(draft.levels)
        return replace(draft, table_m=float(table_m), objects=objects, levels=levels, tracked=True)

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


def _at_spots(track: Floats | None, raw: Demonstration) -> Floats | None:
    """Return (spots, 4, 4), of whichever object is nearest to each grasp."""
    if track is None or len(track) <= raw.moves[-1].frames.end:
        return None
    poses = []
    for move in raw.moves:
        before, after = track[[move.frames.close, move.frames.end]]
        apart_m = np.linalg.norm(before[:, :2] - move.pick.xy_m, axis=1)
        if not (np.isfinite([before, after]).all() and apart_m.min() < _SAME_M):
            return None
        vectors = np.array([before[apart_m.argmin()], after[apart_m.argmin()]])
        if not np.allclose(np.linalg.norm(vectors[:, 3:], axis=1), 1, atol=0.01):
            return None
        poses += list(from_vectors(vectors))
    return (
        np.array(poses) if all(math.degrees(tilt_of(p)) < TOPPLED_DEG for p in poses[::2]) else None
    )
