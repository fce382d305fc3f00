"""How a Proxmox host reaches the lab's internet. It runs in that host's namespace."""

import contextlib
import http.client
import socket
import ssl
from urllib.parse import urljoin, urlsplit

from ..site.authority import CA_FILE
from .errors import Refusal

MOST_REDIRECTS = 10


@contextlib.contextmanager
def fetch(site, method, url, *, verify):
    if not site:
        raise Refusal("download failed: a stand-in on loopback has no internet")
    try:
        for _ in range(MOST_REDIRECTS):
            with contextlib.closing(_connect(site.network, urlsplit(url), verify)) as connection:
                connection.request(method, urlsplit(url)._replace(scheme="", netloc="").geturl())
                response = connection.getresponse()
                if response.status == 200:
                    yield response
                    return
                if not response.headers["Location"]:
                    break
                url = urljoin(url, response.headers["Location"])
    except (OSError, http.client.HTTPException) as error:
        raise Refusal(f"download failed: {error}") from error
    raise Refusal(f"invalid server response: '{response.status} {response.reason}'")


def _connect(network, url, verify):
    secure = url.scheme == "https"
    connection = http.client.HTTPConnection(url.netloc)
    address = network.resolve(url.hostname), url.port or (443 if secure else 80)
    connection.sock = socket.create_connection(address, 30)
    if secure:
        context = ssl.create_default_context(cafile=CA_FILE)
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection.sock = context.wrap_socket(connection.sock, server_hostname=url.hostname)
    return connection
