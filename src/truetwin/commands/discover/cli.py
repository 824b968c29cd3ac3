"""`truetwin discover`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.DISCOVER, 0)

_READING = "Reading the recordings"


def _option(*names: str, metavar: str, help: str) -> typer.models.OptionInfo:
    made: typer.models.OptionInfo = typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel=_READING
    )
    return made


@calls("discover", verdict="fit")
def discover(
    call: FunctionCall,
    scene: Annotated[str, typer.Argument(metavar="SCENE.xml", help="The rigid bodies, in MJCF.")],
    recordings: Annotated[
        list[str],
        typer.Argument(metavar="RECORDING...", help="Tables from a tracker, or folders of them."),
    ],
    out: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where the model and the report go.")
    ] = "discovered",
    seed: flags.Seed = 0,
    force: flags.Force = False,
    inputs: Annotated[
        list[str] | None,
        _option(
            "--input",
            metavar="NAME",
            help="A column that was set from outside. One that changes in steps is found anyway.",
        ),
    ] = None,
    noise: Annotated[
        list[str] | None,
        _option(
            metavar="NAME=SD",
            help="Of position, angle or a column, in SI units. By default, it is estimated.",
        ),
    ] = None,
    units: Annotated[
        str | None, _option(metavar="UNIT", help="m, cm or mm, and rad or deg, as in mm,deg.")
    ] = None,
    time: Annotated[str | None, _option(metavar="NAME", help="The time column.")] = None,
    time_unit: Annotated[
        str | None, _option(metavar="UNIT", help="Its unit: s, ms, us or ns.")
    ] = None,
    rate: Annotated[
        float | None, _option(metavar="HZ", help="Frames a second, for a recording without times.")
    ] = None,
) -> None:
    """Find the physics that a scene lacks, in your own recordings. Exit 1 if nothing fits them."""
    from truetwin.commands.solve.report import unknown_rows

    result = call()
    say(result.standing)
    for number, law in enumerate(result.laws, 1):
        say()
        say(law.words, bullet=f"{number}. ")
        if law.unknowns:
            print_table(unknown_rows({"unknowns": law.unknowns}))
    for title, lines in (
        ("These fit as well", [f"Rival {k}: {own}" for k, own in enumerate(result.rivals, 1)]),
        ("Record next", result.record_next),
        ("Notes", result.notes),
    ):
        if lines:
            say()
            say(f"{title}:")
        for line in lines:
            say(line, bullet="  - ")
    say()
    say(f"Model: {result.model}")
    say(f"Report: {result.report}")
