"""`truetwin demonstrate`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.help import Command, CommandGroup, Heading
from truetwin.commands.terminal.printing import counted, print_json, progress_bar, say

LISTED = (Heading.MAKE_DATA, 5)

demonstrate = typer.Typer(
    cls=CommandGroup, help="Record an expert's demonstrations in a world.", no_args_is_help=True
)


@demonstrate.command("courier", cls=Command)
def courier(
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the demonstrations go.")],
    normal: Annotated[int, typer.Option(metavar="N", help="Episodes from a nominal start.")] = 400,
    recovery: Annotated[int, typer.Option(metavar="N", help="Episodes that follow a push.")] = 40,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Record the planner's deliveries, each on a scattered map of its own."""
    from truetwin.commands.demonstrate.courier import demonstrate_courier

    result = demonstrate_courier(out, normal=normal, recovery=recovery, seed=seed, force=force)
    if json:
        print_json(result.to_dict())
    else:
        say(
            f"Wrote {result.normal:,} normal and {counted(result.recovery, 'recovery episode')},"
            f" {result.steps:,} steps in all, to {result.out}."
        )


@demonstrate.command("pick-place", cls=Command)
def pick_place(
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the LeRobot dataset goes.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many episodes.")] = 5,
    arm: Annotated[
        int, typer.Option(metavar="N", help="Which stand-in. Each has its own faults.")
    ] = 0,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Record a scripted operator who moves a cube with a simulated SO-101."""
    from truetwin.commands.demonstrate.pickplace import demonstrate_pick_place

    with progress_bar() as progress:
        result = demonstrate_pick_place(
            out, count=count, arm=arm, seed=seed, force=force, progress=progress
        )
    if json:
        print_json(result.to_dict())
    else:
        say(f"Wrote {counted(result.episodes, 'episode')} of stand-in arm {arm} to {result.out}.")
