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
        str | None,
        typer.Option(metavar="TEXT", help="The task in words. By default, each episode's own."),
    ] = None,
    scene: Annotated[
        str | None,
        typer.Option(metavar="TASK", help="Keep this task's scene, and find only the poses in it."),
    ] = None,
    video: Annotated[
        bool, typer.Option(help="Take the scene and its looks from any video (the default).")
    ] = True,
    mechanisms: flags.Mechanisms = None,
    force: flags.Force = False,
) -> None:
    """Find the skills in demonstrations, and their scene. Exit 1 if none is sound."""
    result = call()
    summary = result.to_dict()
    total = counted(summary["episodes"], "episode")
    say(f"{summary['sound']} of {total} can be used.")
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
    for sentence in result.description:
        say(sentence)
    say(f"Task: {result.out}")
    say(f"Plot: {result.plot}")
