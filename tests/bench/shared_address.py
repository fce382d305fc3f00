"""How long DNS, the API and ingress are away when the helper with the shared address fails."""

import contextlib
import itertools
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

import dns.exception

from tests.lab.support import resolve
from tests.render.bed import Bed, Helper
from tests.render.nodes import Node, many_addresses, served_by
from tests.render.stacks import stack_file, with_credentials
from tests.testbed.waiting import wait_until

from . import Table

ROUNDS, PATIENCE = 3, 10
RATE, QUIET_SECONDS, DARK_SECONDS, REQUEST_PATIENCE = 25, 6, 5, 3
PLAN, CREDENTIALS = with_credentials("compact-ha")
SHARED = PLAN.shared_address
# keepalived's default timing, and the usual script that looks for HAProxy.
BASELINE = """
vrrp_script haproxy {{
    script "/usr/bin/pgrep -x haproxy"
    interval 2
}}
vrrp_instance baseline {{
    interface eth0
    virtual_router_id 1
    state BACKUP
    nopreempt
    priority {priority}
    virtual_ipaddress {{
        {address}/24
    }}
    track_script {{
        haproxy
    }}
}}
"""


@contextlib.contextmanager
def haproxy_lost(helper):
    """Killed, and unable to start again."""
    config = "/etc/haproxy/haproxy.cfg"
    helper.run("sh", "-c", f"mv {config} {config}.away; systemctl kill --signal=KILL haproxy")
    yield
    helper.run("mv", f"{config}.away", config)
    helper.systemctl("restart", "haproxy")


@contextlib.contextmanager
def haproxy_frozen(helper):
    helper.run("systemctl", "kill", "--signal=STOP", "haproxy")
    yield
    helper.run("systemctl", "kill", "--signal=CONT", "haproxy", check=False)
    helper.systemctl("restart", "haproxy")


def active(helpers, client):
    def only_holder():
        holders = [helper for helper in helpers if helper.holds(SHARED)]
        return len(holders) == 1 and served_by(client, SHARED, 6443, timeout=1) and holders[0]

    return wait_until(only_holder, "the address to settle")


def outage(helpers, client, fault):
    """Seconds from the fault until a new connection is served."""

    def probe():
        if served_by(client, SHARED, 6443, timeout=1):
            served.append(time.monotonic())

    time.sleep(5)  # for the helper that failed last to be ready to take over
    served = []
    with fault(active(helpers, client)), ThreadPoolExecutor(60) as pool:
        start = time.monotonic()
        while not served and time.monotonic() - start < PATIENCE:
            pool.submit(probe)
            time.sleep(0.02)
        return served[0] - start if served else math.inf


class HostLoss:
    """Under traffic, the active helper loses power together with the node on its host."""

    def __init__(self, helpers, nodes, client, sources):
        self._helpers, self._nodes, self._client = helpers, nodes, client
        self._sources = itertools.cycle(sources)

    def row(self):
        active(self._helpers, self._client)  # the first election is no takeover
        before = self._takeovers()
        rounds = [self._round() for _ in range(ROUNDS)]
        worst = [map(max, zip(*service, strict=True)) for service in zip(*rounds, strict=True)]
        cells = [f"{seconds:.1f} s, {lost} lost" for seconds, lost in worst]
        return [*cells, self._takeovers() - before - ROUNDS]

    def _takeovers(self):
        logs = (helper.run("journalctl", "-u", "keepalived").stdout for helper in self._helpers)
        return sum(log.count("Entering MASTER STATE") for log in logs)

    def _round(self):
        """For each service, the seconds until it answers a new request, and the requests lost."""
        helper = active(self._helpers, self._client)
        [node] = [self._nodes[m.name] for m in PLAN.nodes if m.host == helper.machine.host]
        requests = {service: [] for service in (self._dns, self._api, self._ingress)}
        with ThreadPoolExecutor(3 * RATE * (REQUEST_PATIENCE + 1)) as pool:
            # The fault must not keep step with keepalived's advertisements.
            self._send(pool, requests, QUIET_SECONDS + random.random())
            with node.without_power(), helper.unplugged():
                cut = time.monotonic()
                self._send(pool, requests, DARK_SECONDS)
                results = [[each.result() for each in sent] for sent in requests.values()]
        return [
            (
                min((end for start, end in each if start > cut), default=math.inf) - cut,
                sum(end == math.inf for _, end in each),
            )
            for each in results
        ]

    def _send(self, pool, requests, seconds):
        def timed(service):
            return time.monotonic(), time.monotonic() if service() else math.inf

        start = time.monotonic()
        for tick in range(int(seconds * RATE)):
            time.sleep(max(start + tick / RATE - time.monotonic(), 0))
            for service, sent in requests.items():
                sent.append(pool.submit(timed, service))

    def _dns(self):
        with contextlib.suppress(dns.exception.Timeout, OSError):
            answer = resolve(self._client, SHARED, f"api.{PLAN.zone}", timeout=REQUEST_PATIENCE)
            return answer == [str(SHARED)]
        return False

    def _api(self):
        return served_by(self._client, SHARED, 6443, timeout=REQUEST_PATIENCE)

    def _ingress(self):
        source = next(self._sources)
        return served_by(self._client, SHARED, 443, timeout=REQUEST_PATIENCE, source=source)


def use_baseline(helpers):
    for priority, helper in enumerate(helpers, 100):
        helper.systemctl("stop", "keepalived")
        for unit in ("haproxy", "keepalived"):
            helper.run("rm", "-r", f"/etc/systemd/system/{unit}.service.d")
        text = BASELINE.format(priority=priority, address=SHARED)
        helper.write("/etc/keepalived/keepalived.conf", text)
        helper.systemctl("daemon-reload")
        helper.systemctl("start", "keepalived")


def run(directory):
    def worst_outages():
        faults = Helper.unplugged, haproxy_lost, haproxy_frozen
        worst = [max(outage(helpers, client, fault) for _ in range(ROUNDS)) for fault in faults]
        return [f"over {PATIENCE} s" if each == math.inf else f"{each:.1f} s" for each in worst]

    with Bed(stack_file("compact-ha"), directory) as bed:
        client = bed.host(bed.network.subnet[99])
        nodes = {machine.name: Node(bed, machine) for machine in PLAN.control_plane}
        helpers = [bed.helper(machine) for machine in PLAN.helpers]
        for helper in helpers:
            helper.apply(PLAN, CREDENTIALS, "dnsmasq", "haproxy", "keepalived", "watchdog")
        host_loss = HostLoss(helpers, nodes, client, many_addresses(client, bed.network.subnet))
        our_host_loss, ours = host_loss.row(), worst_outages()
        for helper in helpers:
            helper.systemctl("stop", "okd-infra-watchdog")
        without_watchdog = worst_outages()
        use_baseline(helpers)
        yield Table(
            f"The active helper's host loses power, at {RATE} requests a second to each service: "
            f"time until it answers again, worst of {ROUNDS}",
            ["DNS", "API", "Ingress", "Needless takeovers"],
            {"keepalived's defaults": host_loss.row(), "okd-infra": our_host_loss},
        )
        yield Table(
            f"API outage, worst of {ROUNDS}",
            ["Helper lost", "HAProxy lost", "HAProxy frozen"],
            {
                "keepalived's defaults, script every 2 s": worst_outages(),
                "Without the watchdog": without_watchdog,
                "okd-infra": ours,
            },
        )
