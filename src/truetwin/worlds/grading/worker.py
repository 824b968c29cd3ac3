"""A controller or policy in a process of its own, apart from the world that judges it.

That contains mistakes: exceptions, crashes and hangs. It is no sandbox.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from truetwin.core.workers.process import Process
from truetwin.core.workers.remote import Died
from truetwin.errors import GradeError
from truetwin.worlds.grading.controller import ClassLocation, Hosted, describe

_LOAD_S = 120.0
_WATCH_S = 0.05


class AgentError(Exception):
    """The controller failed, and with it this episode."""


class Agent(Protocol):
    """What a world runs an episode against."""

    step_seconds: list[float]  # of each call since the list was last cleared

    def begin(self, spec: Any) -> None:
        """Start an episode with a new instance."""

    def step(self, obs: Any) -> Any:
        """Return the action."""

    def close(self) -> None:
        """Free what it holds."""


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
    """A class in a child process. A dead process is replaced, and a late one is killed."""

    def __init__(self, source: ClassLocation, timeout_s: float) -> None:
        self._source, self._timeout_s = source, timeout_s
        self._process: Process | None = None
        self._deadline = math.inf
        self.step_seconds: list[float] = []

    def begin(self, spec: Any) -> None:
        if self._process is None or not self._process.alive:
            self._start()
        self._ask("new", spec, self._timeout_s)

    def step(self, obs: Any) -> Any:
        action, seconds = self._ask("step", obs, self._timeout_s)
        self.step_seconds.append(seconds)
        return action

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _start(self) -> None:
        self.close()
        self._process = Process()
        threading.Thread(target=self._watch, args=(self._process,), daemon=True).start()
        try:
            self._process.build(partial(Hosted, self._source))
            self._ask("load", None, max(_LOAD_S, self._timeout_s))
        except (AgentError, Died) as error:
            reason = str(error).rstrip(".")
            raise GradeError(f"Cannot load {self._source.name}: {reason}.") from error

    def _ask(self, verb: str, argument: Any, timeout_s: float) -> tuple[Any, float]:
        assert self._process is not None
        self._deadline = deadline = time.monotonic() + timeout_s
        try:
            succeeded, value, seconds = self._process.run((verb, argument))
        except Died as death:
            hung = f"it hung: no answer within the timeout of {timeout_s:g} s"
            raise AgentError(hung if time.monotonic() > deadline else str(death)) from death
        finally:
            self._deadline = math.inf
        if not succeeded:
            raise AgentError(value)
        return value, seconds

    def _watch(self, process: Process) -> None:
        while process.alive:
            if time.monotonic() > self._deadline:
                process.kill()
            time.sleep(_WATCH_S)
