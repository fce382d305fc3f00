"""Measures the lab network from the helper. The workstation evaluates the results."""

from __future__ import annotations

import base64
import http.client
import json
import os
import secrets
import socket
import struct
import tempfile
import time
import urllib.error
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .. import paths
from ..host import downloads
from ..host.system import NOT_INSTALLED, Failure, run, run_unchecked, succeeds
from ..protocol import PROBE, InternetAccess, Measurements, Probe

_IPV4 = 0x0800
_BROADCAST = b"\xff" * 6
_DHCP_COOKIE = bytes([99, 130, 83, 99])
_DISCARD_PORT = 9
_ARP_SECONDS = 1.2  # the kernel asks again after one second
_PING_HEADER_BYTES = 28
_SYNCS, _ETCD_WRITE_BYTES = 200, 2300


@PROBE.handled_by
def probe(request: Probe) -> Measurements:
    interface = _interface_with(request["own_address"])
    name, mac = interface["ifname"], bytes.fromhex(interface["address"].replace(":", ""))
    with ThreadPoolExecutor(64) as pool:
        owners = pool.submit(_macs_by_address, name, request["arp"])
        dhcp = pool.submit(_dhcp_servers, name, mac) if request["asks_dhcp"] else None
        latency = pool.submit(_sync_latency) if request["times_disk"] else None
        registries = pool.map(
            lambda url: _registry_error(url, request["web"]), request["registries"]
        )
        # An existing machine may lack ping until `setup` has run. The workstation reports that.
        pinged = request["ping"] if run_unchecked("ping", "-V").returncode != NOT_INSTALLED else []
        pings = pool.map(lambda address: _ping_both_sizes(address, request["mtu"]), pinged)
        answers = pool.map(lambda query: _query_dns(*query), request["dns"])
        return {
            "owners": owners.result(),
            "dhcp_servers": dhcp.result() if dhcp else [],
            "sync_ms": latency.result() if latency else None,
            "registries": dict(zip(request["registries"], registries)),
            "pings": dict(zip(pinged, pings)),
            "answers": list(answers),
            "mtu": interface["mtu"],
        }


def _interface_with(address: str) -> Any:
    for interface in json.loads(run("ip", "-json", "address")):
        if any(entry.get("local") == address for entry in interface["addr_info"]):
            return interface
    raise Failure(f"No interface of the helper has {address}. Check helper.ip.")


def _replies(
    sock: socket.socket, send: Callable[[], object], rounds: int, seconds_per_round: float
) -> Iterator[bytes]:
    for _ in range(rounds):
        send()
        deadline = time.monotonic() + seconds_per_round
        while (left := deadline - time.monotonic()) > 0:
            sock.settimeout(left)
            with suppress(socket.timeout):
                yield sock.recv(65535)


def _macs_by_address(interface: str, addresses: list[str]) -> dict[str, str]:
    """The MAC of each address that is in use.

    A datagram makes the kernel send an ARP request, which a machine answers despite its firewall.
    """
    if not addresses:
        return {}
    run("ip", "-4", "neighbour", "flush", "dev", interface)  # the cache may list a deleted VM
    for address in addresses:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock, suppress(OSError):
            sock.sendto(b"", (address, _DISCARD_PORT))
    time.sleep(_ARP_SECONDS)
    neighbours = json.loads(run("ip", "-json", "neighbour", "show", "dev", interface))
    macs = {entry["dst"]: entry["lladdr"] for entry in neighbours if "lladdr" in entry}
    return {address: macs[address] for address in addresses if address in macs}


def _dhcp_servers(interface: str, mac: bytes) -> list[str]:
    """The DHCP servers that answer a DISCOVER. Ours do not, because they serve only nodes' MACs."""
    transaction_id = secrets.token_bytes(4)
    discover = bytes([1, 1, 6, 0]) + transaction_id + b"\0\0\x80\0" + bytes(16) + mac + bytes(202)
    discover = (discover + _DHCP_COOKIE + bytes([53, 1, 1, 255])).ljust(300, b"\0")
    datagram = struct.pack("!HHHH", 68, 67, 8 + len(discover), 0) + discover
    header = struct.pack("!BBHIBBHII", 0x45, 0, 20 + len(datagram), 0, 64, 17, 0, 0, 0xFFFFFFFF)
    packet = header[:10] + _checksum(header) + header[12:] + datagram
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_IPV4)) as sock:
        sock.bind((interface, _IPV4))
        target = (interface, _IPV4, 0, 0, _BROADCAST)
        # Many servers first ping the address that they mean to offer, for up to three seconds.
        replies = _replies(sock, lambda: sock.sendto(packet, target), 2, 1.75)
        offers = [r for r in replies if r[28:29] == b"\2" and r[32:36] == transaction_id]
    return sorted({socket.inet_ntoa(offer[12:16]) for offer in offers})


def _ping_both_sizes(address: str, mtu: int) -> dict[str, bool]:
    answers = _ping(address, 64)
    return {"small": answers, "full": answers and _ping(address, mtu)}


def _ping(address: str, size: int) -> bool:
    """Whether a packet of `size` bytes, which must not be fragmented, is answered in a second."""
    options = "-n", "-c", "1", "-i", "0.3", "-w", "1", "-M", "do"
    return succeeds("ping", *options, "-s", str(size - _PING_HEADER_BYTES), address)


def _checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return (0xFFFF - total).to_bytes(2, "big")


def _query_dns(server: str, query: str) -> str | None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock, suppress(OSError):
        sock.connect((server, 53))
        for reply in _replies(sock, lambda: sock.send(base64.b64decode(query)), 3, 1.5):
            return base64.b64encode(reply).decode()
    return None


def _registry_error(url: str, web: InternetAccess) -> str | None:
    try:
        downloads.open_url(url, web, timeout=10).close()
    except (OSError, http.client.HTTPException) as error:
        asks_for_login = isinstance(error, urllib.error.HTTPError) and error.code == 401
        return None if asks_for_login else str(getattr(error, "reason", error))
    return None


def _sync_latency() -> float:
    """The 99th percentile of the disk's sync time for writes like etcd's, in milliseconds."""
    times: list[float] = []
    with tempfile.TemporaryFile(dir=paths.HOME, buffering=0) as file:
        while len(times) < _SYNCS and sum(times) < 3:
            file.write(os.urandom(_ETCD_WRITE_BYTES))
            began = time.perf_counter()
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - began)
    return 1000 * sorted(times)[(len(times) - 1) * 99 // 100]
