"""The program in a worker process: it answers requests until it is stopped or orphaned."""

import contextlib
import importlib
import os
import pickle
import signal
import sys
import threading
import time
from typing import BinaryIO

from truetwin.core.workers.remote import Server

GRACE_S = 3.0
"""How long a job has to close before its process is killed."""

_WATCH_S = 0.1


def main() -> None:
    """Serve one job, and close it however that ends."""
    requests, replies = private_pipes()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C, and ends us.
    signal.signal(signal.SIGTERM, _leave)
    end_with_parent()
    for module in sys.argv[1:]:  # A spare worker gets ahead with what its job will need.
        importlib.import_module(module)
    server = Server()
    try:
        with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
            while True:
                pickle.dump(server.answer(pickle.load(requests)), replies)
                replies.flush()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server.close()


def private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes aside, so that the job's print goes to stderr and input gets nothing."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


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


if __name__ == "__main__":
    main()
