"""`truetwin fit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from truetwin.commands.cameras.cli import print_rig
from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_table, say

if TYPE_CHECKING:
    from truetwin.commands.fit.function import FitResult
    from truetwin.twin.twin import Twin

LISTED = (Heading.MAKE_A_TWIN, 3)

_MOST_FINDINGS = 6
_MOST_STRETCHES = 3


@calls("fit", reads_logs=True)
def fit(
    call: FunctionCall,
    logs: flags.Logs,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where the twin goes.")] = "twin",
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TWIN", help="Start from an earlier twin of this arm, faster."
        ),
    ] = None,
    robot: flags.Robot = None,
    search: Annotated[
        bool, typer.Option(help="Search for mechanisms (the default), or fit a fixed set, faster.")
    ] = True,
    video: Annotated[
        bool, typer.Option(help="Find the cameras and the true zeros in any video (the default).")
    ] = True,
    mechanisms: flags.Mechanisms = None,
    seed: flags.Seed = 0,
    workers: flags.Workers = None,
    force: flags.Force = False,
) -> None:
    """Fit a twin to an arm's logs, and write its report."""
    result = call()
    print_fit(result)


def _print_findings(result: "FitResult") -> None:
    from truetwin.commands.fit.diagnosis import cost_heading

    found = result.findings
    notable = [finding for finding in found if finding.level == "notable"][:_MOST_FINDINGS]
    ordinary = [finding for finding in found if finding.level == "ordinary"]
    if notable:
        say()
        say(f"Found, by {cost_heading(result.twin)}:")
    advised: dict[str, int] = {}
    for rank, finding in enumerate(notable, 1):
        first = advised.setdefault(finding.advice, rank)
        bullet = f"  {rank}. {finding.size:>7}  "
        say(finding.text + (f" Do as for {first}." if first < rank else ""), bullet=bullet)
        if first == rank:
            say(finding.advice, bullet=" " * len(bullet))
    if ordinary:
        say()
        say("Usual in a sound arm, and nothing to fix:")
    for finding in ordinary:
        say(finding.text, bullet=f"     {finding.size:>7}  ")
    if others := len(found) - len(notable) - len(ordinary):
        say(f"The report lists {counted(others, 'smaller effect')}.")


def _print_uncertainty(twin: "Twin") -> None:
    from truetwin.commands.reports.findings import describe_stretch
    from truetwin.twin.units import scales_with_gain

    if twin.unexplained:
        say()
        say(
            f"Stretches that nothing explains ({len(twin.unexplained)}; the report lists them all)."
            " Look there for a knock, a contact or a limit; they hardly bend the fit:"
        )
        for stretch in twin.unexplained[:_MOST_STRETCHES]:
            say(describe_stretch(stretch, twin), bullet="  - ")
    intervals = twin.intervals
    # Where gravity does not set a joint's scale, no motion would, so its torques do not count.
    vague = sum(
        not intervals[effect.label(key)].determined
        for effect in twin.effects
        for key, parameter in effect.mechanism.parameters().items()
        if effect.is_measured
        and not (scales_with_gain(parameter.unit) and not twin.knows_scale(effect.joint))
    )
    if vague:
        say()
        say(
            f"The logs leave {counted(vague, 'parameter')} undetermined that more motion could fix."
            " Record the one that `truetwin probe` designs, and fit both logs together with --from."
        )


def print_fit(result: "FitResult") -> None:
    """Print what was read, the held-out errors, and where the twin is."""
    from truetwin.commands.reports.errors import TOOL_CAVEAT, error_rows, verdict

    logs, validation, summary = result.logs, result.validation, result.to_dict()
    size = f"{counted(logs.episodes, 'episode')}, {logs.frames:,} frames, {logs.duration_s:.0f} s"
    say(f"Read {size} ({logs.format}).")
    for note in result.twin.notes:
        say(note, bullet="  - ")
    if result.twin.rig:
        say()
        print_rig(result.twin.rig)
    _print_findings(result)
    _print_uncertainty(result.twin)
    say()
    say(f"Error on held-out motion ({counted(len(validation.episodes), 'episode')}), free-running:")
    print_table(
        error_rows({validation.baseline: validation.before, "twin": validation.after}), left=2
    )
    if validation.after.tool:
        say(TOOL_CAVEAT)
    say()
    say(verdict(validation))
    say(f"Twin: {summary['twin']}")
    say(f"Report: {summary['report']}")
