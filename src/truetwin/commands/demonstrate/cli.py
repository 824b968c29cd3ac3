"""`truetwin demonstrate`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Command, CommandGroup, Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.MAKE_DATA, 5)

demonstrate = typer.Typer(
    cls=CommandGroup, help="Record an expert's demonstrations in a world.", no_args_is_help=True
)


@demonstrate.command("courier", cls=Command)
@calls("demonstrate_courier")
def courier(
    call: FunctionCall,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the demonstrations go.")],
    normal: Annotated[int, typer.Option(metavar="N", help="Episodes from a nominal start.")] = 400,
    recovery: Annotated[int, typer.Option(metavar="N", help="Episodes that follow a push.")] = 40,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Record the planner's deliveries, each on a scattered map of its own."""
    result = call()
    say(
        f"Wrote {result.normal:,} normal and {counted(result.recovery, 'recovery episode')},"
        f" {result.steps:,} steps in all, to {result.out}."
    )


@demonstrate.command("pick-place", cls=Command)
@calls("demonstrate_pick_place")
def pick_place(
    call: FunctionCall,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the LeRobot dataset goes.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many episodes.")] = 5,
    arm: Annotated[
        int, typer.Option(metavar="N", help="Which stand-in. Each has its own faults.")
    ] = 0,
    skill: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="place, side (a place, grasped from the side), hold, drop, stack, push, swing or"
            " slide.",
        ),
    ] = "place",
    cameras: Annotated[
        str | None, typer.Option(metavar="NAMES", help="Film with these, as in front,wrist.")
    ] = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Record a scripted operator who does one skill with a simulated SO-101."""
    result = call()
    say(f"Wrote {counted(result.episodes, 'episode')} of stand-in arm {arm} to {result.out}.")
