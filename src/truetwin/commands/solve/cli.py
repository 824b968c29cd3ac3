"""`truetwin solve`."""

import sys
from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say
from truetwin.errors import AssistantError
from truetwin.explore.assistant.options import Containment, LanguageModel

LISTED = (Heading.DISCOVER, 1)


@calls("solve", verdict="solved")
def solve(
    call: FunctionCall,
    world: Annotated[
        str,
        typer.Argument(
            metavar="WORLD",
            help="domino, bridge, balloons, boil, fan or gust; or a Python file with your own, or"
            " with a rig. It is run.",
        ),
    ],
    agent: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE",
            help="discover finds the physics by experiment; no-fitting, no-uncertainty and"
            " random-experiments each lack one part of it. The others are given a model: oracle"
            " (the true dynamics), true-form (those without their constants), base (rigid bodies"
            " only), or a Python file with yours. It is run.",
        ),
    ] = "discover",
    out: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where the run goes. The same command resumes it."),
    ] = None,
    seed: flags.WorldSeed = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Start over, and discard an earlier run.")
    ] = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:NAME",
            help="A language model plays, in place of --agent.",
            rich_help_panel=flags.LANGUAGE_MODEL,
        ),
    ] = None,
    base_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="An OpenAI-compatible server, for openai:NAME.",
            rich_help_panel=flags.LANGUAGE_MODEL,
        ),
    ] = None,
    max_turns: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Its answers, over the whole run.",
            rich_help_panel=flags.LANGUAGE_MODEL,
        ),
    ] = LanguageModel.max_turns,
    max_tokens: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Sent and received, over the whole run.",
            rich_help_panel=flags.LANGUAGE_MODEL,
        ),
    ] = LanguageModel.max_tokens,
    retries: Annotated[
        int,
        typer.Option(
            metavar="N", help="Of a request that fails.", rich_help_panel=flags.LANGUAGE_MODEL
        ),
    ] = LanguageModel.retries,
    no_images: Annotated[
        bool,
        typer.Option(
            "--no-images",
            help="For a language model that reads only text.",
            rich_help_panel=flags.LANGUAGE_MODEL,
        ),
    ] = False,
    timeout: flags.Timeout = Containment.timeout_s,
    memory_limit: flags.MemoryLimit = Containment.memory_limit_gb,
    no_sandbox: flags.NoSandbox = False,
) -> None:
    """Find a world's unknown physics, and win its tasks. Exit 1 unless all are won."""
    from truetwin.commands.solve.report import task_rows, unknown_rows, verdict

    if base_url is not None and model is None:
        raise AssistantError("--base-url needs --model openai:NAME.")
    limits = max_turns, max_tokens, retries
    player = None if model is None else LanguageModel(model, base_url, *limits, not no_images)
    containment = Containment(timeout, memory_limit, not no_sandbox)
    try:
        result = call(model=player, containment=containment)
    except KeyboardInterrupt:
        if out:
            print("Stopped. The same command, without --force, resumes.", file=sys.stderr)
        raise
    summary = result.to_dict()
    say(verdict(summary))
    for rows in filter(lambda rows: rows[1:], (task_rows(summary), unknown_rows(summary))):
        print_table(rows)
        say()
    if result.standing:
        say(result.standing)
    for law in result.laws:
        say(f"- {law}")
    if result.laws:
        say()
    if result.unexplained and not result.standing:
        say(f"The model does not explain all that was seen. First, in {result.unexplained[0]}.")
    if result.model:
        say(f"Model: {result.model}")
    say(f"Report: {result.report}" if result.report else "Pass --out for a report.")
