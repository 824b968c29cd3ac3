"""`truetwin compare`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import Call, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.MAKE_A_TWIN, 5)


@calls("compare")
def compare(
    call: Call,
    first: Annotated[str, typer.Argument(metavar="A", help="The earlier twin.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The later twin.")],
    mechanisms: flags.Mechanisms = None,
    seed: flags.Seed = 0,
) -> None:
    """Say what changed between two twins, beyond their uncertainty."""
    result = call()
    say("RMS difference on the same commands, in mrad (mm for slides):")
    rows = [
        [name, f"{1000 * j.difference:.1f}", f"{1000 * j.explained:.1f}", "changed" * j.changed]
        for name, j in zip(result.names, result.motion, strict=True)
    ]
    print_table([["", "difference", "uncertainty", ""], *rows])
    say()
    if not result.changed:
        say("Nothing has changed beyond the twins' uncertainty.")
    elif not result.words:
        say("The motion has changed, but no single parameter accounts for it.")
    for words in result.words:
        say(words + ".", bullet="  - ")
