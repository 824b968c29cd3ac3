"""A demonstration, made ready to be planned from: one path, and the moves along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError, TaskError
from truetwin.robots.poses import ease
from truetwin.tasks.annotation.holds import Seen, smoothed
from truetwin.tasks.planning.grasp import Grasp, fit_grasp
from truetwin.tasks.planning.sources import Unit, units_of
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Demonstration, Move, Planning, Spot

_BRIDGE_SPEED = 1.0  # rad/s, of a connecting move before it is retimed
_SHORTEST_BRIDGE_S = 0.3  # leaves samples to retime, however short the way


@dataclass(frozen=True, eq=False)
class Step:
    """One pick and place. Samples count along the script."""

    item: int
    events: Events  # Its approach includes the connecting move from the step before.
    units: Sequence[Unit]
    starts: Sequence[int]  # the sample at which each unit begins
    grasp: Grasp
    pick: Spot  # where the object begins, if this step is its first
    place: Spot
    onto: int | None


@dataclass(frozen=True, eq=False)
class Script:
    """Measured motion and recorded commands, kept apart."""

    episode: str
    path: Floats  # (samples, joints) of the links, smoothed
    sent_opening: Floats  # (samples,)
    steps: Sequence[Step]
    table_m: float

    def phase_at(self, sample: float) -> str:
        """Name the phase that a sample is in."""
        starts = [(a, name) for step in self.steps for name, (a, _) in step.events.phases().items()]
        return [name for start, name in starts if start <= sample][-1]


def write_script(
    seen: Seen, demonstration: Demonstration, number: int, scene: Tabletop, planning: Planning
) -> Script:
    """Join a demonstration's moves. A repeated move takes its object there and back."""
    names, moves = [item.name for item in scene.items], demonstration.moves
    if planning.repeat > 1 and len(moves) > 1:
        raise TaskError(f"repeat is for demonstrations of one move; {seen.episode.name} has more.")
    zeros = seen.path[0] - seen.episode.position[0]
    prepared = [_prepare(seen, m, f"{number}-{k}", scene, planning) for k, m in enumerate(moves)]
    rows, steps, before = np.empty((0, len(zeros) + 1)), [], None
    for k, (move, units, grasp) in enumerate(prepared * planning.repeat):
        parts = [
            np.column_stack([unit.prototype.unit.qpos[:, : len(zeros)] + zeros, unit.sent_opening])
            for unit in units
        ]
        approach = len(rows)
        if before and move.frames.approach != before.frames.end + 1:
            rows = np.vstack([rows, _bridge(rows[-1], parts[0][0], scene.period_s)])
        starts = (len(rows) + np.cumsum([0, *map(len, parts[:-1])])).tolist()
        rows, before = np.vstack([rows, *parts]), move
        _, *later = (
            start + phase.start
            for start, unit in zip(starts, units, strict=True)
            for phase in unit.prototype.unit.phases
        )
        marks = [approach, *later, len(rows) - 1]
        place = move.pick if planning.repeat > 1 and k % 2 else move.place
        item, onto = names.index(move.object), names.index(move.onto) if move.onto else None
        steps.append(Step(item, Events(*marks), units, starts, grasp, move.pick, place, onto))
    path = smoothed(rows[:, :-1], scene.period_s)
    return Script(seen.episode.name, path, rows[:, -1], steps, demonstration.table_m)


def _prepare(
    seen: Seen, move: Move, label: str, scene: Tabletop, planning: Planning
) -> tuple[Move, list[Unit], Grasp]:
    item = [thing.name for thing in scene.items].index(move.object)
    try:
        units = units_of(seen, move, item, scene, planning, label)
        shown, carried = units[0].prototype.object_to_tcp, units[1]
        assert shown is not None
        held = float(np.median(scene.gripper.opening(seen.path)[_held(seen, move)]))
        sent = float(np.median(carried.sent_opening))
        return move, units, fit_grasp(scene, item, shown, held, sent, move.fingertip_height_m)
    except (TaskError, PrototypeError) as error:
        raise TaskError(f"In the demonstration of episode {seen.episode.name}, {error}") from error


def _held(seen: Seen, move: Move) -> slice:
    return slice(
        *np.searchsorted(seen.episode.frame_numbers, [move.frames.lift, move.frames.release])
    )


def _bridge(start: Floats, end: Floats, period_s: float) -> Floats:
    """Return the rows between two others, for moves that do not follow on in the log."""
    seconds = max(np.abs(end - start).max() / _BRIDGE_SPEED, _SHORTEST_BRIDGE_S)
    shares = np.linspace(0, 1, max(round(seconds / period_s), 3) + 2)[1:-1]
    return np.asarray(start + ease(shares)[:, None] * (end - start))
