"""A DHCP client (RFC 2131, 2132) that can pass for firmware, for iPXE or for the system."""

import contextlib
import os
import socket
import struct
import time
from dataclasses import dataclass

from .guest import CARD, Addressing

COOKIE = bytes([99, 130, 83, 99])
DISCOVER, OFFER, REQUEST, ACK = 1, 2, 3, 5
NETMASK, ROUTER, RESOLVERS, HOSTNAME, DOMAIN, MTU = 1, 3, 6, 12, 15, 26
WANTED_ADDRESS, TYPE, SERVER, PARAMETERS, VENDOR = 50, 53, 54, 55, 60
TFTP_SERVER, BOOT_FILE, USER_CLASS, ARCHITECTURE, IPXE = 66, 67, 77, 93, 175
IPXE_PRIORITY = 1
# From iPXE's include/ipxe/features.h: HTTP, TFTP and DNS, then bzImage and PXE, or EFI.
IPXE_FEATURES = {False: (0x13, 0x16, 0x17, 0x18, 0x21), True: (0x13, 0x16, 0x17, 0x24)}
RESEND_SECONDS = (1, 2, 4, 8)


@dataclass
class Lease:
    address: str
    next_server: str
    file: str
    options: dict

    @property
    def boot_file(self):
        return self._text(BOOT_FILE) or self.file

    @property
    def boot_server(self):
        return self._text(TFTP_SERVER) if self.next_server == "0.0.0.0" else self.next_server

    @property
    def priority(self):
        value = _options(self.options.get(IPXE, b"")).get(IPXE_PRIORITY, b"")
        return int.from_bytes(value, signed=True)

    def addressing(self):
        return Addressing(
            self.address,
            next(iter(self._addresses(NETMASK)), "255.255.255.0"),
            next(iter(self._addresses(ROUTER)), None),
            self._addresses(RESOLVERS),
            tuple(self._text(DOMAIN).split()),
            self._text(HOSTNAME) or None,
            int.from_bytes(self.options.get(MTU, b"")) or None,
        )

    def _text(self, code):
        return self.options.get(code, b"").rstrip(b"\0").decode()

    def _addresses(self, code):
        data = self.options.get(code, b"")
        return tuple(socket.inet_ntoa(data[at : at + 4]) for at in range(0, len(data), 4))


def for_firmware(guest, *, is_ipxe):
    is_uefi = guest.hardware.firmware == "ovmf"
    architecture = 7 if is_uefi else 0
    options = {
        PARAMETERS: bytes([NETMASK, ROUTER, RESOLVERS, HOSTNAME, DOMAIN, 43, VENDOR, 66, 67, IPXE]),
        VENDOR: b"PXEClient:Arch:%05d:UNDI:003010" % architecture,
        ARCHITECTURE: architecture.to_bytes(2),
    }
    if is_ipxe:
        features = b"".join(bytes([code, 1, 1]) for code in IPXE_FEATURES[is_uefi])
        options |= {USER_CLASS: b"iPXE", IPXE: features}

    def rank(offer):
        return offer.priority * is_ipxe, bool(offer.boot_file)

    return _lease(guest, options, rank, patience=2, is_final=lambda offer: offer.boot_file)


def for_system(guest):
    """NetworkManager takes the first offer. Here a server that does not know the node wins."""
    options = {PARAMETERS: bytes([NETMASK, ROUTER, RESOLVERS, HOSTNAME, DOMAIN, MTU])}

    def is_stranger(offer):
        return HOSTNAME not in offer.options

    return _lease(guest, options, is_stranger, patience=0.2, is_final=is_stranger)


def _lease(guest, options, rank, patience, is_final):
    guest.link_up()
    mac = bytes.fromhex(guest.hardware.mac.replace(":", ""))
    with guest.socket(socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, CARD.encode())
        udp.bind(("", 68))
        for seconds in RESEND_SECONDS:
            guest.sleep(0)
            transaction = os.urandom(4)
            _send(udp, transaction, mac, {TYPE: bytes([DISCOVER])} | options)
            if not (first := _receive(udp, transaction, OFFER, seconds)):
                continue
            offers = [first]
            while not is_final(offers[-1]) and (
                more := _receive(udp, transaction, OFFER, patience)
            ):
                offers.append(more)
            offer = max(offers, key=rank)
            choice = {
                WANTED_ADDRESS: socket.inet_aton(offer.address),
                SERVER: offer.options[SERVER],
            }
            _send(udp, transaction, mac, {TYPE: bytes([REQUEST])} | choice | options)
            if lease := _receive(udp, transaction, ACK, 3):
                return lease
    raise OSError("no DHCP server gave a lease")


def _send(udp, transaction, mac, options):
    header = struct.pack("!4B4sHH16x16s192x", 1, 1, 6, 0, transaction, 0, 0x8000, mac)
    encoded = b"".join(bytes([code, len(value)]) + value for code, value in options.items())
    udp.sendto((header + COOKIE + encoded + b"\xff").ljust(300, b"\0"), ("255.255.255.255", 67))


def _receive(udp, transaction, kind, seconds):
    deadline = time.monotonic() + seconds
    with contextlib.suppress(TimeoutError):
        while (left := deadline - time.monotonic()) > 0:
            udp.settimeout(left)
            packet = udp.recv(2048)
            options = _options(packet[240:])
            if packet[4:8] == transaction and options.get(TYPE) == bytes([kind]):
                file = packet[108:236].partition(b"\0")[0].decode(errors="replace")
                yours, server = socket.inet_ntoa(packet[16:20]), socket.inet_ntoa(packet[20:24])
                return Lease(yours, server, file, options)
    return None


def _options(data):
    options = {}
    while (data := data.lstrip(b"\0")) and data[0] != 255:
        end = 2 + data[1]
        options[data[0]] = options.get(data[0], b"") + data[2:end]
        data = data[end:]
    return options
