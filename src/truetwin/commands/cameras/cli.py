"""`truetwin cameras`."""

from typing import TYPE_CHECKING, Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_table, say

if TYPE_CHECKING:
    from truetwin.vision.camera import Rig

LISTED = (Heading.MAKE_A_TWIN, 4)

_MOST_FINDINGS = 12


@calls("cameras", verdict="determined", reads_logs=True)
def cameras(
    call: FunctionCall,
    logs: flags.Logs,
    out: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where they and the report go.")
    ] = "cameras",
    robot: flags.Robot = None,
    force: flags.Force = False,
) -> None:
    """Find the cameras and the arm's true zeros in a dataset's video. Exit 1 if none is found."""
    result = call()
    print_rig(result.rig)
    say()
    say(f"Report: {result.to_dict()['report']}")


def print_rig(rig: "Rig") -> None:
    """Print the cameras, the zeros and the findings."""
    from truetwin.commands.cameras.report import camera_rows, undetermined, zero_rows

    for rows, left in ((camera_rows(rig), 3), (zero_rows(rig), 1)):
        if rows[1:]:
            print_table(rows, left)
            say()
    for line in undetermined(rig):
        say(line, bullet="  - ")
    for finding in rig.findings[:_MOST_FINDINGS]:
        say(finding.message, bullet="  ! ")
    if len(rig.findings) > _MOST_FINDINGS:
        say(f"The report has {counted(len(rig.findings) - _MOST_FINDINGS, 'more finding')}.")
    if not rig.findings and rig.latest():
        say("No camera was seen to move, freeze or run late.")
