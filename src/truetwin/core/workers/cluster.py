"""Workers on a Ray cluster. Each is an actor that relays to a `Process` on its own node."""

import contextlib
import importlib
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from truetwin.core.extras import needing
from truetwin.core.workers.address import check_address, is_client, is_loopback, resolve
from truetwin.core.workers.host import GRACE_S
from truetwin.core.workers.process import default_variables
from truetwin.core.workers.remote import Died, Remote
from truetwin.errors import WorkerError, first_line

_PATIENCE_S = 30.0  # A worker with a free CPU starts well within this.

_log = logging.getLogger(__name__)


class Cluster:
    """A Ray that this process is connected to."""

    def __init__(self, ray: Any, address: str) -> None:
        self.ray, self.address = ray, address
        self._relay = ray.remote(num_cpus=1, max_concurrency=2)(_relay_class())
        waiting = "Still waiting for a free CPU on the cluster at %s."
        self.reminder = threading.Timer(_PATIENCE_S, _log.warning, [waiting, address])

    def cpus(self) -> int:
        """Return how many CPUs it has."""
        if cpus := int(self.ray.cluster_resources().get("CPU", 0)):
            return cpus
        raise WorkerError(
            f"The cluster at {self.address} has no CPUs. If it grows on demand, pass --workers."
        )

    def start_worker(self) -> Remote:
        """Ask for a worker. It comes to life when a CPU is free."""
        return _Actor(self, self._relay.remote())


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Join a cluster; never start one. A connection that the caller has made is used, and kept."""
    address = resolve(address)
    with contextlib.ExitStack() as stack:
        ray = _import_ray(address)
        if not ray.is_initialized():
            # Ray reports a lost worker on stdout, which `--json` owns, and has no setting for that.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            stack.callback(ray.shutdown)
            _join(ray, address)
        cluster = Cluster(ray, address)
        stack.callback(cluster.reminder.cancel)
        cluster.reminder.start()
        yield cluster


def _import_ray(address: str) -> Any:
    # Unless this variable is 0 at its import, Ray swaps a loopback address for the machine's
    # outward one, where a Ray that keeps to loopback does not answer.
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if is_loopback(address) else {}
    with default_variables(local), needing("cluster", "--cluster", WorkerError):
        return importlib.import_module("ray")


def _join(ray: Any, address: str) -> None:
    if address != "auto":
        check_address(address)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=not is_client(address))
    except ConnectionError as error:
        if address == "auto":
            raise WorkerError(
                "--cluster auto found no Ray on this machine. Start one with `ray start --head`."
            ) from error
        raise WorkerError(
            f"Cannot join the cluster at {address}: {first_line(error).rstrip('.')}. Run truetwin "
            "on one of its nodes, with the same Ray and Python, or use a ray:// address."
        ) from error
    except Exception as error:  # Ray's words on tokens and versions hold the fix, so keep them all.
        reason = " ".join(str(error).split())
        raise WorkerError(f"Cannot join the cluster at {address}: {reason}") from error
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray has put its own there.


class _Actor(Remote):
    def __init__(self, cluster: Cluster, relay: Any) -> None:
        self._cluster, self._relay, self._started = cluster, relay, False

    def exchange(self, request: bytes) -> bytes:
        if not self._started:
            self._start()
        return bytes(self._call(self._relay.exchange, request))

    def stop(self) -> None:
        ray = self._cluster.ray
        with contextlib.suppress(ray.exceptions.RayError):
            if self._started:
                ray.get(self._relay.stop.remote(), timeout=2 * GRACE_S)
        ray.kill(self._relay)

    def _start(self) -> None:
        ours = importlib.import_module("truetwin").__version__
        node, theirs = self._call(self._relay.start, ours)
        if theirs != ours:
            found = f"truetwin {theirs}" if theirs else "no truetwin"
            raise WorkerError(
                f"The node {node} of the cluster at {self._cluster.address} has {found}. "
                f"Install truetwin {ours} on every node, in the Python that runs Ray."
            )
        self._started = True
        self._cluster.reminder.cancel()

    def _call(self, method: Any, argument: Any) -> Any:
        ray = self._cluster.ray
        try:
            return ray.get(method.remote(argument))
        except ray.exceptions.RayError as error:
            ray.kill(self._relay)  # Its successor may need the CPU.
            cause = getattr(error, "cause", None) or error
            raise Died(first_line(cause).rstrip(".")) from error


def _relay_class() -> type:
    """Return the actor's class. A local class travels by value, even to a node without truetwin."""

    class Relay:
        def start(self, wanted: str) -> tuple[str, str | None]:
            import platform

            try:
                version = importlib.import_module("truetwin").__version__
            except (ImportError, AttributeError):
                version = None
            if version == wanted:
                from truetwin.core.workers.process import Process

                self._process = Process()
            return platform.node(), version

        def exchange(self, request: bytes) -> bytes:
            return self._process.exchange(request)

        def stop(self) -> None:
            self._process.stop()

    return Relay
