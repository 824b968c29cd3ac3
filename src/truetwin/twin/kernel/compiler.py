"""Compile programs once, and keep the machine code on disk."""

import hashlib
import importlib.util
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from truetwin.twin.kernel import lowering
from truetwin.twin.kernel.program import Program

logger = logging.getLogger(__name__)

# Numba's cache notices edits to a function's own file and to nothing that it calls. So each
# program gets a file of its own, named by a digest of all that shapes the machine code.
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
    ingredients = (program.digest(), lanes, str(real), _ENTRY_POINT, _toolchain())
    name = "truetwin_kernel_" + hashlib.sha256(repr(ingredients).encode()).hexdigest()[:24]
    whole = numba.int64
    signature = numba.void(
        real[:, :, ::1], real[::1], real[:, ::1], whole, whole[::1], real[::1], real[:, :, ::1]
    )
    with _lock:
        if name not in _loaded:
            _loaded[name] = _load_or_build(name, lowering.lower(program, lanes), signature, label)
        return _loaded[name]


def _load_or_build(name: str, run_block: Any, signature: Any, label: str) -> Callable[..., None]:
    root = os.environ.get("TRUETWIN_CACHE") or platformdirs.user_cache_dir("truetwin")
    folder = Path(root) / name
    if not folder.exists():
        logger.info("Compiling a kernel for %s. It is kept for next time.", label)
    try:
        return _jit(folder, run_block, signature)
    except Exception as error:  # A damaged or read-only cache fails in many ways.
        logger.warning("Cannot use the kernel cache in %s (%s); compiling afresh.", root, error)
        shutil.rmtree(folder, ignore_errors=True)
        with tempfile.TemporaryDirectory() as scratch:
            return _jit(Path(scratch) / name, run_block, signature)


def _jit(folder: Path, run_block: Any, signature: Any) -> Callable[..., None]:
    source = folder / "entry_point.py"
    if not source.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = source.with_suffix(f".{os.getpid()}")
        draft.write_text(_ENTRY_POINT)
        draft.replace(source)
    spec = importlib.util.spec_from_file_location(folder.name, source)
    assert spec is not None
    module = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
    vars(module)["run_block"] = run_block
    # The file only anchors the cache. The code that runs is ours, whatever is on disk.
    exec(compile(_ENTRY_POINT, source, "exec"), vars(module))
    compiled: Callable[..., None] = numba.njit(signature, cache=True, nogil=True)(module.rollout)
    return compiled


@cache
def _toolchain() -> tuple[str, ...]:
    emitter = Path(lowering.__file__).read_text(encoding="utf-8")
    return emitter, numba.__version__, llvmlite.__version__, sys.version
