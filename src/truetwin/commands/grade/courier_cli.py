"""`truetwin demonstrate courier` and `imitate courier`, and what `grade courier` prints."""

from typing import TYPE_CHECKING

from truetwin.commands.terminal.printing import print_table, say

if TYPE_CHECKING:
    from truetwin.commands.grade.courier import CourierGrade


def print_grade(result: "CourierGrade") -> None:
    """Print the scores, and what must be said with them."""
    from truetwin.commands.grade.courier_report import score_rows

    say(f"{result.policy} on courier:")
    print_table(score_rows(result.played))
    say()
    for note in result.notes:
        say(note)
    say(f"Report: {result.report}" if result.report else "Pass --out to see the failed episodes.")
