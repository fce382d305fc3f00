"""Requests lost while each of three hosts in turn is drained, rebooted and resumed."""

import time
from contextlib import contextmanager

import dns.exception

from tests.lab.support import Rehearsal, resolve

from . import Table
from .planned_work import CLIENTS, PATIENCE, RATE, is_answered, traffic

SHARED_STORAGE = {"proxmox.storage": "ceph"}
PORTS = {"API": 6443, "Ingress": 443, "DNS": 53}


@contextmanager
def installed(directory):
    """Three nodes and two helpers on three hosts. The token may not migrate."""
    with Rehearsal("compact-ha", directory, SHARED_STORAGE) as lab:
        lab.up()
        lab.okd.cluster.spread_etcd()
        lab.okd.cluster.router_grace_seconds = 3
        lab.clients = list(map(lab.client, CLIENTS))
        yield lab


@contextmanager
def under_traffic(lab, rate=RATE):
    """Yields a mapping that afterwards says, by service, whether each request was answered."""
    name, address, answers = f"api.{lab.plan.zone}", str(lab.plan.shared_address), {}

    def request(client, address, port):
        if port != PORTS["DNS"]:
            return is_answered(client, address, port)
        try:
            return resolve(client, address, name, timeout=PATIENCE) == [address]
        except (OSError, dns.exception.DNSException):
            return False

    time.sleep(6)  # for etcd and keepalived to settle
    with traffic(lab.clients, address, PORTS.values(), request, rate) as asked:
        yield answers
    for service, port in PORTS.items():
        answers[service] = [answer.result() for answer in asked[port]]


def patch(lab, host):
    lab.say("drain-host", host, "--yes")
    assert not any(vm.running and vm.host == host for vm in (lab.vm(m.name) for m in lab.plan.vms))
    lab.proxmox.reboot(host, off_for=2)
    lab.say("resume-host", host, "--yes")


def lost_to(lab, act, *arguments):
    with under_traffic(lab) as answers:
        act(*arguments)
    return [f"{each.count(False)} of {len(each)}" for each in answers.values()]


def run(directory):
    with installed(directory) as lab:
        # Losses in this row mean that the machine is too busy.
        rows = {"Nothing": lost_to(lab, time.sleep, 10)}
        for host in lab.proxmox.hosts:
            rows[f"{host}, by shutdown"] = lost_to(lab, patch, lab, host)
        lab.proxmox.token.grant("VM.Migrate")
        for host in lab.proxmox.hosts:
            rows[f"{host}, by migration"] = lost_to(lab, patch, lab, host)
    yield Table("Requests lost to `drain-host`, a reboot and `resume-host`", list(PORTS), rows)
