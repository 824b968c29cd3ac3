"""`truetwin probe`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import say

LISTED = (Heading.MAKE_A_TWIN, 5)


@calls("probe")
def probe(
    call: FunctionCall,
    out: Annotated[
        str, typer.Option(metavar="PATH", help="A .csv file, or a folder for a LeRobot dataset.")
    ],
    twin: Annotated[
        str | None, typer.Argument(metavar="[TWIN]", help="Without one, the prior is used.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="The length, ramps included.")] = 30.0,
    robot: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="Without a twin: so101 (the default), panda or a model."
        ),
    ] = None,
    rest: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...", help="The pose to start and end in, in the output's units."
        ),
    ] = None,
    table_height: flags.TableHeight = None,
    max_speed: Annotated[
        float | None,
        typer.Option(metavar="RAD/S", help="By default, 0.8, and less for a long arm."),
    ] = None,
    max_acceleration: Annotated[
        float | None, typer.Option(metavar="RAD/S2", help="By default, full speed in 0.2 s.")
    ] = None,
    rate: Annotated[
        int, typer.Option("--send-rate", "--rate", metavar="HZ", help="Commands a second.")
    ] = 30,
    units: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="rad, deg or normalized. By default, the twin's."),
    ] = None,
    calibration: Annotated[
        str | None, typer.Option(metavar="FILE", help="The follower's LeRobot calibration.")
    ] = None,
    mechanisms: flags.Mechanisms = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Design the motion to record next: the one expected to teach the most."""
    result = call()
    say(f"Wrote {result.out}: {seconds:g} s at {rate} Hz, up to {result.top_speeds}.")
    say(f"Preview: {result.preview}")
    for note in result.notes:
        say(note, bullet="  - ")
