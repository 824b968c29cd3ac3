"""Choose what the logs leave open by trying it: in which scene do the recorded commands succeed?"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation import alternatives
from truetwin.tasks.annotation.draft import SceneDraft, placed, spread
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import fingertips_m, with_stands
from truetwin.tasks.scene.collisions import CollisionChecker
from truetwin.tasks.scene.replaying import Replayed, SceneReplayer, arrangement_of, command_period_s
from truetwin.tasks.scene.scenery import poses_seen
from truetwin.tasks.scene.shapes import HOLLOW
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Demonstration, TaskSpec
from truetwin.twin.twin import Twin
from truetwin.vision.stills import varied_times_s

_SAMPLE, _GLANCE = 24, 10  # episodes in which a scene is tried, and in which many are sifted
_AROUND_S = 2.0  # of motion before the first grasp and after the last release, in those trials
# A scene must predict failure too, or it would flatter every policy. So its cost is its share of
# failures, plus that of successes with the object this many target radii aside,
_ASIDE = 1.6
# plus this much for ending at the edge of the target.
_MISS = 0.1
_BETTER = 0.02  # Another scene must save this much, to be worth its further assumptions.
# Fingers push an object to where they hold it, so it began somewhere between the open ones.
_NUDGES_M = np.array(list(itertools.product(0.003 * np.arange(-6, 7), 0.006 * np.arange(-2, 3))))
_ROOM_M = 0.003  # that the gripper is given on its way in
_OPEN_M = 0.016  # Fingers that are this much wider than the object are not yet pushing it.
_NUDGE_COST = 0.15  # A nudge is worth it if it gains this share of its length in room.
_GIVE_M = 0.0015  # Fingers that stall further in than this are not just sinking into the contact.
_MOST_LEAN = 0.15  # of its width, by which an object is narrowed in one round
_STALL_ROUNDS = 2
_GOLDEN_DEG = 137.5  # Directions that are this far apart go evenly around.
_TRIES = 8  # starting poses of one episode
# An object that the video placed is tried there first, and then only as far off as it may be.
_WITHIN_DOUBT = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
_MOST_DOUBT_M = 0.01


_Change = Callable[[SceneDraft], Iterator[SceneDraft]]


class _Cost(NamedTuple):
    total: float
    failures: float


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
        self._highest = [self._used[k] for k in self._tips_m[:, ::2].argmax(axis=0)]

    def tabletop(self, draft: SceneDraft) -> Tabletop:
        """Return a draft's scene."""
        return self._scene(draft)[0].scene

    def best(self, first: SceneDraft, fixed_table: bool, progress: Progress) -> SceneDraft:
        """Change one thing at a time, and keep each change that helps, until no episode fails."""
        moved = [move.object for move in self._pattern.moves]
        widest_m, changes = float(self._gripper.gap_m(1.0)), list[_Change]()
        for name in dict.fromkeys(moved):
            spot = 2 * moved.index(name)
            grasps_m = self._tips_m[:, spot] - first.levels[spot].height_m
            if name in first.filmed:
                changes.append(partial(alternatives.taller, name=name, grasps_m=grasps_m))
                continue
            changes += [
                partial(alternatives.rings, name=name, widest_m=widest_m),
                *[partial(alternatives.heights, name=name, grasps_m=grasps_m)]
                * (not first.tracked),
                partial(alternatives.footprints, name=name),
            ]
        changes.append(alternatives.dropped)
        if not (fixed_table or first.filmed or first.tracked):
            changes.append(alternatives.lowered)
        best, least = first, self._cost(first)
        for done, change in enumerate(changes):
            if not least.failures:
                break
            progress("Trying scenes", done / len(changes))
            drafts = [with_stands(draft, self._pattern) for draft in change(best)]
            if len(drafts) > 3:
                drafts = sorted(drafts, key=partial(self._cost, count=_GLANCE))[:3]
            for draft in drafts:
                if (cost := self._cost(draft)).total < least.total - _BETTER:
                    best, least = draft, cost
        return best

    def stalling(self, draft: SceneDraft) -> SceneDraft:
        """Change the objects' widths until the fingers stall where the real ones did.

        Simulated fingers sink in by up to a millimetre, and would squeeze that much less. A hinged
        jaw leans, and meets a tall object where the gap is narrower than between its tips.
        """
        if not self._can_try:
            return draft
        fitted = draft
        for _ in range(_STALL_ROUNDS):
            (replayer, checker), short_m = self._scene(fitted), defaultdict(list)
            for k in spread(self._used, _GLANCE):
                shown, replay = self._first_success(
                    fitted, k, replayer, checker, slice(None), tries=1
                )
                for move, found in zip(
                    shown.moves, () if replay.fault else replay.moves, strict=False
                ):
                    short_m[move.object].append(found["real_held_width_m"] - found["held_width_m"])
            changes_m = {name: float(np.median(own_m)) for name, own_m in short_m.items()}
            for name, by_m in changes_m.items():
                held_m = fitted.objects[name].wall_m or fitted.objects[name].size_m[0]
                fitted = alternatives.widened(
                    fitted, name, min(max(by_m, -_MOST_LEAN * held_m), _GIVE_M)
                )
            if min(changes_m.values(), default=0.0) > -_GIVE_M:
                break
        return self.better(fitted, draft, margin=0.0)

    def better(self, usual: SceneDraft, other: SceneDraft, margin: float = _MISS) -> SceneDraft:
        """Return the first, unless a share `margin` more of the episodes succeed in the second."""
        failures = self._cost(usual).failures
        return other if failures and self._cost(other).failures < failures - margin else usual

    def sided(self, draft: SceneDraft) -> SceneDraft:
        """Find on which side of the fingers each hollow object lies, where no video says."""
        for name, thing in draft.objects.items():
            if thing.shape in HOLLOW:
                options = [replace(draft, sides={**draft.sides, name: side}) for side in (-1, 1)]
                draft = min(options, key=partial(self._cost, count=_GLANCE))
        return draft

    def settle(
        self, draft: SceneDraft, progress: Progress
    ) -> tuple[list[Demonstration], list[Replayed]]:
        """Return every demonstration in the scene, and the replay of each that is used."""
        replayer, checker = self._scene(draft)
        shown, replays = [placed(draft, k, raw, {}) for k, raw in enumerate(self._raws)], []
        for done, k in enumerate(self._used):
            progress("Replaying the demonstrations", done / len(self._used))
            if self._can_try:
                shown[k], replay = self._first_success(draft, k, replayer, checker, slice(None))
                replays.append(replay)
            else:
                shown[k] = next(self._starts(draft, k, replayer, checker))
        return shown, replays

    def _cost(self, draft: SceneDraft, count: int = _SAMPLE) -> _Cost:
        if not self._can_try:
            return _Cost(0.0, 0.0)
        (replayer, checker), costs = self._scene(draft), list[_Cost]()
        limit_m = self._task.acceptance.placement_xy_m
        for k in sorted({*spread(self._used, count), *self._highest}):
            seen, moves = self._everything[k], self._raws[k].moves
            first, last = seen.rows_of([moves[0].frames.close, moves[-1].at.retract])
            around = seen.frames_in(_AROUND_S)
            frames = slice(max(first - around, 0), last + around)
            shown, replay = self._first_success(draft, k, replayer, checker, frames, tries=3)
            way_m = _ASIDE * limit_m * _heading(_GOLDEN_DEG * len(costs))
            is_lenient = not replayer.run(seen, _moved(shown, way_m), frames).fault
            miss_m = max((move["placement_xy_m"] for move in replay.moves), default=0.0)
            share = min(miss_m / limit_m, 1.0)
            failed = float(replay.fault is not None)
            costs.append(_Cost(is_lenient + (failed or _MISS * share), failed))
        return _Cost(*np.mean(costs, axis=0).tolist())

    def _first_success(
        self,
        draft: SceneDraft,
        episode: int,
        replayer: SceneReplayer,
        checker: CollisionChecker,
        frames: slice,
        tries: int = _TRIES,
    ) -> tuple[Demonstration, Replayed]:
        """Return the likeliest start from which an episode succeeds, or else the likeliest."""
        tried = []
        for start in itertools.islice(self._starts(draft, episode, replayer, checker), tries):
            tried.append((start, replayer.run(self._everything[episode], start, frames)))
            if not tried[-1][1].fault:
                return tried[-1]
        return tried[0]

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
        for nudges_m in zip(*ranked.values(), strict=False):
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
        close, lift = seen.rows_of([own.at.close, own.at.lift])
        rows = np.arange(max(close - seen.frames_in(_AROUND_S), 0), lift)
        gaps_m = self._gripper.gap_m(seen.opening[rows])
        gaps_m = gaps_m[np.searchsorted(rows, close - seen.frames_in(0.5)) :]
        is_open = self._gripper.gap_m(seen.opening[rows]) >= min(
            own.held_width_m + _OPEN_M, gaps_m.max()
        )
        rows = rows[(rows < close) | is_open]
        top_m = own.pick.support_height_m + np.ptp(
            scene.outlines_m[replayer.names.index(own.object)][:, 2]
        )
        rows = rows[seen.lowest_m[rows] <= max(top_m + _ROOM_M, seen.lowest_m[rows].min())]
        rows = np.unique(
            seen.rows_of(
                varied_times_s(
                    seen.episode.frame_numbers[rows].astype(float), seen.path[rows], 10
                ).round()
            )
        )
        # A nudge must leave the object between the fingertips, as they stood before closing.
        ends = self._gripper.opening_for(own.held_width_m), self._gripper.opening_for(gaps_m.max())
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
        return np.asarray(nudges_m[np.argsort(costs_m, kind="stable")])


def _moved(shown: Demonstration, by_m: Floats) -> Demonstration:
    first, *others = shown.moves
    pick = first.pick.model_copy(update={"xy_m": tuple(first.pick.xy_m + by_m)})
    return shown.model_copy(update={"moves": (first.model_copy(update={"pick": pick}), *others)})


def _heading(yaw_deg: float) -> Floats:
    return np.array([math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))])
