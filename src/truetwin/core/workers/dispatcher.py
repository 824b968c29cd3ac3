"""Hand each item to an idle worker, and to another one if that dies."""

import queue
import reprlib
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from truetwin.core.workers.remote import Died, Remote
from truetwin.errors import WorkerError

_TRIES = 3  # A death may be bad luck. This many on one item are not.
_ADVICE = "If memory ran out, lower --workers."


class Dispatcher:
    """Only a worker that is ready gets an item, so one that never starts holds nothing up."""

    def __init__(
        self, start_worker: Callable[[], Remote], make_job: Callable[[], Any], size: int
    ) -> None:
        self.size, self._start_worker, self._make_job = size, start_worker, make_job
        # A thread takes no item until it has brought a worker.
        self._threads = ThreadPoolExecutor(size, initializer=self._add_worker)
        self._replacers = ThreadPoolExecutor(size)
        self._workers: set[Remote] = set()
        self._idle: queue.SimpleQueue[Remote | Exception] = queue.SimpleQueue()
        self._turn = threading.Lock()  # A thread that frees a worker queues behind those that wait.
        self._lock, self._closed = threading.Lock(), False

    def submit(self, item: Any) -> Future[Any]:
        """Queue an item."""
        return self._threads.submit(self._run, item)

    def close(self) -> None:
        """Stop the workers, all at once."""
        with self._lock:
            self._closed = True
        self._idle.put(CancelledError())
        with self._replacers, self._threads, ThreadPoolExecutor(self.size) as stoppers:
            for worker in list(self._workers):
                stoppers.submit(worker.stop)

    def _run(self, item: Any) -> Any:
        deaths = 0
        while True:
            worker, began = self._idle_worker(), False
            try:
                worker.ping()  # A death between two items is not the fault of the second.
                began = True
                result = worker.run(item)
            except Died as death:
                self._workers.discard(worker)
                self._replacers.submit(self._add_worker)
                if (deaths := deaths + began) == _TRIES:
                    blame = f"Item {reprlib.repr(item)} killed its worker {_TRIES} times"
                    raise WorkerError(f"{blame}: {death}. {_ADVICE}") from death
            except Exception:
                self._idle.put(worker)
                raise
            else:
                self._idle.put(worker)
                return result

    def _idle_worker(self) -> Remote:
        with self._turn:
            worker = self._idle.get()
        if isinstance(worker, Exception):
            self._idle.put(worker)
            raise worker
        return worker

    def _add_worker(self) -> None:
        try:
            self._idle.put(self._ready_worker())
        except Exception as error:  # The caller hears of it through the items that fall to it.
            self._idle.put(error)

    def _ready_worker(self) -> Remote:
        for _ in range(_TRIES):
            with self._lock:
                if self._closed:
                    raise CancelledError
                self._workers.add(worker := self._start_worker())
            try:
                worker.build(self._make_job)
                return worker
            except Died as death:
                self._workers.discard(worker)
                reason = str(death)
        raise WorkerError(f"A worker died {_TRIES} times while it started: {reason}. {_ADVICE}")
