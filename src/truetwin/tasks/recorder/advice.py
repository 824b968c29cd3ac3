"""The fixes that the recorder's errors name. A command has flags; a user's loop has none."""

from typing import NamedTuple


class Advice(NamedTuple):
    """Each is a part of a sentence, but the last two."""

    kept: str
    elsewhere: str
    start_over: str
    carry_on: str


FOR_EXPAND = Advice(
    "kept even with --force",
    "another --out",
    "Pass --force to discard its episodes and start over, or choose another --out.",
    "What is confirmed is safe. Remove the cause, and run the same command to carry on.",
)
FOR_OWN_LOOP = Advice(
    "left as it is",
    "another folder",
    "Restore that, or choose another folder.",
    "What is confirmed is safe. Remove the cause, and make the same call again.",
)
