"""The time from a node's loss of power to the report at the webhook. The goal is 60 s."""

import time
from contextlib import closing
from unittest.mock import patch

from tests.lab.support import Rehearsal
from tests.testbed.okd.node import kubelet
from tests.testbed.site.webhook import Webhook
from tests.testbed.waiting import wait_until

from . import Table

GOAL_SECONDS = 60
CHANGES = {
    "helper.count": 1,
    "loadBalancer.vip": None,
    "workers.compute": {"count": 1, "firstIp": "192.168.1.201"},
}
VICTIMS = {"A worker": "compute-1", "A control-plane node": "control-plane-2"}


def cut_after_a_renewal(lab, name):
    """The worst moment, since the lease then looks fresh for longest."""

    def renewed_at():
        return lab.okd.api.get("Lease", name, kubelet.LEASES)["spec"]["renewTime"]

    before = renewed_at()
    wait_until(lambda: renewed_at() != before, "a renewal", interval=0.2)
    began = time.monotonic()
    lab.vm(name).cut_power()
    return began


def seconds_until(webhook, status, name, began):
    alert = status, "OkdInfraNodeDown", name
    wait_until(lambda: alert in webhook.alerts(), f"{alert}", 5 * GOAL_SECONDS)
    return webhook.deliveries[webhook.alerts().index(alert)].at - began


def run(directory):
    rows = {}
    with (
        # A real kubelet's and a real node controller's times, which the test bed shortens.
        patch.multiple(kubelet, LEASE_SECONDS=40, RENEW_SECONDS=10),
        Rehearsal("compact-ha", directory, CHANGES) as lab,
        closing(Webhook.in_office(lab.network)) as webhook,
    ):
        lab.set_secret("alertsWebhook", webhook.url)
        lab.up()
        lab.okd.cluster.node_grace_seconds = 50
        lab.okd.cluster.spread_etcd()
        for title, name in VICTIMS.items():
            webhook.deliveries.clear()
            reported = seconds_until(webhook, "firing", name, cut_after_a_renewal(lab, name))
            lab.vm(name).start()
            cleared = seconds_until(webhook, "resolved", name, time.monotonic())
            rows[title] = [f"{reported:.0f} s", f"{cleared:.0f} s", len(webhook.deliveries)]
    columns = [f"Reported (goal: {GOAL_SECONDS} s)", "Cleared after power-on", "Messages"]
    yield Table("A node loses power", columns, rows)
