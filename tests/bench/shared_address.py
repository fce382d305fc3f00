"""How long the API is away when the helper that holds the shared address fails."""

import contextlib
import math
import time
from concurrent.futures import ThreadPoolExecutor

from tests.render.bed import Bed, Helper
from tests.render.nodes import Node, served_by
from tests.render.stacks import stack_file, with_credentials
from tests.testbed.waiting import wait_until

from . import Table

ROUNDS, PATIENCE = 3, 10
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


def outage(helpers, client, fault):
    """Seconds from the fault until a new connection is served."""

    def only_holder():
        holders = [helper for helper in helpers if helper.holds(SHARED)]
        return len(holders) == 1 and served_by(client, SHARED, 6443, timeout=1) and holders[0]

    def probe():
        if served_by(client, SHARED, 6443, timeout=1):
            served.append(time.monotonic())

    time.sleep(5)  # for the helper that failed last to be ready to take over
    served = []
    with fault(wait_until(only_holder, "the address to settle")), ThreadPoolExecutor(60) as pool:
        start = time.monotonic()
        while not served and time.monotonic() - start < PATIENCE:
            pool.submit(probe)
            time.sleep(0.02)
        return served[0] - start if served else math.inf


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
        for machine in PLAN.control_plane:
            Node(bed, machine)
        helpers = [bed.helper(machine) for machine in PLAN.helpers]
        for helper in helpers:
            helper.apply(PLAN, CREDENTIALS, "haproxy", "keepalived", "watchdog")
        ours = worst_outages()
        for helper in helpers:
            helper.systemctl("stop", "okd-infra-watchdog")
        without_watchdog = worst_outages()
        use_baseline(helpers)
        yield Table(
            f"API outage, worst of {ROUNDS}",
            ["Helper lost", "HAProxy lost", "HAProxy frozen"],
            {
                "keepalived's defaults, script every 2 s": worst_outages(),
                "Without the watchdog": without_watchdog,
                "okd-infra": ours,
            },
        )
