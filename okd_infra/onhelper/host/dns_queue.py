"""Holds DNS queries while dnsmasq restarts, and has the new process answer them.

dnsmasq cannot hand its sockets over, and a closed port makes a client's lookup fail at once. But it
binds with SO_REUSEADDR, and Linux gives a datagram to the socket that was bound last.
"""

from __future__ import annotations

import socket
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_PORT = 53
_LARGEST_DATAGRAM = 65535
_BUFFER_BYTES = 8 * 1024**2
_IN_FLIGHT_SECONDS = 0.3  # for the old process to answer what it has forwarded
_ANSWER_SECONDS = 5


@contextmanager
def holding(addresses: Iterable[str]) -> Iterator[None]:
    with ExitStack() as cleanup:
        queues = []
        for address in addresses:
            queue = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            queue.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            queue.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
            queue.setblocking(False)
            with suppress(OSError):  # the other helper has the shared address
                queue.bind((address, _PORT))
                queues.append(queue)
        time.sleep(_IN_FLIGHT_SECONDS)
        yield
        waiting = [(queue, *datagram) for queue in queues for datagram in _drained(queue)]
        with ThreadPoolExecutor(64) as pool:
            list(pool.map(lambda each: _relay(*each), waiting))


def _drained(queue: socket.socket) -> Iterator[tuple[bytes, Any]]:
    with suppress(BlockingIOError):
        while True:
            yield queue.recvfrom(_LARGEST_DATAGRAM)


def _relay(queue: socket.socket, query: bytes, client: Any) -> None:
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as server:
        server.settimeout(_ANSWER_SECONDS)
        server.sendto(query, queue.getsockname())
        queue.sendto(server.recv(_LARGEST_DATAGRAM), client)
