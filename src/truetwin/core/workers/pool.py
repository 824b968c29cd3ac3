"""Run one job over many items: in this process, in local ones, or on a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Generic, Self, TypeVar

from threadpoolctl import threadpool_limits

from truetwin.core.workers.dispatcher import Dispatcher
from truetwin.core.workers.process import Process
from truetwin.core.workers.remote import close_job
from truetwin.core.workers.threads import available_cores
from truetwin.errors import WorkerError

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 16
"""Items a worker may run past the caller. So a slow item holds up its own worker only."""

_spares: list[Process] = []


class Pool(Generic[Item, Result]):
    """Use it in a `with` block. Leaving the block, as on Ctrl-C, stops the work promptly.

    Each worker calls `make_job` once, calls the job with items, and at the end calls its `close`,
    if it has one. An item whose worker dies is run again, so the job should be a pure function.

    Args:
        make_job: Returns the job. It is pickled, as are items and results.
        workers: By default one a core, or one a CPU of the cluster. One worker without a cluster
            is this process.
        cluster: The address of a running Ray cluster.
        most: A cap on the workers, for a caller who knows how few items there are.
        ready: A job that the caller has built already. Without a cluster, this process is then one
            of the workers, which saves starting another.
    """

    def __init__(
        self,
        make_job: Callable[[], Callable[[Item], Result]],
        workers: int | None = None,
        cluster: str | None = None,
        *,
        most: int | None = None,
        ready: Callable[[Item], Result] | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise WorkerError(f"--workers must be 1 or more, not {workers}.")
        self._make_job, self._workers, self._cluster, self._most = make_job, workers, cluster, most
        self._dispatcher: Dispatcher | None = None
        self._job = ready if cluster is None else None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            make_job = partial(_single_threaded, self._make_job)
            if self._cluster is not None:
                from truetwin.core.workers.cluster import connect

                cluster = stack.enter_context(connect(self._cluster))
                self._dispatcher = Dispatcher(
                    cluster.start_worker, make_job, self._size(cluster.cpus)
                )
            elif (size := self._size(available_cores)) > 1:
                self._dispatcher = Dispatcher(
                    _local_worker, make_job, size - (self._job is not None)
                )
            if self._dispatcher:
                stack.enter_context(closing(self._dispatcher))
            elif self._job is None:
                self._job = self._make_job()
            if self._job is not None:
                stack.callback(close_job, self._job)
                stack.enter_context(threadpool_limits(1, user_api="blas"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def map(self, items: Iterable[Item]) -> Iterator[Result]:
        """Yield the results in the order of the items, which may be endless."""
        if self._dispatcher is None:
            assert self._job is not None
            yield from map(self._job, items)
            return
        pending: deque[tuple[Item, Future[Result]]] = deque()
        try:
            for item in items:
                pending.append((item, self._dispatcher.submit(item)))
                if len(pending) >= AHEAD * (self._dispatcher.size + (self._job is not None)):
                    yield self._first(pending)
            while pending:
                yield self._first(pending)
        finally:
            for _, future in pending:
                future.cancel()

    def _first(self, pending: deque[tuple[Item, Future[Result]]]) -> Result:
        """Wait for the oldest result. With a job of its own, take waiting items meanwhile."""
        for k, (item, future) in enumerate(list(pending) if self._job else ()):
            if pending[0][1].done():
                break
            if self._job and future.cancel():
                pending[k] = item, (taken := Future[Result]())
                try:
                    taken.set_result(self._job(item))
                except Exception as error:  # It is raised in its turn, after the earlier results.
                    taken.set_exception(error)
        return pending.popleft()[1].result()

    def _size(self, default: Callable[[], int]) -> int:
        wanted = self._workers or default()
        return min(wanted, self._most or wanted)


@contextmanager
def spare_workers(count: int, module: str) -> Iterator[None]:
    """Start a pool's workers early, so that they import a job's module while this process does."""
    try:
        _spares.extend(Process(module) for _ in range(count))
        yield
    finally:
        while _spares:
            _spares.pop().kill()


def _local_worker() -> Process:
    return _spares.pop() if _spares else Process()


def _single_threaded(make_job: Callable[[], Callable[[Item], Result]]) -> Callable[[Item], Result]:
    job = make_job()
    threadpool_limits(1, user_api="blas")  # Afterwards, since it reaches only what is loaded.
    return job
