"""A demonstration, made ready to be planned from: one path, and the moves along it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError, TaskError
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import ease, turn_of
from truetwin.robots.reach import travel_of
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen, smoothed
from truetwin.tasks.planning import tidying
from truetwin.tasks.planning.grasp import Grasp
from truetwin.tasks.planning.sources import (
    Unit,
    authority_of,
    operators_of,
    rows_of,
    supplied_units,
    units_of,
)
from truetwin.tasks.scene.acceptance import PHASES, Events
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.library import skill_of
from truetwin.tasks.skills.skill import ArmSkill
from truetwin.tasks.supplied import SuppliedBundle
from truetwin.tasks.task import Demonstration, Move, Planning, Spot

NEAR_REST = 0.1  # rad; an arm this near its first or last pose is still at rest

_BACK_AT_REST = 0.6  # rad; an episode that ends further from its start ends by its object
_BRIDGE_SPEED = 1.0  # rad/s, of a connecting move before it is retimed
_SHORTEST_BRIDGE_S = 0.3  # leaves samples to retime, however short the way
_CONTACT_S = 0.6  # A close or a release lasts no longer, unless the fingers are slower.
_HELD_S = 0.5  # An object that is not let go is shown to stay for this long.


@dataclass(frozen=True, eq=False)
class Step:
    """One move. Samples count along the script."""

    skill: ArmSkill
    move: Move
    item: int
    onto: int | None
    base: Spot | None  # where an earlier step put that object
    events: Events  # Its approach includes the connecting move from the step before.
    units: Sequence[Unit]
    starts: Sequence[int]  # the sample at which each unit begins
    places: Sequence[Floats]  # of each unit's samples here, among its bundle's
    grasp: Grasp
    authority: Mapping[str, str]  # by phase
    operators: Mapping[str, tuple[str, ...]]  # likewise


@dataclass(frozen=True, eq=False)
class Script:
    """Measured motion and recorded commands, kept apart."""

    episode: str
    instruction: str | None
    path: Floats  # (samples, joints) of the links, smoothed
    tool: Floats  # (samples, 4, 4)
    sent_opening: Floats  # (samples,)
    steps: Sequence[Step]
    table_m: float
    period_s: float
    _ways: dict[tuple[int, int], Floats] = field(default_factory=dict)

    def phase_at(self, sample: float) -> str:
        """Name the phase that a sample is in."""
        phases = [own for step in self.steps for own in step.events.phases().items()]
        return [name for name, (first, stop) in phases if first <= sample and first < stop][-1]

    def hand_at_rest_m(self, gripper: Gripper, end: int) -> Floats:
        """Return points of the hand while the arm is near its first pose (0), or its last (-1)."""
        arm = self.path[:, gripper.kinematics.joints]
        if np.abs(arm[end] - arm[0]).max() > _BACK_AT_REST:
            return np.empty((0, 3))
        near = np.minimum.accumulate((np.abs(arm - arm[end]).max(axis=1) < NEAR_REST)[:: end or 1])
        rows = np.arange(len(arm))[:: end or 1][near][[0, -1]]
        return gripper.corners_along(self.tool[rows], self.sent_opening[rows]).reshape(-1, 3)

    def away(self, first: int, last: int) -> Floats:
        """Return (samples, 2, 3): the tool's shift and turn from one sample on, or back."""
        if (first, last) not in self._ways:
            poses = self.tool[np.linspace(first, last, abs(last - first) + 1).round().astype(int)]
            turns = turn_of(poses[:, :3, :3] @ poses[0, :3, :3].T)
            shown = np.stack([poses[:, :3, 3] - poses[0, :3, 3], turns], axis=1)
            self._ways[first, last] = smoothed(shown, self.period_s)
        return self._ways[first, last]


def write_script(
    seen: Seen,
    demonstration: Demonstration,
    number: int,
    scene: Tabletop,
    planning: Planning,
    bundles: Sequence[SuppliedBundle],
) -> Script:
    """Join a demonstration's moves. A repeated move takes its object there and back."""
    moves, zeros = demonstration.moves, seen.path[0] - seen.episode.position[0]
    if planning.repeat > 1 and (len(moves) > 1 or len(moves[0].frames.model_dump()) <= len(PHASES)):
        raise TaskError(
            f"repeat is for demonstrations of one whole pick and place; {seen.episode.name} is not."
        )
    try:
        prepared = [
            _prepare(seen, m, f"{number}-{k}", scene, planning, bundles[3 * k : 3 * k + 3])
            for k, m in enumerate(moves)
        ]
    except (TaskError, PrototypeError) as error:
        raise TaskError(f"In the demonstration of episode {seen.episode.name}, {error}") from error
    rows, steps, before = np.empty((0, len(zeros) + 1)), list[Step](), None
    for k, (move, skill, units, grasp) in enumerate(prepared * planning.repeat):
        parts = [_tidied(unit, zeros, seen, move, planning) for unit in units]
        marks, starts = {"approach": len(rows)}, []
        if before and move.frames.approach != before.frames.end + 1:
            rows = np.vstack([rows, _bridge(rows[-1], parts[0][0][0], scene.period_s)])
        for unit, (part, places) in zip(units, parts, strict=True):
            starts.append(len(rows))
            for name, phase in zip(unit.phases, unit.prototype.unit.phases, strict=True):
                marks.setdefault(name, len(rows) + int(np.searchsorted(places, phase.start)))
            rows = np.vstack([rows, part])
        for name, seconds in (skill.ending or {"transport": _HELD_S}).items():
            if name not in move.frames.model_dump() or not skill.ending:  # The skill shapes it.
                marks.setdefault(name, len(rows))
                count = max(round(seconds / scene.period_s), SHORTEST_PHASE)
                rows = np.pad(rows, ((0, count), (0, 0)), "edge")
        before, placed = move, {step.move.object: step.move.place for step in steps}
        if planning.repeat > 1 and k % 2:
            move = move.model_copy(update={"place": move.pick})
        onto = scene.item_named(move.onto) if move.onto else None
        things = scene.item_named(move.object), onto, placed.get(move.onto or "")
        authority, operators = _permissions(units, skill, planning)
        events, kept = Events.of(marks | {"end": len(rows) - 1}), [own for _, own in parts]
        steps.append(
            Step(skill, move, *things, events, units, starts, kept, grasp, authority, operators)
        )
    path = smoothed(rows[:, :-1], scene.period_s)
    motion = path, scene.gripper.poses(path), rows[:, -1]
    named = seen.episode.name, demonstration.instruction
    return Script(*named, *motion, steps, demonstration.table_m, scene.period_s)


def _prepare(
    seen: Seen,
    move: Move,
    label: str,
    scene: Tabletop,
    planning: Planning,
    bundles: Sequence[SuppliedBundle],
) -> tuple[Move, ArmSkill, list[Unit], Grasp]:
    skill = skill_of(move, scene)
    if bundles:
        units = supplied_units(seen, move, skill, bundles, scene.period_s, label)
    else:
        units = units_of(seen, move, skill, scene, planning, label)
    return move, skill, units, skill.grasp(scene, move, seen, rows_of(seen, move))


def _permissions(
    units: Sequence[Unit], skill: ArmSkill, planning: Planning
) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """Return each phase's authority and operators. A bundle's own can narrow the task's."""
    authority: dict[str, str] = {phase: authority_of(phase, planning) for phase in PHASES}
    operators = {phase: operators_of(phase, skill, planning) for phase in PHASES}
    for unit in units:
        for name, phase in zip(unit.phases, unit.prototype.unit.phases, strict=True):
            operators[name] = tuple(
                own for own in operators[name] if own in phase.allowed_operators
            )
            if planning.authority == "hybrid" and phase.authority:
                authority[name] = phase.authority
    return authority, operators


def _tidied(
    unit: Unit, zeros: Floats, seen: Seen, move: Move, planning: Planning
) -> tuple[Floats, Floats]:
    """Return a unit's rows of links and sent opening, and each one's place in its bundle."""
    own, period_s, robot = unit.prototype.unit, unit.period_s, seen.gripper.robot
    travel = travel_of(robot.slides, robot.limits)
    rows = np.column_stack([unit.readings + zeros, unit.sent_opening])
    if planning.authority == "qpos":
        return rows, np.arange(len(rows), dtype=float)
    scale = np.append(travel, 1.0)
    speed = tidying.brisk_speed(seen.path / travel, seen.period_s) * period_s / seen.period_s
    skipped_s = np.interp(move.skipped, seen.episode.frame_numbers, seen.episode.time_s)
    skipped = np.rint((skipped_s.reshape(-1, 2) - own.source.timestamps[0]) / period_s).astype(int)
    # The fingers must be seen to have closed, so they get twice the time of their fastest stroke.
    stroke_s = (
        np.ptp(unit.sent_opening) * seen.period_s / max(np.abs(np.diff(seen.opening)).max(), 1e-3)
    )
    most = max(round(max(_CONTACT_S, 2 * stroke_s + 0.2) / period_s), SHORTEST_PHASE)
    parts, is_brisk = [], planning.tidy and planning.gripper == "semantic" and not unit.supplied
    for phase in own.phases:
        last = min(phase.stop, len(rows) - 1)
        within = [
            (a - phase.start, b - phase.start) for a, b in skipped if phase.start < a < b < last
        ]
        part, places = tidying.without_tries(
            rows[phase.start : last + 1] / scale, within, speed, period_s
        )
        if planning.tidy and "retime" in phase.allowed_operators:
            part, places = tidying.without_pauses(part, places, speed, period_s)
        elif is_brisk and phase.kind == "contact" and len(part) > most:
            part, places = tidying.resampled(part, places, np.linspace(0, len(part) - 1, most + 1))
        ends = None if phase is own.phases[-1] else -1
        parts.append(np.column_stack([part * scale, places + phase.start])[:ends])
    table = np.vstack(parts)
    return table[:, :-1], table[:, -1]


def _bridge(start: Floats, end: Floats, period_s: float) -> Floats:
    """Return the rows between two others, for moves that do not follow on in the log."""
    seconds = max(np.abs(end - start).max() / _BRIDGE_SPEED, _SHORTEST_BRIDGE_S)
    shares = np.linspace(0, 1, max(round(seconds / period_s), 3) + 2)[1:-1]
    return np.asarray(start + ease(shares)[:, None] * (end - start))
