"""A thread pool for work that releases the GIL. Results never depend on its size."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Threads:
    """Use it in a `with` block. Leaving the block, as on Ctrl-C, stops the work promptly."""

    def __init__(self, workers: int | None = None) -> None:
        self.count = workers or available_cores()
        self._stopped = threading.Event()
        self._inside = threading.local()

    def __enter__(self) -> "Threads":
        # BLAS's own threads would spin between our many small products, and cost more than them.
        self._blas: Any = threadpool_limits(1, user_api="blas")
        self._pool = ThreadPoolExecutor(self.count, initializer=self._mark_worker)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        self._blas.restore_original_limits()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function to each item. Called from a worker, it runs in that worker."""

        def checked(item: Item) -> Result:
            if self._stopped.is_set():
                raise CancelledError
            return function(item)

        if self.count == 1 or hasattr(self._inside, "worker"):
            return [checked(item) for item in items]
        return list(self._pool.map(checked, items))

    def _mark_worker(self) -> None:
        self._inside.worker = True
