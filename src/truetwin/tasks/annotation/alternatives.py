"""Other scenes that the logs would allow as well. Each function changes one thing."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.levels import BITE_M
from truetwin.tasks.scene.shapes import CONTAINERS
from truetwin.tasks.task import Object

_SLENDER = 0.6  # of its height. What is thinner would hardly stand up, and may be a wall.
_RING_WIDTHS = (0.42, 0.52, 0.62, 0.75)  # of the widest that the gripper opens
_LEAST_CHANGE_M = 0.003
_SMALLER = 0.85
_LOWER_M = 0.004  # a table that the arm drags over is tried this much lower


def rings(draft: SceneDraft, name: str, widest_m: float) -> Iterator[SceneDraft]:
    """Take a thin box for the wall of a ring, on either side of the fingers."""
    wall_m, *_, height_m = draft.objects[name].size_m
    for share, side in itertools.product(_RING_WIDTHS, (-1, 1)):
        width_m = round(share * widest_m, 3)
        if wall_m < min(_SLENDER * height_m, width_m / 4):
            ring = Object(shape="ring", width_m=width_m, height_m=height_m, wall_m=wall_m)
            yield replace(
                draft, objects={**draft.objects, name: ring}, sides={**draft.sides, name: side}
            )


def heights(draft: SceneDraft, name: str, grasps_m: Floats) -> Iterator[SceneDraft]:
    """Make an object just tall enough for most grasps, or for all. These count from its foot."""
    most_m, all_m = np.quantile(grasps_m, [0.8, 1.0]) + BITE_M
    tried_m = [draft.objects[name].size_m[-1]]
    for height_m in ((most_m + all_m) / 2, all_m + BITE_M, most_m + BITE_M / 2):
        if np.abs(np.subtract(tried_m, height_m)).min() > _LEAST_CHANGE_M < height_m:
            tried_m.append(height_m)
            yield _changed(draft, name, height_m=round(float(height_m), 4))


def taller(draft: SceneDraft, name: str, grasps_m: Floats) -> Iterator[SceneDraft]:
    """Give the fingers more of an object whose filmed top they only just reach.

    Coarse video can be off by more than is then left to hold.
    """
    height_m = draft.objects[name].size_m[-1]
    if height_m < np.median(grasps_m) + 2 * BITE_M:
        for bites in (1, 2):
            yield _changed(draft, name, height_m=round(height_m + bites * BITE_M, 4))


def footprints(draft: SceneDraft, name: str) -> Iterator[SceneDraft]:
    """Make a box easier for the fingers to get around: round, or shorter."""
    box = draft.objects[name]
    if box.shape == "box":
        yield _changed(draft, name, shape="cylinder", length_m=None)
        yield _changed(draft, name, length_m=round(_SMALLER**2 * box.size_m[1], 4))


def dropped(draft: SceneDraft) -> Iterator[SceneDraft]:
    """Take away what an object is put on. It may have been dropped, or the video misread."""
    for spot in range(1, len(draft.levels), 2):
        name = draft.levels[spot].receptacle
        if name and (name in draft.filmed or draft.receptacles[name].shape not in CONTAINERS):
            levels = (*draft.levels[:spot], Level(draft.table_m), *draft.levels[spot + 1 :])
            yield replace(draft, levels=levels, filmed=draft.filmed - {name})


def lowered(draft: SceneDraft) -> Iterator[SceneDraft]:
    """Lower the table and the supports, under objects whose tops stay where they are."""
    for name, thing in draft.objects.items():
        draft = _changed(draft, name, height_m=round(thing.size_m[-1] + _LOWER_M, 4))
    levels = tuple(replace(level, height_m=level.height_m - _LOWER_M) for level in draft.levels)
    yield replace(draft, table_m=draft.table_m - _LOWER_M, levels=levels)


def widened(draft: SceneDraft, name: str, by_m: float) -> SceneDraft:
    """Add to what lies between the fingers, half on each side."""
    thing = draft.objects[name]
    sizes_m = {"width_m": thing.width_m, "wall_m": thing.wall_m}
    return _changed(draft, name, **{key: round(m + by_m, 4) for key, m in sizes_m.items() if m})


def _changed(draft: SceneDraft, name: str, **values: object) -> SceneDraft:
    return replace(
        draft, objects={**draft.objects, name: draft.objects[name].model_copy(update=values)}
    )
