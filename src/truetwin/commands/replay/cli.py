"""`truetwin replay`."""

from typing import Annotated, Literal

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_table, say

LISTED = (Heading.PREDICT, 1)


@calls("replay", reads_logs=True)
def replay(
    call: FunctionCall,
    twin: flags.TwinPath,
    logs: flags.Logs,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Where the predictions go, as CSV.")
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
    """Predict episodes from their commands and first state, and print the errors."""
    from truetwin.commands.reports.errors import TOOL_CAVEAT, error_rows
    from truetwin.commands.reports.findings import describe_adaptation

    result = call()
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
        say("No prefix shows a clear offset or payload, so only the state was updated.")
    if result.file:
        say(f"Predictions, in the log's own units: {result.file}")
