"""`truetwin fit`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from truetwin.cli import flags
from truetwin.cli.terminal import print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from truetwin.workflows.fit import FitResult


@flags.reads_logs
def fit(
    logs: flags.Logs,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the twin goes.")] = "twin",
    robot: flags.Robot = None,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    force: flags.Force = False,
    json: flags.Json = False,
    options: Any = None,
) -> None:
    """Fit a twin to an arm's logs, and write its report."""
    from truetwin.workflows.fit import fit

    with progress_bar() as progress:
        result = fit(
            logs,
            out,
            robot=robot,
            options=options,
            seed=seed,
            workers=workers,
            force=force,
            progress=progress,
        )
    if json:
        print_json(result.to_dict())
    else:
        print_fit(result)


def print_fit(result: "FitResult") -> None:
    """Print what was read, the held-out errors, and where the twin is."""
    from truetwin.report.errors import TOOL_CAVEAT, error_rows, verdict

    logs, validation, summary = result.logs, result.validation, result.to_dict()
    size = f"{logs.episodes} episodes, {logs.frames:,} frames, {logs.duration_s:.0f} s"
    say(f"Read {size} ({logs.format}).")
    for note in result.twin.notes:
        say(note, bullet="  - ")
    say()
    say(f"Error on held-out motion ({len(validation.episodes)} episodes), free-running:")
    print_table(
        error_rows({validation.baseline: validation.before, "twin": validation.after}), left=2
    )
    if validation.after.tool:
        say(TOOL_CAVEAT)
    say()
    say(verdict(validation))
    say(f"Twin: {summary['twin']}")
    say(f"Report: {summary['report']}")
