"""`truetwin demonstrate pick-place` and `imitate arm`, and what `grade pick-place` prints."""

from typing import TYPE_CHECKING, Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.printing import counted, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from truetwin.commands.grade.pickplace import PickPlaceGrade


def demonstrate(
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the LeRobot dataset goes.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many episodes.")] = 5,
    arm: Annotated[
        int, typer.Option(metavar="N", help="Which stand-in. Each has its own faults.")
    ] = 0,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Record a scripted operator who moves a cube with a simulated SO-101."""
    from truetwin.commands.grade.pickplace import demonstrate_pick_place

    with progress_bar() as progress:
        result = demonstrate_pick_place(
            out, count=count, arm=arm, seed=seed, force=force, progress=progress
        )
    if json:
        print_json(result.to_dict())
    else:
        say(f"Wrote {counted(result.episodes, 'episode')} of stand-in arm {arm} to {result.out}.")


def imitate(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A LeRobot dataset with object poses.")
    ],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the policy goes.")] = "policy",
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How long to train. By default, about a minute.")
    ] = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    json: flags.Json = False,
) -> None:
    """Train an arm's policy, from joint states and object poses to chunks of actions."""
    from truetwin.commands.imitate.arm import imitate_arm

    with progress_bar() as progress:
        result = imitate_arm(dataset, out, steps=steps, seed=seed, force=force, progress=progress)
    if json:
        print_json(result.to_dict())
    else:
        say(f"Trained on {counted(result.episodes, 'episode')}, {result.frames:,} frames.")
        say(f"Policy: {result.out}. `truetwin grade pick-place` shows how well it does.")


def print_grade(result: "PickPlaceGrade") -> None:
    """Print each scenario's rungs and verdict."""
    from truetwin.commands.grade.report import gate_verdict, rung_rows

    for name, grade in result.grades.items():
        say(f"{name.capitalize()}:")
        print_table(rung_rows(grade))
        say(gate_verdict(grade, result.split))
        say()
    say(" ".join(result.notes))
    say(f"Report: {result.report}" if result.report else "Pass --out to see the worst seeds move.")
