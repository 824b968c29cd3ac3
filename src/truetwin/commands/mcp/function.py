"""Hand a language model the tools: in a loop of our own, or through an MCP client."""

import asyncio
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import NonNegativeInt

from truetwin.commands.solve.runs import NO_RIG, SolveResult, WorldRun
from truetwin.core.extras import needing
from truetwin.core.progress import Progress
from truetwin.core.user_code import blaming
from truetwin.errors import AssistantError, WorkbenchError
from truetwin.explore.assistant.arm_tools import ArmTools
from truetwin.explore.assistant.client import SandboxClient, public, unrun
from truetwin.explore.assistant.manuals import INSTRUCTIONS, manual
from truetwin.explore.assistant.options import Containment, LanguageModel
from truetwin.explore.assistant.sandbox import Sandbox, check_bubblewrap
from truetwin.explore.assistant.toolbox import Toolbox
from truetwin.explore.assistant.workspace_tools import WorkspaceTools
from truetwin.explore.assistant.world_tools import WorldTools
from truetwin.explore.run_folder import TRANSCRIPT, WORKSPACE
from truetwin.worlds.tabletops import NAMES

_RUNS = "runs"


def solve_by_model(
    world: str | os.PathLike[str],
    out: Path | None,
    model: LanguageModel,
    containment: Containment,
    seed: int,
    force: bool,
    progress: Progress,
) -> SolveResult:
    """Let a language model play. Its workspace is a folder within the run's."""
    with needing("agent", "--model", AssistantError):
        from truetwin.explore.assistant.conversation import converse
        from truetwin.explore.assistant.provider import connected
        from truetwin.explore.assistant.transcript import Transcript

    check_bubblewrap(containment)
    run = _playable(world, seed, model.name)
    with ExitStack() as stack:
        provider = stack.enter_context(connected(model))
        stack.enter_context(blaming(run.source.file, WorkbenchError))
        if out is None:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="truetwin-")))
        else:
            home = stack.enter_context(run.kept_in(out, force)).path
        transcript = Transcript(home / TRANSCRIPT)
        sandbox = stack.enter_context(closing(Sandbox(home / WORKSPACE, containment)))
        link = stack.enter_context(closing(SandboxClient(sandbox)))
        _take_up_model(run)
        (tools := WorldTools(link)).play(run.bench)
        link.ask("take", {})  # A sandbox that cannot start must not cost a single request.
        functions = [*tools.functions(model.images), *WorkspaceTools(sandbox, link).functions()]
        reason = converse(provider, Toolbox(functions), tools, transcript, progress)
        progress("Writing the report", 1.0)
        return run.finish(reason, tools.account(), len(transcript.responses), transcript.tokens)


def serve_mcp(
    workspace: str | os.PathLike[str],
    *,
    world: str | os.PathLike[str] | None = None,
    seed: int = 0,
    containment: Containment | None = None,
) -> None:
    """Serve MCP on stdin and stdout, until the client hangs up.

    Args:
        workspace: The only folder that the assistant reads and writes. Runs go in its `runs`.
        world: Opens this world, and no other. A Python file is run, outside the sandbox.
        seed: Draws its hidden constants, layouts and noise.
        containment: Limits on the assistant's code.
    """
    with needing("agent", "truetwin mcp", AssistantError):
        from truetwin.explore.assistant.server import serve

    check_bubblewrap(containment := containment or Containment())
    first = None if world is None else _playable(world, seed, "mcp")
    file = first and first.source.file
    if file and file.resolve().is_relative_to(Path(workspace).resolve()):
        raise AssistantError(f"{file} holds the world's truth. Move it out of the workspace.")
    sandbox = Sandbox(Path(workspace), containment, hidden=[_RUNS])
    # One thread for all tools keeps them in order, and outlives the sandboxes that it starts.
    with (
        ExitStack() as runs,
        closing(SandboxClient(sandbox)) as link,
        ThreadPoolExecutor(1) as thread,
    ):
        tools = WorldTools(link)
        current: WorldRun | None = None

        def begin(run: WorldRun, seed: int) -> None:
            nonlocal current
            folder = sandbox.workspace / _RUNS / f"{Path(run.source.name).stem}-{seed}"
            if not (current and current.folder and current.folder.path == folder):
                with ExitStack() as opening:  # The last world stays open if this one fails.
                    opening.enter_context(run.kept_in(folder))
                    _take_up_model(run)
                    runs.close()
                    runs.push(opening.pop_all())
                tools.play((current := run).bench, lambda: finish(run))

        def finish(run: WorldRun) -> str:
            report = run.finish(tools.ending or "", tools.account()).report
            return f"The user's report: {report}"

        def start_world(name: str, seed: NonNegativeInt = 0) -> str:
            """Open a simulated tabletop: domino, bridge, balloons, boil, fan or gust. One that was
            begun with this seed goes on where it stopped."""
            if name not in NAMES:  # A file would be run here, outside the sandbox.
                raise AssistantError(f"There is no world {name!r}. Choose from {', '.join(NAMES)}.")
            begin(_playable(name, seed, "mcp"), seed)
            return tools.observe()

        if first:
            begin(first, seed)
        toolbox = Toolbox(
            [
                manual,
                *[start_world] * (first is None),
                *tools.functions(),
                *WorkspaceTools(sandbox, link).functions(),
                *ArmTools(sandbox).functions(),
            ]
        )
        with closing(sandbox):
            asyncio.run(serve(toolbox, INSTRUCTIONS, thread))


def _playable(world: str | os.PathLike[str], seed: int, agent: str) -> WorldRun:
    run = WorldRun(world, seed, agent)
    if not run.bench.history.environment.waits:
        run.close()
        raise AssistantError(NO_RIG)
    for task in run.source.world.tasks:
        public(task)
    return run


def _take_up_model(run: WorldRun) -> None:
    if run.folder and (text := run.folder.last_model_text()) is not None:
        run.bench.load(unrun(text))
