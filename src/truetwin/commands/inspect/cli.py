"""`truetwin inspect`."""

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import print_table, say

LISTED = (Heading.MAKE_A_TWIN, 2)


@calls("inspect", reads_logs=True)
def inspect(
    call: FunctionCall,
    logs: flags.Logs,
    robot: flags.Robot = None,
) -> None:
    """Say what logs hold, and what is wrong with them."""
    result = call()
    rate = f" at {result.rate_hz:.1f} Hz" if result.rate_hz else ""
    say(f"Format:   {result.format}")
    say(f"Robot:    {result.robot or 'no model'} ({result.robot_evidence})")
    say(f"Episodes: {result.episodes}; {result.frames:,} frames in {result.duration_s:.1f} s{rate}")
    say(f"Cameras:  {', '.join(f'{k} ({own})' for k, own in result.cameras.items()) or 'none'}")
    if result.joints:
        say()
        rows = [
            [
                joint.name,
                joint.unit,
                str(joint.range_ticks or "-"),
                "-" if joint.lag_s is None else f"{1000 * joint.lag_s:.0f}",
                "-" if joint.tracking_error is None else f"{joint.tracking_error:.3g}",
            ]
            for joint in result.joints
        ]
        print_table([["joint", "unit", "range, ticks", "lag, ms", "tracking RMS"], *rows], left=2)
        say()
        say("Units:")
        for note in result.unit_notes:
            say(note, bullet="  - ")
    say()
    say("Findings:" if result.findings else "Findings: none.")
    for finding in result.findings:
        say(finding.message, bullet="  ! " if finding.fatal else "  - ")
    say()
    say("These logs can be fitted." if result.fittable else "These logs cannot be fitted.")
