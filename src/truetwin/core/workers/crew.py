"""Keep a pool's workers fed, and replace those that die. One thread attends to each."""

import contextlib
import itertools
import math
import queue
import reprlib
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any

from truetwin.core.workers.remote import Died, Remote
from truetwin.errors import WorkerError

_TRIES = 3
_ADVICE = "If memory ran out, lower --workers."


@dataclass(order=True)
class _Task:
    rank: float  # The oldest goes first, also when it is put back.
    item: Any = field(default=None, compare=False)
    future: Future[Any] = field(default_factory=Future, compare=False)
    deaths: int = field(default=0, compare=False)


class Crew:
    """Workers take items only once they are ready, so one that never starts holds nothing up."""

    def __init__(
        self, start_worker: Callable[[], Remote], make_job: Callable[[], Any], size: int
    ) -> None:
        self.size, self._start_worker, self._make_job = size, start_worker, make_job
        self._tasks: queue.PriorityQueue[_Task] = queue.PriorityQueue()
        self._ranks = itertools.count()
        self._workers: dict[threading.Thread, Remote] = {}
        self._lock, self._closed = threading.Lock(), False

    def start(self) -> None:
        """Start the workers, and do not wait for them."""
        for _ in range(self.size):
            threading.Thread(target=self._attend, daemon=True).start()

    def submit(self, item: Any) -> Future[Any]:
        """Queue an item."""
        task = _Task(next(self._ranks), item)
        self._tasks.put(task)
        return task.future

    def close(self) -> None:
        """Stop the workers, all at once."""
        with self._lock:
            self._closed = True
        for _ in range(self.size):
            self._tasks.put(_Task(-math.inf))  # Wakes a thread that has nothing to do.
        stops = [threading.Thread(target=worker.stop) for worker in self._workers.values()]
        for thread in stops:
            thread.start()
        for thread in [*stops, *self._workers]:
            thread.join()

    def _attend(self) -> None:
        try:
            while not self._closed:
                with contextlib.suppress(Died):
                    self._feed(self._ready_worker())
        except Exception as error:
            # It cannot start. The caller hears of that through the items that fall to it.
            while task := self._next_task():
                if task.future.running() or task.future.set_running_or_notify_cancel():
                    task.future.set_exception(error)

    def _ready_worker(self) -> Remote:
        for _ in range(_TRIES):
            with self._lock:
                if self._closed:
                    raise CancelledError
                worker = self._workers[threading.current_thread()] = self._start_worker()
            try:
                worker.build(self._make_job)
                return worker
            except Died as death:
                reason = str(death)
        raise WorkerError(f"A worker died {_TRIES} times while it started: {reason}. {_ADVICE}")

    def _feed(self, worker: Remote) -> None:
        while task := self._next_task():
            try:
                worker.ping()  # A death between two items is not the fault of the second.
            except Died:
                self._tasks.put(task)
                raise
            if task.future.running() or task.future.set_running_or_notify_cancel():
                self._run(worker, task)

    def _run(self, worker: Remote, task: _Task) -> None:
        try:
            task.future.set_result(worker.run(task.item))
        except Died as death:
            task.deaths += 1
            if task.deaths < _TRIES:
                self._tasks.put(task)
            else:
                blame = f"Item {reprlib.repr(task.item)} killed its worker {_TRIES} times"
                task.future.set_exception(WorkerError(f"{blame}: {death}. {_ADVICE}"))
            raise
        except Exception as error:
            task.future.set_exception(error)

    def _next_task(self) -> _Task | None:
        task = self._tasks.get()
        return None if self._closed else task
