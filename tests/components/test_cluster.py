"""A stack over several updates."""

import json

import pulumi
import pytest

from okd_infra import Cluster
from tests.components import engine
from tests.components.engine import IDENTITY, RECORD, VM, attempt, succeeded, up
from tests.stacks import example_plan, settings

WORKERS = {"workers.compute.count": 2}
RETIRED = WORKERS | {"bootstrap": "false"}  # as `pulumi config set` writes it


@pytest.fixture(scope="module")
def installed():
    return up(WORKERS)


def refusal(update):
    assert isinstance(update.error, pulumi.RunError)
    assert not update.resources
    return str(update.error)


def vms(update):
    return {vm.name: vm.sent for vm in update.of(VM)}


def test_a_second_update_changes_nothing(first_up, name):
    first = first_up(name)
    second = succeeded(attempt(engine.example(name), after=first))
    assert second.resources.keys() == first.resources.keys()
    assert not second.changed_since(first)
    assert second.sent_outputs == first.sent_outputs


def test_a_lone_nodes_kubeconfig_outlasts_its_workers():
    """A new one would replace all that the user's Kubernetes provider has made."""
    lone = {"controlPlane.count": 1}
    before = up(lone | WORKERS)
    assert up(lone, after=before).outputs["kubeconfig"] == before.outputs["kubeconfig"]


def test_outputs(first_up):
    update = first_up("standard")
    outputs = update.outputs
    secret = {key for key, value in update.sent_outputs.items() if engine.is_secret(value)}
    assert secret == {"kubeconfig", "kubeadminPassword", RECORD}
    assert "the-admin-kubeconfig" in outputs["kubeconfig"]
    assert "server: https://192.168.40.15:6443" in outputs["kubeconfig"]
    assert outputs["kubeadminPassword"] == IDENTITY["kubeadmin_password"]
    assert outputs["apiUrl"] == "https://api.okd.lab.example:6443"
    assert outputs["consoleUrl"] == "https://console-openshift-console.apps.okd.lab.example"
    assert not {"machines", "dnsRecords", "hostsFile"} & outputs.keys()
    assert "pulumi config set okd-infra:bootstrap false" in outputs["nextStep"]
    assert len(outputs["nextStep"]) < 150  # where Pulumi cuts an output off


def test_the_long_outputs_come_on_request():
    def program():
        Cluster("cluster").export(details=True)

    outputs = succeeded(attempt(engine.example("standard"), program=program)).outputs
    assert outputs["machines"] == [each.summary() for each in example_plan("standard").machines]
    assert "*.apps.okd.lab.example A 192.168.40.15" in outputs["dnsRecords"]


def test_the_flag_removes_the_bootstrap_node_and_no_other_vm_changes(installed):
    retired = up(RETIRED, after=installed)
    assert installed.resources.keys() - retired.resources.keys() == {
        "cluster-node-bootstrap",
        "cluster-node-bootstrap-vm",
        "cluster-node-bootstrap-guard",
    }
    assert vms(retired).items() <= vms(installed).items()
    address = "192.168.7.19"
    assert address in installed["cluster-helper-files"].inputs["lines"]
    assert address not in json.dumps([retired.files(), retired["cluster-helper-files"].inputs])
    assert "bootstrap" not in retired.outputs["nextStep"]


def test_the_flag_is_refused_until_an_install_has_finished():
    """An empty stack and one whose first update failed look alike: neither has a record."""
    assert "pulumi config set okd-infra:bootstrap true" in refusal(attempt(settings(RETIRED)))


def test_the_flag_cannot_bring_the_bootstrap_node_back(installed):
    retired = up(RETIRED, after=installed)
    again = up(WORKERS, after=retired)
    assert vms(again) == vms(retired)
    assert "will not come back" in "".join(again.warnings)
    assert vms(up(WORKERS, after=again)) == vms(retired)


def test_the_flag_means_nothing_to_the_agent_installer():
    update = up("cluster.installer: agent, bootstrap: false")
    assert len(update.of(VM)) == 4


def test_growing_onto_more_hosts_changes_no_existing_vm(installed):
    more = {"workers.a.count": 1, "workers.compute.count": 3, "proxmox.hosts": ["alpha", "pve"]}
    grown = up(more, after=installed)
    assert vms(installed).items() < vms(grown).items()
    assert grown.node("a-1").inputs["nodeName"] == "alpha"


def test_a_leaving_worker_is_named_to_the_drain_by_its_absence(installed):
    shrunk = up("workers.compute.count: 1", after=installed)
    drains = shrunk["cluster-helper-configure"].request["drains"]
    staying = [node["name"] for node in drains["lab"]["nodes"]]
    assert "compute-1" in staying and "compute-2" not in staying
    assert vms(shrunk).items() < vms(installed).items()


def test_bad_settings_are_all_named_before_any_resource():
    values = settings("network.gateway: 10.0.0.1, controlPlane.memroy: 16GiB, helpr: {}")
    text = refusal(attempt(values))
    assert all(key in text for key in ("network.gateway", "controlPlane.memroy", "helpr"))


def test_missing_secrets_are_named():
    text = refusal(attempt(settings() | {"proxmoxToken": "", "sshPrivateKey": ""}))
    assert "--secret okd-infra:proxmoxToken" in text and "--secret okd-infra:sshPrivateKey" in text


@pytest.mark.parametrize("edit", [{"cluster.name": "other"}, {"controlPlane.memory": "lots"}])
def test_a_refused_update_keeps_the_last_outputs_and_their_secrecy(installed, edit):
    refused = attempt(settings(WORKERS | edit), after=installed)
    assert next(iter(edit)) in refusal(refused)
    assert refused.sent_outputs == installed.sent_outputs


def test_a_record_from_a_newer_release_is_refused_and_kept(installed):
    record = json.loads(installed.outputs[RECORD]) | {"format": 99}
    newer = engine.Update(
        sent_outputs={RECORD: installed.sent_outputs[RECORD] | {"value": json.dumps(record)}}
    )
    refused = attempt(settings(WORKERS), after=newer)
    assert "a newer okd-infra" in refusal(refused)
    assert refused.sent_outputs == newer.sent_outputs


def test_a_new_version_reinstalls_nothing_and_says_so(installed):
    update = up(WORKERS | {"cluster.version": "4.22.0-okd-scos.7"}, after=installed)
    assert vms(update) == vms(installed)
    assert "run: okd-infra upgrade" in "".join(update.warnings)


def test_a_preview_shows_the_same_resources(installed):
    assert up(WORKERS, preview=True).resources.keys() == installed.resources.keys()


def test_a_preview_lists_each_change_and_an_update_does_not(installed):
    edit = WORKERS | {"workers.compute.count": 1, "helper.timezone": "Europe/Oslo"}
    [listed] = up(edit, after=installed, preview=True).messages
    assert all(text in listed for text in ("workers.compute.count", "compute-2", "Europe/Oslo"))
    assert not up(edit, after=installed).messages
    assert not up(WORKERS, after=installed, preview=True).messages


def test_the_names_of_resources_never_change(first_up):
    """Users' states are keyed by them: under another, Pulumi deletes the resource."""
    cluster = "okd-infra:index:Cluster"
    helper, node = f"{cluster}$okd-infra:index:HelperNode", f"{cluster}$okd-infra:index:OkdNode"
    existing = up("helper.existing: true, helper.ip: 192.168.7.5")
    found = {
        resource.urn.removeprefix("urn:pulumi:lab::okd-infra::")
        for update in (first_up("standard"), first_up("compact-ha"), first_up("single-node"))
        for resource in (*update.resources.values(), *existing.resources.values())
    }
    assert found >= {
        f"{cluster}::cluster",
        f"{cluster}$pulumi:providers:proxmoxve::cluster-proxmox",
        f"{cluster}${engine.IMAGE}::cluster-image-pve",
        f"{cluster}${engine.LOCAL}::cluster-check-hosts",
        f"{node}${engine.LOCAL}::cluster-node-compute-3-drain",
        f"{node}${engine.LOCAL}::cluster-node-compute-3-guard",
        f"{helper}${engine.LOCAL}::cluster-helper-hand-over",
        f"{cluster}${engine.LOCAL}::cluster-remove-isos-on-destroy",
        f"{helper}${VM}::cluster-helper-vm",
        f"{helper}${VM}::cluster-helper-2-vm",
        f"{helper}${engine.LOCAL}::cluster-helper-contact",
        f"{helper}${engine.LOCAL}::cluster-helper-leave-helper-on-destroy",
        f"{node}${VM}::cluster-node-bootstrap-vm",
        f"{node}${VM}::cluster-node-control-plane-1-vm",
        f"{node}${VM}::cluster-node-compute-3-vm",
        f"{node}${VM}::cluster-node-okd-sno-vm",
    }


def test_a_program_that_crashes_keeps_the_record(installed, monkeypatch):
    monkeypatch.setattr("okd_infra.reconcile.configure.lines_to_show", lambda *_: 1 / 0)
    crashed = attempt(settings(WORKERS), after=installed)
    assert isinstance(crashed.error, ZeroDivisionError)
    assert crashed.sent_outputs[RECORD] == installed.sent_outputs[RECORD]


def test_a_new_helper_serves_its_cluster_before_it_downloads_anything(installed):
    replaced = up(WORKERS, after=installed, replace=["cluster-helper-vm"])
    assert "cluster-helper-configure" in replaced.before("cluster-prepare")
