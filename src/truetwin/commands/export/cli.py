"""`truetwin export`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.PREDICT, 2)


@calls("export")
def export(
    call: FunctionCall,
    twin: flags.TwinPath,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the export goes.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help="mjcf, urdf or isaaclab. By default, as --out is named."
        ),
    ] = None,
    mechanisms: flags.Mechanisms = None,
    force: flags.Force = False,
) -> None:
    """Write a twin for another simulator, and say what that loses."""
    from truetwin.commands.reports.errors import error_rows

    result = call()
    refitted = ", with the servos refitted for a plain simulator" if result.export_score else ""
    say(f"Wrote {result.file}{refitted}.")
    say(f"Left out: {', '.join(result.left_out) or 'nothing'}.")
    if result.twin_score and result.export_score:
        if result.format == "mjcf":
            say("What that costs on the fit's held-out motion, measured in plain MuJoCo:")
        else:
            say("This format's error was not measured. The MJCF's, on the fit's held-out motion:")
        print_table(error_rows({"twin": result.twin_score, "MJCF": result.export_score}), left=2)
    for note in result.notes:
        say(note, bullet="  - ")
