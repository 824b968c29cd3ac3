"""Run snippets of Python in one namespace, and tell briefly what they print and raise."""

import ast
import io
import linecache
import math
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from truetwin.errors import TruetwinError

_KEPT, _MOST_FRAMES = 4000, 5  # characters from each end of the output, and lines of a traceback


class _OutOfTime(BaseException):
    """It is no Exception, so that the model's own handlers let it pass."""


class Printed(io.TextIOBase):
    """Keeps the beginning and the end of what is written, so that a flood takes no memory."""

    def __init__(self) -> None:
        self._kept, self._dropped = "", 0

    def write(self, text: str) -> int:
        """Take more text."""
        self._kept += text
        if (excess := len(self._kept) - 2 * _KEPT) > 0:
            self._kept = self._kept[:_KEPT] + self._kept[-_KEPT:]
            self._dropped += excess
        return len(text)

    def text(self) -> str:
        """Return what was kept."""
        gap = f"\n[{self._dropped:,} characters left out]\n" if self._dropped else ""
        return (self._kept[:_KEPT] + gap + self._kept[_KEPT:]).rstrip()


class Interpreter:
    """`names` last from one snippet to the next."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"__name__": "__main__", "math": math, "np": np}
        self._count = 0

    def run(self, code: str) -> None:
        """Run a snippet, and print its last expression as a prompt would."""
        self._count += 1
        name = f"<snippet {self._count}>"
        linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
        tree = ast.parse(code, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), self.names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), self.names)
            if value is not None:
                print(repr(value))


@contextmanager
def capturing() -> Iterator[Printed]:
    """Collect what is printed, warnings included."""
    with redirect_stdout(printed := Printed()), redirect_stderr(printed):
        yield printed


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupt Python, which keeps the variables. What ignores this is killed from outside."""
    if sys.platform == "win32":
        yield
        return

    def interrupt(number: int, frame: object) -> NoReturn:
        raise _OutOfTime(f"It was stopped at the time limit of {seconds:g} s.")

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def described(error: BaseException) -> str:
    """Return an exception's message, after the lines of the workspace's code that led to it."""
    here = f"{Path.cwd()}{os.sep}"
    frames = [
        f"{own.filename.removeprefix(here)}, line {own.lineno}: {own.line}"
        for own in traceback.extract_tb(error.__traceback__)
        if not Path(own.filename.removeprefix(here)).is_absolute() and own.line
    ]
    if isinstance(error, MemoryError):
        message = "MemoryError: it reached the limit on memory."
    elif isinstance(error, TruetwinError | _OutOfTime):
        message = str(error)
    else:
        message = "".join(traceback.format_exception_only(error)).strip()
    return "\n".join([*frames[-_MOST_FRAMES:], message[:_KEPT]])
