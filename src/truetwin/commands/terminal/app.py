"""The `truetwin` command, made of the `cli` module in each verb's folder."""

import importlib
import os
import sys
from importlib import resources
from typing import Annotated, ClassVar

import typer

import truetwin
from truetwin.commands.terminal.help import Command, CommandGroup, Heading
from truetwin.commands.terminal.interrupts import handle_interrupts
from truetwin.errors import TruetwinError

_VERBS = {
    folder.name: importlib.import_module(f"truetwin.commands.{folder.name}.cli")
    for folder in resources.files("truetwin.commands").iterdir()
    if folder.joinpath("cli.py").is_file()
}


def _verbs_under(heading: Heading) -> list[str]:
    verbs = [verb for verb, module in _VERBS.items() if module.LISTED[0] is heading]
    return sorted(verbs, key=lambda verb: _VERBS[verb].LISTED[1])


class _Root(CommandGroup):
    headings: ClassVar[dict[str, list[str]]] = {
        heading.value: _verbs_under(heading) for heading in Heading
    }


app = typer.Typer(
    cls=_Root,
    help="Make a MuJoCo twin that moves like your robot arm, from the logs you already have.",
    epilog="Start with: truetwin demo. Each command has its own --help.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _verb, _module in _VERBS.items():
    if isinstance(_command := getattr(_module, _verb), typer.Typer):
        app.add_typer(_command, name=_verb)
    else:
        app.command(cls=Command)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"truetwin {truetwin.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    from truetwin.commands.terminal.printing import send_messages_to_stderr

    send_messages_to_stderr()


def main() -> None:
    """Run the command. Bad input exits with 2 and one message."""
    # Its threads spin from the moment NumPy loads, and nothing here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    handle_interrupts()
    try:
        app(prog_name="truetwin")
    except TruetwinError as error:
        from truetwin.commands.terminal.printing import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
