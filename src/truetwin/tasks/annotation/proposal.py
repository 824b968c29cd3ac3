"""Read each demonstration alone: which skills it shows, on which of its objects, and when."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import inverse, tilt_of
from truetwin.tasks.annotation.acts import SAME_PLACE_M, Act, Attempted, find_acts, skip_between
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen, busy_rows
from truetwin.tasks.skills.library import SKILLS
from truetwin.tasks.skills.skill import ArmSkill

_MOST_MOVES = 20
_STEEPEST_DEG = 45.0  # of the line on which fingers close, from the level
_MOST_TURNED_OVER_DEG = 35.0  # during a carry, since plans set an object upright
_NOTHING = (
    "No hold was found: the gripper never closes and stops short of its command. A push, or a press"
    " on a part, is looked for if the task's text or --instruction says so."
)
# Which kind of place it is, is settled over all episodes.
_FAMILIES = [skill for skill in SKILLS.values() if skill.name == skill.family]


@dataclass(frozen=True, eq=False)
class Proposal:
    """One episode. It can be used unless it has `flags`."""

    seen: Seen
    text: str
    acts: list[Act]
    skills: list[ArmSkill]  # each act's family
    items: list[int]  # each act's object, counted within the episode
    flags: list[str]
    notes: list[str]


def propose(seen: Seen, episode: int, text: str, poses: Floats | None, empty_m: float) -> Proposal:
    """The arguments are those of `find_acts`."""
    found = find_acts(seen, episode, text, poses, empty_m)
    pairs = [(act, next(s for s in _FAMILIES if s.is_shown(act))) for act in found.acts]
    if not pairs and poses is None:
        strokes = ((skill.stroke(seen), skill) for skill in _FAMILIES)
        acts = ((Act(seen, episode, text, *rows), skill) for rows, skill in strokes if rows)
        pairs = [(act, skill) for act, skill in acts if skill.is_shown(act)][:1]
    pairs = _within_rows(pairs[:_MOST_MOVES], found)
    items, lying = [], dict[int, Act]()
    for act, skill in pairs:
        same = [item for item, earlier in lying.items() if _is_same(earlier, act)]
        items.append(same[-1] if same else len(lying))
        lying[items[-1]] = act
        found.flags += _doubts(act, skill)
    acts_kept, skills = [act for act, _ in pairs], [skill for _, skill in pairs]
    flags = found.flags or [_NOTHING] * (not pairs)
    return Proposal(seen, text, acts_kept, skills, items, flags, found.notes)


def _within_rows(pairs: list[tuple[Act, ArmSkill]], found: Attempted) -> list[tuple[Act, ArmSkill]]:
    """Share the episode out among its moves. A try belongs to the move that follows it."""
    if not pairs:
        return []
    seen, marks = pairs[0][0].seen, [skill.marks(act) for act, skill in pairs]
    spans = [
        (own["close"], own.get("retract", act.last))
        for own, (act, _) in zip(marks, pairs, strict=True)
    ]
    start, end = busy_rows(seen, spans[0][0], spans[-1][1])
    start = max([start, *(last for first, last in found.tries if first == 0)])
    end = end if "retract" in marks[-1] else min(end, pairs[-1][0].last)
    halves = [
        (done + min([begins, *(first for first, _ in found.tries if first > done)])) // 2
        for (_, done), (begins, _) in itertools.pairwise(spans)
    ]
    rows = zip([start, *(half + 1 for half in halves)], [*halves, end], strict=True)
    placed = []
    for (act, skill), own, (first, last) in zip(pairs, marks, rows, strict=True):
        starts = {"approach": first, **own, "end": last}
        for (name, a), (_, b) in itertools.pairwise(starts.items()):
            if b - a < SHORTEST_PHASE:
                frame = seen.episode.frame_numbers[act.first]
                found.flags.append(f"The {name} of the {skill.name} at frame {frame} is too short.")
                return []
        skipped = skip_between(seen, found.tries, first, own["close"])
        skipped += skip_between(seen, found.tries, own.get("retract", last), last)
        placed.append((replace(act, rows=(first, last), skipped=skipped), skill))
    return placed


def _is_same(earlier: Act, act: Act) -> bool:
    if earlier.track and act.track:
        return earlier.track.index == act.track.index
    return math.dist(earlier.point_m(earlier.last), act.point_m(act.first)) < SAME_PLACE_M


def _doubts(act: Act, skill: ArmSkill) -> list[str]:
    grasp, release = act.seen.tool[[act.first, act.last]]
    if skill.lifts and (slope := math.degrees(np.arcsin(abs(grasp[2, 0])))) > _STEEPEST_DEG:
        return [f"The fingers close {slope:.0f}° from the level, so one would be under the object."]
    tilt = math.degrees(tilt_of(release @ inverse(grasp)))
    if skill.has_own_place and tilt > _MOST_TURNED_OVER_DEG and not SKILLS["drop"].is_shown(act):
        return [f"The object is released tilted by {tilt:.0f}°; plans set it upright."]
    return []
