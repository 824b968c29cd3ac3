"""`truetwin demonstrate`."""

import typer

from truetwin.cli import courier, pickplace

group = typer.Typer(help="Record an expert's demonstrations in a world.", no_args_is_help=True)
group.command("courier")(courier.demonstrate)
group.command("pick-place")(pickplace.demonstrate)
