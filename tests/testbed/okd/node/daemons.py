"""What NetworkManager and chrony make of a node's files. They read them once, at boot."""

import configparser
import contextlib
import dataclasses
import fnmatch
import socket

CHRONY = "/etc/chrony.conf"
_NETWORK_MANAGER = "/etc/NetworkManager/conf.d/*.conf"
_NTP_REQUEST, _UNSYNCHRONIZED = b"\x23" + bytes(47), 3


def start(guest, files):
    guest.addressing = with_global_dns(guest.addressing, files)
    guest.record.resolvers = tuple(guest.addressing.resolvers)
    lines = map(str.split, files.get(CHRONY, "").splitlines())
    guest.record.time_servers = tuple(words[1] for words in lines if words[:1] == ["server"])


def with_global_dns(addressing, files):
    """After NetworkManager's nm-dns-manager.c: global servers replace all of a connection's DNS."""
    config = configparser.ConfigParser(interpolation=None)
    for path in sorted(fnmatch.filter(files, _NETWORK_MANAGER)):
        config.read_string(files[path])

    def listed(section, key):
        return tuple(filter(None, config.get(section, key, fallback="").split(",")))

    if not (servers := listed("global-dns-domain-*", "servers")):
        return addressing
    search = listed("global-dns", "searches")
    return dataclasses.replace(addressing, resolvers=servers, search=search)


def time_sources(guest):
    """Those of the node's time servers that give it the time now."""
    found = []
    for server in guest.record.time_servers:
        with guest.socket(socket.SOCK_DGRAM) as udp, contextlib.suppress(OSError):
            udp.settimeout(1)
            udp.sendto(_NTP_REQUEST, (guest.resolve(server)[0], 123))
            if udp.recv(48)[0] >> 6 != _UNSYNCHRONIZED:
                found.append(server)
    return found
