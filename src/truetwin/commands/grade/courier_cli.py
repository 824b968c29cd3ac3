"""`truetwin demonstrate courier` and `imitate courier`, and what `grade courier` prints."""

from typing import TYPE_CHECKING, Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.printing import counted, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from truetwin.commands.grade.courier import CourierGrade


def demonstrate(
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the demonstrations go.")],
    normal: Annotated[int, typer.Option(metavar="N", help="Episodes from a nominal start.")] = 400,
    recovery: Annotated[int, typer.Option(metavar="N", help="Episodes that follow a push.")] = 40,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Record the planner's deliveries, each on a scattered map of its own."""
    from truetwin.commands.grade.courier import demonstrate_courier

    result = demonstrate_courier(out, normal=normal, recovery=recovery, seed=seed, force=force)
    if json:
        print_json(result.to_dict())
    else:
        say(
            f"Wrote {result.normal:,} normal and {counted(result.recovery, 'recovery episode')},"
            f" {result.steps:,} steps in all, to {result.out}."
        )


def imitate(
    demos: Annotated[str, typer.Argument(metavar="DEMOS", help="Holds the train_*.npy files.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the submission goes, as a .zip.")],
    own_maps: Annotated[
        bool, typer.Option("--own-maps", help="Also train on maps that the learner makes.")
    ] = False,
    clone: Annotated[
        bool, typer.Option("--clone", help="Only copy the demonstrated actions: the baseline.")
    ] = False,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How long to train. By default, some minutes.")
    ] = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Train the courier's network, and write it as a submission."""
    from truetwin.commands.grade.courier import imitate_courier

    with progress_bar() as progress:
        result = imitate_courier(
            demos,
            out,
            own_maps=own_maps,
            clone=clone,
            steps=steps,
            seed=seed,
            force=force,
            progress=progress,
        )
    if json:
        print_json(result.to_dict())
    else:
        say(
            f"Trained for {counted(result.steps, 'step')} on the demonstrations'"
            f" {counted(result.maps, 'map')}{', and on self-made ones' if own_maps else ' only'}."
        )
        say(f"Wrote {result.out}. Score it with: truetwin grade courier --policy {result.out}")


def print_grade(result: "CourierGrade") -> None:
    """Print the scores, and what must be said with them."""
    from truetwin.commands.grade.courier_report import score_rows

    say(f"{result.policy} on courier:")
    print_table(score_rows(result.played))
    say()
    for note in result.notes:
        say(note)
    say(f"Report: {result.report}" if result.report else "Pass --out to see the failed episodes.")
