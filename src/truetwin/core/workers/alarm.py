"""Interrupt a call in this process that takes too long."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Late(BaseException):
    """The time is up. It is no `Exception`, so that the interrupted code does not swallow it."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Raise `Late` in Python code that still runs then. Only a POSIX main thread has the alarm."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield
        return
    handler = signal.signal(signal.SIGALRM, _ring)
    earlier = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *earlier)
        signal.signal(signal.SIGALRM, handler)


def _ring(*_: object) -> None:
    raise Late
