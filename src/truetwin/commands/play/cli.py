"""`truetwin play`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.CONTROL, 2)


@calls("play", verdict="completed", reads_logs=True)
def play(
    call: FunctionCall,
    twin: Annotated[
        str,
        typer.Argument(metavar="TWIN", help="A twin's folder; or so101, for an arm without one."),
    ],
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Commands, as probe or compensate writes them.")
    ],
    port: Annotated[
        str | None,
        typer.Option(
            "--port", metavar="PORT", help="An SO-101's serial port. Without it, the twin plays."
        ),
    ] = None,
    id: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Refuse an arm without this LeRobot calibration."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A new CSV for the log. By default, beside FILE."),
    ] = None,
    table_height: flags.TableHeight = None,
    max_speed: flags.MaxSpeed = None,
    mechanisms: flags.Mechanisms = None,
) -> None:
    """Check commands, play them on the arm or in the twin, and record a log."""
    result = call()
    place = f"on {port}" if port else "in the twin; --port plays on the arm"
    say(result.stopped or f"Played {counted(result.frames, 'row')} {place}.")
    if port and result.released:
        say("The arm is at rest, and its torque is off.")
    if result.log:
        say(f"Log: {result.log}")
