"""The order of each phase's tasks, with no Pulumi and no lab."""

import subprocess
import sys
from collections import defaultdict
from unittest.mock import Mock

from okd_infra.onhelper.handlers import configure as on_helper
from okd_infra.onhelper.tasks import Journal
from okd_infra.reconcile import configure, converge, prepare
from okd_infra.reconcile.helper_link import HelperLink
from okd_infra.remote.access import Access
from okd_infra.render import alerts, node_settings, nodes, requests
from okd_infra.render.credentials import Credentials
from tests.stacks import plan_of

HELPER = HelperLink(shell=Mock(), instance="a VM", attempt="first")
ISO = {"cluster.installer": "agent", "cluster.boot": "iso"}
NIC = {"workers.app": {"count": 1, "nics": [{"bridge": "vmbr1"}]}}
SNAPSHOT, ADDONS = "taking the snapshot", "applying add-ons, certificates and logins"


def converge_tasks(changes=None, former_keys=()):
    plan = plan_of(changes)
    vms = defaultdict(str)
    request = converge.Request(
        has_earlier_phases_run=True,
        resize={"vms": {}},
        isos=requests.reissue(plan, vms) if plan.settings.cluster.boot == "iso" else None,
        uploaded_isos=None,
        install=requests.install(plan, vms, ["token"]),
        nics=nodes.nics(plan),
        keys={"current": "today's", "former": list(former_keys)},
        node_settings=node_settings.request(plan, Credentials.placeholders(plan)),
        finish={},
        addons={"addons": []},
        registry={"lab": {}},
        alerts=alerts.request(plan, None),
        snapshot=True,
    )
    return converge.tasks(request, Access(plan, "", ""), HELPER, Journal({}), "first", [])


def names(tasks):
    return [task.name for task in tasks]


def test_configure_drains_while_dns_and_haproxy_still_serve_the_node():
    plan = plan_of()
    request = configure.request(plan, plan.helpers[0], Credentials.placeholders(plan), "", {"a": 1})
    assert names(on_helper.tasks(request)) == [
        "installing packages",
        "checking the cluster's credentials",
        "draining workers that leave",
        "applying the HAProxy and DNS files",
    ]


def test_prepare():
    plan = plan_of(ISO | NIC)
    request = prepare.request(plan, Credentials.placeholders(plan))
    assert names(prepare.tasks(request, Access(plan, "", ""), HELPER, Journal({}), "")) == [
        "downloading the release",
        "preparing Ignition and boot files",
        "uploading ISOs",
        "writing NIC profiles",
    ]


def test_converge_takes_a_snapshot_that_holds_everything_and_no_iso():
    assert names(converge_tasks(ISO | NIC, former_keys=["an old one"])) == [
        "resizing VMs",
        "inserting ISOs",
        "making room for new nodes",
        "waiting for the nodes",
        "waiting for etcd members",
        "removing ISOs",
        "bringing up NICs",
        "removing the old SSH key",
        "applying the nodes' settings",
        "applying the finish settings",
        ADDONS,
        "waiting for the registry's PVC",
        "routing alerts",
        SNAPSHOT,
        "applying proxmox.ha",
    ]


def test_the_snapshot_comes_before_a_driver_that_attaches_disks():
    found = names(converge_tasks("storage.fast.proxmox: local-lvm"))
    assert found[-5:-2] == [SNAPSHOT, ADDONS, "waiting for the registry's PVC"]


def test_a_single_node_has_no_etcd_member_to_wait_for():
    found = names(converge_tasks(ISO | {"controlPlane.count": 1}))
    assert not {"making room for new nodes", "waiting for etcd members"} & set(found)


def test_a_dns_edit_changes_the_inputs_of_no_task_that_needs_the_cluster():
    before = converge_tasks({"proxmox.ha": True})
    edited = converge_tasks({"proxmox.ha": True, "dns.forwarders": ["192.168.7.2"]})
    assert [task.inputs for task in edited] == [task.inputs for task in before]


def test_a_task_reopens_only_later_ones():
    tasks = converge_tasks(ISO)
    reopened = [(place, name) for place, task in enumerate(tasks) for name in task.reopens]
    assert reopened and all(name in names(tasks[place + 1 :]) for place, name in reopened)


def test_the_steps_import_no_pulumi():
    program = "import sys, okd_infra.live.steps; sys.exit('pulumi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
