"""Compile with Numba once, and keep the machine code under a checksum.

Numba unpickles and runs whatever it finds in its cache. So its cache here is a private, temporary
folder, filled from a file of ours whose checksum has just been checked. That file is replaced in
one step, so processes that share it need no lock.
"""

import inspect
import io
import logging
import os
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, TypeVarTuple

import llvmlite
import llvmlite.binding
import numba
import numpy as np
import platformdirs

from truetwin.core import storage
from truetwin.core.storage import disk
from truetwin.errors import TruetwinError, first_line

logger = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_MOST_BYTES = 256 * storage.MIB  # A kernel takes about one.
_CHECKSUM_BYTES = 64  # SHA-256, in hex
_ANCHOR_TIME_S = 1_000_000_000  # Any fixed time: older Numbas drop code whose source's has changed.

_lock = threading.Lock()


def compiled(
    **options: Any,
) -> Callable[[Callable[[*Arguments], Result]], Callable[[*Arguments], Result]]:
    """Decorate as `numba.njit(cache=True, **options)` does, a function that Python calls."""

    def decorate(function: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
        versions: dict[object, Callable[..., Result]] = {}

        @cache
        def version_for(signature: tuple[Any, ...]) -> Callable[..., Result]:
            source = inspect.getsource(sys.modules[function.__module__])
            return load_or_compile(function, signature, source, options)

        def version_of(*arguments: *Arguments) -> Callable[..., Result]:
            key = tuple(map(_type_key, arguments))
            if key not in versions:
                with _lock:
                    versions[key] = version_for(tuple(map(numba.typeof, arguments)))
            return versions[key]

        @wraps(function)
        def call(*arguments: *Arguments) -> Result:
            return version_of(*arguments)(*arguments)

        vars(call)["version_of"] = version_of
        return function if numba.config.DISABLE_JIT else call

    return decorate


def bound(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Callable[[], Result]:
    """Tie a `compiled` function to arrays that change in place. That saves looking it up."""
    version_of = getattr(function, "version_of", None)
    return partial(version_of(*arguments) if version_of else function, *arguments)


def _type_key(value: object) -> object:
    """Tell numbers and arrays apart at least as finely as `numba.typeof`, and much sooner."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return type(value)


def load_or_compile(
    function: Callable[..., Any],
    signature: Any,
    source: str,
    options: Mapping[str, Any],
    announcement: str | None = None,
) -> Callable[..., Any]:
    """Return a function compiled for one signature, from the cache if it is sound.

    `source` must change whenever the function's meaning does. `announcement` is logged before a
    compilation.
    """
    ingredients = (function.__module__, source, str(signature), options, _toolchain())
    name = f"{function.__name__.lstrip('_')}-{storage.digest(repr(ingredients).encode())[:24]}"
    root = os.environ.get("TRUETWIN_CACHE") or platformdirs.user_cache_dir("truetwin")
    file = Path(root) / f"{name}.code"
    stored = _read(file)
    if announcement and not stored:
        logger.info("%s", announcement)
    try:
        with tempfile.TemporaryDirectory(prefix="truetwin-") as scratch:
            anchor = Path(scratch) / f"{name}.py"
            dispatcher, made = _through_cache(function, signature, options, anchor, stored)
    except OSError as error:
        logger.warning("Cannot use a temporary folder (%s); compiling afresh.", first_line(error))
        dispatcher, made = numba.njit(signature, **options)(function), {}
    if made:
        _write(file, made)
    result: Callable[..., Any] = dispatcher
    return result


def _through_cache(
    function: Callable[..., Any],
    signature: Any,
    options: Mapping[str, Any],
    anchor: Path,
    stored: Mapping[str, bytes],
) -> tuple[Any, dict[str, bytes]]:
    """Offer Numba the stored files. Return the compiled function, and its files if they are new."""
    # Numba places and names a function's cache after its source file, and never runs that file.
    anchor.touch()
    os.utime(anchor, (_ANCHOR_TIME_S, _ANCHOR_TIME_S))
    code = function.__code__.replace(co_filename=str(anchor))
    dispatcher = numba.njit(cache=True, **options)(FunctionType(code, function.__globals__))
    folder, ours = Path(dispatcher.stats.cache_path), f"{anchor.stem}.*.nb[ic]"
    try:
        for name, data in stored.items():
            (folder / name).write_bytes(data)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        made = sorted(folder.glob(ours)) if dispatcher.stats.cache_misses else []
        return dispatcher, {file.name: file.read_bytes() for file in made}
    finally:
        # With NUMBA_CACHE_DIR set, the folder lies there and not beside the anchor.
        for file in folder.glob(ours):
            file.unlink()
        with suppress(OSError):
            folder.rmdir()


def _read(file: Path) -> dict[str, bytes]:
    """Return Numba's files by name, or none unless every byte is as it was written."""
    try:
        if not file.exists():
            return {}
        data = storage.read_bytes(file, _MOST_BYTES, TruetwinError)
    except (TruetwinError, OSError) as error:
        logger.warning("Cannot use the cache (%s); compiling afresh.", str(error).rstrip("."))
        return {}
    checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _checksum(file, content):
        logger.warning("%s is damaged; compiling afresh.", file)
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _write(file: Path, made: Mapping[str, bytes]) -> None:
    content = storage.zipped(made)
    try:
        with disk.draft_beside(file) as draft:
            disk.write_from(draft, 0, _checksum(file, content) + content)
            disk.move(draft, file)
    except OSError as error:
        logger.warning(
            "Cannot keep compiled code in %s (%s). Set TRUETWIN_CACHE to a writable folder.",
            file.parent,
            error.strerror or error,
        )


def _checksum(file: Path, content: bytes) -> bytes:
    """Cover the name too, so that one function's sound file does not pass for another's."""
    return storage.digest(file.name.encode() + content).encode()


@cache
def _toolchain() -> tuple[object, ...]:
    """Name the compiler and the processor, so that machines which share a cache keep their own."""
    llvm, config, features = llvmlite.binding, numba.config, ""
    with suppress(RuntimeError):  # LLVM cannot tell on every system.
        features = llvm.get_host_cpu_features().flatten()
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), features
    chosen = config.CPU_NAME, config.CPU_FEATURES, bool(config.ENABLE_AVX)
    return sys.version, numba.__version__, llvmlite.__version__, host, chosen
