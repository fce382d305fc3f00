"""An HTTP server that runs as threads of the test, inside a namespace or on loopback."""

import contextlib
import http.server
import socketserver
import sys
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_head(self, status, length, headers=None, reason=None):
        self.send_response(status, reason)
        for name, value in {"Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        """Each server keeps a log that tests can read."""


class Server(socketserver.ThreadingTCPServer):
    """Its handlers find the object that they speak for as `self.server.owner`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, namespace, port, handler, owner, tls=None):
        self.owner = owner
        self.tls = tls
        with namespace.entered() if namespace else contextlib.nullcontext():
            super().__init__(("" if namespace else "127.0.0.1", port), handler)
            threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def get_request(self):
        connection, peer = super().get_request()
        if self.tls:
            # The first read shakes hands, so a stalled client holds up only its own thread.
            connection = self.tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, peer

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()
