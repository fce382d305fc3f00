"""The one question that the lab asks of QEMU's guest agent."""

import os
import socket


def answers(socket_path):
    try:
        # By way of a descriptor, because a socket's address holds only 107 bytes of path.
        handle = os.open(socket_path, os.O_PATH)
    except OSError:
        return False
    try:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(1)
            channel.connect(f"/proc/self/fd/{handle}")
            channel.sendall(b'{"execute": "guest-ping"}\n')
            return b"return" in channel.recv(4096)
    except OSError:
        return False
    finally:
        os.close(handle)
