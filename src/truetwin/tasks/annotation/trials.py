"""Choose what the logs leave open by trying it: in which scene do the recorded commands succeed?"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.draft import Level, SceneDraft, placed, spread
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import BITE_M, fingertips_m, with_stands
from truetwin.tasks.scene.collisions import CollisionChecker
from truetwin.tasks.scene.replaying import Replayed, SceneReplayer, arrangement_of, command_period_s
from truetwin.tasks.scene.scenery import poses_seen
from truetwin.tasks.scene.shapes import HOLLOW
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Demonstration, Object, TaskSpec
from truetwin.twin.twin import Twin

_SAMPLE = 13  # episodes in which each scene is tried
_AROUND_S = 1.5  # of motion before the first grasp and after the last release, in those trials
# A scene's cost is its share of failures, plus this much for ending at the edge of the target.
_MISS = 0.3
_GOOD = 0.12  # No other scene is tried once one costs so little,
_BETTER = 0.04  # and another must save this much, to be worth its further assumptions.
_SLENDER = 0.6  # of its height. What is thinner would hardly stand up, and may be a wall.
_RING_WIDTHS = (0.45, 0.65, 0.85)  # of the widest that the gripper opens
_LOWER_M = 0.004  # a table that the arm drags over is tried this much lower
# Fingers push an object to where they hold it, so it began somewhere between the open ones.
_NUDGES_M = np.array(list(itertools.product(0.003 * np.arange(-6, 7), (0, -0.006, 0.006))))
_ROOM_M = 0.003  # that the gripper is given on its way in
_OPEN_M = 0.016  # Fingers that are this much wider than the object are not yet pushing it.
_NUDGE_COST = 0.15  # A nudge is worth it if it gains this share of its length in room.
_TRIES = 5  # starting poses of one episode
# An object that the video placed is tried there first, and then only as far off as it may be.
_WITHIN_DOUBT = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
_MOST_DOUBT_M = 0.01

_Change = Callable[[SceneDraft, str], Iterator[SceneDraft]]  # of the object of that name


class SceneTrials:
    """`task` gives all but the scene. `raws` are as `placed` takes them, one for each episode.

    Logs without commands cannot be tried, so every scene then costs the same.
    """

    def __init__(
        self,
        task: TaskSpec,
        twin: Twin,
        everything: Sequence[Seen],
        raws: Sequence[Demonstration],
        sceneries: Mapping[str, Robot],
    ) -> None:
        self._task, self._twin, self._sceneries = task, twin, sceneries
        self._everything, self._raws = everything, raws
        self._used = [k for k, raw in enumerate(raws) if raw.use]
        self._gripper, self._pattern = everything[0].gripper, raws[self._used[0]]
        used = [everything[k] for k in self._used]
        self._poses = poses_seen(twin, [seen.episode for seen in used])
        self._can_try = all(seen.is_commanded for seen in used)
        self._period_s = command_period_s(used) if self._can_try else used[0].period_s
        # The highest grasp is the hardest, and a sample would seldom have it.
        self._tips_m = fingertips_m([(everything[k], raws[k]) for k in self._used])
        highest = [self._used[k] for k in self._tips_m[:, ::2].argmax(axis=0)]
        self._sample = sorted({*spread(self._used, _SAMPLE), *highest})

    def tabletop(self, draft: SceneDraft) -> Tabletop:
        """Return a draft's scene."""
        return self._scene(draft)[0].scene

    def best(self, first: SceneDraft, fixed_table: bool, progress: Progress) -> SceneDraft:
        """Change one thing at a time, and keep each change that helps."""
        names = [
            n for n in dict.fromkeys(m.object for m in self._pattern.moves) if n not in first.filmed
        ]
        changes: list[tuple[_Change, str]] = [
            (change, name) for name in names for change in (self._rings, self._taller)
        ]
        changes += [(self._dropped, "")] + [(self._lowered, "")] * (not fixed_table)
        best, least = first, self._cost(first)
        for done, (change, name) in enumerate(changes):
            if least < _GOOD:
                break
            progress("Trying scenes", done / len(changes))
            drafts = [with_stands(draft, self._pattern) for draft in change(best, name)]
            costs = [self._cost(draft) for draft in drafts]
            if min(costs, default=least) < least - _BETTER:
                best, least = drafts[int(np.argmin(costs))], min(costs)
        return best

    def better(self, usual: SceneDraft, other: SceneDraft) -> SceneDraft:
        """Return the first, unless clearly more episodes succeed in the second."""
        return other if self._cost(other) < self._cost(usual) - _MISS / 2 else usual

    def sided(self, draft: SceneDraft) -> SceneDraft:
        """Find on which side of the fingers each hollow object lies, where no video says."""
        for name, thing in draft.objects.items():
            if thing.shape in HOLLOW:
                options = [replace(draft, sides={**draft.sides, name: side}) for side in (-1, 1)]
                draft = min(options, key=self._cost)
        return draft

    def settle(
        self, draft: SceneDraft, progress: Progress
    ) -> tuple[list[Demonstration], list[Replayed]]:
        """Return every demonstration in the scene, and the replay of each that is used."""
        replayer, checker = self._scene(draft)
        shown, replays = [placed(draft, k, raw, {}) for k, raw in enumerate(self._raws)], []
        for done, k in enumerate(self._used):
            progress("Replaying the demonstrations", done / len(self._used))
            if not self._can_try:
                shown[k] = next(self._starts(draft, k, replayer, checker))
                continue
            tried = []
            for start in itertools.islice(self._starts(draft, k, replayer, checker), _TRIES):
                tried.append((start, replayer.run(self._everything[k], start)))
                if not tried[-1][1].fault:
                    break
            shown[k], replay = tried[0] if tried[-1][1].fault else tried[-1]
            replays.append(replay)
        return shown, replays

    def _cost(self, draft: SceneDraft) -> float:
        if not self._can_try:
            return 0.0
        (replayer, checker), costs = self._scene(draft), []
        for k in self._sample:
            seen, shown = self._everything[k], next(self._starts(draft, k, replayer, checker))
            first, last = seen.rows_of(
                [shown.moves[0].frames.close, shown.moves[-1].frames.retract]
            )
            around = seen.frames_in(_AROUND_S)
            replay = replayer.run(seen, shown, slice(max(first - around, 0), last + around))
            miss_m = max((move["placement_xy_m"] for move in replay.moves), default=0.0)
            share = min(miss_m / self._task.acceptance.placement_xy_m, 1.0)
            costs.append(1.0 if replay.fault else _MISS * share)
        return float(np.mean(costs))

    def _scene(self, draft: SceneDraft) -> tuple[SceneReplayer, CollisionChecker]:
        parts = {
            "objects": draft.objects,
            "receptacles": draft.receptacles,
            "demonstrations": (self._pattern,),
        }
        task = self._task.model_copy(update=parts)
        replayer = SceneReplayer(
            task, self._twin, self._gripper, self._sceneries, self._period_s, self._poses
        )
        return replayer, CollisionChecker(replayer.scene)

    def _starts(
        self, draft: SceneDraft, episode: int, replayer: SceneReplayer, checker: CollisionChecker
    ) -> Iterator[Demonstration]:
        """Yield the demonstration with likely starting poses, the likeliest first."""
        raw = self._raws[episode]
        firsts = {move.object: k for k, move in reversed(list(enumerate(raw.moves)))}
        ranked = {
            2 * k: _WITHIN_DOUBT * min(max(draft.doubt_m, _ROOM_M), _MOST_DOUBT_M)
            if (episode, 2 * k) in draft.object_poses
            else self._ranked_nudges(placed(draft, episode, raw, {}), episode, k, replayer, checker)
            for k in firsts.values()
        }
        for nudges_m in zip(*ranked.values(), strict=True):
            yield placed(draft, episode, raw, dict(zip(ranked, nudges_m, strict=True)))

    def _ranked_nudges(
        self,
        shown: Demonstration,
        episode: int,
        move: int,
        replayer: SceneReplayer,
        checker: CollisionChecker,
    ) -> Floats:
        """Order them by how well the gripper's recorded way in clears the object."""
        seen, scene, own = self._everything[episode], replayer.scene, shown.moves[move]
        close, lift = seen.rows_of([own.frames.close, own.frames.lift])
        rows = np.arange(max(close - seen.frames_in(1.0), 0), lift)
        gaps_m = self._gripper.gap_m(seen.opening[rows])
        rows = rows[gaps_m >= min(own.held_width_m + _OPEN_M, gaps_m.max())]
        rows = rows[:: -math.ceil(len(rows) / 12)]
        # A nudge must leave the object between the fingertips, as they stood before closing.
        ends = self._gripper.opening_for(own.held_width_m), float(seen.opening[rows].max())
        middle_m = self._gripper.centre_m(ends[1])[0] - self._gripper.centre_m(ends[0])[0]
        play_m = (gaps_m.max() - own.held_width_m) / 2
        along = np.sign(seen.tool[lift, :2, 0] @ _heading(own.pick.yaw_deg))
        inside = np.abs(along * _NUDGES_M[:, 0] - middle_m) <= max(play_m, abs(middle_m)) + 1e-6
        nudges_m = _NUDGES_M[inside]

        arrangement, item = arrangement_of(shown, scene), replayer.names.index(own.object)
        objects = np.tile(arrangement.objects, (len(nudges_m), len(rows), 1, 1, 1))
        objects[:, :, item, :3, 3] += (nudges_m @ arrangement.objects[item, :3, :2].T)[:, None]
        path = np.tile(seen.path[rows], (len(nudges_m), 1))
        qpos = scene.qpos(path, objects.reshape(len(path), -1, 4, 4))
        samples, pairs, depths_m = checker.contacts(qpos, arrangement, _ROOM_M)
        touches = (pairs[:, 0] < len(checker.links)) & (
            pairs[:, 1] == checker.names.index(own.object)
        )
        deepest_m = np.full(len(nudges_m), -_ROOM_M)
        np.maximum.at(deepest_m, samples[touches] // len(rows), depths_m[touches])
        costs_m = deepest_m + _NUDGE_COST * np.linalg.norm(nudges_m, axis=1)
        return np.resize(nudges_m[np.argsort(costs_m, kind="stable")], (_TRIES, 2))

    def _rings(self, draft: SceneDraft, name: str) -> Iterator[SceneDraft]:
        box = draft.objects[name]
        assert box.width_m
        assert box.height_m
        for share, side in itertools.product(_RING_WIDTHS, (-1, 1)):
            width_m = round(share * float(self._gripper.gap_m(1.0)), 3)
            if box.width_m < min(_SLENDER * box.height_m, width_m / 4):
                ring = Object(
                    shape="ring", width_m=width_m, height_m=box.height_m, wall_m=box.width_m
                )
                objects, sides = {**draft.objects, name: ring}, {**draft.sides, name: side}
                yield replace(draft, objects=objects, sides=sides)

    def _taller(self, draft: SceneDraft, name: str) -> Iterator[SceneDraft]:
        """Make the object tall enough for the highest grasp, or halfway to that."""
        thing, spot = draft.objects[name], 2 * [m.object for m in self._pattern.moves].index(name)
        needed_m = float(self._tips_m[:, spot].max()) + 2 * BITE_M - draft.levels[spot].height_m
        for share in (0.5, 1.0) if needed_m > (low_m := thing.height_m or math.inf) else ():
            taller = thing.model_copy(
                update={"height_m": round(low_m + share * (needed_m - low_m), 4)}
            )
            yield replace(draft, objects={**draft.objects, name: taller})

    def _dropped(self, draft: SceneDraft, _: str) -> Iterator[SceneDraft]:
        """Take away what an object is put on. It may have been dropped, or the video misread."""
        for spot in range(1, len(draft.levels), 2):
            if name := draft.levels[spot].receptacle:
                levels = (*draft.levels[:spot], Level(draft.table_m), *draft.levels[spot + 1 :])
                yield replace(draft, levels=levels, filmed=draft.filmed - {name})

    def _lowered(self, draft: SceneDraft, _: str) -> Iterator[SceneDraft]:
        if not draft.filmed:
            objects = {
                name: thing.model_copy(update={"height_m": round(thing.size_m[-1] + _LOWER_M, 4)})
                for name, thing in draft.objects.items()
            }
            levels = tuple(Level(level.height_m - _LOWER_M) for level in draft.levels)
            yield replace(draft, table_m=draft.table_m - _LOWER_M, objects=objects, levels=levels)


def _heading(yaw_deg: float) -> Floats:
    return np.array([math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))])
