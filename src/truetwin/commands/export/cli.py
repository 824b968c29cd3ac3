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
    twin: Annotated[
        str,
        typer.Argument(metavar="TWIN|TASK", help="A twin's folder; for lerobot, a task's file."),
    ],
    out: Annotated[str, typer.Option(metavar="PATH", help="The file, or for lerobot the folder.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="mjcf, mjlab, urdf, isaaclab or lerobot. By default, as --out is named.",
        ),
    ] = None,
    cameras: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help="For lerobot: the task's cameras to film. By default, the dataset's.",
        ),
    ] = None,
    mechanisms: flags.Mechanisms = None,
    force: flags.Force = False,
) -> None:
    """Write a twin for another simulator, or a task as a simulator for LeRobot."""
    from truetwin.commands.reports.errors import error_rows

    result = call()
    refitted = ", with the servos refitted for a plain simulator" if result.export_score else ""
    say(f"Wrote {result.file}{refitted}.")
    if result.format != "lerobot":
        say(f"Left out, or only stood in for: {', '.join(result.left_out) or 'nothing'}.")
    if result.draws:
        say(f"Arms to randomise over: {result.draws}, with draws.py to apply one.")
    if result.twin_score and result.export_score:
        if result.format == "mjcf" or (
            result.format == "mjlab" and "integral_action" not in result.left_out
        ):
            say("What that costs on the fit's held-out motion, measured in plain MuJoCo:")
        else:
            say("This format's error was not measured. The MJCF's, on the fit's held-out motion:")
        print_table(error_rows({"twin": result.twin_score, "MJCF": result.export_score}), left=2)
    for note in result.notes:
        say(note, bullet="  - ")
