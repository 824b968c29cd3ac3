"""Where objects and targets go in one attempt."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, upright
from truetwin.tasks.planning.script import Script, Step
from truetwin.tasks.scene.scenery import base_spot, receptacle_pose, spot_pose
from truetwin.tasks.scene.tabletop import LEVEL_M, Arrangement, Tabletop
from truetwin.tasks.task import Layouts, ListedLayout, Spot

_NOTABLE_M = 0.003  # Supports that differ by less were the same one, seen twice.
_MOST_DRAWS = 50
_ROOM_M = 0.008  # between the open gripper and a higher stand


@dataclass(frozen=True, eq=False)
class PlacedLayout:
    """A layout made concrete. Poses are of objects at rest, one for each step."""

    arrangement: Arrangement
    picks: Sequence[Floats]
    places: Sequence[Floats]
    levelled: bool  # Two spots were too close for a step between them, and share the higher level.

    def resting(self, steps: Sequence[Step], done: int) -> Floats:
        """Return every object's pose after some steps."""
        poses = self.arrangement.objects.copy()
        for step, place in zip(steps[:done], self.places, strict=False):
            poses[step.item] = place
        return poses


def draw_offsets(
    layouts: Layouts, script: Script, scene: Tabletop, rng: np.random.Generator
) -> Floats:
    """Return (steps, 2, 3): x, y and yaw of each step's object, and then of its target.

    Nobody would put a thing where the hand rests, or a receptacle in the gripper's way at another
    spot, so that is drawn again.
    """
    regions = layouts.object, layouts.target
    reach = [(region.xy_m, region.xy_m, math.radians(region.yaw_deg)) for region in regions]
    for _ in range(_MOST_DRAWS):
        offsets = np.asarray(rng.uniform(-1, 1, (len(script.steps), 2, 3)) * reach)
        if not (
            _is_crowded(*_sites(script, offsets, scene), scene)
            or _is_in_hand(script, offsets, scene)
        ):
            break
    return offsets


def listed_offsets(layout: ListedLayout, steps: int) -> Floats:
    """Return the same for a listed layout, which moves all objects alike, and all targets."""
    return np.tile([layout.object_xyyaw, layout.target_xyyaw], (steps, 1, 1)).astype(float)


@dataclass(eq=False)
class _Site:
    """A spot that has a support of its own."""

    top: Floats  # the pose of the support's surface
    step: Step
    item: int  # that stands there
    receptacle: str | None


def _sites(
    script: Script, offsets: Floats, scene: Tabletop
) -> tuple[dict[tuple[int, int], _Site], dict[str, Floats]]:
    """Return the sites, by step and then 0 for a pick or 1 for a place; and the receptacles."""
    sites: dict[tuple[int, int], _Site] = {}
    receptacles: dict[str, Floats] = {}

    def site_of(spot: Spot, offset: Floats, step: Step, item: int) -> _Site:
        if spot.receptacle is None:
            return _Site(_moved(spot, offset), step, item, None)
        name, shown = spot.receptacle.name, spot_pose(spot, spot.support_height_m)
        T_spot_receptacle = inverse(shown) @ receptacle_pose(spot, scene)
        receptacles.setdefault(name, _moved(spot, offset) @ T_spot_receptacle)
        return _Site(receptacles[name] @ inverse(T_spot_receptacle), step, item, name)

    for k, step in enumerate(script.steps):
        if all(earlier.item != step.item for earlier in script.steps[:k]):
            sites[k, 0] = site_of(step.move.pick, offsets[k, 0], step, step.item)
        if step.onto is None and step.skill.has_own_place:
            sites[k, 1] = site_of(step.move.place, offsets[k, 1], step, step.item)
        elif step.onto is not None and all(own.item != step.onto for own in sites.values()):
            under = base_spot(step.move, scene, script.table_m)
            sites[k, 1] = site_of(under, offsets[k, 1], step, step.onto)
    return sites, receptacles


def _is_crowded(
    sites: Mapping[tuple[int, int], _Site], receptacles: Mapping[str, Floats], scene: Tabletop
) -> bool:
    for name, pose in receptacles.items():
        half_m = scene.receptacles[name].half_m
        for site in (own for own in sites.values() if own.receptacle != name):
            # However flat it is, the object must not stand on it.
            top_m = max(pose[2, 3] + half_m[2], site.top[2, 3])
            if _crowds(pose, half_m[:2], top_m, site, scene):
                return True
    for site, other in itertools.permutations(sites.values(), 2):
        if site.item == site.step.onto and other.item != site.item:
            half_m = np.ptp(scene.outlines_m[site.item], axis=0) / 2
            if _crowds(site.top, half_m[:2], site.top[2, 3] + 2 * half_m[2], other, scene):
                return True
    radii_m = {name: scene.receptacles[name].half_m[:2].min() for name in receptacles}
    return any(
        math.dist(receptacles[a][:2, 3], receptacles[b][:2, 3]) < radii_m[a] + radii_m[b]
        for a, b in itertools.combinations(receptacles, 2)
    )


def _is_in_hand(script: Script, offsets: Floats, scene: Tabletop) -> bool:
    setting = lay_out(script, offsets, scene)
    fixed = [
        (pose, np.outer([-1, 1], scene.receptacles[name].half_m))
        for name, pose in setting.arrangement.receptacles.items()
    ]
    for end, done in ((0, 0), (-1, len(script.steps))):
        hand_m = script.hand_at_rest_m(scene.gripper, end)
        for pose, points_m in [
            *fixed,
            *zip(setting.resting(script.steps, done), scene.outlines_m, strict=True),
        ]:
            seen_m = apply(inverse(pose), hand_m)
            outside_m = np.maximum(points_m.min(axis=0) - seen_m, seen_m - points_m.max(axis=0))
            if (outside_m.max(axis=1) < _ROOM_M).any():
                return True
    return False


def lay_out(script: Script, offsets: Floats, scene: Tabletop) -> PlacedLayout:
    """Move each spot by its offset. It takes its receptacle along, or else a stand, if raised."""
    (sites, receptacles), levelled = _sites(script, offsets, scene), False
    bare = [site for site in sites.values() if not (site.receptacle or site.step.skill.joint)]
    for _ in bare:
        for high, low in itertools.permutations(bare, 2):
            top_m = high.top[2, 3]
            if top_m > low.top[2, 3] and _crowds(high.top, scene.stand_half_m, top_m, low, scene):
                levelled |= bool(high.top[2, 3] - low.top[2, 3] > _NOTABLE_M)
                low.top[2, 3] = high.top[2, 3]

    def standing(site: _Site) -> Floats:
        return np.asarray(site.top @ upright([0, 0, scene.rest_height_m(site.item)], 0))

    first, mounts = scene.parked(script.table_m), {}
    for (_, end), site in sites.items():
        if end == 0 or site.item == site.step.onto:
            first[site.item] = standing(site)
        if joint := scene.items[site.item].joint:
            mounts[site.item] = standing(site)
            first[site.item] = standing(site) @ joint.pose(site.step.move.pick.travel)
    now, picks, places = first.copy(), [], []
    for k, step in enumerate(script.steps):
        picks.append(now[step.item].copy())
        if step.onto is None and step.skill.has_own_place:
            places.append(standing(sites[k, 1]))
        else:
            places.append(step.skill.target(step, now, offsets[k, 1], scene))
        now[step.item] = places[-1]
    stands = [site.top for site in bare if site.top[2, 3] > script.table_m + LEVEL_M]
    arrangement = Arrangement(script.table_m, stands, first, receptacles, mounts)
    return PlacedLayout(arrangement, picks, places, levelled)


def _moved(spot: Spot, offset: Floats) -> Floats:
    top = spot_pose(spot, spot.support_height_m) @ upright(0, offset[2])
    top[:2, 3] += offset[:2]
    return np.asarray(top)


def _crowds(stand: Floats, half_m: Floats, top_m: float, low: _Site, scene: Tabletop) -> bool:
    """Tell whether a stand is where the object or the open gripper would be at a lower spot."""
    item, grasp = low.step.item, low.step.grasp
    hand_m = apply(grasp.T_object_tool, scene.gripper.corners_m(grasp.clear))
    points_m = np.vstack([scene.outlines_m[item], hand_m])
    rise_m = top_m - low.top[2, 3] - scene.rest_height_m(item)
    points_m = points_m[points_m[:, 2] < rise_m + _ROOM_M, :2]
    needed = points_m.min(axis=0) - _ROOM_M, points_m.max(axis=0) + _ROOM_M
    boxes = (low.top, needed), (stand, (-half_m, half_m))
    # Two rectangles overlap unless a side of one has all of the other beyond it.
    for (pose, (least, most)), (other, ends) in itertools.permutations(boxes):
        corners = np.array([(x[0], y[1], 0) for x, y in itertools.product(ends, ends)])
        seen_m = apply(inverse(pose) @ other, corners)[:, :2]
        if (seen_m.min(axis=0) > most).any() or (seen_m.max(axis=0) < least).any():
            return False
    return True
