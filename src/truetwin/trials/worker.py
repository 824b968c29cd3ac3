"""A controller or policy in a process of its own, apart from the world that judges it.

That contains mistakes: exceptions, crashes and hangs. It is no sandbox.
"""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from truetwin.errors import GradeError
from truetwin.trials.host import describe

_LOAD_S = 120.0
_WATCH_S = 0.05


class AgentError(Exception):
    """The controller failed, and with it this episode."""


class Agent(Protocol):
    """What a world runs an episode against."""

    step_seconds: list[float]  # of each call so far

    def begin(self, spec: Any) -> None:
        """Start an episode with a new instance."""

    def step(self, obs: Any) -> Any:
        """Return the action."""

    def close(self) -> None:
        """Free what it holds. Another thread may call this."""


class InProcess:
    """A class that the caller has in hand. Nothing can stop it if it hangs."""

    def __init__(self, factory: Callable[[Any], Any]) -> None:
        self._factory = factory
        self.step_seconds: list[float] = []

    def begin(self, spec: Any) -> None:
        self._instance = self._guarded(self._factory, spec)

    def step(self, obs: Any) -> Any:
        began = time.perf_counter()
        action = self._guarded(lambda seen: self._instance.step(seen), obs)
        self.step_seconds.append(time.perf_counter() - began)
        return action

    def close(self) -> None:
        pass

    def _guarded(self, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except (Exception, SystemExit) as error:
            raise AgentError(describe(error, "")) from error


class Worker:
    """A class from a module, or from a file's absolute path. A dead process is replaced."""

    def __init__(self, source: str, class_name: str, timeout_s: float) -> None:
        self._source, self._class_name, self._timeout_s = source, class_name, timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline, self._closed = math.inf, False
        self.step_seconds: list[float] = []

    def begin(self, spec: Any) -> None:
        if self._process is None or self._process.poll() is not None:
            self._start()
        self._ask("new", spec, self._timeout_s)

    def step(self, obs: Any) -> Any:
        action, seconds = self._ask("step", obs, self._timeout_s)
        self.step_seconds.append(seconds)
        return action

    def close(self) -> None:
        self._closed = True
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        # -P keeps a stray random.py in the working folder from shadowing the library's.
        command = [
            sys.executable,
            "-P",
            "-m",
            "truetwin.trials.host",
            self._source,
            self._class_name,
        ]
        threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=threads | dict(os.environ)
        )
        threading.Thread(target=self._watch, args=(self._process,), daemon=True).start()
        try:
            self._ask("load", None, max(_LOAD_S, self._timeout_s))
        except AgentError as error:
            raise GradeError(f"Cannot load {self._source}: {str(error).rstrip('.')}.") from error

    def _ask(self, verb: str, argument: Any, timeout_s: float) -> tuple[Any, float]:
        process = self._process
        assert process is not None
        assert process.stdin is not None
        assert process.stdout is not None
        self._deadline = deadline = time.monotonic() + timeout_s
        try:
            process.stdin.write(pickle.dumps((verb, argument)))
            process.stdin.flush()
            succeeded, value, seconds = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            process.kill()
            reason = f"its process ended with code {process.wait()}"
            hung = f"it hung: no answer within the timeout of {timeout_s:g} s"
            raise AgentError(hung if time.monotonic() > deadline else reason) from error
        finally:
            self._deadline = math.inf
        if not succeeded:
            raise AgentError(value)
        return value, seconds

    def _watch(self, process: "subprocess.Popen[bytes]") -> None:
        """Kill a process that is late. That ends the blocked read, on every platform."""
        while process.poll() is None:
            if self._closed or time.monotonic() > self._deadline:
                process.kill()
            time.sleep(_WATCH_S)
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
