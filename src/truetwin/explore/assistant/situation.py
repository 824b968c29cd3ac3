"""A task, its scene and the last observation, in words."""

from collections.abc import Iterable, Iterator

import mujoco
import numpy as np

from truetwin.explore.lab.scene import Scene
from truetwin.explore.workbench import Workbench

_MOST_SHAPES = 8


def briefing(bench: Workbench) -> str:
    """Describe the present task, and all that is known of its scene."""
    task, scene = bench.task, bench.task.scene
    kind = "training, so it can be reset" if task.training else "a test, which cannot be reset"
    noise = {
        column.rpartition(".")[2]: float(own)
        for column, own in zip(scene.columns, scene.noise, strict=True)
        if own
    }
    lasting = f" for {task.hold_steps} steps" * (task.hold_steps > 1)
    lines = [
        f"Task: {task.name} ({kind}). Tasks after it: {bench.history.environment.tasks_left}.",
        task.description and f"Goal: {task.description}",
        f"It is won once these hold{lasting}: {_listed(task.goal)}.",
        f"It is lost once one of these fails: {_listed(task.rules)}." if task.rules else "",
        f"A step is {scene.period_s:.4g} s. Noise: {_pairs(noise) or 'none'}.",
        "Things, with sizes and sites in their own frames, in m:",
        *(
            f"  {name} ({own.kind}): {'; '.join(_facts(scene, name))}"
            for name, own in scene.things.items()
        ),
    ]
    return "\n".join(filter(None, lines))


def present(bench: Workbench) -> str:
    """Give the verdict so far, the steps used, and the last observation."""
    world, by_thing = bench.history.environment, dict[str, dict[str, float]]()
    for column, value in bench.observe().items():
        name, _, feature = column.rpartition(".")
        by_thing.setdefault(name, {})[feature] = value
    status = ": ".join(filter(None, (world.status, world.reason)))
    trace = bench.recordings[-1]
    return "\n".join(
        [
            f"{trace.name}, step {len(trace.actions)}: {status}. {world.steps:,} of"
            f" {world.budget:,} steps are used. Observed:",
            *(f"  {name}: {_pairs(values)}" for name, values in by_thing.items()),
        ]
    )


def _facts(scene: Scene, name: str) -> Iterator[str]:
    model, thing, body = scene.model, scene.things[name], scene.model.body(name)
    if name not in scene.free:
        rotation = np.empty(9)
        mujoco.mju_quat2Mat(rotation, body.quat)
        yield f"stands at {_vector(body.pos)}, facing {_vector(rotation[1::3])}"
    geoms = [model.geom(k) for k in np.flatnonzero(model.body_rootid[model.geom_bodyid] == body.id)]
    for geom in geoms[:_MOST_SHAPES]:
        shape = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
        sizes = (
            f"half-sizes {_vector(geom.size)}" if shape != "sphere" else f"radius {geom.size[0]:g}"
        )
        if shape in ("cylinder", "capsule"):
            sizes = f"radius {geom.size[0]:g} and half-length {geom.size[1]:g}"
        yield f"{shape} of {sizes}" + f" at {_vector(geom.pos)}" * bool(geom.pos.any())
    if more := len(geoms[_MOST_SHAPES:]):
        yield f"{more} more shapes"
    for site in map(model.site, np.flatnonzero(model.site_bodyid == body.id)):
        yield f"site {site.name.removeprefix(name + '.')} at {_vector(site.pos)}"
    if thing.grip:
        yield "can be picked"
    if thing.switches:
        yield f"a button that flips {', '.join(thing.switches)}"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _vector(values: Iterable[float]) -> str:
    return f"({_listed(map(_number, values))})"


def _pairs(values: dict[str, float]) -> str:
    return " ".join(f"{name}={_number(value)}" for name, value in values.items())


def _number(value: float) -> str:
    return f"{round(value, 4) + 0.0:g}"
