"""`truetwin grade`."""

from typing import Annotated

import typer

from truetwin.cli import flags
from truetwin.cli.terminal import print_json, print_table, progress_bar, say


def grade(
    world: Annotated[str, typer.Argument(metavar="WORLD", help="pickup-lag or panda-pickup.")],
    controller: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help="pd, pid, computed-torque, adaptive, or a file. It is run."
        ),
    ] = "adaptive",
    scenario: Annotated[
        str, typer.Option(metavar="NAME", help="nominal, long-delay, noisy or wrong-model.")
    ] = "nominal",
    seeds: Annotated[int, typer.Option(metavar="N", help="How many episodes.")] = 200,
    public: Annotated[
        bool, typer.Option("--public", help="Use the seeds for tuning, counting up from --seed.")
    ] = False,
    success_mode: Annotated[
        str | None, typer.Option(metavar="RUNG", help="The gate's rung. By default, settles.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="PATH", help="A folder or .html file for the report.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="S", help="A call that takes longer counts as a hang.")
    ] = 5.0,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Grade a controller on held-out seeds. Exit 1 if it misses the gate."""
    from truetwin.report.grade import failure_lines, gate_verdict, metric_rows, rung_rows
    from truetwin.workflows.grade import grade

    with progress_bar() as progress:
        result = grade(
            world,
            controller,
            out,
            scenario=scenario,
            seeds=seeds,
            public=public,
            success_mode=success_mode,
            timeout=timeout,
            seed=seed,
            workers=workers,
            cluster=cluster,
            force=force,
            progress=progress,
        )
    if json:
        print_json(result.to_dict())
    else:
        say(f"{controller} on {world}, {scenario}:")
        for rows in filter(
            lambda own: own[1:], (rung_rows(result.grade), metric_rows(result.grade))
        ):
            print_table(rows)
            say()
        for line in failure_lines(result.grade):
            say(line, bullet="  - ")
        if result.step_seconds_p99:
            say(
                f"99% of the controller's steps took under {1000 * result.step_seconds_p99:.2g} ms."
            )
        say(" ".join([gate_verdict(result.grade, result.split), *result.notes]))
        say(f"Report: {result.report}" if out else "Pass --out for plots of the worst seeds.")
    if not result.grade.passed:
        raise typer.Exit(1)
