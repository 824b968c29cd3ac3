"""From demonstrations to a whole task: its zeros, its scene, its cameras and its looks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion
from truetwin.errors import TaskError
from truetwin.logs.recording import Episode
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.defaults import proposed_cameras, proposed_planning
from truetwin.tasks.annotation.draft import Level, SceneDraft, placed, spread
from truetwin.tasks.annotation.footage import DemonstrationVideo, rig_of
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import Shown, check_table, first_draft, floor_m
from truetwin.tasks.annotation.proposal import annotate_all, assumed_box
from truetwin.tasks.annotation.sighted import ObjectFinder, filmed_episodes, sighted_table_m
from truetwin.tasks.annotation.targets import with_targets
from truetwin.tasks.annotation.trials import SceneTrials
from truetwin.tasks.annotation.zeros import level_zeros
from truetwin.tasks.filming.cameras import task_camera
from truetwin.tasks.scene.replaying import Replayed
from truetwin.tasks.scene.shapes import PREFIX
from truetwin.tasks.task import NAME_PATTERN, Layouts, Region, SourceLogs, TaskSpec
from truetwin.twin.sightings import sightings
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig
from truetwin.vision.joint_fit import usual_zero_sd
from truetwin.vision.pictures.learning import FilmedEpisode, learn_looks
from truetwin.vision.pictures.looks import Looks
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pinhole import Pinhole
from truetwin.vision.stills import varied_times_s

_KEPT = ("obstacles", "layouts", "acceptance", "allowed_contacts")  # of a given scene, besides
_TAKES = 6  # episodes whose surroundings are kept
_TAKE_STILLS = 24
_OFF_VIDEO_M = 0.015  # A measured table that is further from the one in the video is wrong.
_IN_TABLE_M = 0.02  # So is a table in the video that the arm goes deeper into.


@dataclass(frozen=True, eq=False)
class GivenScene:
    """Another task, whose scene is kept."""

    task: TaskSpec
    sceneries: Mapping[str, Robot]


@dataclass(frozen=True, eq=False)
class Annotation:
    """A task, and what it rests on."""

    task: TaskSpec
    everything: Sequence[Seen]  # with the task's zeros
    filmed: frozenset[str] = frozenset()  # the things whose shape the video gave, and "table"
    coloured: frozenset[str] = frozenset()  # those whose colour it gave
    looks: Looks | None = None
    replays: Sequence[Replayed] = ()  # of the demonstrations that are used

    def is_taller(self, name: str) -> bool:
        """Tell whether the grasps showed that an object is taller than it would be assumed."""
        thing = self.task.objects[name]
        return bool(thing.width_m and thing.height_m != assumed_box(thing.width_m).height_m)


class Annotator:
    """`table_m` is a measured height of the table."""

    def __init__(
        self,
        twin: Twin,
        episodes: Sequence[Episode],
        table_m: float | None,
        given: GivenScene | None,
    ) -> None:
        self._twin, self._episodes, self._table_m, self._given = twin, episodes, table_m, given
        self._gripper = Gripper(twin.robot)
        self._read(np.zeros(len(twin.joint_names)))

    def annotate(
        self, instruction: str, logs: SourceLogs, video: bool, progress: Progress
    ) -> Annotation:
        """Without a sound demonstration there is no scene, and the task only says why."""
        twin, rig = self._twin, None
        if self._shown and video:
            rig = rig_of(twin, self._episodes, portion(progress, 0.0, 0.3))
        if self._shown:
            self._find_zeros(rig)
        arm = [
            (name, float(by))
            for name, by, own in zip(
                twin.joint_names, self._shifts, twin.robot.arm_joints, strict=True
            )
            if own
        ]
        task = TaskSpec(
            instruction=instruction,
            fps=int(np.clip(round(1 / np.median([s.period_s for s in self._everything])), 5, 1000)),
            logs=logs,
            robot_geometry_sha256=self._gripper.digest,
            zeros_rad=dict(arm),
            objects=self._objects,
            planning=proposed_planning(twin, [seen for seen, _ in self._shown] or self._everything),
            cameras=proposed_cameras(self._gripper, self._raws),
            demonstrations=tuple(self._raws),
        )
        if not self._shown:
            return Annotation(task, self._everything)

        twin = twin.rezeroed(task.zeros_rad)
        used = [seen.episode for seen, _ in self._shown]
        poses = np.vstack([twin.seen, sightings(twin.geometry, used, twin.travel)]) + twin.zeros
        sceneries = self._given.sceneries if self._given else {}
        if self._given:
            task = task.model_copy(update={key: getattr(self._given.task, key) for key in _KEPT})
        trials = SceneTrials(task, twin, self._everything, self._raws, poses, sceneries)
        draft = (
            self._kept() if self._given else first_draft(self._shown, self._objects, self._table_m)
        )
        footage = self._footage(rig, draft)
        if footage:
            draft = self._sighted(footage, draft, trials, portion(progress, 0.3, 0.6))
        draft = trials.sided(draft)
        if not self._given:
            is_known = self._table_m is not None or "table" in draft.filmed
            draft = trials.best(draft, is_known, portion(progress, 0.6, 0.7))
        shown, replays = trials.settle(draft, portion(progress, 0.7, 0.8))
        scene = {"objects": dict(draft.objects), "receptacles": dict(draft.receptacles)}
        task = task.model_copy(update=scene | {"demonstrations": tuple(shown)})
        result = Annotation(task, self._everything, draft.filmed, replays=replays)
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
        rigs = [own for own in (twin.rig, rig) if own]
        if self._given:
            shifts = np.array(
                [self._given.task.zeros_rad.get(name, 0.0) for name in twin.joint_names]
            )
        elif any(own.latest() for own in rigs):  # Cameras hold only with the zeros that they gave.
            found = rig.zeros_rad if rig else {}
            shifts = np.round([found.get(name, 0.0) for name in twin.joint_names], 4)
        else:
            hinges = twin.robot.arm_joints & ~twin.robot.slides
            shifts = level_zeros(self._shown, usual_zero_sd(twin.robot) * hinges, self._table_m)
        if shifts.any():
            self._read(shifts)
        if self._table_m is not None and self._shown:
            check_table(self._shown, self._objects, self._table_m, as_logged)

    def _kept(self) -> SceneDraft:
        """Return the given scene, under the names that it has for the objects."""
        assert self._given
        task, ours = self._given.task, self._shown[0][1]
        theirs = task.used[0]
        names = {a.object: b.object for a, b in zip(ours.moves, theirs.moves, strict=False)}
        if [names.get(move.object) for move in ours.moves] != [
            move.object for move in theirs.moves
        ]:
            raise TaskError(
                f"The demonstrations of --scene have {len(theirs.moves)} moves, and these have"
                f" {len(ours.moves)}, or take the objects in another order."
            )
        for k, raw in enumerate(self._raws):
            moves = [
                m.model_copy(
                    update={
                        "object": names.get(m.object, m.object),
                        "onto": names.get(m.onto or ""),
                    }
                )
                for m in raw.moves
            ]
            self._raws[k] = raw.model_copy(update={"moves": tuple(moves)})
        levels = tuple(
            Level(s.support_height_m, s.receptacle.name if s.receptacle else None)
            for s in theirs.spots
        )
        # What was filmed then can be looked for now.
        filmed = frozenset(["table", *task.objects, *task.receptacles] if task.looks else [])
        return SceneDraft(theirs.table_m, task.objects, levels, task.receptacles, filmed=filmed)

    def _footage(self, rig: Rig | None, draft: SceneDraft) -> DemonstrationVideo | None:
        cameras = [rig.cameras_in(episode) if rig else {} for episode in self._episodes]
        cameras = [
            {n: c for n, c in own.items() if re.fullmatch(NAME_PATTERN, n)} for own in cameras
        ]
        if not any(own for own, raw in zip(cameras, self._raws, strict=True) if raw.use):
            return None
        return DemonstrationVideo(self._everything, cameras, self._disc(draft))

    def _disc(self, draft: SceneDraft) -> TableDisc:
        x, y = np.mean([spot.xy_m for _, raw in self._shown for spot in raw.spots], axis=0).round(4)
        return TableDisc((x, y, round(draft.table_m, 4)), round(reach_m(self._twin.robot), 3))

    def _sighted(
        self, video: DemonstrationVideo, draft: SceneDraft, trials: SceneTrials, progress: Progress
    ) -> SceneDraft:
        if not self._given:
            progress("Finding the table", 0.0)
            table_m = sighted_table_m(video, self._raws, draft.table_m)
            if table_m is not None and table_m > floor_m(self._shown) + _IN_TABLE_M:
                table_m = None
            if (
                table_m is not None
                and self._table_m is not None
                and abs(table_m - self._table_m) > _OFF_VIDEO_M
            ):
                raise TaskError(
                    f"--table-height {self._table_m:g} contradicts the logs: their video shows the"
                    f" table at {table_m:.3f}, {1000 * abs(table_m - self._table_m):.0f} mm from that."
                    " Leave it out, or give it in metres from the arm's base."
                )
            if table_m is not None or self._table_m is not None:
                if self._table_m is None:
                    draft = first_draft(self._shown, self._objects, table_m, stands=True)
                draft = replace(draft, filmed=frozenset(["table"]))
        finder = ObjectFinder(video, self._raws, draft)
        draft = draft if self._given else finder.with_sizes(portion(progress, 0.1, 0.4))
        draft = finder.with_poses(draft, portion(progress, 0.4, 0.7))
        shown = [placed(draft, k, raw, {}) for k, raw in enumerate(self._raws)]
        video.furnish(trials.tabletop(draft), shown, receptacles=False)
        return with_targets(video, shown, draft, not self._given, portion(progress, 0.7, 1.0))

    def _with_looks(
        self, result: Annotation, video: DemonstrationVideo, draft: SceneDraft, progress: Progress
    ) -> Annotation:
        task, episodes = result.task, []
        for k in spread(filmed_episodes(video, self._raws), _TAKES):
            seen = self._everything[k]
            times_s = varied_times_s(seen.episode.time_s, seen.path, _TAKE_STILLS)
            episodes.append(
                FilmedEpisode(
                    seen.episode.name, video.cameras[k], partial(video.stills, k, times_s)
                )
            )
        looks, colours = learn_looks(episodes, video.figure, video.table, progress)
        if not looks.takes:
            return result
        placements = {(c.name, c.episodes[0]): c for own in video.cameras for c in own.values()}
        looks = replace(looks, placements=list(placements.values()))
        cameras = {
            name: task_camera(Pinhole.of(own), self._gripper)
            for name in looks.cameras
            if (own := looks.last_seen(name))
        }
        colours = {body.removeprefix(PREFIX): rgb for body, rgb in colours.items()}
        changes: dict[str, object] = {"cameras": task.cameras | cameras}
        if not self._given:
            for key in ("objects", "receptacles"):
                changes[key] = {
                    name: thing.model_copy(update={"color": colours.get(name, thing.color)})
                    for name, thing in getattr(task, key).items()
                }
            if not all(
                level.receptacle in draft.filmed
                for level, move in zip(draft.levels[1::2], self._shown[0][1].moves, strict=True)
                if not move.onto
            ):
                # Whatever marks the target is part of the background, and cannot move.
                changes["layouts"] = Layouts(target=Region(xy_m=0.0))
        return replace(
            result, task=task.model_copy(update=changes), coloured=frozenset(colours), looks=looks
        )
