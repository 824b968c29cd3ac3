"""`truetwin fit`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from truetwin.cli import flags
from truetwin.cli.terminal import counted, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from truetwin.twin.twin import Twin
    from truetwin.workflows.fit import FitResult

_MOST_STRETCHES = 5


@flags.reads_logs
def fit(
    logs: flags.Logs,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the twin goes.")] = "twin",
    robot: flags.Robot = None,
    search: Annotated[
        bool, typer.Option(help="Search for mechanisms (the default), or fit a fixed set, faster.")
    ] = True,
    mechanism: flags.Mechanisms = None,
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
            search=search,
            mechanisms=mechanism or (),
            seed=seed,
            workers=workers,
            force=force,
            progress=progress,
        )
    if json:
        print_json(result.to_dict())
    else:
        print_fit(result)


def _print_findings(twin: "Twin") -> None:
    from truetwin.report.findings import describe_stretch, findings

    found = [f for f in findings(twin) if f.effect.held_out_gain is not None]
    for title, ordinary in (("Found", False), ("Delay and dry friction", True)):
        if group := [finding for finding in found if finding.ordinary == ordinary]:
            say()
            say(f"{title}, with the share of the held-out loss that each removes:")
        for finding in group:
            say(finding.words, bullet=f"  {finding.effect.held_out_gain:4.0%}  ")
    if twin.unexplained:
        say()
        say(
            f"Stretches that nothing explains ({len(twin.unexplained)}; the report lists them all):"
        )
        for stretch in twin.unexplained[:_MOST_STRETCHES]:
            say(describe_stretch(stretch, twin), bullet="  - ")
    if vague := sum(not interval.determined for interval in twin.intervals.values()):
        say()
        say(
            f"The logs leave {vague} of {len(twin.intervals)} parameters undetermined. The report"
            " marks them, and `truetwin probe` designs a motion that teaches more."
        )


def print_fit(result: "FitResult") -> None:
    """Print what was read, the held-out errors, and where the twin is."""
    from truetwin.report.errors import TOOL_CAVEAT, error_rows, verdict

    logs, validation, summary = result.logs, result.validation, result.to_dict()
    size = f"{counted(logs.episodes, 'episode')}, {logs.frames:,} frames, {logs.duration_s:.0f} s"
    say(f"Read {size} ({logs.format}).")
    for note in result.twin.notes:
        say(note, bullet="  - ")
    _print_findings(result.twin)
    say()
    say(f"Error on held-out motion ({counted(len(validation.episodes), 'episode')}), free-running:")
    print_table(
        error_rows({validation.baseline: validation.before, "twin": validation.after}), left=2
    )
    if validation.after.tool:
        say(TOOL_CAVEAT)
    say()
    say(verdict(validation))
    say(f"Twin: {summary['twin']}")
    say(f"Report: {summary['report']}")
