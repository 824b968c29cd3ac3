"""`truetwin mcp`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.help import Heading
from truetwin.explore.assistant.options import Containment

LISTED = (Heading.DISCOVER, 2)


def mcp(
    workspace: Annotated[
        str, typer.Option(metavar="FOLDER", help="The only folder that it reads and writes.")
    ],
    world: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Open this world, as in solve. By default, the assistant picks.",
        ),
    ] = None,
    seed: flags.WorldSeed = 0,
    timeout: flags.Timeout = Containment.timeout_s,
    memory_limit: flags.MemoryLimit = Containment.memory_limit_gb,
    no_sandbox: flags.NoSandbox = False,
) -> None:
    """Serve the workbench and the arm tools to your own assistant, over stdio."""
    from truetwin.commands.mcp.function import serve_mcp

    containment = Containment(timeout, memory_limit, not no_sandbox)
    serve_mcp(workspace, world=world, seed=seed, containment=containment)
