"""Run a Python file that a user named, and find the line of it that an exception passed."""

import os
import sys
import traceback
from types import ModuleType

from truetwin.core import storage

PREFIX = "truetwin_file_"
"""Begins the name of each such module."""


def run_as_module(source: str | bytes, file: str | os.PathLike[str]) -> ModuleType:
    """Run a file's content. Each version is a module of its own, and leaves no bytecode behind."""
    content = source.encode() if isinstance(source, str) else source
    module = ModuleType(PREFIX + storage.digest(content)[:16])
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(source, file, "exec"), vars(module))
    return module


def line_in(file: str | os.PathLike[str], error: BaseException) -> int | None:
    """Return the innermost line of a file in an exception's traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [own.lineno for own in frames if own.filename == str(file)]
    if isinstance(error, SyntaxError) and error.filename == str(file):
        lines.append(error.lineno)
    return lines[-1] if lines else None
