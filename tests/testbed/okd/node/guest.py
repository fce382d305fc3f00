"""One boot of a machine: its network card, its resolver and the ports that it serves."""

import contextlib
import ipaddress
import socket
import struct
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.reversename

from ... import netns
from ...site.authority import CA_FILE
from .. import certificates, wire
from ..installer import fields
from .record import Halt, PoweredOff

CARD = "eth0"
KEYS = "/home/core/.ssh/authorized_keys.d/ignition"
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Addressing:
    address: str
    netmask: str
    gateway: str | None = None
    resolvers: tuple = ()
    search: tuple = ()
    hostname: str | None = None
    mtu: int | None = None


class Guest:
    """Once it is closed, whatever waits on it raises PoweredOff."""

    def __init__(self, hardware, record, obey=None):
        self.hardware, self.record, self.obey = hardware, record, obey
        self.boot_id = str(uuid.uuid4())
        self.root = hardware.directory / "root"  # its files
        self.has_lost_power = self.has_real_kubelet = False
        self.addressing = self.hostname = None
        self.local_names = {}  # a name, or *.DOMAIN, to an address that needs no resolver
        self._off = threading.Event()
        self._lock = threading.RLock()
        self._listeners, self._extra_addresses = {}, set()
        self._cleanup = contextlib.ExitStack()
        self.namespace = netns.Namespace(netns.unique_prefix() + "node")
        self._port = self.namespace.plug_into(
            hardware.switch, hardware.bridge, mac=hardware.mac, mtu=hardware.mtu
        )
        with self.namespace.entered():
            for scope in ("all", CARD):
                Path(f"/proc/sys/net/ipv4/conf/{scope}/rp_filter").write_text("0")

    # Power.

    @contextlib.contextmanager
    def powered(self):
        """Within this the power stays on."""
        with self._lock:
            self.sleep(0)
            yield

    def sleep(self, seconds=None):
        if self._off.wait(seconds):
            raise PoweredOff

    def wait_for(self, condition, what):
        while not (value := condition()):
            self.record.say(f"waiting for {what}")
            self.sleep(0.1)
        return value

    def retry(self, what, attempt):
        while True:
            try:
                return attempt()
            except wire.FAILURES as error:
                self.sleep(0)
                self.record.say(f"{what}: {error}")
                self.sleep(RETRY_SECONDS)
                self.record.waiting_seconds += RETRY_SECONDS

    def at_power_off(self, callback):
        with self._lock:
            self._cleanup.callback(callback)
            if self._off.is_set():
                self._cleanup.close()

    def close(self, *, abruptly):
        with self._lock:
            if self._off.is_set():
                return
            self._off.set()
            self.has_lost_power = abruptly
            # After a power cut, peers hear nothing of their connections' end.
            steps = [self._stop_listening, self._unplug]
            for step in reversed(steps) if abruptly else steps:
                step()
            self._cleanup.close()
            self.namespace.close()

    # The network card.

    def link_up(self):
        with self.powered():
            self.namespace.ip("link", "set", CARD, "up")

    def replug(self, changes, up):
        with self.powered():
            self.hardware = self.hardware.rewired(self._port, changes, up)

    def configure(self, addressing):
        if (mtu := addressing.mtu or self.hardware.mtu) > self.hardware.mtu:
            raise Halt(f"MTU {mtu} is more than the card's {self.hardware.mtu}")
        try:
            interface = ipaddress.ip_interface(f"{addressing.address}/{addressing.netmask}")
        except ValueError as error:
            raise Halt(f"bad network settings: {error}") from error
        commands = [
            f"address flush {CARD}",
            f"link set {CARD} up mtu {mtu}",
            f"address add {interface} dev {CARD}",
        ]
        if gateway := addressing.gateway:
            if (fields.address(gateway) or interface.network[0] - 1) not in interface.network:
                raise Halt(f"the gateway {gateway} is not on {interface.network}")
            commands.append(f"route replace default via {gateway}")
        with self.powered():
            self.namespace.run("ip", "-batch", "-", input="\n".join(commands))
            self._announce(addressing.address)
            self.addressing = addressing

    def hold_addresses(self, addresses):
        """Have exactly these besides its own, as keepalived arranges."""
        with contextlib.suppress(PoweredOff), self.powered():
            for address in self._extra_addresses - addresses:
                self.namespace.ip("address", "delete", f"{address}/32", "dev", CARD)
            for address in addresses - self._extra_addresses:
                self.namespace.ip("address", "add", f"{address}/32", "dev", CARD)
                self._announce(address)
            self._extra_addresses = addresses

    def socket(self, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        with self.namespace.entered():
            return socket.socket(family, kind)

    # Serving.

    def listen(self, port, handle):
        with self.powered():
            listener = self._listener(port, handle)
            self._cleanup.callback(listener.close)

    def serve_exactly(self, handlers):
        """Open and close the cluster's ports until they are those of `handlers`."""
        with contextlib.suppress(PoweredOff), self.powered():
            for port in self._listeners.keys() - handlers.keys():
                self._listeners.pop(port).close()
            for port in handlers.keys() - self._listeners.keys():
                self._listeners[port] = self._listener(port, handlers[port])

    def stop_accepting(self, port):
        """The connections that this port has go on."""
        if listener := self._listeners.get(port):
            listener.stop_accepting()

    def write_keys(self, entries):
        with contextlib.suppress(PoweredOff), self.powered():
            (file := self.root / KEYS.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".new")
            draft.write_text("".join(f"{entry}\n" for entry in entries))
            draft.replace(file)

    # Asking.

    def resolve(self, name):
        if fields.address(name):
            return [name]
        wildcard = "*." + name.partition(".")[2]
        if address := self.local_names.get(name) or self.local_names.get(wildcard):
            return [address]
        for candidate in (name, *(f"{name}.{domain}" for domain in self.addressing.search)):
            if addresses := self._ask(candidate, "A"):
                return addresses
        raise OSError(f"lookup {name} on {self.addressing.resolvers}: no such host")

    def reverse_name(self):
        names = self._ask(dns.reversename.from_address(self.addressing.address), "PTR")
        return names[0].rstrip(".") if names else None

    def connect(self, host, port):
        for address in self.resolve(host):
            connection = self.socket()
            connection.settimeout(3)
            try:
                connection.connect((address, port))
            except OSError as error:
                connection.close()
                failure = OSError(f"dial tcp {address}:{port}: {error}")
            else:
                return connection
        raise failure

    def get(self, url, authority=None):
        """The body at a URL. A server's own trouble is an OSError; a refusal is a Halt."""
        scheme = urlsplit(url).scheme
        if scheme not in ("http", "https"):
            raise Halt(f"{url}: unsupported scheme")
        tls = scheme == "https" and certificates.client_context(authority or CA_FILE.read_text())
        reply = wire.request(self.connect, url, tls=tls)
        if reply.status in (301, 302, 303, 307, 308):
            return self.get(urljoin(url, reply.headers["Location"]), authority)
        if reply.status != 200:
            raise (OSError if reply.status >= 500 else Halt)(f"GET {url}: {reply.status}")
        return reply.body

    def _ask(self, name, kind):
        """As glibc does, believe the first server that answers, even if it knows no such name."""
        query = dns.message.make_query(name, kind)
        for server in self.addressing.resolvers[:3]:
            with contextlib.suppress(dns.exception.DNSException, OSError), self.namespace.entered():
                response = dns.query.udp(query, server, timeout=1)
                if response.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                    return [str(record) for record in response.resolve_chaining().answer or ()]
        return []

    def _listener(self, port, handle):
        with self.namespace.entered():
            listening = socket.create_server(("", port), backlog=128)
        return wire.Listener(listening, handle)

    def _announce(self, address):
        mac, ip = bytes.fromhex(self.hardware.mac.replace(":", "")), socket.inet_aton(address)
        arp = struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1) + mac + ip + bytes(6) + ip
        with self.socket(socket.SOCK_DGRAM, socket.AF_PACKET) as raw:
            raw.sendto(arp, (CARD, 0x0806, 0, 0, b"\xff" * 6))

    def _stop_listening(self):
        for listener in self._listeners.values():
            listener.close()

    def _unplug(self):
        self.hardware.switch.run("ip", "link", "delete", self._port, check=False)
