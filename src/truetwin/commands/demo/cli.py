"""`truetwin demo`."""

from typing import Annotated

import typer

from truetwin.commands.fit.cli import print_fit
from truetwin.commands.terminal import flags
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_json, progress_bar, say

LISTED = (Heading.MAKE_A_TWIN, 1)

_NEXT = "truetwin fit path/to/your/logs --out twin"


def demo(
    out: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where the twin and the logs go.")
    ] = "truetwin-demo",
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Try it with no data: record a simulated arm, and fit its twin."""
    from truetwin.commands.demo.function import demo

    with progress_bar() as progress:
        result = demo(out, seed=seed, workers=workers, force=force, progress=progress)
    if json:
        print_json({**result.to_dict(), "simulated": True, "for_real_logs": _NEXT})
        return
    print_fit(result)
    say()
    say("That arm was simulated. For the logs of a real one:")
    say(_NEXT, bullet="  ")
