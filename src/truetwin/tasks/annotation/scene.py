"""From demonstrations to a whole task: its zeros, its scene, its cameras and its looks."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion
from truetwin.logs.recording import Episode
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.grippers.mounting import with_gripper_turned
from truetwin.robots.reach import reach_m
from truetwin.tasks.annotation.anchored import anchored
from truetwin.tasks.annotation.appearance import appearance
from truetwin.tasks.annotation.defaults import proposed_cameras, proposed_planning
from truetwin.tasks.annotation.footage import DemonstrationVideo, gripper_turn_deg, rig_of
from truetwin.tasks.annotation.given import KEPT, GivenScene
from truetwin.tasks.annotation.groups import EpisodeGroup, carried, grouped, shown_of
from truetwin.tasks.annotation.holds import Seen, empty_gap_m
from truetwin.tasks.annotation.levels import check_table, floor_m
from truetwin.tasks.annotation.proposal import Proposal, propose
from truetwin.tasks.annotation.staging import Staged, Stager
from truetwin.tasks.annotation.tracked import Tracks, poses_in
from truetwin.tasks.annotation.zeros import level_zeros
from truetwin.tasks.scene.replaying import Replayed, SceneReplayer, command_period_s
from truetwin.tasks.scene.scenery import poses_seen, twin_in
from truetwin.tasks.skills.library import SKILLS
from truetwin.tasks.skills.pick import assumed_box
from truetwin.tasks.supplied import Supplied
from truetwin.tasks.task import (
    NAME_PATTERN,
    Demonstration,
    Layouts,
    Move,
    Object,
    Receptacle,
    Region,
    SourceLogs,
    TaskSpec,
)
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig
from truetwin.vision.joint_fit import usual_zero_sd
from truetwin.vision.pictures.looks import Looks
from truetwin.vision.pictures.stage import TableDisc


@dataclass(frozen=True, eq=False)
class Annotation:
    """A task, and what it rests on."""

    task: TaskSpec
    everything: Sequence[Seen]  # with the task's zeros
    guessed: Mapping[str, Object]  # the objects as they were assumed, before anything was tried
    filmed: frozenset[str] = frozenset()  # the things whose shape the video gave, and "table"
    coloured: frozenset[str] = frozenset()  # those whose colour it gave
    looks: Looks | None = None
    raised_m: Mapping[str, float] = field(default_factory=dict)  # above their filmed height
    tracked: bool = False  # The dataset's poses gave the heights.
    replays: Sequence[Replayed] = ()  # of the demonstrations that are used, if they have commands


class Annotator:
    """`texts` are the episodes' tasks in words, or empty. `table_m` is a measured height."""

    def __init__(
        self,
        twin: Twin,
        episodes: Sequence[Episode],
        texts: Sequence[str],
        table_m: float | None,
        given: GivenScene | None,
        tracks: Tracks,
        supplied: Supplied,
    ) -> None:
        self._tracks, self._texts, self._supplied = tracks, texts, supplied
        self._twin, self._episodes, self._table_m, self._given = twin, episodes, table_m, given
        self._gripper, self._turn_deg = Gripper(twin.robot), 0.0
        self._read(np.zeros(len(twin.joint_names)))

    def annotate(self, logs: SourceLogs, video: bool, progress: Progress) -> Annotation:
        """Without a sound demonstration there is no scene, and the task only says why."""
        rig = None
        if self._groups:
            rig = rig_of(self._twin, self._episodes, portion(progress, 0.0, 0.3)) if video else None
            self._find_zeros(rig)
            self._find_mounting(rig)
        task, given = self._sceneless(logs), self._given
        if not self._groups:
            return Annotation(task, self._everything, task.objects)

        if given:
            task = task.model_copy(update={key: getattr(given.task, key) for key in KEPT})
        twin, stages = twin_in(task, self._twin), list[Staged]()
        stager = Stager(
            task, twin, self._everything, self._table_m, given, partial(self._footage, rig)
        )
        objects = dict(given.task.objects) if given else {}
        shares = 0.3 + 0.5 * np.linspace(0, 1, len(self._groups) + 1)
        for group, share in zip(self._groups, itertools.pairwise(shares), strict=True):
            table_m = stages[0].table_m if stages else None
            stages.append(stager.stage(group, objects, table_m, portion(progress, *share)))
            objects |= stages[-1].objects
        result = self._joined(task, objects, stages)
        used = [k for k, shown in enumerate(result.task.demonstrations) if shown.use]
        seen = [self._everything[k] for k in used]
        is_commanded = all(own.is_commanded for own in seen)
        replayer = SceneReplayer(
            result.task,
            twin,
            self._gripper,
            given.sceneries if given else {},
            command_period_s(seen) if is_commanded else seen[0].period_s,
            poses_seen(twin, [own.episode for own in seen]),
        )
        if is_commanded:
            done = {own.episode: own for staged in stages for own in staged.replays}
            pairs = zip(seen, result.task.used, strict=True)
            replays = [done.get(one.episode) or replayer.run(own, one) for own, one in pairs]
            result = replace(result, replays=replays)
        if not (footage := self._footage(rig, used, result.task.used[0].table_m)):
            return result
        footage.furnish(replayer.scene, result.task.demonstrations, receptacles=True)
        return self._with_looks(result, footage, portion(progress, 0.8, 1.0))

    def _read(self, shifts: Floats) -> None:
        """Find the skills, with these angles added to the twin's zeros."""
        self._shifts, zeros = shifts, self._twin.zeros + shifts
        self._everything = [Seen(episode, self._gripper, zeros) for episode in self._episodes]
        empty_m = empty_gap_m(self._everything)
        self._proposals = [
            anchored(seen, k, self._texts[k], self._supplied[seen.episode.name])
            if self._supplied
            else propose(seen, k, self._texts[k], poses_in(self._tracks, seen), empty_m)
            for k, seen in enumerate(self._everything)
        ]
        fresh, self._groups = _numbered("object"), list[EpisodeGroup]()
        for group in grouped(self._proposals):
            count, names = max(group.items) + 1 + len(group.bases), list[str]()
            if self._given:
                shown = self._given.like(group)
                names = [*dict.fromkeys([*(m.object for m in shown.moves), *shown.objects])]
            elif other := next((own for own in self._groups if group.is_like(own)), None):
                names = list(other.names)
            names += itertools.islice(fresh, max(count - len(names), 0))
            self._groups.append(replace(group, names=names))

    def _find_zeros(self, rig: Rig | None) -> None:
        twin, lifting = self._twin, self._lifting()
        shifts: Floats = np.zeros(len(twin.joint_names))
        if self._given or any(own and own.latest() for own in (twin.rig, rig)):
            # Cameras hold only with the zeros that they gave.
            known = self._given.task.zeros_rad if self._given else rig.zeros_rad if rig else {}
            shifts = np.round([known.get(name, 0.0) for name in twin.joint_names], 4)
        elif lifting and not self._supplied:
            hinges = twin.robot.arm_joints & ~twin.robot.slides
            shifts = level_zeros(lifting[1], usual_zero_sd(twin.robot) * hinges, self._table_m)
        if shifts.any():
            self._read(shifts)
        if self._table_m is not None and lifting and (now := self._lifting()):
            check_table(now[1], now[0], self._table_m, lifting[1])

    def _lifting(self) -> tuple[dict[str, Object], list[tuple[Seen, Demonstration]]] | None:
        """Return the objects and the carries of the largest group that has any."""
        if group := next((own for own in self._groups if own.carries), None):
            objects, raws = carried(group, len(self._everything))
            return objects, list(shown_of(group, raws))
        return None

    def _find_mounting(self, rig: Rig | None) -> None:
        used = sorted(k for group in self._groups for k in group.episodes)
        if self._given:
            self._turn_deg = self._given.task.gripper_turn_deg
        elif rig and used:
            table_m = floor_m([self._everything[k] for k in used])
            if video := self._footage(rig, used, table_m):
                self._turn_deg = gripper_turn_deg(video, [k for k in used if video.cameras[k]])
        if self._turn_deg:
            robot = with_gripper_turned(self._twin.robot, math.radians(self._turn_deg))
            self._gripper = Gripper(robot)
            self._read(self._shifts)

    def _sceneless(self, logs: SourceLogs) -> TaskSpec:
        twin, period_s = self._twin, np.median([seen.period_s for seen in self._everything])
        arm, groups = np.flatnonzero(twin.robot.arm_joints), self._groups
        used = [own.seen for group in groups for own in group.proposals]
        return TaskSpec(
            instruction=self._texts[0] or SKILLS["place"].sentence,
            fps=int(np.clip(round(1 / period_s), 5, 1000)),
            logs=logs,
            robot_geometry_sha256=self._gripper.digest,
            zeros_rad={twin.joint_names[k]: float(self._shifts[k]) for k in arm},
            gripper_turn_deg=self._turn_deg,
            objects={"object": assumed_box(0.03)},
            planning=proposed_planning(twin, used or self._everything),
            cameras=proposed_cameras(self._gripper, []),
            demonstrations=tuple(_unused(own) for own in self._proposals),
        )

    def _joined(
        self, task: TaskSpec, objects: dict[str, Object], stages: Sequence[Staged]
    ) -> Annotation:
        """Make one task of the groups. Their objects take the places of the first one's."""
        shown, filmed = list(task.demonstrations), set[str]()
        receptacles = dict(self._given.task.receptacles) if self._given else dict[str, Receptacle]()
        first = self._groups[0]
        for group, staged in zip(self._groups, stages, strict=True):
            names = {name: name for name in staged.receptacles}
            for name, thing in () if self._given else staged.receptacles.items():
                names[name] = next(own for own in _numbered(name) if own not in receptacles)
                receptacles[names[name]] = thing
            filmed |= {names.get(name, name) for name in staged.filmed}
            for name, place in zip(group.names, first.names, strict=False):
                if name in objects and name not in first.names and not self._given:
                    objects[name] = objects[name].model_copy(update={"stands_for": place})
            for k, proposal in zip(group.episodes, group.proposals, strict=True):
                shown[k] = shown[k].model_copy(
                    update={
                        "use": True,
                        "instruction": _text_of(proposal, group, self._groups),
                        "table_height_m": round(staged.table_m or 0.0, 4),
                        "moves": tuple(_renamed(move, names) for move in staged.moves[k]),
                    }
                )
        usual = Counter(own.instruction for own in shown if own.use).most_common(1)[0][0]
        shown = [
            s.model_copy(update={"instruction": None}) if s.instruction == usual else s
            for s in shown
        ]
        changes = {
            "instruction": usual,
            "objects": objects,
            "receptacles": receptacles,
            "cameras": proposed_cameras(self._gripper, shown),
            "demonstrations": tuple(shown),
        }
        guessed = {name: it for staged in stages[::-1] for name, it in staged.guessed.items()}
        return Annotation(
            task.model_copy(update=changes),
            self._everything,
            guessed,
            frozenset(filmed),
            raised_m={name: m for staged in stages for name, m in staged.raised_m.items()},
            tracked=stages[0].tracked,
        )

    def _footage(
        self, rig: Rig | None, episodes: Sequence[int], table_m: float
    ) -> DemonstrationVideo | None:
        cameras = [
            {n: own for n, own in rig.cameras_in(episode).items() if re.fullmatch(NAME_PATTERN, n)}
            for episode in (self._episodes if rig else ())
            if rig
        ]
        if not (rig and any(cameras[k] for k in episodes)):
            return None
        acts = [act for k in episodes for act in self._proposals[k].acts]
        ends_m = [act.point_m(row)[:2] for act in acts for row in (act.first, act.last)]
        x, y = np.mean(ends_m, axis=0).round(4).tolist()
        table = TableDisc((x, y, round(table_m, 4)), round(reach_m(self._twin.robot), 3))
        return DemonstrationVideo(self._everything, cameras, table)

    def _with_looks(
        self, result: Annotation, video: DemonstrationVideo, progress: Progress
    ) -> Annotation:
        task = result.task
        episodes = [
            k for k, shown in enumerate(task.demonstrations) if shown.use and video.cameras[k]
        ]
        looks, cameras, colours = appearance(video, episodes, progress)
        if not looks.takes:
            return result
        changes: dict[str, Any] = {"cameras": task.cameras | cameras}
        if not self._given:
            for key in ("objects", "receptacles"):
                changes[key] = {
                    name: thing.model_copy(update={"color": colours.get(name, thing.color)})
                    for name, thing in getattr(task, key).items()
                }
            moves = [m for shown in task.used for m in shown.moves if SKILLS[m.skill].has_own_place]
            acts = (act for k in episodes for act in self._proposals[k].acts)
            if any(act.track is None for act in acts) and not all(
                m.onto or (m.place.receptacle and m.place.receptacle.name in result.filmed)
                for m in moves
            ):
                # Whatever marks the target is part of the background, and cannot move. A dataset
                # with poses tells a policy where it is.
                changes["layouts"] = Layouts(target=Region(xy_m=0.0))
        task = task.model_copy(update=changes)
        return replace(result, task=task, coloured=frozenset(colours), looks=looks)


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}_{k}" if k > 1 else name for k in itertools.count(1))


def _unused(proposal: Proposal) -> Demonstration:
    return Demonstration(
        episode=proposal.seen.episode.name,
        use=False,
        flags=tuple(dict.fromkeys(proposal.flags)),
        notes=tuple(proposal.notes),
        sha256=proposal.seen.digest,
    )


def _text_of(proposal: Proposal, group: EpisodeGroup, groups: Sequence[EpisodeGroup]) -> str:
    """An episode that only lifts what the others go on to place has not done what its text says."""
    is_part = group.skills[-1].name == "hold" and any(
        other.skills[-1].has_own_place and other.proposals[0].text == proposal.text
        for other in groups
    )
    return proposal.text * (not is_part) or " ".join(
        dict.fromkeys(s.sentence for s in group.skills)
    )


def _renamed(move: Move, names: Mapping[str, str]) -> Move:
    spots = {
        key: spot.model_copy(
            update={"receptacle": under.model_copy(update={"name": names[under.name]})}
        )
        for key, spot in (("pick", move.pick), ("place", move.place))
        if (under := spot.receptacle)
    }
    return move.model_copy(update=spots)
