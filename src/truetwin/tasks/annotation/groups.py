"""Sort episodes by their task and their objects. Each group gets a scene of its own."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.robots.poses import wrapped
from truetwin.tasks.annotation.acts import SAME_PLACE_M, Act
from truetwin.tasks.annotation.levels import Shown
from truetwin.tasks.annotation.proposal import Proposal
from truetwin.tasks.skills.library import SKILLS
from truetwin.tasks.skills.skill import ArmSkill
from truetwin.tasks.task import Demonstration, Move, Object

_MOST_TEXTS = 6  # More are mostly one task in other words.
_MOST_GROUPS = 8  # Each takes a search for its scene, and an object that every episode simulates.


@dataclass(frozen=True, eq=False)
class EpisodeGroup:
    """Episodes that do the same skills to like objects."""

    proposals: Sequence[Proposal]
    skills: Sequence[ArmSkill]  # by move
    names: Sequence[str] = ()  # of its objects: first those that it moves, then those it stacks on

    @property
    def episodes(self) -> list[int]:
        """Their places among those that were read."""
        return [proposal.acts[0].episode for proposal in self.proposals]

    @property
    def items(self) -> list[int]:
        """Each move's object."""
        return self.proposals[0].items

    @property
    def carries(self) -> list[int]:
        """The moves that lift their object."""
        return [k for k, skill in enumerate(self.skills) if skill.lifts]

    @property
    def bases(self) -> list[int]:
        """The moves that stack on an object that has not been placed."""
        acts = self.proposals[0].acts
        return [
            k
            for k, skill in enumerate(self.skills)
            if skill.name == "stack" and not any(_is_over(acts[k], other) for other in acts[:k])
        ]

    def acts(self, move: int) -> list[Act]:
        """Return one move of each episode."""
        return [
            replace(own.acts[move], object=self.names[self.items[move]]) for own in self.proposals
        ]

    def is_like(self, other: "EpisodeGroup") -> bool:
        """Tell whether it seems to lift the one object of another, to another end."""
        ours, theirs = self.proposals[0], other.proposals[len(other.proposals) // 2]
        is_one = (
            len(self.carries) == len(self.skills) == len(other.carries) == len(other.skills) == 1
        )
        return is_one and ours.text == theirs.text and _is_as_wide(ours, theirs) and not self.bases


def grouped(proposals: Sequence[Proposal]) -> list[EpisodeGroup]:
    """Return the groups, the largest first. Episodes that fit in none get a flag."""
    sound = [own for own in proposals if not own.flags]
    by_text = len({own.text for own in sound}) <= _MOST_TEXTS
    alike: dict[object, list[Proposal]] = defaultdict(list)
    for own in sound:
        peers = [other.acts[0].hold is not None for other in sound if other.text == own.text]
        if not (own.acts[0].hold or own.acts[0].track) and np.mean(peers) > 0.5:
            own.flags.append("No hold was found, and most episodes of its task have one.")
        else:
            kinds = [
                (s.name, act.hold is None) for s, act in zip(own.skills, own.acts, strict=True)
            ]
            alike[own.text * by_text, *kinds, *own.items].append(own)
    groups = []
    for left in alike.values():
        while left:
            usual = sorted(left, key=lambda own: own.acts[0].width_m)[(len(left) - 1) // 2]
            near = [own for own in left if _is_as_wide(own, usual)]
            groups.append(EpisodeGroup(near, [_refined(near, k) for k in range(len(usual.acts))]))
            left = [own for own in left if own not in near]
    groups.sort(key=lambda group: -len(group.proposals))
    for own in (own for group in groups[_MOST_GROUPS:] for own in group.proposals):
        own.flags.append(
            f"A task has up to {_MOST_GROUPS} kinds of episode. Annotate it apart, with --episodes."
        )
    return groups[:_MOST_GROUPS]


def carried(group: EpisodeGroup, count: int) -> tuple[dict[str, Object], list[Demonstration]]:
    """Return what a group lifts, and `count` demonstrations with only those moves, or with none."""
    objects: dict[str, Object] = {}
    columns = []
    for k in group.carries:
        thing, moves = group.skills[k].propose(group.acts(k), None)
        objects.setdefault(moves[0].object, thing)
        if k in group.bases:
            name, side_m = (
                group.names[max(group.items) + 1 + group.bases.index(k)],
                max(thing.size_m[:-1]),
            )
            objects[name] = Object(
                width_m=side_m, length_m=side_m, height_m=side_m, color=(0.2, 0.45, 0.8)
            )
            moves = [move.model_copy(update={"onto": name}) for move in moves]
        columns.append(moves)
    raws = [Demonstration(episode="", use=False)] * count
    for episode, own, row in zip(
        group.episodes, group.proposals, zip(*columns, strict=True), strict=False
    ):
        chain = _chained(row)
        table_m = min(move.pick.support_height_m for move in chain)
        raws[episode] = Demonstration(
            episode=own.seen.episode.name, table_height_m=table_m, moves=chain
        )
    return objects, raws


def shown_of(group: EpisodeGroup, raws: Sequence[Demonstration]) -> Shown:
    """Pair a group's episodes with their demonstrations."""
    return [(own.seen, raws[k]) for k, own in zip(group.episodes, group.proposals, strict=True)]


def _refined(proposals: Sequence[Proposal], move: int) -> ArmSkill:
    family = proposals[0].skills[move].family
    return next(
        skill
        for skill in SKILLS.values()
        if skill.family == family
        and np.mean([skill.is_shown(own.acts[move]) for own in proposals]) > 0.5
    )


def _is_as_wide(one: Proposal, usual: Proposal) -> bool:
    pairs = zip(one.acts, usual.acts, strict=True)
    return all(abs(a.width_m - b.width_m) <= 0.003 + 0.25 * b.width_m for a, b in pairs)


def _is_over(act: Act, other: Act) -> bool:
    return math.dist(act.point_m(act.last)[:2], other.point_m(other.last)[:2]) < SAME_PLACE_M


def _chained(moves: Sequence[Move]) -> tuple[Move, ...]:
    """Let each move find its object as the one before left it, and stack on what is there."""
    chain: list[Move] = []
    for move in moves:
        lying = {own.object: own.place for own in chain}
        changes: dict[str, object] = {}
        if (before := lying.pop(move.object, None)) and abs(
            wrapped(math.radians(move.pick.yaw_deg - before.yaw_deg))
        ) > math.pi / 2:
            for key, spot in (
                ("pick", move.pick),
                ("place", move.place),
            ):  # taken the other way round
                changes[key] = spot.model_copy(
                    update={"yaw_deg": round(spot.yaw_deg % 360 - 180, 1)}
                )
        for name, spot in lying.items():
            is_over = math.dist(spot.xy_m, move.place.xy_m) < SAME_PLACE_M
            if (
                is_over
                and move.place.support_height_m > spot.support_height_m + move.fingertip_height_m
            ):
                changes["onto"] = name
        chain.append(move.model_copy(update=changes))
    return tuple(chain)
