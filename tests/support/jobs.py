"""Jobs for a pool. They leave marks in a folder, which tell a test what the workers did."""

import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection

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
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def hang(self):
        self.mark("hung")
        time.sleep(600)

    def hang_stubbornly(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.hang()

    def renderer_threads(self):
        return os.environ["LP_NUM_THREADS"]

    def start_a_process(self):
        child = multiprocessing.get_context("spawn").Process(target=os.getpid)
        child.start()
        child.join()
        return child.exitcode

    def large(self):
        return bytes(10**6)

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


class CutShort(Marking):
    """The first worker with a large reply dies when it has sent half of that."""

    def __init__(self, folder):
        super().__init__(folder)
        send = Connection.send_bytes

        def send_or_die(connection, reply):
            if len(reply) > 10**6 and not marks(folder, "died"):
                os.write(connection.fileno(), len(reply).to_bytes(4) + reply[: len(reply) // 2])
                self.die()
            send(connection, reply)

        Connection.send_bytes = send_or_die


def marks(folder, name):
    """Return the ids of the processes that have left a mark."""
    return {int(path.suffix[1:]) for path in folder.glob(f"{name}.*")}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
