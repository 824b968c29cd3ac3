"""A controller in a process of its own, apart from the world that judges it.

That contains mistakes: exceptions, crashes and hangs. It is no sandbox.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from truetwin.core.workers.process import Process
from truetwin.core.workers.remote import Died
from truetwin.errors import GradeError
from truetwin.worlds.grading.agent import AgentError
from truetwin.worlds.grading.controller import Hosted

_LOAD_S = 120.0  # A file may import a large library.
_WATCH_S = 0.05  # A hang is noticed at most this late.


class Worker:
    """An `Agent`: `Hosted` in a child process. A dead process is replaced, a late one killed."""

    def __init__(self, name: str, source: type | str, timeout_s: float) -> None:
        self._name, self._source, self._timeout_s = name, source, timeout_s
        self._process: Process | None = None
        self._deadline = math.inf
        self.step_seconds: list[float] = []

    def begin(self, spec: Any) -> None:
        if self._process is None or not self._process.alive:
            self._start()
        self._ask(Process.run, ("begin", spec), self._timeout_s)

    def step(self, obs: Any) -> Any:
        action, seconds = self._ask(Process.run, ("step", obs), self._timeout_s)
        self.step_seconds.append(seconds)
        return action

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _start(self) -> None:
        self.close()
        self._process = Process()
        threading.Thread(target=self._watch, args=(self._process,), daemon=True).start()
        make_job = partial(Hosted, self._name, self._source)
        try:
            self._ask(Process.build, make_job, max(_LOAD_S, self._timeout_s))
        except AgentError as error:
            raise GradeError(f"Cannot load {self._name}: {error}.") from error

    def _ask(self, method: Callable[[Process, Any], Any], argument: Any, timeout_s: float) -> Any:
        assert self._process is not None
        self._deadline = deadline = time.monotonic() + timeout_s
        try:
            return method(self._process, argument)
        except Died as death:
            hung = f"it hung: no answer within the timeout of {timeout_s:g} s"
            raise AgentError(hung if time.monotonic() > deadline else str(death)) from death
        finally:
            self._deadline = math.inf

    def _watch(self, process: Process) -> None:
        while process.alive:
            if time.monotonic() > self._deadline:
                process.kill()
            time.sleep(_WATCH_S)
