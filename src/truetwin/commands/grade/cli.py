"""`truetwin grade`."""

from typing import Annotated

import typer

from truetwin.commands.grade.registry import SUITES
from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.CONTROL, 3)


@calls("grade", verdict="passed")
def grade(
    call: FunctionCall,
    world: Annotated[
        str,
        typer.Argument(metavar="TASK|WORLD", help=f"A task's file, or one of {', '.join(SUITES)}."),
    ],
    controller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="For a pickup: pd, pid, computed-torque, adaptive (the default), or a file."
            " It is run.",
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="For a task: a LeRobot checkpoint's folder or Hub name, a Python file (it is run),"
            " or truetwin's own; repeat it to rank several. For courier: a submission, or"
            " planner. For pick-place: a policy's folder.",
        ),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="For pick-place: grade in this task, on its twin."),
    ] = None,
    mechanisms: flags.Mechanisms = None,
    scenario: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For a pickup: nominal (the default), long-delay, noisy or wrong-model."
            " For pick-place: nominal or pushes; by default, both. For a task: any of nominal,"
            " bumped-camera, late-image, weak-servo and other-object, with commas. By default,"
            " all.",
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            "--count",
            "--seeds",
            metavar="N",
            help="How many episodes: 200; 100 for a task; 1000 a split for courier.",
        ),
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Use the seeds for tuning, counting up from --seed.")
    ] = False,
    success_mode: Annotated[
        str | None,
        typer.Option(metavar="RUNG", help="For a pickup: the gate's rung. By default, settles."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the report goes: a folder or .html.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="A call that takes longer is a hang. By default, 5; for a task, 120."
        ),
    ] = None,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    cluster: flags.Cluster = None,
    force: flags.Force = False,
) -> None:
    """Try policies in a task's twin, or a controller in a world. Exit 1 if a gate is missed."""
    result = call()
    if standings := getattr(result, "policies", None):
        from truetwin.commands.grade.task_report import tables, verdict

        for heading, rows in tables(standings).items():
            say(f"{heading}:")
            print_table(rows)
            say()
        say(verdict(standings, result.split))
    for scenario, graded in () if standings else result.grades.items():
        say(f"{result.name} on {result.world}, {scenario}:")
        for rows in graded.tables():
            print_table(rows)
            say()
        for line in graded.failures():
            say(line, bullet="  - ")
        say(graded.verdict(result.split))
        say()
    if seconds := result.details.get("step_seconds_p99"):
        say(f"99% of the controller's steps took under {1000 * seconds:.2g} ms.")
    for note in result.notes:
        say(note)
    say(f"Report: {result.report}" if result.report else "Pass --out to see the worst episodes.")
