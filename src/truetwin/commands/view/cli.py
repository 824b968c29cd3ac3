"""`truetwin view`."""

import contextlib
import sys
from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_json, say

LISTED = (Heading.PREDICT, 5)


@calls("view", reads_logs=True)
def view(
    call: FunctionCall,
    path: Annotated[
        str,
        typer.Argument(
            metavar="TWIN|TASK|DATASET",
            help="A twin's folder, a task's file, or a dataset that expand generated.",
        ),
    ],
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOGS...]", help="For a twin: files, folders or hf:// datasets."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="On 127.0.0.1. By default, any that is free.")
    ] = None,
    browser: Annotated[
        bool, typer.Option(help="Open the page (the default), or only print its address.")
    ] = True,
    mechanisms: flags.Mechanisms = None,
) -> None:
    """Show a twin, a task or a generated dataset in the browser. Ctrl-C ends it."""
    with call.run() as viewer, contextlib.suppress(KeyboardInterrupt):
        if call.wants_json:
            print_json(viewer.to_dict())
        else:
            say(f"Open {viewer.url} in a browser. Ctrl-C ends this.")
        sys.stdout.flush()
        with contextlib.redirect_stdout(sys.stderr):  # viser prints its complaints
            viewer.wait()
