"""TCP and HTTP over sockets that the caller makes, in whichever namespace it likes."""

import contextlib
import http.client
import select
import socket
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..site import web

FAILURES = (OSError, http.client.HTTPException)


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict | None = None


@contextlib.contextmanager
def opened(connect, url, method="GET", body=None, headers=None, tls=None, timeout=20):
    """The response to one request. `connect(host, port)` gives the socket."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    with contextlib.closing(http.client.HTTPConnection(parts.hostname, port)) as connection:
        connection.sock = connect(parts.hostname, port)
        connection.sock.settimeout(timeout)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if parts.scheme == "https":
            connection.sock = tls.wrap_socket(connection.sock, server_hostname=parts.hostname)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        connection.request(method, target, body, {"Host": parts.netloc, **(headers or {})})
        with connection.getresponse() as response:
            yield response


def request(connect, url, *arguments, **options):
    with opened(connect, url, *arguments, **options) as response:
        return Reply(response.status, response.read(), dict(response.headers))


class Listener:
    """Gives each connection to `handle` in a thread. Closing ends the connections too."""

    def __init__(self, listening_socket, handle):
        self.port = listening_socket.getsockname()[1]
        self._socket = listening_socket
        self._handle = handle
        self._connections = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def stop_accepting(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        for open_socket in (self._socket, *self._connections.copy()):
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        # TLS takes over the socket that it is given, so it gets a copy.
        with connection, contextlib.suppress(OSError), connection.dup() as copy:
            copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._handle(copy)
        self._connections.discard(connection)


def relay_to(connect):
    """A handler that joins each connection to a new one from `connect()`."""

    def handle(near):
        with connect() as far, select.epoll() as poller:
            far.settimeout(None)
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ends = {near.fileno(): (near, far), far.fileno(): (far, near)}
            for descriptor in ends:
                poller.register(descriptor, select.EPOLLIN)
            while True:
                for descriptor, _ in poller.poll():
                    source, sink = ends[descriptor]
                    if not (data := source.recv(1 << 16)):
                        return
                    sink.sendall(data)

    return handle


def http_service(respond, tls=None):
    """A handler that answers each request with the `Reply` of `respond(request)`."""

    class Handler(web.Handler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            reply = respond(self)
            self.send_head(reply.status, len(reply.body), reply.headers)
            if self.command != "HEAD":
                self.wfile.write(reply.body)

        do_DELETE = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_GET

    def handle(connection):
        with tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
            Handler(stream, stream.getpeername(), None)

    return handle
