"""Printing: results to stdout; progress and warnings to stderr."""

import io
import json
import logging
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from truetwin.core.progress import Progress, silent


def printable(text: str) -> str:
    """Escape control characters, so that a name from a file cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str = "", bullet: str = "") -> None:
    """Print a paragraph, wrapped if a person is reading."""
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    indents: dict[str, Any] = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    print(
        textwrap.fill(
            printable(text), width, break_long_words=False, break_on_hyphens=False, **indents
        )
    )


def counted(count: int, noun: str) -> str:
    """Write a number with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(content: dict[str, Any]) -> None:
    """Print the one object of `--json`."""
    print(json.dumps(content, indent=2, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Print aligned columns: the first `left` to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            c.ljust(w) if k < left else c.rjust(w)
            for k, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        print("  " + "   ".join(padded).rstrip())


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        print(label + printable(record.getMessage()), file=sys.stderr)


def send_messages_to_stderr() -> None:
    """Show the library's notices and warnings."""
    logger = logging.getLogger("truetwin")
    logger.handlers = [_Stderr()]
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Importing LeRobot gives the root logger a handler too.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A narrow encoding must not lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar, on a terminal only."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<32}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda activity, share: bar.update(task, description=activity, completed=share)
