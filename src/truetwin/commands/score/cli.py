"""`truetwin score`."""

from typing import Annotated

import typer

from truetwin.commands.terminal import flags
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, print_json, say

LISTED = (Heading.PREDICT, 4)


def score(
    submission: Annotated[str, typer.Argument(metavar="SUBMISSION", help="A forecast's CSV.")],
    truth: Annotated[str, typer.Argument(metavar="TRUTH", help="The same rows' real states.")],
    json: flags.Json = False,
) -> None:
    """Score a forecast: the mean over hidden rows of exp(-10 RMSE)."""
    from truetwin.commands.score.function import score

    result = score(submission, truth)
    if json:
        print_json(result.to_dict())
        return
    low, high = result.interval
    say(f"Score: {result.score:.6f}")
    say(f"Over {counted(result.rows, 'row')}; 95% interval {low:.3f} to {high:.3f}, by trajectory.")
    say("RMSE by joint: " + ", ".join(f"{error:.3g}" for error in result.rmse_by_joint))
