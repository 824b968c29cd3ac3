"""`truetwin imitate`."""

import typer

from truetwin.cli import courier, pickplace
from truetwin.cli.help import Command, Group

group = typer.Typer(cls=Group, help="Train a policy on demonstrations.", no_args_is_help=True)
group.command("courier", cls=Command)(courier.imitate)
group.command("arm", cls=Command)(pickplace.imitate)
