"""The controllers of the two storage drivers, after their pkg/csi and pkg/nfs."""

import json
import shutil

from ...proxmox.errors import Refusal
from ..installer.pki import decoded
from .api import condition, ignoring, resource
from .resources import REGISTRY

PROXMOX, NFS = "csi.proxmox.sinextra.dev", "nfs.csi.k8s.io"
TOPOLOGY, SELECTED = "topology.kubernetes.io/", "volume.kubernetes.io/selected-node"


class Unable(Exception):
    pass


class Provisioners:
    """`datacenter` is the stand-in of Proxmox, and `nas` the folder of the NFS exports."""

    def __init__(self, cluster, datacenter, nas):
        self._cluster, self._api, self._datacenter, self._nas = (
            cluster,
            cluster.api,
            datacenter,
            nas,
        )
        cluster.follow("StorageClass", "PersistentVolume")

    def reconcile(self):
        for claim in self._cluster.all("PersistentVolumeClaim"):
            wanted = self._cluster.find("StorageClass", claim["spec"].get("storageClassName"))
            if wanted and not claim["spec"].get("volumeName") and self._runs(wanted["provisioner"]):
                try:
                    with ignoring(409):
                        self._provision(claim, wanted)
                except Unable as error:
                    self._warn(claim, str(error))
        for volume in self._cluster.all("PersistentVolume"):
            state = volume["status"].get("phase"), volume["spec"]["persistentVolumeReclaimPolicy"]
            if "csi" in volume["spec"] and state == ("Released", "Delete"):
                self._delete(volume)

    def _runs(self, driver):
        word = {PROXMOX: "proxmox-csi-controller", NFS: "csi-nfs-controller"}.get(driver, driver)
        pods = self._cluster.all("Pod")
        return any(p["metadata"]["name"].startswith(word) and condition(p, "Ready") for p in pods)

    def _provision(self, claim, wanted):
        metadata, driver = claim["metadata"], wanted["provisioner"]
        name = f"pvc-{metadata['uid']}"
        node = metadata.get("annotations", {}).get(SELECTED)
        if driver == PROXMOX and not node and metadata["namespace"] == REGISTRY:
            self._schedule_registry(claim, wanted["parameters"]["storage"])
        if self._api.get("PersistentVolume", name) or (driver == PROXMOX and not node):
            return
        make, parameters = self._disk if driver == PROXMOX else self._folder, wanted["parameters"]
        spec = {
            "storageClassName": wanted["metadata"]["name"],
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "claimRef": {key: metadata[key] for key in ("name", "namespace", "uid")},
            "csi": {"driver": driver, "volumeHandle": make(name, parameters, node)},
            "persistentVolumeReclaimPolicy": wanted["reclaimPolicy"],
            "mountOptions": wanted.get("mountOptions", []),
        }
        if driver == PROXMOX and not self._datacenter.storages[parameters["storage"]].shared:
            zone = self._cluster.find("Node", node)["metadata"]["labels"][f"{TOPOLOGY}zone"]
            in_zone = {"key": f"{TOPOLOGY}zone", "operator": "In", "values": [zone]}
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}
            }
        by = {"annotations": {"pv.kubernetes.io/provisioned-by": driver}}
        self._api.create(resource("PersistentVolume", name, metadata=by, spec=spec))

    def _schedule_registry(self, claim, storage):
        """As the scheduler does for the registry's pod, by the capacity that the driver reports."""
        for node in sorted(self._cluster.all("Node"), key=lambda node: node["metadata"]["name"]):
            host = node["metadata"]["labels"].get(f"{TOPOLOGY}zone")
            has_room = host and self._datacenter.storages[storage].is_on(host)
            if has_room and not node["spec"].get("taints"):
                change = {"metadata": {"annotations": {SELECTED: node["metadata"]["name"]}}}
                name = claim["metadata"]["name"]
                self._api.patch("PersistentVolumeClaim", name, change, REGISTRY)
                return

    def _folder(self, name, parameters, _node):
        server, share = parameters["server"], parameters["share"]
        try:
            address = next(iter(self._cluster.kubelets.values())).resolve(server)[0]
            (self._nas / address / share.lstrip("/") / name).mkdir(exist_ok=True)
        except OSError:
            raise Unable(f"failed to mount nfs server: mounting {server}:{share} failed") from None
        return f"{address}{share}/{name}"

    def _disk(self, name, parameters, node):
        secret = next(s for s in self._cluster.all("Secret") if "config.yaml" in s.get("data", {}))
        config = json.loads(decoded(secret["data"]["config.yaml"]))
        [login], labels = config["clusters"], self._cluster.find("Node", node)["metadata"]["labels"]
        if labels.get(f"{TOPOLOGY}region") != login["region"]:
            raise Unable("cannot find best region")
        token = self._datacenter.token_for(f"{login['token_id']}={login['token_secret']}")
        if not (
            token and token.may(f"/storage/{parameters['storage']}", "Datastore.AllocateSpace")
        ):
            raise Unable("403 Permission check failed")
        host, owner = labels[f"{TOPOLOGY}zone"], config["features"]["controllerVmID"]
        try:
            storage = self._datacenter.storage_on(host, parameters["storage"])
        except Refusal as refusal:
            raise Unable(f"failed to check volume: {refusal}") from None
        return f"{host}/{storage.allocate(host, owner, 1 << 30, None, name=name).id}"

    def _delete(self, volume):
        driver, handle = (volume["spec"]["csi"][key] for key in ("driver", "volumeHandle"))
        if driver == PROXMOX:
            host, _, disk = handle.partition("/")
            self._datacenter.storages[disk.partition(":")[0]].volumes(host).pop(disk, None)
        elif (folder := self._nas / handle).exists():
            shutil.rmtree(folder)
        with ignoring(404):
            self._api.delete("PersistentVolume", volume["metadata"]["name"])

    def _warn(self, claim, message):
        about = {key: claim["metadata"][key] for key in ("name", "namespace", "uid")}
        fields = {"involvedObject": about, "type": "Warning", "reason": "ProvisioningFailed"}
        with ignoring(409):
            event = resource("Event", about["uid"], about["namespace"], message=message, **fields)
            self._api.create(event)
