"""Requests lost when a node fails. Every balancer faces the same fault at the same moment."""

import asyncio
import contextlib
import itertools
import random
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.render.bed import Bed
from tests.render.nodes import Node, connect_to, many_addresses
from tests.render.stacks import on_the_bed, stack_file

from . import Table

RATE, SECONDS, PATIENCE = 25, 12, 2
WATCH_PATIENCE = 15
PLAN, CREDENTIALS = on_the_bed({"cluster.installer": "agent"})
ADDRESS = PLAN.helpers[0].ip

# Each is a section's option lines and its servers' options.
BASELINES = {
    "TCP checks, HAProxy's defaults": ("", "check"),
    "Readiness every 10 s": ("{readiness}", "{check} inter 10s fall 2 rise 3"),
    "Readiness every 1 s": ("{readiness}", "{check} inter 1s fall 2 rise 3"),
}


class Entry(NamedTuple):
    name: str
    port: int
    balance: str
    path: str
    check: str

    def ports(self):
        """By balancer. The baselines listen beside ours."""
        baselines = {name: self.port + 10_000 * n for n, name in enumerate(BASELINES, 1)}
        return baselines | {"okd-infra": self.port}


ENTRIES = (
    Entry("API", 6443, "roundrobin", "/readyz", "check check-ssl verify none"),
    Entry("Ingress", 443, "source", "/healthz/ready", "check port 1936"),
)


def baseline_config(entry):
    lines = [
        "global",
        "max-spread-checks 100ms",
        "defaults",
        "mode tcp",
        "timeout connect 10s",
        "timeout client 1m",
        "timeout server 1m",
    ]
    words = {"readiness": f"option redispatch\noption httpchk GET {entry.path}", **entry._asdict()}
    for name, (options, server_options) in BASELINES.items():
        port = entry.ports()[name]
        lines += [f"listen port-{port}", f"bind :{port}", f"balance {entry.balance}"]
        lines.append(options.format(**words))
        lines += [
            f"server {node.name} {node.ip}:{entry.port} {server_options.format(**words)}"
            for node in PLAN.control_plane
        ]
    return "\n".join(lines) + "\n"


class ResumingTls(ssl.SSLContext):
    """Full handshakes for four balancers at once would take a whole core."""

    session = None

    def wrap_bio(self, *streams, **options):
        return super().wrap_bio(*streams, **options, session=self.session)


async def is_lost(port, source, tls):
    try:
        async with asyncio.timeout(PATIENCE):
            reader, writer = await asyncio.open_connection(
                str(ADDRESS), port, ssl=tls, local_addr=(source, 0)
            )
            try:
                writer.write(b"GET / HTTP/1.1\r\n\r\n")
                return b" 200 " not in await reader.readline()
            finally:
                writer.transport.abort()
    except OSError:
        return True


class Trial:
    def __init__(self, bed):
        self.helper = bed.helper(PLAN.helpers[0])
        self.nodes = [Node(bed, machine) for machine in PLAN.control_plane]
        self.victim = self.nodes[1]
        self.client = bed.host(bed.network.subnet[99])
        self.sources = many_addresses(self.client, bed.network.subnet, 60)
        self.helper.apply(PLAN, CREDENTIALS, "haproxy")
        self.tls = ResumingTls(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self.tls.maximum_version = ssl.TLSVersion.TLSv1_2
        with self.client.entered():
            first = socket.create_connection((str(PLAN.control_plane[0].ip), 6443))
        with self.tls.wrap_socket(first) as first:
            self.tls.session = first.session

    @contextlib.contextmanager
    def balancers(self, entry):
        """All of them healthy, with no memory of the last fault."""
        for node in PLAN.control_plane:
            self.helper.run("ping", "-c1", "-w10", node.ip)
        self.helper.write("/etc/haproxy/baselines.cfg", baseline_config(entry))
        haproxy = ("haproxy", "-Ws", "-f", "/etc/haproxy/baselines.cfg")
        self.helper.run("systemd-run", "--unit=baselines", "--collect", "-pType=notify", *haproxy)
        self.helper.systemctl("restart", "haproxy")
        time.sleep(2 + random.random())  # so that faults do not keep step with the checks
        try:
            yield
        finally:
            self.helper.systemctl("stop", "baselines")

    def requests_lost(self, entry, fault):
        async def traffic():
            requests = {name: [] for name in entry.ports()}
            start = time.monotonic()
            for tick, source in zip(range(RATE * SECONDS), itertools.cycle(self.sources)):
                await asyncio.sleep(start + tick / RATE - time.monotonic())
                for name, port in entry.ports().items():
                    requests[name].append(asyncio.create_task(is_lost(port, source, self.tls)))
            return {name: sum(await asyncio.gather(*each)) for name, each in requests.items()}

        with self.balancers(entry), fault(), self.client.entered():
            return asyncio.run(traffic())

    def seconds_to_close_a_watch(self, entry):
        def wait(watch):
            watch.sock.settimeout(WATCH_PATIENCE)
            with contextlib.closing(watch), contextlib.suppress(TimeoutError):
                watch.wait_until_closed()
                return f"{time.monotonic() - start:.1f} s"
            return f"over {WATCH_PATIENCE} s"

        with self.balancers(entry), ThreadPoolExecutor() as pool:
            watches = [
                connect_to(self.victim.name, self.client, ADDRESS, port, self.sources)
                for port in entry.ports().values()
            ]
            time.sleep(0.1)
            with self.victim.without_power():
                start = time.monotonic()
                return dict(zip(entry.ports(), pool.map(wait, watches), strict=True))

    @contextlib.contextmanager
    def on_every_node(self, fault, seconds):
        with contextlib.ExitStack() as faults:
            for node in self.nodes:
                faults.enter_context(fault(node))
            threading.Timer(seconds, faults.close).start()
            yield

    @contextlib.contextmanager
    def reloads(self):
        """Three of them, while a node that answers 503 is already out."""

        def reload():
            for _ in range(3):
                time.sleep(3)
                self.helper.run("systemctl", "kill", "--kill-whom=main", "-sUSR2", *units)

        units = ("haproxy", "baselines")
        with self.victim.answering_503(), ThreadPoolExecutor() as pool:
            time.sleep(2)
            reloading = pool.submit(reload)
            yield
            reloading.result()


def run(directory):
    with Bed(stack_file("compact-ha"), directory) as bed:
        trial = Trial(bed)
        faults = {
            "No fault": contextlib.nullcontext,  # losses here mean that the machine is too busy
            "Crash": trial.victim.crashed,
            "Power": trial.victim.without_power,
            "503": trial.victim.answering_503,
            "Election": lambda: trial.on_every_node(Node.unready, 3),
            "Stall": lambda: trial.on_every_node(Node.without_power, 1),
            "Reloads": trial.reloads,
        }
        for entry in ENTRIES:
            columns = {name: trial.requests_lost(entry, fault) for name, fault in faults.items()}
            columns["Dead watch closes"] = trial.seconds_to_close_a_watch(entry)
            yield Table(
                f"{entry.name}: requests lost of {RATE * SECONDS}",
                list(columns),
                {name: [column[name] for column in columns.values()] for name in entry.ports()},
            )
