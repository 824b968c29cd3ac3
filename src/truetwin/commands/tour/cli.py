"""`truetwin tour`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import say

LISTED = (Heading.MAKE_DATA, 0)


@calls("tour")
def tour(
    call: FunctionCall,
    out: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where each step's output and the report go.")
    ] = "truetwin-tour",
    force: flags.Force = False,
) -> None:
    """See the whole path with no data: from filmed demonstrations to a graded policy."""
    result = call()
    for step in result.steps:
        say(step["command"])
        say(step["said"], bullet="  ")
    say()
    say(f"All of it was simulated. Open {result.report}")
