"""Reading a file by TFTP (RFC 1350, 2348)."""

import socket
import struct

READ, DATA, ACKNOWLEDGE, ERROR, OPTIONS = 1, 3, 4, 5, 6


def read(guest, server, name):
    message = struct.pack("!H", READ) + name.encode() + b"\0octet\0blksize\x001432\0"
    peer, block_size, blocks = (guest.resolve(server)[0], 69), 512, []
    with guest.socket(socket.SOCK_DGRAM) as udp:
        udp.settimeout(5)
        while True:
            udp.sendto(message, peer)
            if blocks and len(blocks[-1]) < block_size:
                return b"".join(blocks)
            packet, peer = udp.recvfrom(2048)
            kind, number = struct.unpack_from("!HH", packet)
            if kind == ERROR:
                raise OSError(f"tftp://{server}/{name}: {packet[4:-1].decode()}")
            if kind == OPTIONS:
                block_size = int(packet.split(b"\0")[2])
            elif kind == DATA and number == len(blocks) + 1:
                blocks.append(packet[4:])
            message = struct.pack("!HH", ACKNOWLEDGE, len(blocks))
