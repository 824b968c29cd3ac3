"""The `truetwin` command. Each module here parses one verb, calls the library and prints."""

import os
import sys
from typing import Annotated, ClassVar

import typer

import truetwin
from truetwin.cli import (
    annotate,
    compare,
    compensate,
    demo,
    demonstrate,
    expand,
    export,
    fit,
    forecast,
    grade,
    imitate,
    inspect,
    mcp,
    play,
    probe,
    replay,
    score,
    solve,
    verify,
)
from truetwin.cli.help import Command, Group
from truetwin.cli.interrupts import handle_interrupts
from truetwin.errors import TruetwinError


class _Root(Group):
    headings: ClassVar[dict[str, list[str]]] = {
        "Make a twin from logs": ["demo", "inspect", "fit", "probe", "compare"],
        "Predict what the arm will do": ["replay", "export", "forecast", "score"],
        "Control it": ["compensate", "play", "grade"],
        "Make data and train a policy": ["annotate", "expand", "verify", "imitate", "demonstrate"],
        "Discover unknown physics": ["solve", "mcp"],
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
for _command in (
    demo.demo,
    inspect.inspect,
    fit.fit,
    probe.probe,
    compare.compare,
    replay.replay,
    export.export,
    forecast.forecast,
    score.score,
    compensate.compensate,
    play.play,
    grade.grade,
    annotate.annotate,
    expand.expand,
    verify.verify,
    solve.solve,
    mcp.mcp,
):
    app.command(cls=Command)(_command)
app.add_typer(demonstrate.group, name="demonstrate")
app.add_typer(imitate.group, name="imitate")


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
    from truetwin.cli.terminal import send_messages_to_stderr

    send_messages_to_stderr()


def main() -> None:
    """Run the command. Bad input exits with 2 and one message."""
    # Its threads spin from the moment NumPy loads, and nothing here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    handle_interrupts()
    try:
        app(prog_name="truetwin")
    except TruetwinError as error:
        from truetwin.cli.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
