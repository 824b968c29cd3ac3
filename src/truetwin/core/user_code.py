"""The one loader of a user's Python file: read it, run it, and name the line that failed."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from truetwin.core import storage
from truetwin.core.text import decode
from truetwin.errors import TruetwinError, first_line

PREFIX = "truetwin_file_"
"""Begins the name of each such module."""


def read(file: Path, error: type[TruetwinError]) -> str:
    """Return a file's code, however an editor saved it."""
    text = decode(storage.read_bytes(file, storage.MIB, error)).replace("\r\n", "\n")
    if "\0" in text:
        raise error(f"{file} is not Python: it has NUL bytes in it.")
    return text


def run(text: str, file: str | os.PathLike[str]) -> ModuleType:
    """Run a file's code. Each version is a module of its own, and leaves no bytecode behind."""
    module = ModuleType(PREFIX + storage.digest(text.encode())[:16])
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(text, file, "exec"), vars(module))
    return module


def load(file: Path, error: type[TruetwinError]) -> tuple[str, ModuleType]:
    """Read and run a file. Return its code, and the module that it makes."""
    text = read(file, error)
    with blaming(file, error):
        return text, run(text, file)


@contextmanager
def blaming(file: Path | None, error: type[TruetwinError]) -> Iterator[None]:
    """Turn an exception that passed through a user's file into an `error` that names the line."""
    try:
        yield
    except (Exception, SystemExit) as raised:
        if not (file and line_in(file, raised)) or str(raised).startswith(f"{file}, line"):
            raise
        raise error(describe(file, raised)) from raised


def describe(file: str | os.PathLike[str], raised: BaseException) -> str:
    """Say where in a user's file an exception arose, and what it was."""
    place = f"{file}, line {line}" if (line := line_in(file, raised)) else str(file)
    if isinstance(raised, TruetwinError):
        return f"{place}: {raised}"
    return f"{place}: {type(raised).__name__}: {first_line(raised)}"


def line_in(file: str | os.PathLike[str], raised: BaseException) -> int | None:
    """Return the innermost line of a file in an exception's traceback."""
    frames = traceback.extract_tb(raised.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    if isinstance(raised, SyntaxError) and raised.filename == str(file):
        lines.append(raised.lineno)
    return lines[-1] if lines else None
