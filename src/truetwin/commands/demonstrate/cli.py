"""`truetwin demonstrate`."""

import typer

from truetwin.commands.grade import courier_cli as courier
from truetwin.commands.grade import pickplace_cli as pickplace
from truetwin.commands.terminal.help import Command, CommandGroup, Heading

LISTED = (Heading.MAKE_DATA, 5)

demonstrate = typer.Typer(
    cls=CommandGroup, help="Record an expert's demonstrations in a world.", no_args_is_help=True
)
demonstrate.command("courier", cls=Command)(courier.demonstrate)
demonstrate.command("pick-place", cls=Command)(pickplace.demonstrate)
