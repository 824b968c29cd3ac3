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


@contextlib.contextmanager
def local_ray(cpus=2):
    """Yield the address of a new Ray. Its nodes can import the modules in `tests`."""
    command = [sys.executable, "-m", "support.cluster", str(cpus)]
    # Not pytest's folder: the paths of Ray's sockets must be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        for name, value in _SETTINGS.items():
            patch.setenv(name, value)
        if constants := sys.modules.get("ray._private.ray_constants"):
            patch.setattr(constants, "ENABLE_RAY_CLUSTER", False)
        with subprocess.Popen(
            [*command, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
            start_new_session=True,
        ) as head:
            try:
                address = head.stdout.readline().strip()
                assert address.startswith("127.0.0.1:"), "Ray did not start on loopback"
                yield address
            finally:
                os.killpg(head.pid, signal.SIGKILL)  # Its workers end with their raylet.


def _serve(cpus, folder):
    """Run Ray until the test's process closes our input, or dies."""
    import ray
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, this server asks the clouds' metadata
    # addresses where it runs. No setting stops that, and tasks do not need it.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *_, **__: None
    context = ray.init(
        "local",
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # With a TPU, it would ask Google's metadata server.
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        log_to_driver=False,
        logging_level="error",
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
