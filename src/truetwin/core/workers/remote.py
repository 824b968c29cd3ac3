"""A job in another process: the requests that drive it, and the replies that come back."""

import contextlib
import pickle
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import cloudpickle

from truetwin.errors import TruetwinError


class Died(Exception):
    """The process ended before it replied. The message says how."""


class RemoteTraceback(Exception):
    """Where in the other process an exception came from."""


class Remote(ABC):
    """The caller's end. What the job raises is raised here."""

    def build(self, make_job: Callable[[], Any]) -> None:
        """Make the job that `run` calls."""
        self._ask("build", make_job)

    def run(self, item: Any) -> Any:
        """Return the job's result for an item."""
        return self._ask("run", item)

    def ping(self) -> None:
        """Raise `Died` if the process has ended."""
        self._ask("ping", None)

    @abstractmethod
    def exchange(self, request: bytes) -> bytes:
        """Return what `JobHost.answer` says in the other process, or raise `Died`."""

    @abstractmethod
    def stop(self) -> None:
        """Break off the item in hand, close the job and end the process, from any thread."""

    def _ask(self, verb: str, argument: Any) -> Any:
        # cloudpickle sends by value what a script or a notebook defines.
        value, trace = pickle.loads(self.exchange(cloudpickle.dumps((verb, argument))))
        if trace is None:
            return value
        raise value from RemoteTraceback(f"\n{trace}")


class JobHost:
    """The job's end."""

    job: Any = None

    def answer(self, request: bytes) -> bytes:
        """Return (result, None), or (exception, its traceback), pickled."""
        try:
            verb, argument = pickle.loads(request)
            if verb == "build":
                self.job = argument()
            return bytes(cloudpickle.dumps((self.job(argument) if verb == "run" else None, None)))
        except Exception as error:
            return bytes(cloudpickle.dumps((_portable(error), traceback.format_exc())))


def close_job(job: Any) -> None:
    """Call a job's `close`, if it has one."""
    if hasattr(job, "close"):
        job.close()


def _portable(error: Exception) -> Exception:
    """Return the exception, or a stand-in if it would not survive the trip."""
    with contextlib.suppress(Exception):
        pickle.loads(cloudpickle.dumps(error))
        return error
    if isinstance(error, TruetwinError):
        return TruetwinError(str(error))
    return RuntimeError(f"{type(error).__name__}: {error}")
