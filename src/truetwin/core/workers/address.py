"""Check a Ray address before Ray gets it. Ray retries a wrong one for many minutes."""

import importlib.util
import os
import socket
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from truetwin.errors import WorkerError, first_line

_TIMEOUT_S = 10.0  # A Ray that is up answers in milliseconds.
_CLIENT_PORT = 10001  # Ray's default
# Ray speaks HTTP/2: this greeting is answered by a frame whose fourth byte says "settings".
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def resolve(address: str) -> str:
    """Replace `auto` by what `ray.init` is documented to try first, so that it can be checked."""
    if address != "auto":
        return address
    if named := os.environ.get("RAY_ADDRESS"):
        return named
    latest = Path(os.environ.get("RAY_TMPDIR", tempfile.gettempdir()), "ray/ray_current_cluster")
    try:
        return latest.read_text().strip() or address
    except OSError:
        return address  # Ray then looks among the running processes, and fails at once.


def check_address(address: str) -> None:
    """Return once something like Ray has answered there."""
    host, port = _split(address)
    if is_client(address) and importlib.util.find_spec("grpc") is None:
        raise WorkerError(f'The address {address} needs a client: pip install "ray[client]"')
    advice = "Start one with `ray start --head`, and pass the address that it prints."
    try:
        with socket.create_connection((host, port), _TIMEOUT_S) as connection:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return
            connection.sendall(_GREETING)
            reply = connection.recv(4, socket.MSG_WAITALL)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise WorkerError(f"No Ray cluster answers at {address}: {reason}. {advice}") from error
    if reply[3:] != b"\4":
        raise WorkerError(f"What answers at {address} is not a Ray cluster. {advice}")


def is_client(address: str) -> bool:
    """Whether it is an address for Ray's client, which works from outside the cluster."""
    return address.startswith("ray://")


def is_loopback(address: str) -> bool:
    """Whether it names this machine without the network."""
    return address.removeprefix("ray://").rsplit(":", 1)[0] in ("localhost", "127.0.0.1", "[::1]")


def _split(address: str) -> tuple[str, int]:
    client = is_client(address)
    try:
        parts = urlsplit(address if client else f"//{address}")
        host, port = parts.hostname, parts.port or (_CLIENT_PORT if client else None)
    except ValueError:
        host = port = None
    if not host or not port:
        raise WorkerError(f"--cluster must be auto, HOST:PORT or ray://HOST, not {address!r}.")
    return host, port
