"""`truetwin replay`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_table, say

if TYPE_CHECKING:
    from truetwin.commands.replay.task import TaskReplayResult

LISTED = (Heading.PREDICT, 1)

_MOST_LINES = 10


@calls("replay", verdict="passed", reads_logs=True)
def replay(
    call: FunctionCall,
    twin: Annotated[
        str, typer.Argument(metavar="TWIN|TASK", help="A twin's folder, or a task's file.")
    ],
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOGS...]", help="For a twin: files, folders or hf:// datasets."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Where the predictions go, as CSV; or a task's report."),
    ] = None,
    bands: Annotated[
        bool, typer.Option("--bands", help="Add 90% bands, and warn of motion unlike the fit's.")
    ] = False,
    prefix: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Adapt to this first part of each episode, such as 0.3."
        ),
    ] = None,
    mechanisms: flags.Mechanisms = None,
    engine: Annotated[
        Literal["kernel", "mujoco"],
        typer.Option(metavar="NAME", help="kernel; or mujoco, which is slower and should agree."),
    ] = "kernel",
    workers: flags.Workers = None,
    force: flags.Force = False,
) -> None:
    """Predict episodes from their commands and first state, and print the errors.

    For a task, tell which recorded episodes succeed in its scene. Exit 1 if under 80% do.
    """
    from truetwin.commands.reports.errors import TOOL_CAVEAT, error_rows
    from truetwin.commands.reports.findings import describe_adaptation

    result = call()
    if not logs:
        _print_task(result)
        return
    recording = result.recording
    if result.score and result.command_score:
        frames = recording.frames - sum(own.frames for own in result.adaptations)
        size = f"{counted(len(recording.episodes), 'episode')}, {counted(frames, 'frame')}"
        say(f"Free-running error over {size}{', after the prefix' if prefix else ''}:")
        print_table(error_rows({"command": result.command_score, "twin": result.score}), left=2)
        if result.score.tool:
            say(TOOL_CAVEAT)
    else:
        say("The log has no measured states to score the predictions against.")
    if coverage := result.coverage:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in coverage.items())
        say(f"Frames inside the 90% bands: {shares}.")
    for own in result.adaptations:
        if words := describe_adaptation(own, recording):
            say(f"Episode {own.episode}: {words}.", bullet="  - ")
    if prefix and not any(own.offsets.any() or own.payload_kg for own in result.adaptations):
        say("No prefix shows a clear offset or payload.")
    if result.file:
        say(f"Predictions, in the log's own units: {result.file}")


def _print_task(result: "TaskReplayResult") -> None:
    from truetwin.commands.replay.report import stall_sentence
    from truetwin.tasks.scene.replaying import NOT_BORNE_OUT

    episodes, total = result.episodes, counted(len(result.episodes), "episode")
    say(f"The recorded commands succeed in {result.succeeded} of {total}.")
    failed = [own for own in episodes if not own["success"]]
    for own in failed[:_MOST_LINES]:
        say(f"Episode {own['episode']}, {own['reason']}: {own['detail']}.", bullet="  - ")
    if failed[_MOST_LINES:]:
        say(f"The report has {counted(len(failed) - _MOST_LINES, 'more failure')}.")
    if held := [move for own in episodes if own["success"] for move in own["moves"]]:
        say(stall_sentence(held))
    if not result.passed:
        say(NOT_BORNE_OUT)
    if result.left_out:
        say(f"The task leaves out {counted(len(result.left_out), 'other')}; its flags say why.")
    say(f"Report: {result.report}")
