"""A world by name, or from a user's Python file, which is run."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truetwin.core import storage, user_code
from truetwin.errors import WorkbenchError, first_line
from truetwin.explore.lab.rig import RigWorld
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.world import World
from truetwin.twin.engines.plain import no_log_file
from truetwin.worlds.tabletops import make_world


@dataclass(frozen=True)
class Opened:
    """`digest` identifies the text of a file, so that a run is not resumed in an edited world."""

    world: World | RigWorld
    name: str
    file: Path | None = None
    digest: str = ""


def opened(source: str | os.PathLike[str] | RigWorld, seed: int) -> Opened:
    """Draw a world's constants and layouts, and refuse one that could not be played."""
    if isinstance(source, RigWorld):
        _try_out(source)
        return Opened(source, type(source.rig).__name__)
    if isinstance(source, str) and not source.lower().endswith(".py"):
        return Opened(make_world(source, seed), source)
    if seed < 0:
        raise WorkbenchError(f"A seed is 0 or more, not {seed}.")
    text, module = user_code.load(file := Path(source), WorkbenchError)
    if not callable(getattr(module, "make", None)):
        raise WorkbenchError(f"{file} must define make(rng), which returns a World.")
    try:
        with user_code.blaming(file, WorkbenchError), no_log_file():
            world = module.make(np.random.default_rng(seed))
            if not isinstance(world, World | RigWorld):
                raise WorkbenchError(f"make(rng) must return a World, not {world!r}.")
            _try_out(world)
    except (WorkbenchError, TypeError) as error:
        named = "" if str(error).startswith(str(file)) else f"{file}: "
        raise WorkbenchError(f"{named}{first_line(error)}") from error
    return Opened(world, file.name, file, storage.digest(text.encode())[:16])


def _try_out(world: World | RigWorld) -> None:
    """Take a step in the truth. Then run the task's code as an agent would, without the truth."""
    for k, task in enumerate(world.tasks):
        if not task.goal:
            raise WorkbenchError(f"The task {task.name!r} has no goal.")
        start = task.scene.state(world.stages[k].start if isinstance(world, World) else {})
        if isinstance(world, World):
            truth = world.physics(task.scene, world.constants, start)
            truth.step(truth.action)
            if broken := [rule for rule in task.rules if not rule.holds(truth)]:
                raise WorkbenchError(
                    f"The task {task.name!r} breaks the rule {broken[0]} from the start."
                )
        base = Simulator(task.scene, state=start)
        for claim in task.claims.values():
            claim.margin(base)
        for sketch in task.sketches:
            for skill in sketch.plan(base, [0.5] * len(sketch.choices)):
                skill.check(task.scene)
