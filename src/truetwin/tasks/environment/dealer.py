"""Deal the episodes of a task: for each a twin, a layout, a goal and a way of filming."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.logs.columns import listed
from truetwin.tasks.annotation.defaults import proposed_cameras
from truetwin.tasks.environment import stresses
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.generation.workcell import Brief, Workcell
from truetwin.tasks.planning.layouts import draw_offsets, lay_out, listed_offsets
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.replaying import arrangement_of
from truetwin.tasks.scene.scenery import resting_pose
from truetwin.tasks.scene.tabletop import LEVEL_M, Arrangement
from truetwin.tasks.skills.library import skill_of
from truetwin.twin.twin import Twin
from truetwin.vision.pictures.variety import Setup

ANY = "any"
"""In place of an episode's name: one is drawn."""

_PATIENCE = 2.0  # the time limit, in lengths of the usual demonstration
_AFTER_LONGEST_S = 2.0  # and no less than this after the longest
_AMPLE, _LEAST_LIFT_M = 1.3, 0.001  # of a demonstrated lift, against the task's limit
_OVERVIEW_PX = 400  # the width of the camera for onlookers
_LAYOUT, _TWIN, _LOOKS, _STRESS = range(4)  # Each has random numbers of its own.


@dataclass(frozen=True, eq=False)
class Deal:
    """One episode, before its first action."""

    key: int  # seeds all that is drawn for it
    which: int  # its demonstration, among those that are used
    is_recorded: bool  # It is laid out as that demonstration was, and not around it.
    twin: Twin
    start: Floats  # of the links
    arrangement: Arrangement
    goals: Sequence[Goal]


class Dealer:
    """A stress changes nothing else of an episode. `scene` is the one that episodes run in.

    Unless a policy is `told` its targets, one that no camera could show is met at any place that
    was demonstrated.
    """

    def __init__(
        self, cell: Workcell, stress: str | None, told: bool, seconds: float | None
    ) -> None:
        self.cell, self._stress, self._told = cell, stresses.checked(stress), told
        self._task = task = cell.brief.task
        self.scene = cell.scene
        if stress == "other-object":
            self.scene = cell.scene_of(stresses.with_other_objects(task, cell.scene))
        lengths_s = [episode.duration_s for episode in cell.brief.recording.episodes]
        if seconds is None:
            seconds = max(
                _PATIENCE * float(np.median(lengths_s)), max(lengths_s) + _AFTER_LONGEST_S
            )
        if not 0 < seconds < math.inf:
            raise TaskError(f"An episode must last a positive number of seconds, not {seconds}.")
        self.most_steps = max(round(seconds * task.fps), 1)
        self._lifts_m = cache(self._shown_lifts_m)
        self.episodes = tuple(shown.episode for shown in task.used)

    @property
    def brief(self) -> Brief:
        """What it deals from."""
        return self.cell.brief

    def referee(self, count: int) -> Referee:
        """Return one for so many episodes at a time."""
        return Referee(self.scene, self._task.acceptance, count, len(self.episodes))

    def deal(self, key: int, episode: str | int | None = None) -> Deal:
        """Draw a twin and a layout; or for an `episode`, take the fitted twin and its layout."""
        cell, layouts, rng = self.cell, self._task.layouts, np.random.default_rng([key, _LAYOUT])
        which = int(rng.integers(len(self.episodes)))
        if episode is None:
            script = cell.script_of(which)
            if layouts.listed:
                layout = layouts.listed[rng.integers(len(layouts.listed))]
                offsets = listed_offsets(layout, len(script.steps))
            else:
                offsets = draw_offsets(layouts, script, cell.scene, rng)
            setting, start = lay_out(script, offsets, self.scene), cell.planner_of(which).start
            arrangement, places = setting.arrangement, setting.places
            twin, _ = cell.arms.draw(script, np.random.default_rng([key, _TWIN]))
        else:
            which, twin = self._place_of(episode, which), cell.brief.twin
            shown, logged = self._task.used[which], cell.brief.recording.episodes[which]
            arrangement = arrangement_of(shown, self.scene)
            places = [
                resting_pose(m.place, self.scene.item_named(m.object), self.scene)
                for m in shown.moves
            ]
            start = logged.position[logged.has_reading][0] + twin.zeros
        if self._stress == "weak-servo":
            twin = stresses.weakened(twin)
        goals = self._goals(which, places, arrangement)
        return Deal(key, which, episode is not None, twin, start, arrangement, goals)

    def setups(self, deal: Deal) -> dict[str, Setup]:
        """Return how each camera films an episode."""
        studio, rng = self.studio, np.random.default_rng([deal.key, _LOOKS])
        if deal.is_recorded and not self.brief.vary_looks:
            setups = studio.setups_of(self.episodes[deal.which], {})
        else:
            setups = studio.setups(rng, self.brief.vary_looks)
        loose = np.isin(studio.figure.part_bodies, np.concatenate(self.scene.object_bodies))
        return {
            name: stresses.filming_under(
                self._stress,
                setup,
                loose,
                np.random.default_rng([deal.key, _STRESS, *name.encode()]),
            )
            for name, setup in setups.items()
        }

    @cached_property
    def studio(self) -> Studio:
        """The scene with the brief's cameras."""
        own = self.cell.studio
        return own if self.scene is self.cell.scene else Studio(self.scene, own.cameras, own.looks)

    @cached_property
    def overview(self) -> Setup:
        """A fixed camera for onlookers: one of the task's, or else one that faces the arm."""
        gripper, cameras = self.scene.gripper, self._task.cameras.items()
        fixed = [(name, camera) for name, camera in cameras if camera.mount == "world"]
        name, camera = (fixed or [*proposed_cameras(gripper, self._task.used).items()])[0]
        size_px = _OVERVIEW_PX, 2 * max(round(_OVERVIEW_PX * camera.height / camera.width / 2), 8)
        pinhole = pinhole_of(name, camera, gripper).resized(size_px)
        return self.studio.setups_of(self.episodes[-1], {name: pinhole})[name]

    def _place_of(self, episode: str | int, drawn: int) -> int:
        if str(episode) in self.episodes:
            return self.episodes.index(str(episode))
        if episode != ANY:
            raise TaskError(
                f"The task uses no episode {episode!r}. Choose {ANY}, or one of"
                f" {listed(list(self.episodes))}."
            )
        return drawn

    def text_of(self, deal: Deal) -> str:
        """Return an episode's task in words."""
        return self._task.used[deal.which].instruction or self._task.instruction

    def _goals(self, which: int, places: Sequence[Floats], arrangement: Arrangement) -> list[Goal]:
        goals, shown = [], self._task.used[which]
        for move, place, lift_m in zip(shown.moves, places, self._lifts_m(which), strict=True):
            skill, spot, also_m = skill_of(move, self.scene), move.place, []
            is_marked = spot.receptacle or spot.support_height_m > shown.table_m + LEVEL_M
            if not (self._told or is_marked or skill.joint):
                moves = (own for other in self._task.used for own in other.moves)
                also_m = [
                    own.place.xy_m
                    for own in moves
                    if (own.object, own.skill) == (move.object, move.skill)
                ]
            goal = skill.goal(move, place, arrangement, self.scene)
            goals.append(replace(goal, also_m=also_m, lift_m=min(lift_m, goal.lift_m)))
        return goals

    def _shown_lifts_m(self, which: int) -> list[float]:
        """A demonstration that hardly lifts, as from a stand down to the table, asks for less."""
        episode, lifts_m = self.brief.recording.episodes[which], []
        for move in self._task.used[which].moves:
            numbers = episode.frame_numbers
            held = (move.at.lift <= numbers) & (numbers <= move.at.release)
            path = episode.position[held & episode.has_reading] + self.brief.twin.zeros
            heights_m = self.scene.gripper.poses(path)[:, 2, 3]
            rise_m = float(heights_m.max() - heights_m[0])
            is_ample = rise_m > _AMPLE * self._task.acceptance.lift_m
            lifts_m.append(math.inf if is_ample else max(rise_m / 2, _LEAST_LIFT_M))
        return lifts_m
