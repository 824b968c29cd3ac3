"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, so that drafts and workers are removed."""

import signal
import threading
import traceback
from types import FrameType

_RETRY_S = 0.05


def handle_interrupts() -> None:
    """Install the handler. A job that was started with Ctrl-C ignored keeps ignoring it."""
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # LLVM calls back into Python while it compiles, and an exception raised there is lost.
    modules = (own.f_globals.get("__name__", "") for own, _ in traceback.walk_stack(frame))
    if not any(module.startswith(("llvmlite.", "numba.")) for module in modules):
        raise KeyboardInterrupt
    retry = threading.Timer(_RETRY_S, signal.raise_signal, [number])
    retry.daemon = True
    retry.start()
