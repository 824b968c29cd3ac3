"""`truetwin imitate`."""

import typer

from truetwin.cli import courier, pickplace

group = typer.Typer(help="Train a policy on demonstrations.", no_args_is_help=True)
group.command("courier")(courier.imitate)
group.command("arm")(pickplace.imitate)
