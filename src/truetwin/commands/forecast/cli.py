"""`truetwin forecast`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_table, say

LISTED = (Heading.PREDICT, 3)


@calls("forecast_tables")
def forecast(
    call: FunctionCall,
    train: Annotated[
        str, typer.Argument(metavar="TRAIN", help="A training table, or a saved forecaster.")
    ],
    evaluate: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLES]...", help="Tables with hidden rows.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="Where it goes. By default, results, or none for --validate alone.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="auto, offset, affine, boosting, retrieval, sequence or blend."
        ),
    ] = "auto",
    validate: Annotated[
        bool, typer.Option("--validate", help="Score the methods on every training trajectory.")
    ] = False,
    prefix: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="To validate with. By default, the tables', or 0.3."),
    ] = None,
    budget_minutes: Annotated[
        float, typer.Option(metavar="MINUTES", help="Work is left out to end within this time.")
    ] = 25.0,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    force: flags.Force = False,
) -> None:
    """Predict a real arm's hidden states from a simulated run and a visible prefix."""
    from truetwin.commands.forecast.report import method_rows

    result = call(out=out or (None if validate and not evaluate else "results"))
    summary = result.to_dict()
    if validation := result.forecaster.validation:
        say(f"Training trajectories held out, each whole: {len(validation.shown)}")
        print_table(method_rows(validation))
    say(f"Method: {summary['method']}")
    for submission in summary["submissions"]:
        say(f"Wrote {submission['file']}: {counted(submission['rows'], 'hidden row')}.")
    for name in ("zip", "forecaster", "report"):
        if summary[name]:
            say(f"{name.capitalize()}: {summary[name]}")
