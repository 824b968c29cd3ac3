"""A job in a child process that loky starts: no fork, and no second run of `__main__`.

Requests go through a pipe, and not through loky's executor. That takes ten times the CPU a call,
which a controller pays at every step, and waits for ever if a worker dies while it replies.
"""

import contextlib
import multiprocessing.connection
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from truetwin.core.workers.host import GRACE_S, serve
from truetwin.core.workers.remote import Died, Remote

# The workers fill the cores, so a library's own threads would only get in their way.
_ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "LP_NUM_THREADS": "0",  # Mesa's software renderer counts the extra ones.
}

_lock = threading.Lock()  # Two threads cannot safely start or reap processes at once.


class Process(Remote):
    """It imports `modules` at once, before any job needs them."""

    def __init__(self, *modules: str) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with _lock, theirs:
            self._child = _start(theirs, modules)

    @property
    def alive(self) -> bool:
        """Whether the process still runs."""
        with _lock:
            return bool(self._child.is_alive())

    def exchange(self, request: bytes) -> bytes:
        try:
            self._connection.send_bytes(request)
            return self._connection.recv_bytes()
        except (EOFError, OSError) as error:
            self.stop()
            raise Died(f"its process ended with code {self._child.exitcode}") from error

    def stop(self) -> None:
        try:
            self._child.terminate()
            multiprocessing.connection.wait([self._child.sentinel], GRACE_S)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the process without closing the job. That ends a blocked `exchange` too."""
        with _lock:
            if self._child.is_alive():
                os.kill(self._child.pid, signal.SIGKILL)
            self._child.join()


def _start(*arguments: Any) -> Any:
    # Only here, since a run on one worker has no use for joblib, which is slow to import.
    from joblib.externals.loky.backend import get_context, resource_tracker

    path = os.pathsep.join(map(str, sys.path))  # It imports what this process would.
    variables = {**_ONE_THREAD, **os.environ, "PYTHONPATH": path}
    child = get_context("loky").Process(target=serve, args=arguments, env=variables, daemon=True)
    caller = multiprocessing.current_process()
    # The working folder must not come first on the path of the child, or of the two trackers.
    with default_variables({"PYTHONSAFEPATH": "1"}):
        multiprocessing.resource_tracker.ensure_running()  # Now, since they would lift the mask.
        resource_tracker.ensure_running()
        # The child inherits the mask. Ctrl-C during its start-up would print a traceback.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        # Python allows a daemon, such as a vector environment's worker, no child.
        daemon, caller.daemon = caller.daemon, False
        try:
            child.start()
        finally:
            caller.daemon = daemon
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return child


@contextlib.contextmanager
def default_variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set, for a while, those of some environment variables that the user has not set."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
