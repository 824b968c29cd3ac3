"""One scene for all demonstrations, and each demonstration's place in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from truetwin.core.arrays import Floats
from truetwin.robots.poses import wrapped
from truetwin.tasks.task import Demonstration, Object, Receptacle, ReceptacleSpot, Spot

_LEAST_FINGERTIP_M = 0.005  # Plans keep the fingers off the support,
_FIRM_BITE_M = 0.014  # and this much of the object between them, however the person took it.

PlanarPose = tuple[float, float, float]  # x and y in metres, and the yaw in radians


@dataclass(frozen=True)
class Level:
    """What bears the object at one spot of every demonstration."""

    height_m: float
    receptacle: str | None = None


@dataclass(frozen=True, eq=False)
class SceneDraft:
    """Spots count as in `Demonstration.spots`, and episodes as in the logs that were read."""

    table_m: float
    objects: Mapping[str, Object]
    levels: tuple[Level, ...]  # by spot
    receptacles: Mapping[str, Receptacle] = field(default_factory=dict)
    # A hollow object is held by its wall. Its middle lies along the tool's x: 1, or against it: -1.
    sides: Mapping[str, int] = field(default_factory=dict)
    # What the video showed, by episode and spot:
    object_poses: Mapping[tuple[int, int], PlanarPose] = field(default_factory=dict)
    receptacle_poses: Mapping[tuple[int, int], PlanarPose] = field(default_factory=dict)
    filmed: frozenset[str] = frozenset()  # the things whose shape it gave, and "table"
    tracked: bool = False  # The dataset's poses gave the heights of the table and the objects.
    doubt_m: float = 0.0  # how loosely it places the objects


def spread(episodes: Sequence[int], most: int) -> list[int]:
    """Return some of them, evenly through the logs, and always the last."""
    places = np.linspace(len(episodes) - 1, 0, min(most, len(episodes))).round().astype(int)
    return [episodes[k] for k in places[::-1]]


def placed(
    draft: SceneDraft, episode: int, raw: Demonstration, nudges_m: Mapping[int, ArrayLike]
) -> Demonstration:
    """Put a demonstration into the scene. `raw` has its spots between the fingertips.

    `nudges_m` moves the object at some spots, along its own x and y.
    """
    if len(raw.spots) != len(draft.levels):
        return raw  # It is of another group.

    def spot_at(index: int, name: str) -> Spot:
        shown, level, thing = raw.spots[index], draft.levels[index], draft.objects[name]
        yaw = math.radians(shown.yaw_deg)
        axes = np.array([[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])
        aside_m = draft.sides.get(name, 0) * ((thing.width_m or 0) - (thing.wall_m or 0)) / 2
        pose = draft.object_poses.get((episode, index), (*(shown.xy_m + aside_m * axes[0]), yaw))
        under = None
        if level.receptacle:
            x, y, turn = draft.receptacle_poses.get((episode, index), pose)
            under = ReceptacleSpot(name=level.receptacle, **_written((x, y), turn))
        return Spot(
            **_written(pose[:2] + np.asarray(nudges_m.get(index, (0, 0))) @ axes, pose[2]),
            support_height_m=round(level.height_m, 4),
            receptacle=under,
        )

    moves = []
    for k, move in enumerate(raw.moves):
        if move.object not in draft.objects:
            return raw
        pick, place = (spot_at(2 * k + end, move.object) for end in (0, 1))
        place = pick if move.place == move.pick else place
        tip_m = move.pick.support_height_m + move.fingertip_height_m - pick.support_height_m
        height_m = draft.objects[move.object].height_m or math.inf
        highest_m = max(height_m - _FIRM_BITE_M, 0.3 * height_m)
        fingertip_m = round(min(max(tip_m, _LEAST_FINGERTIP_M), highest_m, 1.0), 4)
        changes = {"pick": pick, "place": place, "fingertip_height_m": fingertip_m}
        moves.append(move.model_copy(update=changes))
    return raw.model_copy(update={"moves": tuple(moves), "table_height_m": round(draft.table_m, 4)})


def _written(xy_m: Sequence[float] | Floats, yaw: float) -> dict[str, Any]:
    return {"xy_m": np.round(xy_m, 4).tolist(), "yaw_deg": round(math.degrees(wrapped(yaw)), 1)}
