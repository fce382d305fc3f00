"""A web proxy: CONNECT for HTTPS, and whole URLs for plain HTTP."""

import socket
from multiprocessing import connection
from urllib.parse import urlsplit

from . import web


class WebProxy:
    def __init__(self, network, urls):
        self.requests = []  # (client address, method, target)
        self.resolve = network.resolve
        hosts = {}
        self._servers = []
        for name, port in {(urlsplit(url).hostname, urlsplit(url).port or 80) for url in urls}:
            if name not in hosts:
                hosts[name] = network.named_host("proxy", name)
            self._servers.append(web.Server(hosts[name], port, Relay, self))

    def close(self):
        for server in self._servers:
            server.close()


class Relay(web.Handler):
    rbufsize = 0  # what follows the headers must stay in the socket for the relay

    def do_CONNECT(self):
        if upstream := self._dial(urlsplit(f"//{self.path}")):
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            self._relay(upstream)

    def do_GET(self):
        target = urlsplit(self.path)
        if upstream := self._dial(target):
            del self.headers["Connection"]
            self.headers["Connection"] = "close"
            path = target._replace(scheme="", netloc="").geturl() or "/"
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            upstream.sendall(f"{self.command} {path} HTTP/1.1\r\n{headers}\r\n".encode())
            self._relay(upstream)

    do_HEAD = do_GET

    def _dial(self, target):
        proxy = self.server.owner
        proxy.requests.append((self.client_address[0], self.command, self.path))
        self.close_connection = True
        try:
            return socket.create_connection((proxy.resolve(target.hostname), target.port or 80), 30)
        except OSError as error:
            self.send_error(503, explain=str(error))
            return None

    def _relay(self, upstream):
        other_end = {self.connection: upstream, upstream: self.connection}
        with upstream:
            while True:
                for source in connection.wait(list(other_end)):
                    if not (data := source.recv(1 << 16)):
                        return
                    other_end[source].sendall(data)
