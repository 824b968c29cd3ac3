"""Settle the scene of one group of episodes: its table, its things, and each one's place in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from truetwin.core.progress import Progress, portion, silent
from truetwin.tasks.annotation.draft import SceneDraft, placed
from truetwin.tasks.annotation.footage import DemonstrationVideo
from truetwin.tasks.annotation.given import GivenScene
from truetwin.tasks.annotation.groups import EpisodeGroup, carried, shown_of
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.annotation.levels import first_draft, floor_m
from truetwin.tasks.annotation.sighted import ObjectFinder, sighted_table_m
from truetwin.tasks.annotation.targets import with_targets
from truetwin.tasks.annotation.tracked import TrackedSpots
from truetwin.tasks.annotation.trials import SceneTrials
from truetwin.tasks.scene.replaying import Replayed
from truetwin.tasks.task import Demonstration, Move, Object, Receptacle, TaskSpec
from truetwin.twin.twin import Twin

_SURE_M = 0.005  # Video that places things more loosely gives way to a scene that replays better.
_SAME_TABLE_M = 0.02  # A later group whose own table is this near the first one's stands on that.


@dataclass(eq=False)
class Staged:
    """A group's scene. Episodes count as in the logs."""

    table_m: float | None = None
    objects: dict[str, Object] = field(default_factory=dict)
    receptacles: dict[str, Receptacle] = field(default_factory=dict)
    moves: dict[int, list[Move]] = field(default_factory=dict)
    guessed: dict[str, Object] = field(default_factory=dict)  # before anything was tried
    filmed: frozenset[str] = frozenset()
    raised_m: dict[str, float] = field(default_factory=dict)  # objects, above their filmed height
    tracked: bool = False
    replays: Sequence[Replayed] = ()  # unless it has moves that were not tried


@dataclass(frozen=True, eq=False)
class Stager:
    """`task` gives all but the scene, and `footage` the video over a table at some height."""

    task: TaskSpec
    twin: Twin
    everything: Sequence[Seen]
    measured_m: float | None  # the table's height
    given: GivenScene | None
    footage: Callable[[Sequence[int], float], DemonstrationVideo | None]

    def stage(
        self,
        group: EpisodeGroup,
        known: Mapping[str, Object],
        table_m: float | None,
        progress: Progress,
    ) -> Staged:
        """Objects that are `known` stay as they are. `table_m` is that of an earlier group."""
        staged = Staged(moves={k: [] for k in group.episodes})
        if group.carries:
            self._lifted(group, known, table_m, staged, progress)
        elif self.given:
            staged.table_m = self.given.like(group).table_m
        elif self.measured_m is not None:
            staged.table_m = self.measured_m
        for k, skill in enumerate(group.skills):
            if not skill.lifts:
                self._stroked(group, k, known, staged)
        for episode, proposal in zip(group.episodes, group.proposals, strict=True):
            moves = sorted(staged.moves[episode], key=lambda move: move.frames.approach)
            staged.moves[episode] = [
                skill.finished(move, act)
                for skill, move, act in zip(group.skills, moves, proposal.acts, strict=True)
            ]
        return staged

    def _lifted(
        self,
        group: EpisodeGroup,
        known: Mapping[str, Object],
        table_m: float | None,
        staged: Staged,
        progress: Progress,
    ) -> None:
        staged.guessed, raws = carried(group, len(self.everything))
        shown, given = shown_of(group, raws), self.given
        trials = SceneTrials(
            self.task, self.twin, self.everything, raws, given.sceneries if given else {}
        )
        draft, is_set = (
            first_draft(shown, staged.guessed, self.measured_m),
            self.measured_m is not None,
        )
        if table_m is not None and not is_set and abs(draft.table_m - table_m) < _SAME_TABLE_M:
            draft, is_set = first_draft(shown, staged.guessed, table_m), True
        draft = given.draft(group) if given else draft
        is_known = bool(given) or set(draft.objects) <= set(known)
        if is_known:
            draft = replace(draft, objects={name: known[name] for name in draft.objects})
        tracked = TrackedSpots(shown, [group.acts(k) for k in group.carries])
        if footage := self.footage(group.episodes, draft.table_m):
            draft = self._sighted(
                footage, group, raws, draft, trials, is_known, portion(progress, 0.0, 0.6)
            )
        elif tracked.are_known and not is_known:
            draft = tracked.sized(draft, is_set)
        for spot, k in enumerate(() if given else group.carries):
            draft = group.skills[k].furnished(draft, 2 * spot + 1, group.acts(k))
        draft = trials.sided(draft)
        if not is_known:
            is_set = is_set or "table" in draft.filmed
            seen_m = {n: it.size_m[-1] for n, it in draft.objects.items() if n in draft.filmed}
            draft = trials.stalling(trials.best(draft, is_set, portion(progress, 0.6, 0.8)))
            staged.raised_m = {n: draft.objects[n].size_m[-1] - m for n, m in seen_m.items()}
        settled, staged.replays = trials.settle(draft, portion(progress, 0.8, 1.0))
        own, objects = [settled[k] for k in group.episodes], dict(draft.objects)
        if tracked.are_known and not (is_known or footage):
            objects, own = tracked.in_their_axes(objects, own)
        used = {level.receptacle for level in draft.levels}
        staged.table_m, staged.objects, staged.tracked = draft.table_m, objects, draft.tracked
        staged.receptacles = {name: it for name, it in draft.receptacles.items() if name in used}
        staged.filmed = draft.filmed if footage else frozenset()
        staged.moves = {k: list(one.moves) for k, one in zip(group.episodes, own, strict=True)}

    def _stroked(
        self, group: EpisodeGroup, move: int, known: Mapping[str, Object], staged: Staged
    ) -> None:
        acts, skill = group.acts(move), group.skills[move]
        thing, moves = skill.propose(acts, staged.table_m)
        name, staged.replays = moves[0].object, ()
        staged.guessed.setdefault(name, thing)
        staged.objects.setdefault(name, known.get(name, thing))
        staged.tracked |= acts[0].track is not None
        if staged.table_m is None:
            staged.table_m = min(own.pick.support_height_m for own in moves)
            if skill.joint:  # A part does not show the table. An arm usually stands on it.
                staged.table_m = min(staged.table_m, floor_m([act.seen for act in acts]), 0.0)
        for episode, own in zip(group.episodes, moves, strict=True):
            before = [earlier for earlier in staged.moves[episode] if earlier.object == name]
            staged.moves[episode].append(
                skill.following(own, before[-1], staged.objects[name]) if before else own
            )

    def _sighted(
        self,
        video: DemonstrationVideo,
        group: EpisodeGroup,
        raws: Sequence[Demonstration],
        first: SceneDraft,
        trials: SceneTrials,
        is_known: bool,
        progress: Progress,
    ) -> SceneDraft:
        """Return the draft with all that the video shows of it."""
        if not is_known:
            progress("Finding the table", 0.0)
            table_m = sighted_table_m(video, raws, first.table_m, self.measured_m)
            if table_m is not None and self.measured_m is None:
                guessed = carried(group, len(raws))[0]
                first = first_draft(shown_of(group, raws), guessed, table_m, stands=True)
            if table_m is not None or self.measured_m is not None:
                first = replace(first, filmed=frozenset(["table"]))
        finder = ObjectFinder(video, raws, first)
        draft = first if is_known else finder.with_sizes(portion(progress, 0.1, 0.4))
        draft = finder.with_poses(draft, portion(progress, 0.4, 0.7))
        if draft.doubt_m > _SURE_M:
            # Coarse video is overruled only if it still fails with the changes that it allows.
            allowed = draft if is_known else trials.best(draft, True, silent)
            draft = first if trials.better(allowed, first) is first else draft
        shown = [placed(draft, k, raw, {}) for k, raw in enumerate(raws)]
        video.furnish(trials.tabletop(draft), shown, receptacles=False)
        return with_targets(video, shown, draft, not self.given, portion(progress, 0.7, 1.0))
