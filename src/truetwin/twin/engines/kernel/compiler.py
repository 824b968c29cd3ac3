"""Turn a program into a function of machine code, once."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np

from truetwin.core import storage
from truetwin.core.machine_code import load_or_compile
from truetwin.twin.engines.kernel import lowering
from truetwin.twin.engines.kernel.program import Program

# Numba takes `run_block` from the function's module, so each program gets a module of its own.
_ENTRY_POINT = """\
def rollout(blocks, start, streams, first_step, frame_step, frame_blend, out):
    for block in range(blocks.shape[0]):
        column = block * blocks.shape[2]
        run_block(blocks[block], start, streams, first_step, frame_step, frame_blend, out, column)
"""

_lock = threading.Lock()
_loaded: dict[str, Callable[..., None]] = {}


def compile_program(program: Program, lanes: int, dtype: type, label: str) -> Callable[..., None]:
    """Return the program as a function that releases the GIL; see `lowering.lower`."""
    real = numba.from_dtype(np.dtype(dtype))
    source = repr((program.digest(), lanes, str(real), _ENTRY_POINT, _emitter()))
    name = "truetwin_kernel_" + storage.digest(source.encode())[:24]
    whole = numba.int64
    signature = numba.void(
        real[:, :, ::1], real[::1], real[:, ::1], whole, whole[::1], real[::1], real[:, :, ::1]
    )
    with _lock:
        if name not in _loaded:
            rollout = _entry_point(name, lowering.lower(program, lanes))
            announcement = f"Compiling a kernel for {label}. It is kept for next time."
            _loaded[name] = load_or_compile(
                rollout, signature, source, {"nogil": True}, announcement
            )
        return _loaded[name]


def _entry_point(name: str, run_block: Any) -> Any:
    module = sys.modules[name] = ModuleType(name)  # Numba imports it when it loads the code.
    vars(module)["run_block"] = run_block
    exec(_ENTRY_POINT, vars(module))
    return module.rollout


@cache
def _emitter() -> str:
    return Path(lowering.__file__).read_text(encoding="utf-8")
