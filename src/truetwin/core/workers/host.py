"""The program in a worker process: it answers requests until it is stopped or orphaned."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import BinaryIO

from truetwin.core.workers.remote import JobHost, close_job

GRACE_S = 3.0
"""How long a job has to close before its process is killed."""

_WATCH_S = 0.1  # between looks at the parent: prompt to a person, and next to no work


def serve(connection: Connection, modules: Sequence[str]) -> None:
    """Import the modules, serve one job, and close it however that ends."""
    os.setsid()  # A signal to the parent's group, such as Ctrl-C, is the parent's to act on.
    os.set_inheritable(connection.fileno(), False)  # Its closing tells the parent of our death.
    signal.signal(signal.SIGTERM, _leave)
    # A user's controller may start processes, as any script can.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)
    os.environ.pop("PYTHONSAFEPATH", None)
    _divert_streams()
    end_with_parent()
    for module in modules:
        importlib.import_module(module)
    host = JobHost()
    try:
        with contextlib.suppress(EOFError, OSError):
            while True:
                connection.send_bytes(host.answer(connection.recv_bytes()))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        close_job(host.job)


def private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Return stdin and stdout, which no other code in this process can use from now on."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    _divert_streams()
    return pipes


def _divert_streams() -> None:
    """Have `print` go to stderr, and `input` get nothing."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def _leave(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def end_with_parent() -> None:
    """Have this process stop when its parent does, however that happens."""
    threading.Thread(target=_outlive, args=(os.getppid(),), daemon=True).start()


def _outlive(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_S)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)
