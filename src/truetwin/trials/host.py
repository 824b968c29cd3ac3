"""The program in a worker process: it loads one class, and calls it as `trials.worker` asks."""

import importlib
import os
import pickle
import random
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from truetwin.errors import first_line


def main(source: str, class_name: str) -> None:
    """Answer each request with (True, value, seconds) or (False, reason, 0)."""
    requests, replies = _private_pipes()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends us.
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    factory: Any = None
    instance: Any = None
    while requests.peek(1):
        verb, argument = pickle.load(requests)
        value, began = None, time.perf_counter()
        try:
            if verb == "load":
                factory = _load(source, class_name)
            elif verb == "new":
                # Whichever worker runs an episode, a controller's own dice fall alike.
                random.seed(0)
                np.random.seed(0)
                instance = factory(argument)
            else:
                value = instance.step(argument)
            seconds = time.perf_counter() - began
            reply = True, _plain(value), seconds
        except BaseException as error:
            reply = False, describe(error, source), 0.0
        pickle.dump(reply, replies)
        replies.flush()


def describe(error: BaseException, source: str) -> str:
    """Name an exception, and the last line of `source` that it passed."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == source]
    place = f" at line {lines[-1]}" if lines else ""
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


def _load(source: str, class_name: str) -> Any:
    if Path(source).is_absolute():
        module = sys.modules["user_controller"] = ModuleType("user_controller")
        module.__file__ = source
        sys.path.insert(0, str(Path(source).parent))  # It may import its neighbours.
        exec(compile(Path(source).read_bytes(), source, "exec"), vars(module))
    else:
        module = importlib.import_module(source)
    if not callable(getattr(getattr(module, class_name, None), "step", None)):
        raise TypeError(f"it defines no class {class_name} with a method step(self, obs)")
    return getattr(module, class_name)


def _private_pipes() -> tuple[Any, BinaryIO]:
    """Move the pipes aside, so that the user's print goes to stderr and input gets nothing."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
