"""viser's server, held to this machine and to its own page."""

import contextlib
import errno
import io
import re
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from truetwin.errors import ViewError

_LOOPBACK = "127.0.0.1"
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # A tunnel may use another port.
# viser's page is one file that unpacks its own scripts. A link could otherwise point it at
# another server, with ?websocket=, whose HTML would then run as ours.
_CONTENT_POLICY = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
)
_STARTING = threading.Lock()


def listen(port: int) -> socket.socket:
    """Take a port on loopback; any that is free for 0. viser would silently take the next one."""
    if not 0 <= port <= 65535:
        raise ViewError(f"--port must be from 1 to 65535, not {port}.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise ViewError(f"Port {port} {cause}. Choose another --port, or leave it out.") from error


class LoopbackServer(viser.ViserServer):
    """Serves on `listener`, prints nothing, and answers no other site's page.

    A browser lets any page open a websocket to loopback, and viser has no setting to refuse one.
    So the `serve` of websockets is wrapped while viser starts.
    """

    def __init__(self, listener: socket.socket) -> None:
        port, guarded = listener.getsockname()[1], threading.Event()

        def guarded_serve(
            handler: Any, *_address: Any, process_request: Callable[..., Any], **options: Any
        ) -> Any:
            guarded.set()
            return serve(
                handler,
                sock=listener,
                process_request=lambda *asked: _refusal(*asked) or process_request(*asked),
                process_response=_add_policy,
                **options,
            )

        with _STARTING, contextlib.redirect_stdout(io.StringIO()):
            vars(websockets.asyncio.server)["serve"] = guarded_serve
            try:
                super().__init__(_LOOPBACK, port, verbose=False)
            finally:
                vars(websockets.asyncio.server)["serve"] = serve
        if not guarded.is_set():
            self.stop()
            raise ViewError(
                f"viser {viser.__version__} cannot be closed to other web pages. Install truetwin"
                " again, which brings a version that can."
            )
        self.url = f"http://{_LOOPBACK}:{port}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Open no tunnel to viser's public relay, whoever asks."""

    def stop(self) -> None:
        """Stop serving."""
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


def _refusal(connection: ServerConnection, request: Request) -> Response | None:
    """The host is checked too, since another site can make its own name resolve to loopback."""
    host = ",".join(request.headers.get_all("Host"))
    origins = set(request.headers.get_all("Origin"))
    if _LOCAL_HOST.fullmatch(host) and origins <= {f"http://{host}"}:
        return None
    return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that truetwin printed.\n")


def _add_policy(connection: ServerConnection, request: Request, response: Response) -> None:
    response.headers["Content-Security-Policy"] = _CONTENT_POLICY
