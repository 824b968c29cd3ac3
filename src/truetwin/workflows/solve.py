"""Let an agent play a world whose physics it may not know."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from truetwin.errors import WorkbenchError
from truetwin.explore.agents import follow_sketches
from truetwin.explore.history import Event
from truetwin.explore.models import Source
from truetwin.explore.run_folder import REPORT, RunFolder, open_run
from truetwin.explore.workbench import Workbench
from truetwin.lab.simulator import Simulator
from truetwin.lab.world import World
from truetwin.progress import Progress, silent
from truetwin.worlds.tabletops import make_world
from truetwin.worlds.tabletops.session import Session


@dataclass(frozen=True)
class TaskResult:
    """How one task went."""

    name: str
    training: bool
    status: str  # won, lost, unsolved or not reached
    attempts: int
    steps: int


@dataclass(frozen=True)
class SolveResult:
    """`unknowns` has each fitted value with its 90% interval. `reason` says why it is unsolved."""

    world: str
    agent: str
    seed: int
    solved: bool
    reason: str
    steps: int
    budget: int
    rollouts: int
    tasks: tuple[TaskResult, ...]
    unknowns: dict[str, dict[str, Any]]
    report: Path | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        tasks, report = list(map(asdict, self.tasks)), self.report and str(self.report)
        return {**asdict(self), "tasks": tasks, "report": report}


def open_world(world: str, seed: int = 0) -> Workbench:
    """Return a workbench at the start of a world, to play it by hand or with your own agent."""
    return Workbench(Session(make_world(world, seed), seed), seed=seed)


def solve(
    world: str,
    out: str | os.PathLike[str] | None = None,
    *,
    agent: Source,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> SolveResult:
    """Play all of a world's tasks. The same call goes on with an interrupted run in `out`.

    Args:
        world: domino, bridge, balloons, boil, fan or gust.
        out: A folder for the journal, recordings, model versions and report.
        agent: What it is given: "oracle", the true dynamics; "true-form", those without their
            constants; "base", rigid bodies only; or your own model, as a class or a file.
        seed: Draws the hidden constants, the layouts and the noise.
        force: Discards an earlier run in `out`.
        progress: Is told the present task.
    """
    truth = make_world(world, seed)
    session = Session(truth, seed)
    bench, model = Workbench(session, seed=seed), _given(agent, truth)
    Workbench(bench.recordings).load(model)  # A faulty model is refused before anything is written.
    name = agent.__name__ if isinstance(agent, type) else Path(agent).name
    with ExitStack() as stack:
        folder = None
        if out is not None:
            identity = {"world": world, "agent": name, "seed": seed}
            folder = stack.enter_context(open_run(Path(out), identity, force))
            _journal(bench, folder)
        bench.load(model)
        reason = follow_sketches(bench, progress)
        result = SolveResult(
            world,
            name,
            seed,
            session.status == "won",
            reason,
            session.steps,
            session.budget,
            bench.events[-1]["rollouts"],
            _tasks(bench, truth),
            _unknowns(bench),
            folder.path / REPORT if folder else None,
        )
        if folder:
            from truetwin.report.solve import render_run

            progress("Writing the report", 1.0)
            constants = truth.constants if agent == "true-form" else {}
            page = render_run(result.to_dict(), bench, session.truths, constants)
            folder.finish({**result.to_dict(), "report": REPORT}, page)
    return result


def _given(agent: Source, world: World) -> Source:
    models = {
        "oracle": world.physics.given(world.constants),
        "true-form": world.physics,
        "base": Simulator,
    }
    if isinstance(agent, str) and agent not in models and not agent.endswith(".py"):
        raise WorkbenchError(
            f"There is no agent {agent!r}. Choose from {', '.join(models)}, or a model's .py file."
        )
    return models.get(agent, agent) if isinstance(agent, str) else agent


def _journal(bench: Workbench, folder: RunFolder) -> None:
    """Redo what the folder's journal holds, and add to it from now on."""

    def listener(event: Event) -> None:
        folder.append(event)
        folder.keep(bench.recordings)

    try:
        bench.restore(folder.events)
    except WorkbenchError as error:
        raise WorkbenchError(
            f"{folder.path} cannot be resumed. {error} Pass --force to start over."
        ) from error
    folder.keep(bench.recordings)
    bench.listener = listener


def _tasks(bench: Workbench, world: World) -> tuple[TaskResult, ...]:
    history, results = bench.history, []
    for task in (stage.task for stage in world.stages):
        episodes = [k for k, own in enumerate(history.tasks) if own is task]
        verdict = history.verdicts[episodes[-1]] if episodes else "not reached"
        # Each attempt after the first began with a reset, which costs a step.
        steps = sum(len(history.traces[k].actions) for k in episodes) + len(episodes[1:])
        status = verdict.replace("running", "unsolved")
        results.append(TaskResult(task.name, task.training, status, len(episodes), steps))
    return tuple(results)


def _unknowns(bench: Workbench) -> dict[str, dict[str, Any]]:
    fit = bench.believed
    values, undetermined = fit.values, fit.undetermined
    return {
        name: {
            "value": values[name],
            "low": low,
            "high": high,
            "unit": declared.unit,
            "determined": name not in undetermined,
        }
        for (name, (low, high)), declared in zip(
            fit.intervals().items(), fit.belief.parameters, strict=True
        )
    }
