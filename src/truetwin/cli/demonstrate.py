"""`truetwin demonstrate`."""

import typer

from truetwin.cli import courier, pickplace
from truetwin.cli.help import Command, Group

group = typer.Typer(
    cls=Group, help="Record an expert's demonstrations in a world.", no_args_is_help=True
)
group.command("courier", cls=Command)(courier.demonstrate)
group.command("pick-place", cls=Command)(pickplace.demonstrate)
