"""`truetwin annotate`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.MAKE_DATA, 1)

_MOST_LINES = 10


@calls("annotate", verdict="sound", reads_logs=True)
def annotate(
    call: FunctionCall,
    logs: flags.Logs,
    twin: Annotated[
        str, typer.Option(metavar="FOLDER", help="The twin of the arm in the logs.")
    ] = "twin",
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the task goes.")] = "task.yaml",
    table_height: Annotated[
        float | None,
        typer.Option(
            metavar="METRES", help="Measured, from the model's base. By default, it is inferred."
        ),
    ] = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The task in words, for the dataset.")
    ] = None,
    mechanisms: flags.Mechanisms = None,
    force: flags.Force = False,
) -> None:
    """Find the picks and places in demonstrations, for `expand`. Exit 1 if none is sound."""
    result = call()
    summary = result.to_dict()
    total = counted(summary["episodes"], "episode")
    say(f"A sound pick and place is in {summary['sound']} of {total}.")
    remarks = [
        f"Episode {shown['episode']}{'' if shown['use'] else ' is left out'}: {remark}"
        for key in ("flags", "notes")
        for shown in summary["demonstrations"]
        for remark in shown[key]
    ]
    for remark in remarks[:_MOST_LINES]:
        say(remark, bullet="  - ")
    if remarks[_MOST_LINES:]:
        say(f"The task has {counted(len(remarks) - _MOST_LINES, 'more remark')}.")
    for name, box in summary["objects"].items() if result.sound else ():
        width, length, height = (1000 * box[f"{key}_m"] for key in ("width", "length", "height"))
        say(
            f"The {name} is {width:.1f} mm wide. The rest is assumed: a box {length:.0f} mm"
            f" long and {height:.0f} mm high. Edit the task if you know better."
        )
    say(f"Task: {result.out}")
    say(f"Plot: {result.plot}")
