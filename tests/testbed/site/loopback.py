"""The internet for a test that has no lab: a server on loopback, behind a web proxy there."""

import socket

from . import authority, web
from .internet import Internet
from .proxy import Relay

# Bound, so that no other program can have the port, and never listening.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))


def proxy_variables(port):
    return {"https_proxy": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1,localhost"}


OFFLINE = proxy_variables(_CLOSED.getsockname()[1])


class LoopbackInternet(Internet):
    """Serves HTTPS to a program that has `variables` in its environment."""

    def __init__(self):
        super().__init__(_NoNetwork(), "127.0.0.1")
        self._servers[443] = self._listen(0, authority.context_for_any_name())
        self._servers[0] = proxy = web.Server(None, 0, _ToOurServer, self._servers[443])
        trust = {"SSL_CERT_FILE": str(authority.CA_FILE)}
        self.variables = proxy_variables(proxy.server_address[1]) | trust


class _NoNetwork:
    def host(self, *_):
        return None

    def name(self, *_):
        """The proxy sends every name to the one server."""


class _ToOurServer(Relay):
    def _dial(self, _target):
        self.close_connection = True
        return socket.create_connection(self.server.owner.server_address)
