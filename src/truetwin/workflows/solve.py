"""Let an agent play a world whose physics it may not know."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from truetwin.errors import WorkbenchError
from truetwin.explore.agents import follow_sketches
from truetwin.explore.discovery.agent import Faculties, discover
from truetwin.explore.history import Event
from truetwin.explore.models import Source, blaming, load_model
from truetwin.explore.run_folder import REPORT, RunFolder, open_run
from truetwin.explore.workbench import Workbench
from truetwin.lab.simulator import Simulator
from truetwin.lab.world import World
from truetwin.progress import Progress, silent
from truetwin.workflows.world_file import opened
from truetwin.worlds.tabletops.session import Session

_DISCOVERERS = {
    "discover": Faculties(),
    "no-fitting": Faculties(fitting=False),
    "no-uncertainty": Faculties(uncertainty=False),
    "random-experiments": Faculties(design=False),
}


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
    """`reason` says why it is unsolved.

    `laws` are what the agent found, in words, and `model` is their file. `unknowns` has each fitted
    value with its 90% interval.
    """

    world: str
    agent: str
    seed: int
    solved: bool
    reason: str
    steps: int
    budget: int
    rollouts: int
    tasks: tuple[TaskResult, ...]
    laws: tuple[str, ...]
    unknowns: dict[str, dict[str, Any]]
    model: Path | None
    report: Path | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        files = {
            "model": self.model and str(self.model),
            "report": self.report and str(self.report),
        }
        return {
            **asdict(self),
            "tasks": list(map(asdict, self.tasks)),
            "laws": [*self.laws],
            **files,
        }


def open_world(world: str | os.PathLike[str], seed: int = 0) -> Workbench:
    """Return a workbench at the start of a world, to play it by hand or with your own agent."""
    return Workbench(Session(opened(world, seed).world, seed), seed=seed)


def solve(
    world: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    agent: Source = "discover",
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> SolveResult:
    """Play all of a world's tasks. The same call goes on with an interrupted run in `out`.

    Args:
        world: domino, bridge, balloons, boil, fan or gust; or a Python file, which is run.
        out: A folder for the journal, recordings, model versions and report.
        agent: "discover" finds the physics by experiment; "no-fitting", "no-uncertainty" and
            "random-experiments" each lack one part of it. The others are given a model: "oracle",
            the true dynamics; "true-form", those without their constants; "base", rigid bodies
            only; or your own, as a class or a file.
        seed: Draws the hidden constants, the layouts and the noise.
        force: Discards an earlier run in `out`.
        progress: Is told the present task.
    """
    source = opened(world, seed)
    session = Session(truth := source.world, seed)
    bench = Workbench(session, seed=seed)
    play = _player(agent, truth, bench)
    name = agent.__name__ if isinstance(agent, type) else Path(agent).name
    with ExitStack() as stack:
        stack.enter_context(blaming(source.file))
        folder = None
        if out is not None:
            identity = {"world": source.name, "agent": name, "seed": seed}
            identity |= {"world's digest": source.digest} if source.file else {}
            folder = stack.enter_context(open_run(Path(out), identity, force))
            _journal(bench, folder)
        reason = play(progress)
        laws = [own["sentences"] for own in bench.events if own["event"] == "laws"]
        result = SolveResult(
            source.name,
            name,
            seed,
            session.status == "won",
            reason,
            session.steps,
            session.budget,
            bench.events[-1]["rollouts"],
            _tasks(bench, truth),
            tuple(laws[-1] if laws else ()),
            _unknowns(bench),
            folder.path / folder.last_model if folder else None,
            folder.path / REPORT if folder else None,
        )
        if folder:
            from truetwin.report.solve import render_run

            progress("Writing the report", 1.0)
            constants = truth.constants if agent == "true-form" else {}
            page = render_run(result.to_dict(), bench, session.truths, constants)
            folder.finish({**result.to_dict(), "model": folder.last_model, "report": REPORT}, page)
    return result


def _player(agent: Source, world: World, bench: Workbench) -> Callable[[Progress], str]:
    """Return what plays to the end. A faulty model is refused now, before anything is written."""
    if isinstance(agent, str) and agent in _DISCOVERERS:
        return partial(discover, bench, faculties=_DISCOVERERS[agent])
    models = {
        "oracle": world.physics.given(world.constants),
        "true-form": world.physics,
        "base": Simulator,
    }
    if isinstance(agent, str) and agent not in models and not agent.endswith(".py"):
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
