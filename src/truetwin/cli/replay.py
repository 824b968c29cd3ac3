"""`truetwin replay`."""

from typing import Annotated, Any, Literal

import typer

from truetwin.cli import flags
from truetwin.cli.terminal import print_json, print_table, say


@flags.reads_logs
def replay(
    twin: flags.TwinPath,
    logs: flags.Logs,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the predictions as CSV.")
    ] = None,
    bands: Annotated[
        bool, typer.Option("--bands", help="Add 90% bands, and warn of motion unlike the fit's.")
    ] = False,
    mechanism: flags.Mechanisms = None,
    engine: Annotated[
        Literal["kernel", "mujoco"], typer.Option(help="MuJoCo is slower, and should agree.")
    ] = "kernel",
    workers: flags.Workers = None,
    force: flags.Force = False,
    json: flags.Json = False,
    options: Any = None,
) -> None:
    """Predict episodes from their commands and first state, and print the errors."""
    from truetwin.report.errors import TOOL_CAVEAT, error_rows
    from truetwin.workflows.replay import replay

    result = replay(
        twin,
        logs,
        out,
        options=options,
        bands=bands,
        mechanisms=mechanism or (),
        engine=engine,
        workers=workers,
        force=force,
    )
    if json:
        print_json(result.to_dict())
        return
    recording = result.recording
    say(f"Free-running error over {len(recording.episodes)} episodes, {recording.frames:,} frames:")
    print_table(error_rows({"command": result.command_score, "twin": result.score}), left=2)
    if result.score.tool:
        say(TOOL_CAVEAT)
    if coverage := result.coverage:
        say(
            "The 90% bands hold: "
            + ", ".join(f"{name} {x:.0%}" for name, x in coverage.items())
            + "."
        )
    if result.file:
        say(f"Predictions, in the log's own units: {result.file}")
