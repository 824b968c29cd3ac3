"""`truetwin expand`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_json, print_table, progress_bar, say

LISTED = (Heading.MAKE_DATA, 2)


def expand(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The file that `annotate` wrote.")],
    count: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Accepted episodes. By default, 200, or all listed layouts."
        ),
    ] = None,
    out: Annotated[
        str,
        typer.Option(
            metavar="FOLDER", help="Where the dataset goes. An unfinished one is resumed."
        ),
    ] = "dataset",
    twin: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Another twin than the task's.")
    ] = None,
    xy_range: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="How far object and target move, either way."),
    ] = None,
    yaw_range: Annotated[
        float | None, typer.Option(metavar="DEG", help="How far they turn, either way.")
    ] = None,
    recovery: Annotated[
        float,
        typer.Option(metavar="SHARE", help="The share of attempts with a miss, a push or a stall."),
    ] = 0.0,
    cameras: Annotated[
        str, typer.Option(metavar="NAMES", help="Film with these of the task's, as in front,wrist.")
    ] = "",
    vary_looks: Annotated[
        bool, typer.Option("--vary-looks", help="Draw new light and colours for each episode.")
    ] = False,
    source_features: Annotated[
        bool,
        typer.Option("--source-features", help="Write the source dataset's features, for merging."),
    ] = False,
    mechanism: flags.Mechanisms = None,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace an earlier dataset that cannot be resumed.")
    ] = False,
    json: flags.Json = False,
) -> None:
    """Turn a task into a LeRobot dataset, validated in the twin. Exit 1 if it falls short."""
    from truetwin.core.workers.pool import spare_workers
    from truetwin.core.workers.threads import available_cores

    helpers = (
        0 if cluster else min(workers or available_cores(), available_cores(), count or 64) - 1
    )
    with spare_workers(helpers, "truetwin.tasks.generation.generator"), progress_bar() as progress:
        from truetwin.commands.expand.function import expand
        from truetwin.commands.expand.report import CAUTION, failure_rows, verdict

        result = expand(
            task,
            out,
            count=count,
            twin=twin,
            xy_range=xy_range,
            yaw_range=yaw_range,
            recovery=recovery,
            cameras=[name.strip() for name in cameras.split(",") if name.strip()],
            vary_looks=vary_looks,
            source_features=source_features,
            mechanisms=mechanism or (),
            seed=seed,
            workers=workers,
            cluster=cluster,
            force=force,
            progress=progress,
        )
    summary = result.to_dict()
    if json:
        print_json(summary)
    else:
        say(verdict(result.accepted, result.attempted, result.unreachable))
        if rows := failure_rows(result.failures, result.unreachable, summary["examples"])[1:]:
            print_table(rows, left=3)
        if not result.complete:
            say("That is fewer episodes than were asked for. The report says why.")
        say(CAUTION)
        say(f"Dataset: {result.out}")
        say(f"Report: {result.report}")
    if not result.complete:
        raise typer.Exit(1)
