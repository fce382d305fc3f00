"""Requests lost to work that somebody has asked for, today and with the first release's code."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.lab import node_settings
from tests.lab.support import Rehearsal, dial

from . import Table

RATE, PATIENCE = 25, 3
CHANGES = {"workers.compute": {"count": 3, "firstIp": "192.168.1.201"}}
CLIENTS = [f"192.168.1.{number}" for number in range(240, 248)]  # ingress is balanced by source


def is_answered(client, address, port):
    try:
        with dial(client, address, port, PATIENCE) as connection:
            connection.sendall(b"HEAD /version HTTP/1.1\r\nHost: lab\r\n\r\n")
            return connection.recv(4096).startswith(b"HTTP/1.1 ")
    except OSError:
        return False


@contextmanager
def traffic(clients, address, ports=(6443, 443), request=is_answered, rate=RATE):
    """Yields the answers to come, by port. A slow one does not hold the next request back."""
    asked, is_over = {port: [] for port in ports}, threading.Event()

    def ask():
        began = time.monotonic()
        for number, client in enumerate(itertools.cycle(clients)):
            if is_over.wait(began + number / rate - time.monotonic()):
                return
            for port, answers in asked.items():
                answers.append(pool.submit(request, client, address, port))

    with ThreadPoolExecutor(4 * RATE * PATIENCE) as pool:
        (thread := threading.Thread(target=ask)).start()
        try:
            yield asked
            time.sleep(1)
        finally:
            is_over.set()
            thread.join()


def active_helper(lab):
    shared = f"{lab.plan.shared_address}/"
    return next(h.name for h in lab.plan.helpers if shared in lab.ssh(str(h.ip), "ip address"))


def operations(lab):
    def with_router():
        return next(name for name in lab.okd.cluster.router_nodes if name.startswith("compute"))

    def shrink():
        lab.edit("workers.compute.count", 2)
        lab.up()

    def reboot_every_node():
        node_settings.set_motd(lab, "edited")
        lab.up()
        node_settings.assert_on_every_node(lab, motd="edited")

    member = lab.plan.control_plane[1].name
    return {
        "`restart` of a member": lambda: lab.say("restart", member),
        "`restart` of a router's node": lambda: lab.say("restart", with_router()),
        "`restart` of the active helper": lambda: lab.say("restart", active_helper(lab)),
        "`replace` of a member": lambda: lab.say("replace", member, "--yes"),
        "`replace` of a router's node": lambda: lab.say("replace", with_router(), "--yes"),
        "An edit that reboots every node": reboot_every_node,
        "A shrink": shrink,
        "`up --replace` of the active helper": lambda: lab.up(
            "--replace", lab.urn(f"cluster-{active_helper(lab)}-vm")
        ),
    }


def losses(directory):
    with Rehearsal("compact-ha", directory, CHANGES) as lab:
        lab.up()
        lab.okd.cluster.spread_etcd()
        lab.okd.cluster.router_grace_seconds = 3
        clients = list(map(lab.client, CLIENTS))
        for title, act in operations(lab).items():
            time.sleep(6)  # for etcd and keepalived to settle
            with traffic(clients, str(lab.plan.shared_address)) as asked:
                act()
            counts = [[answer.result() for answer in answers] for answers in asked.values()]
            yield title, [f"{each.count(False)} of {len(each)}" for each in counts]


def run(directory):
    yield Table("Requests lost", ["API", "Ingress"], dict(losses(directory)))
