"""`truetwin demo`."""

from typing import Annotated

import typer

from truetwin.commands.fit.cli import print_fit
from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import say

LISTED = (Heading.MAKE_A_TWIN, 1)


@calls("demo")
def demo(
    call: FunctionCall,
    out: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where the twin and the logs go.")
    ] = "truetwin-demo",
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    force: flags.Force = False,
) -> None:
    """Try it with no data: record a simulated arm, and fit its twin."""
    result = call()
    print_fit(result)
    say()
    say("That arm was simulated. For the logs of a real one:")
    say(result.for_real_logs, bullet="  ")
