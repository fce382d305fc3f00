"""What HAProxy sees of a node: servers that say their name, and that fail on request."""

import asyncio
import contextlib
import functools
import http.client
import re
import socket
import ssl
import threading

from tests.testbed.site import authority
from tests.testbed.tools import find

_IS_TLS = {6443: True, 22623: True, 443: True, 80: False, 1936: False}
_CHECKS = ("/readyz", "/healthz", "/healthz/ready")
_DROP_ALL = """table ip power {
    chain in { type filter hook input priority 0; policy drop; }
    chain out { type filter hook output priority 0; policy drop; }
}"""
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname = False
_ANY_CERTIFICATE.verify_mode = ssl.CERT_NONE


class Node:
    def __init__(self, bed, machine):
        self.name = machine.name
        self.namespace = bed.host(machine.ip)
        self.is_ready = self.serves = True
        self.check_seconds = 0
        self._listen()
        bed.own(self)

    def _listen(self):
        tls = authority.server_context("node.lab.example")
        with self.namespace.entered():
            sockets = {port: socket.create_server(("", port)) for port in _IS_TLS}
        self._servers = [
            _on_loop(
                asyncio.start_server(self._serve, sock=sock, ssl=tls if _IS_TLS[port] else None)
            )
            for port, sock in sockets.items()
        ]

    def close(self):
        async def stop_listening():
            for server in self._servers:
                server.close()

        _on_loop(stop_listening())

    async def _serve(self, reader, writer):
        """`PUT /SECONDS` waits that long before it reads its body."""
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                method, path = head.split()[:2]
                if method == "PUT":
                    await asyncio.sleep(int(path[1:]))
                    await reader.readexactly(int(re.search(r"Content-Length: (\d+)", head)[1]))
                if is_check := path in _CHECKS:
                    await asyncio.sleep(self.check_seconds)
                is_well = self.is_ready if is_check else self.serves
                status = "200 OK" if is_well else "503 Service Unavailable"
                reply = f"HTTP/1.1 {status}\r\nNode: {self.name}\r\nContent-Length: 0\r\n\r\n"
                writer.write(reply.encode())

    @contextlib.contextmanager
    def crashed(self):
        """New connections are refused. Open ones go on, as in the last phase of a drain."""
        self.close()
        try:
            yield
        finally:
            self._listen()

    @contextlib.contextmanager
    def without_power(self):
        self.namespace.run(find("nft"), "-f", "-", input=_DROP_ALL)
        try:
            yield
        finally:
            self.namespace.run(find("nft"), "flush", "ruleset")

    def unready(self):
        return self._while(is_ready=False)

    def answering_503(self):
        return self._while(is_ready=False, serves=False)

    def slow_to_check(self, seconds):
        return self._while(check_seconds=seconds)

    @contextlib.contextmanager
    def _while(self, **state):
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)


@functools.cache
def _loop():
    """One thread serves for all nodes: a thread for each connection cannot keep up."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _on_loop(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


class Connection(http.client.HTTPConnection):
    """It stays open, as a watch does, and never reconnects."""

    auto_open = False

    def __init__(self, namespace, address, port, *, timeout=10, source=None):
        super().__init__(str(address), port)
        with namespace.entered():
            self.sock = socket.create_connection((self.host, port), timeout, source and (source, 0))
        if _IS_TLS.get(port % 10_000, True):
            self.sock = _ANY_CERTIFICATE.wrap_socket(self.sock)

    def ask(self, method="GET", path="/", body=None):
        """The name of the node that served it, or None for a 503."""
        self.request(method, path, body)
        response = self.getresponse()
        response.read()
        return response.headers["Node"] if response.status == 200 else None

    def wait_until_closed(self):
        with contextlib.suppress(ConnectionError):
            assert self.sock.recv(1) == b""


def served_by(namespace, address, port, **options):
    """The node that served one new connection, or None if none did."""
    try:
        with contextlib.closing(Connection(namespace, address, port, **options)) as connection:
            return connection.ask()
    except (OSError, http.client.HTTPException):
        return None


def connect_to(name, namespace, address, port, sources=(None,) * 20):
    """An open connection that the balancer sent to this node."""
    for source in sources:
        connection = Connection(namespace, address, port, source=source, timeout=30)
        if connection.ask() == name:
            return connection
        connection.close()
    raise AssertionError(f"port {port} sent nothing to {name}")


def many_addresses(namespace, network, count=30):
    """Give a client more addresses, since ingress is balanced by source."""
    addresses = [str(network[100 + offset]) for offset in range(count)]
    batch = "".join(f"address add {address}/32 dev eth0\n" for address in addresses)
    namespace.run("ip", "-batch", "-", input=batch)
    return addresses
