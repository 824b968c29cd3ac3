"""`truetwin demonstrate pick-place` and `imitate arm`, and what `grade pick-place` prints."""

from typing import TYPE_CHECKING

from truetwin.commands.terminal.printing import print_table, say

if TYPE_CHECKING:
    from truetwin.commands.grade.pickplace import PickPlaceGrade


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
