"""Enough of a DHCP client to ask as any MAC and any firmware."""

import socket
from ipaddress import IPv4Address
from typing import NamedTuple

ROUTER, DNS, HOSTNAME, MTU, NTP, LEASE_TIME = 3, 6, 12, 26, 42, 51
_WANTED_ADDRESS, _TYPE, _SERVER, _WANTED_OPTIONS, _ARCHITECTURE, _IPXE = 50, 53, 54, 55, 93, 175
HTTP, BZIMAGE, EFI = 19, 24, 36  # what an iPXE says that it can do
_DISCOVER, _REQUEST, _ACK = b"\1", b"\3", b"\5"
_COOKIE = bytes([99, 130, 83, 99])


class Lease(NamedTuple):
    address: IPv4Address
    server: IPv4Address
    file: str
    options: dict


def lease(namespace, mac, *, architecture=None, ipxe_features=(), timeout=10):
    options = {_WANTED_OPTIONS: bytes([ROUTER, DNS, HOSTNAME, MTU, NTP])}
    if architecture is not None:
        options[_ARCHITECTURE] = architecture.to_bytes(2)
    if ipxe_features:
        options[_IPXE] = _encode(dict.fromkeys(ipxe_features, b"\1"))
    with namespace.entered(), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        client.bind(("", 68))
        client.settimeout(timeout)
        offer = _exchange(client, mac, options | {_TYPE: _DISCOVER})
        chosen = {_WANTED_ADDRESS: offer.address.packed, _SERVER: offer.options[_SERVER]}
        reply = _exchange(client, mac, options | chosen | {_TYPE: _REQUEST})
    assert reply.options[_TYPE] == _ACK
    return reply


def _exchange(client, mac, options):
    wants_broadcast = b"\x80\0"
    header = b"\1\1\6\0" + b"test" + bytes(2) + wants_broadcast + bytes(16)
    header += bytes.fromhex(mac.replace(":", ""))
    client.sendto(
        header.ljust(236, b"\0") + _COOKIE + _encode(options) + b"\xff", ("<broadcast>", 67)
    )
    reply = client.recv(1500)
    file = reply[108:236].rstrip(b"\0").decode()
    return Lease(IPv4Address(reply[16:20]), IPv4Address(reply[20:24]), file, _decode(reply[240:]))


def _encode(options):
    return b"".join(bytes([code, len(value)]) + value for code, value in options.items())


def _decode(data):
    options = {}
    while data[0] != 255:
        code, length = data[:2]
        options[code], data = data[2 : 2 + length], data[2 + length :]
    return options
