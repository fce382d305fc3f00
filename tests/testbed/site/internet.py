"""One web server for the URLs that a test publishes. A public one must be in `addresses`."""

import io
import json
import re
import threading
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ..tools import find
from . import addresses, authority, web

FAULTS = ("truncate", "corrupt", "500")
CHUNK = 1 << 20
NO_MANIFEST = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
OFF = """table ip off {
    counter tries {}
    chain input {
        type filter hook input priority 0
        tcp flags & (syn | ack) == syn counter name tries reject with tcp reset
    }
}"""


@dataclass
class Page:
    content: Path | bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def open(self):
        return (
            self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)
        )


@dataclass
class Request:
    client: str
    method: str
    url: str
    range: str | None
    status: int = 0
    bytes_sent: int = 0


class Internet:
    def __init__(self, network, address):
        self.address = address
        self.namespace = network.host("web", address)
        self.requests = []
        self.is_on = True
        self._network = network
        self._pages = {}
        self._faults = []
        self._servers = {}
        self._lock = threading.Lock()

    def publish(self, url, content=b"", *, status=200, headers=None):
        """Serve bytes, a file, or all files below a folder."""
        if isinstance(content, Path) and content.is_dir():
            for path in filter(Path.is_file, content.rglob("*")):
                self.publish(f"{url.rstrip('/')}/{quote(str(path.relative_to(content)))}", path)
            return
        page = Page(content, status, headers or {})
        self.answer(url, lambda _query: page)

    def answer(self, url, make_page):
        """Serve the `Page` that a function makes of each request's query."""
        self.serve(url, lambda query, _headers: make_page(query))

    def serve(self, url, make_page):
        """Serve the `Page` that a function makes of each request's query and headers."""
        if addresses.is_public(url) and not addresses.has_source(_without_query(url)):
            raise LookupError(f"no source in {addresses.__name__} shows that {url} exists")
        parts = urlsplit(url)
        tls = authority.context_for_any_name() if parts.scheme == "https" else None
        port = parts.port or (443 if tls else 80)
        with self._lock:
            self._pages[_without_query(url)] = make_page
            self._network.name(parts.hostname, self.address)
            if port not in self._servers:
                self._servers[port] = self._listen(port, tls)

    def _listen(self, port, tls):
        return web.Server(self.namespace, port, _Handler, self, tls)

    def withdraw(self, url):
        del self._pages[_without_query(url)]

    def switch(self, *, on):
        """While it is off it refuses every connection, and counts them."""
        self.is_on = on
        self.namespace.run(find("nft"), "-f", "-", input="flush ruleset" if on else OFF)

    @property
    def refused_connections(self):
        listed = self.namespace.run(find("nft"), "--json", "list", "counter", "ip", "off", "tries")
        return json.loads(listed.stdout)["nftables"][-1]["counter"]["packets"]

    def fail_once(self, url_part, fault):
        """Spoil the next GET of a URL that contains `url_part`, in one of the ways in FAULTS."""
        if str(fault) not in FAULTS:
            raise ValueError(f"{fault!r} is not one of {FAULTS}")
        self._faults.append((url_part, str(fault)))

    def bytes_sent(self, url_part=""):
        return sum(request.bytes_sent for request in self.requests if url_part in request.url)

    def page(self, url, query="", headers=None):
        if make_page := self._pages.get(url):
            return make_page(dict(parse_qsl(query)), headers)
        if re.search("/v2/.+/manifests/", url):
            return Page(NO_MANIFEST, 404, {"Content-Type": "application/json"})
        return Page(b"not found\n", 404)

    def take_fault(self, url):
        with self._lock:
            for url_part, fault in self._faults:
                if url_part in url:
                    self._faults.remove((url_part, fault))
                    return fault
        return None

    def close(self):
        for server in self._servers.values():
            server.close()


class _Handler(web.Handler):
    def do_GET(self):
        internet = self.server.owner
        scheme = "https" if self.server.tls else "http"
        url = _without_query(f"{scheme}://{self.headers['Host']}{self.path}")
        request = Request(self.client_address[0], self.command, url, self.headers["Range"])
        internet.requests.append(request)
        page = internet.page(url, urlsplit(self.path).query, self.headers)
        has_body = self.command == "GET" and page.status == 200
        fault = internet.take_fault(url) if has_body else None
        if fault == "500":
            page = Page(b"try again\n", 500)
        with page.open() as body:
            request.status, headers, span = _select(page, request.range, body.seek(0, io.SEEK_END))
            self.send_head(request.status, len(span), {"Accept-Ranges": "bytes", **headers})
            if self.command == "GET":
                self._send_body(body, span, fault, request)

    do_HEAD = do_GET

    def _send_body(self, body, span, fault, request):
        length = len(span)
        if fault == "truncate":
            length //= 2
            self.close_connection = True
        body.seek(span.start)
        while chunk := body.read(min(CHUNK, length - request.bytes_sent)):
            if fault == "corrupt" and not request.bytes_sent:
                chunk = chunk[:-1] + bytes([chunk[-1] ^ 0xFF])
            request.bytes_sent += len(chunk)
            self.wfile.write(chunk)


def _select(page, range_header, size):
    """The status, headers and span of bytes that answer a request."""
    wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", range_header or "")
    if page.status != 200 or not wanted:
        return page.status, page.headers, range(size)
    span = range(int(wanted[1]), min(int(wanted[2] or size) + 1, size))
    if not span:
        return 416, {"Content-Range": f"bytes */{size}"}, span
    return 206, {**page.headers, "Content-Range": f"bytes {span[0]}-{span[-1]}/{size}"}, span


def _without_query(url):
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{unquote(parts.path) or '/'}"
