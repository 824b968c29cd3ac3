"""`truetwin compensate`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import (
    counted,
    print_table,
    say,
)

LISTED = (Heading.CONTROL, 1)


@calls("compensate", reads_logs=True)
def compensate(
    call: FunctionCall,
    twin: flags.TwinPath,
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A table of times and joints, or any log.")
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Where the commands go, as CSV.")
    ] = "commands.csv",
    send_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Commands a second. By default, the path's.")
    ] = None,
    table_height: flags.TableHeight = None,
    max_speed: flags.MaxSpeed = None,
    mechanisms: flags.Mechanisms = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Find the commands that make the real arm follow a path, despite delay, sag and friction."""
    from truetwin.commands.reports.errors import error_rows
    from truetwin.commands.reports.preview import CAUTION

    result = call()
    summary = result.to_dict()
    say("Distance from the path, over the twin's belief. What the twin lacks comes on top.")
    print_table(error_rows({"path sent": result.before, "compensated": result.after}), left=2)
    if result.cannot_follow:
        say(f"The path cannot be followed in {counted(len(result.cannot_follow), 'place')}.")
    units = ", ".join(dict.fromkeys(channel.unit for channel in result.recording.channels))
    say(f"Wrote {result.out}: {counted(summary['frames'], 'row')}, in {units}.")
    say(f"Preview: {summary['preview']}")
    say(result.checked)
    say(CAUTION)
