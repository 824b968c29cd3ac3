"""Choose the few poses of a recording that show where the real arm can be."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.recording import Episode
from truetwin.robots.collision.clearance import Clearance
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot

MOST_POSES = 2000

_NEIGHBOURS = 5  # frames, so that two odd readings in a row are found too
_ODD = 0.05  # of a joint's travel, from the neighbours' median. Real turns stay within half that.
_SAME_POSE = 0.003  # of a joint's travel
_MOST_EXAMINED = 200_000
_NEARLY_M = 0.012  # Other models of the arm have other shapes, which may touch where ours do not.
# One pose stands for those that are no deeper, and this near in each joint and in space.
_NEAR_IN_TRAVELS = 0.2
_NEAR_IN_REACHES = 0.025


def trusted(episode: Episode, travel: Floats) -> Bools:
    """Return the frames whose readings agree with those around them. One odd one is no evidence."""
    kept, position = episode.has_reading, episode.position[episode.has_reading]
    usual = median_filter(position, (_NEIGHBOURS, 1), mode="nearest")
    odd = np.abs(position - usual) > _ODD * travel
    if len(position) > 3:  # The median cannot judge an end, so its step must be like the next ones.
        for rows, end in ((position[:4], 0), (position[:-5:-1], -1)):
            steps = np.abs(np.diff(rows, axis=0))
            odd[end] = steps[0] > 2 * steps[2] + _ODD * travel
    kept[kept] = ~odd.any(axis=1)
    return kept


def sightings(robot: Robot, episodes: Sequence[Episode], travel: Floats) -> Floats:
    """Return (poses, joints): the joints' extremes, and the closest calls with any part or table.

    `robot` must take readings as its joints' positions.
    """
    runs = [episode.position[trusted(episode, travel)] for episode in episodes]
    poses = np.vstack(runs)
    ends = np.array([run[end] for run in runs if len(run) for end in (0, -1)])
    chosen = [poses[poses.argmin(axis=0)], poses[poses.argmax(axis=0)]]
    chosen.append(ends[_cover(ends / travel / _NEAR_IN_TRAVELS)][: MOST_POSES // 10])
    if robot.has_geometry:
        distinct = np.unique(np.round(poses / travel / _SAME_POSE), axis=0, return_index=True)[1]
        poses = poses[np.sort(distinct)][:: len(distinct) // _MOST_EXAMINED + 1]
        chosen.append(poses[_closest_calls(robot, poses, travel)])
    return np.unique(np.vstack(chosen), axis=0)


def _closest_calls(robot: Robot, poses: Floats, travel: Floats) -> list[int]:
    clearance, calls = Clearance(robot, 0.0), defaultdict(list)
    for row, pose in enumerate(poses):
        for pair, depth_m in clearance.depths_m(pose, _NEARLY_M).items():
            placement_m = clearance.parts.placement_m(clearance.parts.data, pair)
            calls[pair].append([-depth_m, row, *placement_m.ravel().tolist()])
    tables = [np.array(sorted(own)) for own in calls.values()]

    def covering(coarseness: float) -> set[int]:
        kept: set[int] = set()
        for table in tables:
            rows = table[:, 1].astype(int)
            places = table[:, 2:] / reach_m(robot) / _NEAR_IN_REACHES
            points = np.hstack([places, poses[rows] / travel / _NEAR_IN_TRAVELS])
            kept.update(rows[_cover(points / coarseness)].tolist())
        return kept

    coarseness = 1.0
    while len(kept := covering(coarseness)) > 0.8 * MOST_POSES:
        coarseness *= 1.5
    return sorted(kept)


def _cover(points: Floats) -> list[int]:
    """Return the points that no earlier chosen one is within 1 of, in every coordinate."""
    tree, covered, chosen = KDTree(points), np.zeros(len(points), dtype=bool), []
    for k, point in enumerate(points):
        if not covered[k]:
            chosen.append(k)
            covered[tree.query_ball_point(point, 1.0, p=np.inf)] = True
    return chosen
