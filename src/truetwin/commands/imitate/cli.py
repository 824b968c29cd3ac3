"""`truetwin imitate`."""

import typer

from truetwin.commands.grade import courier_cli as courier
from truetwin.commands.grade import pickplace_cli as pickplace
from truetwin.commands.terminal.help import Command, CommandGroup, Heading

LISTED = (Heading.MAKE_DATA, 4)

imitate = typer.Typer(
    cls=CommandGroup, help="Train a policy on demonstrations.", no_args_is_help=True
)
imitate.command("courier", cls=Command)(courier.imitate)
imitate.command("arm", cls=Command)(pickplace.imitate)
