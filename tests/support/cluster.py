"""A real Ray on this machine, which talks to nothing but loopback."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# Ray reads some of these on import, in its own processes and in those that connect to it.
_SETTINGS = {
    # Otherwise Ray listens everywhere, and finds its own IP by a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",  # Otherwise it writes a token to the home folder.
}


class LocalRay:
    """A running Ray, whose first node is the head."""

    def __init__(self, process):
        self._process = process
        self.address = process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:"), "Ray did not start on loopback"

    def lose_a_node(self):
        """Kill the last node without warning."""
        print(file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "lost\n"


@contextlib.contextmanager
def local_ray():
    """Yield the address of a new Ray of one node with two CPUs."""
    with ray_nodes(2) as ray:
        yield ray.address


@contextlib.contextmanager
def ray_nodes(*cpus):
    """Yield a new Ray, with a node for each count of CPUs. They can import what is in `tests`."""
    # Not pytest's folder: the paths of Ray's sockets must be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        for name, value in (_SETTINGS | {"RAY_TMPDIR": folder}).items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)])
        with subprocess.Popen(
            [sys.executable, "-m", "support.cluster", *map(str, cpus)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env={**os.environ, "PYTHONPATH": path},
            start_new_session=True,
        ) as process:
            try:
                yield LocalRay(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)  # Its workers end with their raylet.


def _serve(cpus):
    """Run Ray until the test's process closes our input, or dies. Each line costs it a node."""
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, this server asks the clouds' metadata
    # addresses where it runs. No setting stops that, and tasks do not need it. If Ray renames
    # this private method, the assertion fails before anything is started.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster(enable_token_auth=False)
    nodes = [
        cluster.add_node(
            num_cpus=count,
            num_gpus=0,
            resources={"TPU": 0},  # With a TPU, it would ask Google's metadata server.
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            node_ip_address="127.0.0.1",
        )
        for count in cpus
    ]
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(nodes.pop(), allow_graceful=False)
        print("lost", flush=True)


if __name__ == "__main__":
    _serve([int(count) for count in sys.argv[1:]])
