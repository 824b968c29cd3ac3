"""`truetwin solve`."""

import sys
from typing import Annotated

import typer

from truetwin.cli import flags
from truetwin.cli.terminal import print_json, print_table, progress_bar, say


def solve(
    world: Annotated[
        str,
        typer.Argument(
            metavar="WORLD",
            help="domino, bridge, balloons, boil, fan or gust; or a Python file with your own. It"
            " is run.",
        ),
    ],
    agent: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE",
            help="discover finds the physics by experiment; no-fitting, no-uncertainty and"
            " random-experiments each lack one part of it. The others are given a model: oracle"
            " (the true dynamics), true-form (those without their constants), base (rigid bodies"
            " only), or a Python file with yours. It is run.",
        ),
    ] = "discover",
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder for the run. The same command resumes it."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Draws the hidden constants and the layouts.")
    ] = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Find a simulated world's unknown physics, and win its tasks. Exit 1 unless all are won."""
    from truetwin.report.solve import task_rows, unknown_rows, verdict
    from truetwin.workflows.solve import solve

    try:
        with progress_bar() as progress:
            result = solve(world, out, agent=agent, seed=seed, force=force, progress=progress)
    except KeyboardInterrupt:
        if out:
            print("Stopped. The same command, without --force, resumes.", file=sys.stderr)
        raise
    summary = result.to_dict()
    if json:
        print_json(summary)
    else:
        say(verdict(summary))
        for rows in filter(lambda own: own[1:], (task_rows(summary), unknown_rows(summary))):
            print_table(rows)
            say()
        for law in result.laws:
            say(f"- {law}")
        if result.laws:
            say()
        if result.model:
            say(f"Model: {result.model}")
        say(f"Report: {result.report}" if result.report else "Pass --out for a report.")
    if not result.solved:
        raise typer.Exit(1)
