"""Turn a program into a function of machine code, once."""

import sys
import threading
from collections.abc import Callable
from functools import cache, partial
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
_ROLLOUT = """\
def run(blocks, start, streams, first_step, frame_step, frame_blend, out):
    for block in range(blocks.shape[0]):
        column = block * blocks.shape[2]
        run_block(blocks[block], start, streams, first_step, frame_step, frame_blend, out, column)
"""

_lock = threading.Lock()
_loaded: dict[str, Callable[..., None]] = {}


def compile_program(program: Program, lanes: int, dtype: type, label: str) -> Callable[..., None]:
    """Return the program as a function that releases the GIL; see `lowering.lower`."""
    real, whole = numba.from_dtype(np.dtype(dtype)), numba.int64
    signature = numba.void(
        real[:, :, ::1], real[::1], real[:, ::1], whole, whole[::1], real[::1], real[:, :, ::1]
    )
    identity = program.digest(), lanes, str(real)
    return compile_block(
        partial(lowering.lower, program, lanes), _ROLLOUT, signature, identity, label
    )


def compile_block(
    lowered: Callable[[], Any], entry_point: str, signature: Any, identity: object, label: str
) -> Callable[..., None]:
    """Compile the source of `run`, which calls the intrinsic `run_block`, or load it if kept."""
    source = repr((identity, entry_point, _emitter()))
    name = "truetwin_kernel_" + storage.digest(source.encode())[:24]
    with _lock:
        if name not in _loaded:
            module = sys.modules[name] = ModuleType(
                name
            )  # Numba imports it when it loads the code.
            vars(module)["run_block"] = lowered()
            exec(entry_point, vars(module))
            announcement = f"Compiling a kernel for {label}, once for this set of mechanisms."
            _loaded[name] = load_or_compile(
                module.run, signature, source, {"nogil": True}, announcement
            )
        return _loaded[name]


@cache
def _emitter() -> str:
    folder = Path(lowering.__file__).parent
    return "".join((folder / name).read_text("utf-8") for name in ("lowering.py", "stepper.py"))
