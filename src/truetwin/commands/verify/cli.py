"""`truetwin verify`."""

from typing import Annotated

import typer

from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.MAKE_DATA, 3)

_PROBLEMS_SHOWN = 20


@calls("verify", verdict="passed")
def verify(
    call: FunctionCall,
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder.")],
    index: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the replay index of all attempts to a new file."),
    ] = None,
) -> None:
    """Check that a dataset is whole. Exit 1 if it is damaged or unfinished."""
    result = call()
    size = counted(result.episodes, "episode")
    if result.attempts is not None:
        size += f" from {counted(result.attempts, 'attempt')}"
    if result.problems:
        say(f"{dataset} has {counted(len(result.problems), 'problem')}:")
        for problem in result.problems[:_PROBLEMS_SHOWN]:
            say(problem.message, bullet="  - ")
        if len(result.problems) > _PROBLEMS_SHOWN:
            say("Pass --json for all of them.")
    elif not result.finished:
        so_far = f", with {size} so far" if result.attempts else ""
        say(f"{dataset} is unfinished{so_far}. Its run is still going, or was interrupted.")
        say("To finish it, run the same command or recording loop again.")
    elif result.attempts is None:
        say(f"{dataset} is a well-formed LeRobot {result.version} dataset of {size}.")
    else:
        say(f"{dataset} is whole: {size}.")
        say("Its digests, journal, receipts, traces, source bundles and format all agree.")
    for note in result.notes:
        say(note)
    if result.index:
        say(f"Index: {result.index}")
