"""A tabletop in motion, as the templates `animation.html` and `animation.js` draw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.motion.poses import apply, inverse, pose_of
from truetwin.motion.shapes import outline, solid_geoms
from truetwin.motion.tabletop import PREFIX, Tabletop
from truetwin.report.page import packed

_MOST_CORNERS = 40  # of one shape


@dataclass(frozen=True, eq=False)
class Clip:
    """One episode."""

    title: str
    qpos: Floats  # (frames, nq)
    period_s: float
    table_m: float
    stands: Floats  # (stands, 4, 4)
    targets_m: Floats  # (targets, 3)


def animations(scene: Tabletop, clips: Sequence[Clip]) -> dict[str, Any]:
    """Return each solid shape's corners in its own frame, and their poses through each clip."""
    model, data = scene.model, mujoco.MjData(scene.model)
    geoms = solid_geoms(model, np.flatnonzero(model.body_mocapid < 0).tolist())

    def poses() -> Floats:
        mujoco.mj_kinematics(model, data)
        return pose_of(data.geom_xmat[geoms].reshape(-1, 3, 3), data.geom_xpos[geoms])

    shapes = [
        {
            "corners": packed(_few(apply(inverse(pose), outline(model, data, [geom])))),
            "loose": any(model.geom_bodyid[geom] in own for own in scene.object_bodies),
            "arm": not model.body(model.geom_bodyid[geom]).name.startswith(PREFIX),
        }
        for geom, pose in zip(geoms, poses(), strict=True)
    ]
    square_m = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]]) * [*scene.stand_half_m, 0]
    episodes = []
    for clip in clips:
        frames = []
        for data.qpos[:] in clip.qpos:
            frames.append(poses()[:, :3])
        episodes.append(
            {
                "title": clip.title,
                "period": clip.period_s,
                "poses": packed(np.array(frames)),
                "table": clip.table_m,
                "stands": apply(clip.stands, square_m).tolist(),
                "targets": clip.targets_m.tolist(),
            }
        )
    return {"shapes": shapes, "episodes": episodes}


def _few(points_m: Floats) -> Floats:
    """Return the outermost points, in directions all around."""
    if len(points_m) <= _MOST_CORNERS:
        return points_m
    directions = np.random.default_rng(0).normal(size=(3, 2 * _MOST_CORNERS))
    return np.asarray(points_m[np.unique(np.argmax(points_m @ directions, axis=0))])
