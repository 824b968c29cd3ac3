"""`truetwin score`."""

from typing import Annotated

import typer

from truetwin.commands.terminal.calling import FunctionCall, calls
from truetwin.commands.terminal.help import Heading
from truetwin.commands.terminal.printing import counted, say

LISTED = (Heading.PREDICT, 4)


@calls("score")
def score(
    call: FunctionCall,
    submission: Annotated[str, typer.Argument(metavar="SUBMISSION", help="A forecast's CSV.")],
    truth: Annotated[str, typer.Argument(metavar="TRUTH", help="The same rows' real states.")],
) -> None:
    """Score a forecast: the mean over hidden rows of exp(-10 RMSE)."""
    result = call()
    low, high = result.interval
    say(f"Score: {result.score:.6f}")
    say(f"Over {counted(result.rows, 'row')}; 95% interval {low:.3f} to {high:.3f}, by trajectory.")
    say("RMSE by joint: " + ", ".join(f"{error:.3g}" for error in result.rmse_by_joint))
