"""Let an agent play a world whose physics it may not know."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from truetwin.commands.solve.runs import NO_RIG, SolveResult, WorldRun
from truetwin.core.progress import Progress, silent
from truetwin.core.user_code import blaming
from truetwin.errors import WorkbenchError
from truetwin.explore.account import account_of
from truetwin.explore.agents import follow_sketches
from truetwin.explore.assistant.options import Containment, LanguageModel
from truetwin.explore.discovery.agent import Faculties, discover
from truetwin.explore.lab.rig import RigWorld
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.world import World
from truetwin.explore.models import Source, load_model
from truetwin.explore.workbench import Workbench

_DISCOVERERS = {
    "discover": Faculties(),
    "no-fitting": Faculties(fitting=False),
    "no-uncertainty": Faculties(uncertainty=False),
    "random-experiments": Faculties(design=False),
}


def open_world(world: str | os.PathLike[str] | RigWorld, seed: int = 0) -> Workbench:
    """Return a workbench at the start of a world, to play it by hand or with your own agent."""
    return WorldRun(world, seed, "by hand").bench


def solve(
    world: str | os.PathLike[str] | RigWorld,
    out: str | os.PathLike[str] | None = None,
    *,
    agent: Source = "discover",
    model: str | LanguageModel | None = None,
    containment: Containment | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> SolveResult:
    """Play all of a world's tasks. The same call goes on with an interrupted run in `out`.

    Args:
        world: domino, bridge, balloons, boil, fan or gust; a Python file, which is run; or a rig.
        out: A folder for the journal, recordings, model versions and report.
        agent: "discover" finds the physics by experiment; "no-fitting", "no-uncertainty" and
            "random-experiments" each lack one part of it. The others are given a model: "oracle",
            the true dynamics; "true-form", those without their constants; "base", rigid bodies
            only; or your own, as a class or a file.
        model: A language model plays instead, as PROVIDER:NAME or with its limits.
        containment: Limits on the code that it writes.
        seed: Draws the hidden constants, the layouts and the noise.
        force: Discards an earlier run in `out`.
        progress: Is told the present task.
    """
    folder = None if out is None else Path(out)
    if model is not None:
        from truetwin.commands.mcp.function import solve_by_model

        if agent != "discover":
            raise WorkbenchError("Pass --agent or --model, not both.")
        if isinstance(world, RigWorld):
            raise WorkbenchError(NO_RIG)
        model = LanguageModel(model) if isinstance(model, str) else model
        containment = containment or Containment()
        return solve_by_model(world, folder, model, containment, seed, force, progress)
    name = agent.__name__ if isinstance(agent, type) else Path(agent).name
    run = WorldRun(world, seed, name, folder)
    with ExitStack() as stack:
        stack.enter_context(blaming(run.source.file, WorkbenchError))
        with closing(run):
            play = _player(agent, run.source.world, run.bench)
            if folder:
                stack.enter_context(run.kept_in(folder, force))
            reason = play(progress)
        progress("Writing the report", 1.0)
        return run.finish(reason, account_of(run.bench))


def _player(agent: Source, world: World | RigWorld, bench: Workbench) -> Callable[[Progress], str]:
    """Return what plays to the end. A faulty model is refused now, before anything is written."""
    if isinstance(agent, str) and agent in _DISCOVERERS:
        return partial(discover, bench, faculties=_DISCOVERERS[agent])
    models: dict[str, Source] = {"base": Simulator}
    if isinstance(world, World):
        models = {
            "oracle": world.physics.given(world.constants),
            "true-form": world.physics,
        } | models
    if isinstance(agent, str) and agent not in models and not agent.lower().endswith(".py"):
        known = ", ".join((*_DISCOVERERS, *models))
        raise WorkbenchError(
            f"There is no agent {agent!r}. Choose from {known}, or a model's .py file."
        )
    model = load_model(models.get(agent, agent) if isinstance(agent, str) else agent)
    Workbench(bench.recordings).load(model)

    def play(progress: Progress) -> str:
        bench.load(model)
        return follow_sketches(bench, progress)

    return play
