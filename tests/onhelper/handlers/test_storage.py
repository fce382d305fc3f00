"""The test PVC of a storage class, and the registry's PVC, against a real API server."""

from contextlib import closing

import pytest

from okd_infra.config.models import Secrets
from okd_infra.onhelper.addons import inventory, nfs_driver, objects, pvcs
from okd_infra.onhelper.cluster import kube
from okd_infra.onhelper.handlers import finish
from okd_infra.onhelper.host.system import Failure
from okd_infra.render import facts, finishing
from okd_infra.render.addons import nfs, proxmox
from tests.onhelper.hollow_cluster import HollowCluster
from tests.stacks import plan_of, settings
from tests.testbed.okd.cluster.api import resource
from tests.testbed.okd.cluster.provisioners import Provisioners
from tests.testbed.okd.cluster.resources import REGISTRY
from tests.testbed.okd.installer.pki import decoded
from tests.testbed.proxmox import Proxmox
from tests.testbed.waiting import wait_until

HOSTS = ["pve1", "pve2", "pve3"]
SETTINGS = {
    "bootstrap": False,
    "loadBalancer.mode": "dns",
    "proxmox.hosts": HOSTS,
    "finish.registry": "claim",
    "storage.kept": {"proxmox": "local-lvm", "reclaimPolicy": "retain", "default": True},
    "storage.files": {"nfs": "nas:/tank", "mountOptions": "nfsvers=4.1, hard"},
}
PLAN = plan_of(SETTINGS)
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
DRIVERS = "/apis/storage.k8s.io/v1/csidrivers"


class Running(Provisioners):
    """Without the charts, whose pods are only outlines."""

    def _runs(self, _driver):
        return True


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storage")
    with (
        Proxmox(settings(SETTINGS), tmp_path_factory.mktemp("proxmox")) as datacenter,
        closing(HollowCluster(PLAN, folder)) as cluster,
    ):
        cluster.datacenter = datacenter
        cluster._extensions.append(Running(cluster, datacenter, folder))
        for node, host in zip(PLAN.control_plane, HOSTS, strict=True):
            place = {"region": proxmox.REGION, "zone": host}
            labels = {f"topology.kubernetes.io/{key}": value for key, value in place.items()}
            cluster.api.patch("Node", node.name, {"metadata": {"labels": labels}})
        yield cluster
        assert cluster.errors == []


@pytest.fixture
def api(running, helper, monkeypatch):
    monkeypatch.setattr(pvcs, "_SECONDS_PER_HOST", 0.5)
    running.datacenter.storages["local-lvm"].hosts = {"pve3"}
    with running.as_helper():
        inventory.ensure_namespace(api := kube.await_api(facts.lab(PLAN)))
        yield api
        api.delete(f"{CLASSES}/kept")


def add_class(cluster, api):
    secrets = Secrets.model_construct(storage_token=cluster.datacenter.token.text)
    [addon] = proxmox.addons(PLAN, secrets)
    api.apply("/api/v1/namespaces", addon["first"][0])
    api.apply(f"/api/v1/namespaces/{addon['namespace']}/secrets", addon["first"][1])
    api.apply(CLASSES, addon["objects"][0])


def disks(cluster):
    return list(cluster.datacenter.storages["local-lvm"].volumes("pve3"))


def attempt(api):
    """Why the class is not verified yet."""
    try:
        return pvcs.verify_class(api, "kept")
    except objects.NotYet as error:
        return str(error)


def await_nothing_left(cluster):
    wait_until(lambda: not cluster.api.list("PersistentVolume"), "the volume to go", 30)
    assert disks(cluster) == cluster.api.list("PersistentVolumeClaim", inventory.NAMESPACE) == []


def test_a_storage_on_the_last_host_alone_is_proved_and_retain_keeps_nothing(running, api):
    add_class(running, api)
    assert api.get(f"{CLASSES}/kept")["reclaimPolicy"] == "Retain"
    wait_until(lambda: attempt(api) is None, "the proof", 30)
    await_nothing_left(running)


def test_a_storage_on_no_host_fails_with_the_drivers_reason(running, api):
    running.datacenter.storages["local-lvm"].hosts = set()
    add_class(running, api)
    wait_until(lambda: "is not available on node" in attempt(api), "the reason", 30)
    pvcs.delete_test_pvcs(api, "kept")


def test_a_volume_of_the_users_that_binds_to_the_proof_keeps_its_policy(running, api):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "nfs": {"server": "nas", "path": "/photos"},
        "claimRef": {"namespace": inventory.NAMESPACE, "name": "proof-kept", "uid": "1"},
    }
    running.api.create(resource("PersistentVolume", "photos", spec=spec))
    pvcs.delete_test_pvcs(api, "kept")
    found = running.api.get("PersistentVolume", "photos")
    assert found["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    running.api.delete("PersistentVolume", "photos")


def test_an_nfs_class_has_its_options_and_its_driver_changes_no_owner(api, monkeypatch):
    def changes_owners():
        chart = nfs_driver.with_possible_policy(api, addon)["chart"]
        return chart["values"]["feature"]["enableFSGroupPolicy"]

    [addon] = nfs.addons(PLAN, Secrets())
    api.apply(CLASSES, addon["objects"][0])
    found, secret = api.get(f"{CLASSES}/files"), addon["first"][-1]
    assert found["mountOptions"] == ["nfsvers=4.1", "hard"]
    named = found["parameters"]["csi.storage.k8s.io/provisioner-secret-name"]
    assert named == secret["metadata"]["name"]
    assert decoded(secret["data"]["mountOptions"]) == "nfsvers=4.1,hard"
    of_0_2_0 = {"metadata": {"name": nfs.DRIVER}, "spec": {"fsGroupPolicy": "File"}}
    api.call("POST", DRIVERS, of_0_2_0)
    assert not changes_owners()

    get = api.get
    monkeypatch.setattr(api, "get", lambda at: {"minor": "28+"} if at == "/version" else get(at))
    assert changes_owners()
    api.patch(f"{DRIVERS}/{nfs.DRIVER}", {"spec": {"fsGroupPolicy": None}})
    assert not changes_owners()
    api.delete(f"{DRIVERS}/{nfs.DRIVER}")
    assert not changes_owners()


def test_the_registrys_claim_fails_the_update_until_a_class_binds_it(running, api, monkeypatch):
    secrets = Secrets.model_construct(ssh_private_key="key", admin_passwords={})
    finish.finish(finishing.request(PLAN, secrets, b"seed"))
    with monkeypatch.context() as patched, pytest.raises(Failure, match="no default storage class"):
        patched.setattr(finish, "_PROVISION_SECONDS", 0)
        finish.await_registry(finishing.registry_wait(PLAN))

    add_class(running, api)
    # Kubernetes gives the PVC its class too, but only at its next round, in up to 15 s.
    touch = {"metadata": {"labels": {"seen": "again"}}}
    running.api.patch("PersistentVolumeClaim", "okd-infra-registry", touch, REGISTRY)
    monkeypatch.setattr(finish, "_PROVISION_SECONDS", 40)
    finish.await_registry(finishing.registry_wait(PLAN))
    assert len(disks(running)) == 1

    monkeypatch.setattr(kube.Api, "answers", lambda _: False)
    monkeypatch.setattr(kube, "_API_WAIT_SECONDS", 0)
    finish.await_registry(finishing.registry_wait(PLAN))  # a cluster that is down holds up no edit
