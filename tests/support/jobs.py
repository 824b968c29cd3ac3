"""Jobs for a pool. They leave marks in a folder, which tell a test what the workers did."""

import os
import signal
import time

import numpy as np
from threadpoolctl import threadpool_info

from truetwin.errors import TaskError


def draw(item):
    return np.random.default_rng(item).random()


class Marking:
    """Draws a number from each item, but for the items that are named after a method here."""

    def __init__(self, folder):
        self.folder = folder
        self.mark("built")

    def __call__(self, item):
        print("chatter")
        os.write(1, b"chatter from C\n")
        return getattr(self, item)() if isinstance(item, str) else draw(item)

    def close(self):
        self.mark("closed")

    def mark(self, name):
        (self.folder / f"{name}.{os.getpid()}").touch()

    def pid(self):
        return os.getpid()

    def meet(self):
        """Return only once a second worker is here too."""
        self.mark("meeting")
        wait_until(lambda: len(marks(self.folder, "meeting")) > 1)
        return os.getpid()

    def blas_threads(self):
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    def hang(self):
        self.mark("hung")
        time.sleep(600)

    def refuse(self):
        raise TaskError("Try another.")

    def divide(self):
        return 1 / 0

    def die(self):
        self.mark("died")
        os.kill(os.getpid(), signal.SIGKILL)

    def die_twice(self):
        return self.die() if len(marks(self.folder, "died")) < 2 else "survived"

    def kill_ray_worker_once(self):
        if marks(self.folder, "killed"):
            return "survived"
        self.mark("killed")
        os.kill(os.getppid(), signal.SIGKILL)
        return time.sleep(600)


def marks(folder, name):
    """Return the ids of the processes that have left a mark."""
    return {int(path.suffix[1:]) for path in folder.glob(f"{name}.*")}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
