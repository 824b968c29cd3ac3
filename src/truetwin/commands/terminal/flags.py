"""Flags that several commands share, so that they are spelled and explained alike."""

from typing import Annotated, Any

import typer

LANGUAGE_MODEL = "For a language model"

Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOGS...", help="Files, folders or hf://owner/name datasets of one arm."
    ),
]
TwinPath = Annotated[str, typer.Argument(metavar="TWIN", help="A twin's folder.")]
Robot = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="so101, panda, an MJCF or URDF file, or none. By default, it is recognised.",
    ),
]
Mechanisms = Annotated[
    list[str] | None,
    typer.Option(
        "--mechanism", metavar="FILE", help="A Python file of your own mechanisms. It is run."
    ),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Makes the run repeatable.")]
WorldSeed = Annotated[
    int, typer.Option(min=0, metavar="N", help="Draws the hidden constants and the layouts.")
]
Timeout = Annotated[
    float,
    typer.Option(metavar="S", help="For one call of its code.", rich_help_panel=LANGUAGE_MODEL),
]
MemoryLimit = Annotated[
    float,
    typer.Option(metavar="GB", help="For its code's process.", rich_help_panel=LANGUAGE_MODEL),
]
NoSandbox = Annotated[
    bool,
    typer.Option(
        "--no-sandbox",
        help="Run its code without bubblewrap: it can then do all that you can.",
        rich_help_panel=LANGUAGE_MODEL,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="How many at once. By default, one a core."),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: auto, HOST:PORT or ray://HOST."),
]
TableHeight = Annotated[
    float | None,
    typer.Option(
        metavar="METRES",
        help="The table's height above the base plane. By default 0, or lower where the logs show"
        " the arm there.",
    ),
]
MaxSpeed = Annotated[
    float | None,
    typer.Option(
        metavar="RAD/S", help="By default, what suits an arm of that size, or the logs show."
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier output of truetwin's.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]

# For each field of `LogOptions`: its flag's type, placeholder and help.
LOG_FLAGS: dict[str, tuple[Any, str, str]] = {
    "episodes": (str, "A:B", "Use the episodes from A up to, but not including, B."),
    "units": (
        str,
        "UNIT",
        "The arm's unit: rad, deg, ticks, normalized or old-deg. Add exceptions, as in"
        " deg,gripper=percent.",
    ),
    "calibration": (list[str], "FILE", "A LeRobot calibration, checked against the data."),
    "joints": (
        str,
        "NAMES",
        "Each state column's joint, in order or as COLUMN=JOINT; - drops one.",
    ),
    "command_joints": (str, "NAMES", "The same for the command columns."),
    "flip": (list[str], "JOINT", "Negate this joint's commands."),
    "state": (str, "NAME", "The column or topic of the measured positions; in tables, a pattern."),
    "command": (str, "NAME", "The column or topic of the commands; in tables, a pattern."),
    "time": (str, "NAME", "A table's time column."),
    "time_unit": (str, "UNIT", "Its unit: s, ms, us or ns; for SAGE also 10us."),
    "episode_column": (str, "NAME", "A table's episode column."),
    "rate": (float, "HZ", "Frames a second, for a log without times."),
}
