"""Read a demonstration from a user's bundles, whose phases and anchors are already given."""

import math
from collections.abc import Sequence

import numpy as np

from truetwin.errors import TaskError
from truetwin.tasks.annotation.acts import SAME_PLACE_M, Act, ThingTrack
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Hold, Seen
from truetwin.tasks.annotation.proposal import Proposal
from truetwin.tasks.skills.library import SKILLS
from truetwin.tasks.supplied import SuppliedBundle

_IN_REACH_M = 0.15  # between an anchor and the fingertips that are said to be at it


def anchored(seen: Seen, episode: int, text: str, bundles: Sequence[SuppliedBundle]) -> Proposal:
    """Return its moves, with the bundles' own phases."""
    acts, items, left_m = [], list[int](), dict[int, np.ndarray]()
    for move in (bundles[k : k + 3] for k in range(0, len(bundles), 3)):
        for bundle in move:
            if short := [
                own.name
                for own in bundle.prototype.unit.phases
                if own.stop - own.start <= SHORTEST_PHASE
            ]:
                raise TaskError(
                    f"In {bundle.folder}, the phase {short[0]} needs over {SHORTEST_PHASE} samples."
                    " Prepare it with a shorter control_dt."
                )
        starts = [own.first + phase.start for own in move for phase in own.prototype.unit.phases]
        names = [name for phases in SKILLS["place"].units.values() for name in phases]
        marks, end = (
            dict(zip(names, starts, strict=False)),
            move[-1].first + len(move[-1].prototype.unit.qpos) - 1,
        )
        first, last = marks["lift"], marks.get("release", end)
        hold = Hold(
            first, last, float(np.median(seen.opening[first:last])), True, "release" in marks
        )
        start, target = (
            move[0].prototype.unit.source.object_pose,
            move[-1].prototype.unit.source.target_pose,
        )
        assert start is not None
        assert target is not None
        poses = np.where((np.arange(len(seen.path)) <= first)[:, None, None], start, target)
        same = [
            item for item, at_m in left_m.items() if math.dist(at_m, start[:3, 3]) < SAME_PLACE_M
        ]
        items.append(same[-1] if same else len(left_m))
        left_m[items[-1]] = target[:3, 3]
        track = ThingTrack(items[-1], poses, target, np.empty((0, 4, 4)))
        act = Act(
            seen, episode, text, first, last, hold, track, (marks.pop("approach"), end), marks=marks
        )
        for bundle, key, anchor, row in (
            (move[0], "object_pose", start, first),
            (move[-1], "target_pose", target, last),
        ):
            if (apart_m := math.dist(anchor[:3, 3], act.point_m(row))) > _IN_REACH_M:
                raise TaskError(
                    f"In {bundle.folder}, {key} is {apart_m:.2f} m from where the twin's fingers"
                    " then are. Give it in metres, in the frame of the twin's model."
                )
        acts.append(act)
    skills = [SKILLS["place" if act.grip.released else "hold"] for act in acts]
    return Proposal(seen, text, acts, skills, items, [], [])
