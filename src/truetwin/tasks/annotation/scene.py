"""From demonstrations to a whole task: its zeros, its scene, its cameras and its looks."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion
from truetwin.logs.recording import Episode
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.grippers.mounting import with_gripper_turned
from truetwin.robots.reach import reach_m
from truetwin.tasks.annotation.appearance import appearance
from truetwin.tasks.annotation.defaults import proposed_cameras, proposed_planning
from truetwin.tasks.annotation.draft import SceneDraft, placed
from truetwin.tasks.annotation.footage import DemonstrationVideo, gripper_turn_deg, rig_of
from truetwin.tasks.annotation.given import KEPT, GivenScene
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import Shown, check_table, first_draft
from truetwin.tasks.annotation.proposal import annotate_all
from truetwin.tasks.annotation.sighted import ObjectFinder, filmed_episodes, sighted_table_m
from truetwin.tasks.annotation.targets import with_targets
from truetwin.tasks.annotation.tracked import TrackedSpots, Tracks
from truetwin.tasks.annotation.trials import SceneTrials
from truetwin.tasks.annotation.zeros import level_zeros
from truetwin.tasks.scene.replaying import Replayed
from truetwin.tasks.scene.scenery import twin_in
from truetwin.tasks.task import (
    NAME_PATTERN,
    Demonstration,
    Layouts,
    Object,
    Region,
    SourceLogs,
    TaskSpec,
)
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig
from truetwin.vision.joint_fit import usual_zero_sd
from truetwin.vision.pictures.looks import Looks
from truetwin.vision.pictures.stage import TableDisc

_SURE_M = 0.005  # Video that places things more loosely gives way to a scene that replays better.


@dataclass(frozen=True, eq=False)
class Annotation:
    """A task, and what it rests on."""

    task: TaskSpec
    everything: Sequence[Seen]  # with the task's zeros
    guessed: Mapping[str, Object]  # the objects as they were assumed, before anything was tried
    filmed: frozenset[str] = frozenset()  # the things whose shape the video gave, and "table"
    coloured: frozenset[str] = frozenset()  # those whose colour it gave
    looks: Looks | None = None
    tracked: bool = False  # The dataset's poses gave the heights.
    replays: Sequence[Replayed] = ()  # of the demonstrations that are used, if they have commands


class Annotator:
    """`table_m` is a measured height of the table."""

    def __init__(
        self,
        twin: Twin,
        episodes: Sequence[Episode],
        table_m: float | None,
        given: GivenScene | None,
        tracks: Tracks,
    ) -> None:
        self._tracks = tracks
        self._twin, self._episodes, self._table_m, self._given = twin, episodes, table_m, given
        self._gripper, self._turn_deg = Gripper(twin.robot), 0.0
        self._objects: dict[str, Object]
        self._raws: list[Demonstration]
        self._read(np.zeros(len(twin.joint_names)))

    def annotate(
        self, instruction: str, logs: SourceLogs, video: bool, progress: Progress
    ) -> Annotation:
        """Without a sound demonstration there is no scene, and the task only says why."""
        rig = None
        if self._shown:
            rig = rig_of(self._twin, self._episodes, portion(progress, 0.0, 0.3)) if video else None
            self._find_zeros(rig)
            self._find_mounting(rig)
        task, given = self._sceneless(instruction, logs), self._given
        if not self._shown:
            return Annotation(task, self._everything, self._objects)

        if given:
            task = task.model_copy(update={key: getattr(given.task, key) for key in KEPT})
            self._raws = given.renamed(self._raws)
        twin, sceneries = twin_in(task, self._twin), given.sceneries if given else {}
        trials = SceneTrials(task, twin, self._everything, self._raws, sceneries)
        draft = given.draft() if given else first_draft(self._shown, self._objects, self._table_m)
        tracked = TrackedSpots(self._tracks, self._shown)
        if footage := self._footage(rig, draft):
            draft = self._sighted(footage, draft, trials, portion(progress, 0.3, 0.6))
        elif tracked.are_known and not given:
            draft = tracked.sized(draft, self._table_m is not None)
        draft = trials.sided(draft)
        if not given:
            is_known = self._table_m is not None or "table" in draft.filmed
            draft = trials.stalling(trials.best(draft, is_known, portion(progress, 0.6, 0.7)))
        shown, replays = trials.settle(draft, portion(progress, 0.7, 0.8))
        objects = dict(draft.objects)
        if tracked.are_known and not (given or footage):
            objects, shown = tracked.in_their_axes(objects, shown)
        scene = {"objects": objects, "receptacles": dict(draft.receptacles)}
        task = task.model_copy(update=scene | {"demonstrations": tuple(shown)})
        filmed = draft.filmed if footage else frozenset()
        result = Annotation(
            task, self._everything, self._objects, filmed, tracked=draft.tracked, replays=replays
        )
        if not footage:
            return result
        footage.table = self._disc(draft)
        footage.furnish(trials.tabletop(draft), shown, receptacles=True)
        return self._with_looks(result, footage, draft, portion(progress, 0.8, 1.0))

    def _read(self, shifts: Floats) -> None:
        """Find the holds, with these angles added to the twin's zeros."""
        self._shifts, zeros = shifts, self._twin.zeros + shifts
        self._everything = [Seen(episode, self._gripper, zeros) for episode in self._episodes]
        self._objects, self._raws = annotate_all(self._everything)
        pairs = zip(self._everything, self._raws, strict=True)
        self._shown: Shown = [(seen, raw) for seen, raw in pairs if raw.use]

    def _find_zeros(self, rig: Rig | None) -> None:
        twin, as_logged = self._twin, self._shown
        if self._given or any(own and own.latest() for own in (twin.rig, rig)):
            # Cameras hold only with the zeros that they gave.
            known = self._given.task.zeros_rad if self._given else rig.zeros_rad if rig else {}
            shifts = np.round([known.get(name, 0.0) for name in twin.joint_names], 4)
        else:
            hinges = twin.robot.arm_joints & ~twin.robot.slides
            shifts = level_zeros(self._shown, usual_zero_sd(twin.robot) * hinges, self._table_m)
        if shifts.any():
            self._read(shifts)
        if self._table_m is not None and self._shown:
            check_table(self._shown, self._objects, self._table_m, as_logged)

    def _find_mounting(self, rig: Rig | None) -> None:
        if self._given:
            self._turn_deg = self._given.task.gripper_turn_deg
        elif self._shown and (
            video := self._footage(rig, first_draft(self._shown, self._objects, None))
        ):
            self._turn_deg = gripper_turn_deg(video, filmed_episodes(video, self._raws))
        if self._turn_deg:
            robot = with_gripper_turned(self._twin.robot, math.radians(self._turn_deg))
            self._gripper = Gripper(robot)
            self._read(self._shifts)

    def _sceneless(self, instruction: str, logs: SourceLogs) -> TaskSpec:
        twin, period_s = self._twin, np.median([seen.period_s for seen in self._everything])
        arm = np.flatnonzero(twin.robot.arm_joints)
        return TaskSpec(
            instruction=instruction,
            fps=int(np.clip(round(1 / period_s), 5, 1000)),
            logs=logs,
            robot_geometry_sha256=self._gripper.digest,
            zeros_rad={twin.joint_names[k]: float(self._shifts[k]) for k in arm},
            gripper_turn_deg=self._turn_deg,
            objects=self._objects,
            planning=proposed_planning(twin, [seen for seen, _ in self._shown] or self._everything),
            cameras=proposed_cameras(self._gripper, self._raws),
            demonstrations=tuple(self._raws),
        )

    def _footage(self, rig: Rig | None, draft: SceneDraft) -> DemonstrationVideo | None:
        cameras = [
            {n: own for n, own in rig.cameras_in(episode).items() if re.fullmatch(NAME_PATTERN, n)}
            for episode in (self._episodes if rig else ())
            if rig
        ]
        if not any(own and raw.use for own, raw in zip(cameras, self._raws, strict=False)):
            return None
        return DemonstrationVideo(self._everything, cameras, self._disc(draft))

    def _disc(self, draft: SceneDraft) -> TableDisc:
        x, y = np.mean([spot.xy_m for _, raw in self._shown for spot in raw.spots], axis=0).round(4)
        return TableDisc((x, y, round(draft.table_m, 4)), round(reach_m(self._twin.robot), 3))

    def _sighted(
        self, video: DemonstrationVideo, first: SceneDraft, trials: SceneTrials, progress: Progress
    ) -> SceneDraft:
        """Return the draft with all that the video shows of it."""
        if not self._given:
            progress("Finding the table", 0.0)
            table_m = sighted_table_m(video, self._raws, first.table_m, self._table_m)
            if table_m is not None and self._table_m is None:
                first = first_draft(self._shown, self._objects, table_m, stands=True)
            if table_m is not None or self._table_m is not None:
                first = replace(first, filmed=frozenset(["table"]))
        finder = ObjectFinder(video, self._raws, first)
        draft = first if self._given else finder.with_sizes(portion(progress, 0.1, 0.4))
        draft = finder.with_poses(draft, portion(progress, 0.4, 0.7))
        if draft.doubt_m > _SURE_M:
            draft = trials.better(draft, first)
        shown = [placed(draft, k, raw, {}) for k, raw in enumerate(self._raws)]
        video.furnish(trials.tabletop(draft), shown, receptacles=False)
        return with_targets(video, shown, draft, not self._given, portion(progress, 0.7, 1.0))

    def _with_looks(
        self, result: Annotation, video: DemonstrationVideo, draft: SceneDraft, progress: Progress
    ) -> Annotation:
        task = result.task
        looks, cameras, colours = appearance(video, filmed_episodes(video, self._raws), progress)
        if not looks.takes:
            return result
        changes: dict[str, Any] = {"cameras": task.cameras | cameras}
        if not self._given:
            for key in ("objects", "receptacles"):
                changes[key] = {
                    name: thing.model_copy(update={"color": colours.get(name, thing.color)})
                    for name, thing in getattr(task, key).items()
                }
            places = zip(draft.levels[1::2], task.used[0].moves, strict=True)
            if not all(move.onto or level.receptacle in draft.filmed for level, move in places):
                # Whatever marks the target is part of the background, and cannot move.
                changes["layouts"] = Layouts(target=Region(xy_m=0.0))
        task = task.model_copy(update=changes)
        return replace(result, task=task, coloured=frozenset(colours), looks=looks)
