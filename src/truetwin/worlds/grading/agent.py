"""What a world runs its episodes against, whether it is a controller or a policy."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from truetwin.core import user_code
from truetwin.errors import first_line


class AgentError(Exception):
    """The agent failed, and with it this episode."""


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
            raise AgentError(episode_fault(error, "")) from error


@dataclass(frozen=True)
class Candidate:
    """Each worker makes one agent, and runs its episodes against it."""

    name: str
    new_agent: Callable[[], Agent]
    local: bool = False  # whether it must stay in this process


def episode_fault(error: BaseException, file: str) -> str:
    """Name an exception, and the last line of `file` that it passed, as an episode's reason."""
    place = f" at line {line}" if (line := user_code.line_in(file, error)) else ""
    return f"{type(error).__name__}{place}: {first_line(error)}"
