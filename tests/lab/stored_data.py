"""The backups, disks and claims of a generated history, and the consent that each needs to go."""

import re

from okd_infra.onhelper import paths
from tests.testbed.okd.cluster.api import resource
from tests.testbed.waiting import wait_until


class StoredData:
    def __init__(self, lab):
        self._lab = lab
        self._backups, self._claims = set(), {}  # the claims' names, by VM name
        self._by_hand, self._downloads = None, 0
        self._deployed = lab.plan
        self._consenting = set()  # the pools with deleteData, as deployed or as edited since
        self.assert_kept()

    def claim(self, name, worker):
        """Binds a volume that only this worker can reach."""
        api = self._lab.okd.api
        both = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        rule = {"key": "metadata.name", "operator": "In", "values": [worker.name]}
        volume = both | {
            "capacity": {"storage": "1Gi"},
            "local": {"path": f"/var/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchFields": [rule]}]}},
        }
        wanted = both | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
        api.create(resource("PersistentVolume", name, spec=volume))
        api.create(resource("PersistentVolumeClaim", name, "default", spec=wanted))
        wait_until(lambda: api.get("PersistentVolume", name)["status"]["phase"] == "Bound", name)
        self._claims.setdefault(self._lab.vm_name(worker.name), []).append(name)

    def note_consent(self):
        pools = self._lab.plan.settings.workers
        self._consenting |= {name for name, pool in pools.items() if pool.delete_data}

    def download_backups(self):
        self._downloads += 1
        self._lab.say("backup", "--scheduled", "--out", f"downloaded-{self._downloads}")

    def destroy_by_hand(self, vm_name):
        self._by_hand = vm_name
        self._lab.proxmox.vm(vm_name).destroy()
        self._by_hand = None

    def forget_claims(self):
        self._claims.clear()

    def is_at_stake(self):
        """Whether the stack file takes away a worker or the helper's VM."""
        plan, deployed = self._lab.plan, self._deployed
        has_new_helper = plan.settings.helper.user != deployed.settings.helper.user
        leaving = {*self._lab.proxmox.vm_names} - {"stranger", *map(plan.vm_name, plan.vms)}
        return has_new_helper or bool(leaving)

    def lost_without_consent(self, vm_name):
        """For a VM that is about to be deleted, and that no verb's question has named."""
        is_helper = vm_name == self._lab.vm_name("helper")
        if vm_name == self._by_hand:
            self._backups = set() if is_helper else self._backups
            return []
        pool = vm_name.removeprefix(self._lab.vm_name("")).rpartition("-")[0]
        if is_helper or pool in self._consenting:
            return []
        return [f"{vm_name} went with {data}" for data in self._on(vm_name)]

    def assert_named(self, vm_names, question):
        for vm_name in vm_names & {*self._lab.proxmox.vm_names}:
            if "helper" not in vm_name:
                assert [data for data in self._on(vm_name) if data not in question] == [], question

    def assert_kept(self):
        """For a cluster that is as its stack file says."""
        lab = self._lab
        listed = lab.say("ssh", "helper", "--", f"sudo find {paths.BACKUPS} -name etcd.tar")
        on_helper = {line.split("/")[-2] for line in listed.splitlines()}
        downloaded = {p.parent.name for p in lab.project.directory.glob("downloaded-*/*/etcd.tar")}
        assert on_helper
        assert self._backups <= on_helper | downloaded
        self._backups |= on_helper
        claims = {claim["metadata"]["name"] for claim in lab.okd.api.list("PersistentVolumeClaim")}
        assert {name for names in self._claims.values() for name in names} <= claims
        self._deployed, self._consenting = lab.plan, set()
        self.note_consent()

    def _on(self, vm_name):
        slots = self._lab.proxmox.vm(vm_name).config
        disks = [slot for slot in slots if re.fullmatch(r"scsi[1-9]\d*", slot)]
        return [*disks, *(f"default/{name}" for name in self._claims.get(vm_name, ()))]
