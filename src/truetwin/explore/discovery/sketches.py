"""Sketches beyond a task's own: for the middle of a plan, and for a task that has none."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from truetwin.explore.discovery.vocabulary import sites_of
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.skills import LONGEST_WAIT, Pick, Place, Push, Set, Skill, Wait
from truetwin.explore.lab.task import Count, OneOf, Sketch, Task

_MOST_OPEN_WAITS, _MOST_SWITCHINGS = 4, 2


def sketches_for(task: Task) -> list[Sketch]:
    """Return the task's sketches or else a plain one, made to work whatever the hand holds."""
    return [_from_any_hold(own) for own in task.sketches or [_plain(task.scene)]]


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


def _from_any_hold(sketch: Sketch) -> Sketch:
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


def _plain(scene: Scene) -> Sketch:
    """Perhaps carry one thing to a landmark. Then switch up to two things on and off in turn."""
    loose = [name for name, thing in scene.things.items() if thing.grip and scene.has_arm]
    fixed = [
        name for name, own in scene.things.items() if name not in scene.free and not own.switches
    ]
    spots = [(name, site) for name in fixed for site in (*sites_of(scene, name), "")]
    switches = [((), ()), *_switches(scene)]

    def improvised(sim: Simulator, carry: Any, **choices: Any) -> list[Skill]:
        plan: list[Skill] = []
        if carry:
            name, (landmark, site) = carry
            x, y, _ = sim[landmark].site_m(site) if site else sim[landmark].position_m
            top_m = 0.0 if site else sim[landmark]["z"] + scene.tops_m[landmark]
            plan += [Pick(name), Place(x, y, top_m + sim[name].start_m[2], sim[name].yaw)]
        for k in range(_MOST_SWITCHINGS):
            on, off = choices[f"switch_{k}"]
            plan += [*on, Wait(choices[f"on_{k}"]), *off, Wait(choices[f"off_{k}"])] if on else []
        return [*plan, Wait(40)]

    choices: dict[str, Any] = {"carry": OneOf([None, *itertools.product(loose, spots)])}
    for k in range(_MOST_SWITCHINGS):
        choices |= {
            f"switch_{k}": OneOf(switches),
            f"on_{k}": Count(0, 150),
            f"off_{k}": Count(0, 60),
        }
    return Sketch(improvised, **choices)


def _switches(scene: Scene) -> Iterator[tuple[tuple[Skill, ...], tuple[Skill, ...]]]:
    """Yield how each is switched on, and how off again, if it is."""
    for name, thing in scene.things.items():
        if scene.has_arm and thing.switches:
            yield from (((Push(name),), (Push(name),)), ((Push(name),), ()))
    for name in (*scene.inputs, *scene.actuators):
        ends: list[float] = [1.0]
        if (
            name in scene.actuators
            and (own := scene.model.actuator(scene.actuators.index(name))).ctrllimited[0]
        ):
            ends = [float(end) for end in own.ctrlrange if end]
        for value in ends:
            rest = 0.0 if len(ends) == 1 or ends[0] < 0 < ends[1] else ends[0]
            yield from (((Set(name, value),), (Set(name, rest),)), ((Set(name, value),), ()))
