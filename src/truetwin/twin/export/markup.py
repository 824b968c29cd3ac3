"""Text from a user's files, made safe for XML."""

import re
import textwrap
from collections.abc import Iterable


def visible(text: str) -> str:
    """Spell out unprintable characters. XML cannot hold most of them, even as references."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def comment(paragraphs: Iterable[str]) -> str:
    """Return an XML comment that nothing in the paragraphs can end."""
    lines = [
        line
        for paragraph in paragraphs
        for line in textwrap.wrap(
            re.sub("-(?=-)", "- ", visible(paragraph)),
            98,
            initial_indent="  ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]
    return "\n".join(["<!--", *lines, "-->\n"])
