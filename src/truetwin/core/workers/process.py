"""A job in a child process. It is a new interpreter: no fork, and no second run of `__main__`."""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator

from truetwin.core.workers.host import GRACE_S
from truetwin.core.workers.remote import Died, Remote

# The workers fill the cores, so a library's own threads would only get in their way.
_ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "LP_NUM_THREADS": "0",  # Mesa's software renderer counts the extra ones.
}

_spares: list["subprocess.Popen[bytes]"] = []


@contextlib.contextmanager
def spare_workers(count: int, module: str) -> Iterator[None]:
    """Start workers early, so that they import a job's module while this process does too."""
    _spares.extend(_start(module) for _ in range(count))
    try:
        yield
    finally:
        while _spares:
            with _spares.pop() as child:
                child.kill()


def _start(*modules: str) -> "subprocess.Popen[bytes]":
    # It imports what this process would. -P keeps the working folder from coming first.
    path = os.pathsep.join(map(str, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "truetwin.core.workers.host", *modules],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**_ONE_THREAD, **os.environ, "PYTHONPATH": path},
        start_new_session=True,  # A Ctrl-C during its start-up would print a traceback.
    )


class Process(Remote):
    """`trials.host`, at the end of two pipes."""

    def __init__(self) -> None:
        try:
            self._child = _spares.pop()
        except IndexError:
            self._child = _start()

    @property
    def alive(self) -> bool:
        """Whether the process still runs."""
        return self._child.poll() is None

    def exchange(self, request: bytes) -> bytes:
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        try:
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            return bytes(pickle.load(self._child.stdout))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            self.stop()
            raise Died(f"its process ended with code {self._child.returncode}") from error

    def stop(self) -> None:
        try:
            self._child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(GRACE_S)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the process without closing the job. That ends a blocked `exchange` too."""
        self._child.kill()
        self._child.wait()
        for pipe in filter(None, (self._child.stdin, self._child.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
