"""`truetwin compare`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.MAKE_A_TWIN, 6)


@calls("compare")
def compare(
    call: FunctionCall,
    first: Annotated[str, typer.Argument(metavar="A", help="The earlier twin, or cameras.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The later one.")],
    mechanisms: flags.Mechanisms = None,
    seed: flags.Seed = 0,
) -> None:
    """Say what changed between two twins or two sets of cameras, beyond their uncertainty."""
    result = call()
    if result.motion:
        say(
            "RMS difference on the same commands, in mrad (mm for slides). A joint has changed if"
            " it passes twice the uncertainty:"
        )
        rows = [
            [name, f"{1000 * j.difference:.1f}", f"{1000 * j.explained:.1f}", "changed" * j.changed]
            for name, j in zip(result.names, result.motion, strict=True)
        ]
        print_table([["", "difference", "uncertainty", ""], *rows])
        say()
    if not result.changed:
        say("Nothing has changed beyond the twins' uncertainty.")
    elif not result.words and any(joint.changed for joint in result.motion):
        say("The motion has changed, but no single parameter accounts for it.")
    for words in (*result.words, *result.zeros):
        say(words + ".", bullet="  - ")
    for camera in result.cameras:
        say(f"{camera.camera}: {camera.message or 'It is where it was.'}", bullet="  - ")
