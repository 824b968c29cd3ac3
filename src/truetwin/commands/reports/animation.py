"""A tabletop in motion, as the templates `animation.html` and `animation.js` draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from truetwin.commands.reports.page import packed
from truetwin.core.arrays import Floats
from truetwin.explore.lab.arm import PREFIX as ARM_PREFIX
from truetwin.explore.lab.scene import Scene
from truetwin.robots.collision.shapes import outline, solid_geoms
from truetwin.robots.poses import apply, inverse, pose_of
from truetwin.tasks.scene.shapes import PREFIX
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop

_MOST_CORNERS = 40  # of one shape
_FLOOR_M = 0.025  # A fixed shape that is flatter is drawn first.
# Each a fill and an edge.
_LOOSE = ("#e0482f", "#8f2414")
_ARM = ("#b9d8f7dd", "#0b6bcb")
_FIXED = ("#9aa3b2cc", "#5b6575")


@dataclass(frozen=True, eq=False)
class Clip:
    """One episode."""

    title: str
    qpos: Floats  # (frames, nq)
    period_s: float
    arrangement: Arrangement
    targets_m: Floats  # (targets, 3)


def animations(scene: Tabletop, clips: Sequence[Clip]) -> dict[str, Any]:
    """Return each solid shape's corners in its own frame, and their poses through each clip."""
    model = scene.model
    geoms = solid_geoms(model, np.flatnonzero(model.body_mocapid < 0).tolist())

    def colours(body: int) -> tuple[str, str]:
        if any(body in bodies for bodies in scene.object_bodies):
            return _LOOSE
        return _FIXED if model.body(body).name.startswith(PREFIX) else _ARM

    shapes = [
        {"corners": packed(corners), "colours": colours(model.geom_bodyid[geom])}
        for geom, corners in zip(geoms, _corners(model, geoms), strict=True)
    ]
    square = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]])

    def tops(arrangement: Arrangement) -> list[list[list[float]]]:
        """A receptacle is drawn as a stand under all of it, as high as it bears an object."""
        found = [apply(pose, square * [*scene.stand_half_m, 0]) for pose in arrangement.stands]
        for name, pose in arrangement.receptacles.items():
            shape = scene.receptacles[name]
            found.append(
                apply(pose, square * shape.half_m + [0, 0, shape.seat_m - shape.half_m[2]])
            )
        return [top.tolist() for top in found]

    episodes = [
        {
            "title": clip.title,
            "period": clip.period_s,
            "poses": packed(_poses(model, geoms, clip.qpos)[:, :, :3]),
            "table": clip.arrangement.table_m,
            "stands": tops(clip.arrangement),
            "targets": clip.targets_m.tolist(),
            "middle": (clip.targets_m[0, :2] / 2).tolist(),
            "reach": max(float(np.hypot(*clip.targets_m[0, :2])), 0.2),
        }
        for clip in clips
    ]
    return {"shapes": shapes, "episodes": episodes}


def whole_scene(scene: Scene, title: str, qpos: Floats, period_s: float) -> dict[str, Any]:
    """Return an episode with shapes of its own: all the scene's geoms, in their colours."""
    model, unlabelled = scene.model, set(scene.things)
    geoms = np.flatnonzero(model.geom_type != int(mujoco.mjtGeom.mjGEOM_PLANE)).tolist()
    poses, shapes, points = _poses(model, geoms, qpos), [], []
    for geom, pose, corners in zip(geoms, poses[0], _corners(model, geoms), strict=True):
        body, rgba = model.body(model.geom_bodyid[geom]), model.geom_rgba[geom]
        points.append(placed_m := apply(pose, corners))
        colours = _hex(rgba), _hex([*0.6 * rgba[:3], 1])
        shapes.append(
            {
                "corners": packed(corners),
                "colours": _ARM if body.name.startswith(ARM_PREFIX) else colours,
                # Sorted by its centre, a wide floor would cover what stands on its far side.
                "floor": bool(body.weldid[0] == 0 and np.ptp(placed_m[:, 2]) < _FLOOR_M),
                "label": body.name if body.name in unlabelled else "",
            }
        )
        unlabelled.discard(body.name)
    low_m, high_m = np.vstack(points).min(axis=0), np.vstack(points).max(axis=0)
    return {
        "title": title,
        "period": period_s,
        "shapes": shapes,
        "poses": packed(poses[:, :, :3]),
        "table": 0.0,
        "stands": [],
        "targets": [],
        "middle": ((low_m + high_m)[:2] / 2).tolist(),
        "reach": max(0.36 * float(np.hypot(*(high_m - low_m)[:2])), 0.72 * high_m[2], 0.2),
    }


def _poses(model: mujoco.MjModel, geoms: Sequence[int], qpos: Floats) -> Floats:
    """Return (frames, geoms, 4, 4)."""
    data, frames = mujoco.MjData(model), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        frames.append(pose_of(data.geom_xmat[geoms].reshape(-1, 3, 3), data.geom_xpos[geoms]))
    return np.array(frames)


def _corners(model: mujoco.MjModel, geoms: Sequence[int]) -> list[Floats]:
    """Return each geom's outline in its own frame."""
    data, poses = mujoco.MjData(model), _poses(model, geoms, model.qpos0[None])[0]
    mujoco.mj_kinematics(model, data)
    pairs = zip(geoms, poses, strict=True)
    return [_few(apply(inverse(pose), outline(model, data, [geom]))) for geom, pose in pairs]


def _hex(rgba: Iterable[float]) -> str:
    return "#" + "".join(f"{round(255 * min(max(part, 0), 1)):02x}" for part in rgba)


def _few(points_m: Floats) -> Floats:
    """Return the outermost points, in directions all around."""
    if len(points_m) <= _MOST_CORNERS:
        return points_m
    directions = np.random.default_rng(0).normal(size=(3, 2 * _MOST_CORNERS))
    return np.asarray(points_m[np.unique(np.argmax(points_m @ directions, axis=0))])
