"""A controller's class, as the job of the process that `trials.worker` keeps it in."""

import importlib
import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import user_code
from truetwin.core.text import decode
from truetwin.errors import first_line


@dataclass(frozen=True)
class ClassLocation:
    """Where a class is: in a module, or in a file whose content travels with it."""

    name: str  # a module's, or a file's absolute path
    class_name: str
    content: bytes | None = None

    def load(self) -> Any:
        """Run the code, and return the class."""
        if self.content is None:
            module = importlib.import_module(self.name)
        else:
            sys.path.insert(0, str(Path(self.name).parent))  # It may import its neighbours.
            module = user_code.run(decode(self.content), self.name)
        if not callable(getattr(getattr(module, self.class_name, None), "step", None)):
            raise TypeError(f"it defines no class {self.class_name} with a method step(self, obs)")
        return getattr(module, self.class_name)


class Hosted:
    """Answers each request with (True, value, seconds) or (False, reason, 0)."""

    def __init__(self, source: ClassLocation) -> None:
        self._source = source

    def __call__(self, request: tuple[str, Any]) -> tuple[bool, Any, float]:
        verb, argument = request
        value, began = None, time.perf_counter()
        try:
            if verb == "load":
                self._factory = self._source.load()
            elif verb == "new":
                # Whichever worker runs an episode, a controller's own dice fall alike.
                random.seed(0)
                np.random.seed(0)
                self._instance = self._factory(argument)
            else:
                value = self._instance.step(argument)
            seconds = time.perf_counter() - began
            return True, _plain(value), seconds
        except BaseException as error:
            return False, describe(error, self._source.name), 0.0


def describe(error: BaseException, source: str) -> str:
    """Name an exception, and the last line of `source` that it passed."""
    place = f" at line {line}" if (line := user_code.line_in(source, error)) else ""
    return f"{type(error).__name__}{place}: {first_line(error)}"


def _plain(value: Any) -> Any:
    """Return numbers as lists, and anything else as text, so that no foreign class is sent."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "iuf" and array.size <= 10_000:
            return array.tolist()
    except (TypeError, ValueError):
        pass
    return repr(value)[:80]
