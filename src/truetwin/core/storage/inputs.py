"""Know which files a command has read, so that it replaces none of them.

The arguments do not tell: a folder of logs, a task and a robot's model all lead to further files.
"""

import threading
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakSet

from truetwin.errors import OutputError


class Inputs:
    """`files` gathers what this thread reads from now on."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        _thread.gatherers.add(self)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.gatherers: WeakSet[Inputs] = WeakSet()


_thread = _Thread()


def note_input(file: Path) -> None:
    """Count a file as an input. The readers of `storage` do; call it before reading otherwise."""
    for inputs in _thread.gatherers:
        inputs.files.add(file.absolute())


def spare_inputs(replaced: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to replace an input, under whichever name or link it was read."""
    read = {_identity(file) for file in inputs} - {None}
    for file in replaced:
        if _identity(file) in read:
            raise OutputError(
                f"{file} is an input of this command, so it is kept even with --force. Choose"
                " another --out."
            )


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
