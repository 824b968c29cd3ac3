"""Sketches beyond a task's own, for the middle of a plan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import LONGEST_WAIT, Pick, Place, Skill, Wait
from truetwin.explore.lab.task import Count, Sketch

_MOST_OPEN_WAITS = 4


def retimed(plan: Sequence[Skill]) -> tuple[Sketch, list[float]]:
    """Return what is left of a plan with its next waits open, and the shares that it had."""
    skills = merged(plan if plan and isinstance(plan[0], Wait) else [Wait(0), *plan])
    waits = {k: own.steps for k, own in enumerate(skills) if isinstance(own, Wait)}
    waits = dict(list(waits.items())[:_MOST_OPEN_WAITS])
    choices = {str(k): Count(0, min(2 * own + 30, LONGEST_WAIT)) for k, own in waits.items()}

    def rest(sim: Simulator, **steps: int) -> list[Skill]:
        return [Wait(steps[str(k)]) if k in waits else own for k, own in enumerate(skills)]

    shares = [(own + 0.5) / (choices[str(k)].high + 1) for k, own in waits.items()]
    return Sketch(rest, **choices), shares


def chopped(plan: Iterable[Skill], steps: int) -> tuple[Skill, ...]:
    """Cut long waits into short ones, between which a plan can stop."""
    skills: list[Skill] = []
    for own in plan:
        if isinstance(own, Wait):
            skills += [Wait(min(steps, own.steps - k)) for k in range(0, own.steps, steps)]
        else:
            skills.append(own)
    return tuple(skills)


def merged(plan: Iterable[Skill]) -> tuple[Skill, ...]:
    """Reverse `chopped`."""
    skills: list[Skill] = []
    for own in plan:
        last = skills[-1] if skills else None
        if (
            isinstance(own, Wait)
            and isinstance(last, Wait)
            and own.steps + last.steps <= LONGEST_WAIT
        ):
            skills[-1] = Wait(own.steps + last.steps)
        else:
            skills.append(replace(own, expect=()))
    return tuple(skills)


def from_any_hold(sketch: Sketch) -> Sketch:
    """Return a sketch that works whatever the hand holds."""

    def build(sim: Simulator, **choices: Any) -> Sequence[Skill]:
        plan, held = list(sketch.build(sim, **choices)), sim.scene.has_arm and sim.hand.holding
        if not held:
            return plan
        if plan and isinstance(plan[0], Pick) and plan[0].thing == held.name:
            return plan[1:]
        x, y, z = held.start_m
        return [Place(x, y, z, held.yaw), *plan]

    build.__name__ = sketch.name
    return Sketch(build, **sketch.choices)
