"""`truetwin imitate`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Command, CommandGroup, Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.MAKE_DATA, 4)

imitate = typer.Typer(
    cls=CommandGroup, help="Train a policy on demonstrations.", no_args_is_help=True
)


@imitate.command("courier", cls=Command)
@calls("imitate_courier")
def courier(
    call: FunctionCall,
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
) -> None:
    """Train the courier's network, and write it as a submission."""
    result = call()
    say(
        f"Trained for {counted(result.steps, 'step')} on the demonstrations'"
        f" {counted(result.maps, 'map')}{', and on self-made ones' if own_maps else ' only'}."
    )
    say(f"Wrote {result.out}. Score it with: truetwin grade courier --policy {result.out}")


@imitate.command("arm", cls=Command)
@calls("imitate_arm")
def arm(
    call: FunctionCall,
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A LeRobot dataset with object poses.")
    ],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the policy goes.")] = "policy",
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How long to train. By default, about a minute.")
    ] = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Train an arm's policy, from joint states and object poses to chunks of actions."""
    result = call()
    say(f"Trained on {counted(result.episodes, 'episode')}, {result.frames:,} frames.")
    say(f"Policy: {result.out}. To see how well it does: truetwin grade TASK --policy {result.out}")
