"""A controller's class, as the job of the process that a `Worker` keeps it in."""

import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import user_code
from truetwin.errors import GradeError
from truetwin.worlds.grading.agent import AgentError, episode_fault

_MOST_NUMBERS = 10_000  # More are no action, and would be slow to send.


class Hosted:
    """Answers each request with a value and the seconds that it took."""

    def __init__(self, name: str, source: type | str) -> None:
        """`source` is a class, or the code of the file `name`, which need not be on this node."""
        self._name = name
        self._factory = _class_in(source, name) if isinstance(source, str) else source

    def __call__(self, request: tuple[str, Any]) -> tuple[Any, float]:
        verb, argument = request
        value, began = None, time.perf_counter()
        try:
            if verb == "begin":
                # Whichever worker runs an episode, a controller draws the same random numbers.
                random.seed(0)
                np.random.seed(0)
                self._instance = self._factory(argument)
            else:
                value = self._instance.step(argument)
            seconds = time.perf_counter() - began
            return _plain(value), seconds
        except BaseException as error:
            raise AgentError(episode_fault(error, self._name)) from error


def _class_in(code: str, file: str) -> Any:
    sys.path.insert(0, str(Path(file).parent))  # It may import its neighbours.
    try:
        found = getattr(user_code.run(code, file), "Controller", None)
    except BaseException as error:
        raise GradeError(f"Cannot load {user_code.describe(file, error)}") from error
    if not callable(getattr(found, "step", None)):
        raise GradeError(f"{file} defines no class Controller with a method step(self, obs).")
    return found


def _plain(value: Any) -> Any:
    """Return numbers as lists, and anything else as text, so that no foreign class is sent."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "iuf" and array.size <= _MOST_NUMBERS:
            return array.tolist()
    except (TypeError, ValueError):
        pass
    return repr(value)[:80]
