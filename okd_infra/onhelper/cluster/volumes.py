"""Provides a default storage class whose volumes are NFS folders on the helper. It runs no pod.

A folder that holds data is never offered to another PVC.
"""

from __future__ import annotations

import re
import time
import uuid
from pathlib import Path
from typing import Any

from .. import paths
from ..host import notes
from ..host.system import Failure, say
from ..protocol import Nfs
from . import kube

CLASS = paths.NFS_CLASS
SIZE = "100Gi"  # NFS enforces no size; the registry's PVC asks for this much
_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


def reconcile(api: kube.Api, nfs: Nfs | None) -> None:
    names = [f"{CLASS}-{number + 1}" for number in range(nfs["volumes"] if nfs else 0)]
    for volume in _ours(api):
        if volume["metadata"]["name"] not in names and not kube.is_bound(volume):
            api.delete(f"{kube.VOLUMES}/{volume['metadata']['name']}")
    if not nfs:
        api.delete(f"{_CLASSES}/{CLASS}")
        return
    default = {"storageclass.kubernetes.io/is-default-class": str(nfs["is_default"]).lower()}
    api.apply(
        _CLASSES,
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": CLASS, "annotations": default},
            "provisioner": "kubernetes.io/no-provisioner",
        },
    )
    lost = [v for v in _ours(api) if kube.is_bound(v) and not _folder(v).exists()]
    for name in names:
        folder = paths.VOLUMES / name
        _make_folder(folder)
        spec = {
            "storageClassName": CLASS,
            "capacity": {"storage": SIZE},
            "accessModes": ["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany"],
            "persistentVolumeReclaimPolicy": "Retain",
            "mountOptions": ["nfsvers=4.1"],
            "nfs": {"server": nfs["server"], "path": str(folder)},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        if has_data(folder) and not api.find(f"{kube.VOLUMES}/{name}"):
            api.call("POST", kube.VOLUMES, {**volume, "spec": {**spec, "claimRef": _no_such_pvc()}})
        api.apply(kube.VOLUMES, {**volume, "spec": spec})
    protect_data(api)
    if lost:
        _report_loss(lost)


def protect_data(api: kube.Api) -> None:
    """Keeps other PVCs from binding a folder that holds data. A restore can lose its binding."""
    ours = _ours(api)
    for volume in ours:
        if not volume["spec"].get("claimRef") and has_data(_folder(volume)):
            name, version = (volume["metadata"][key] for key in ("name", "resourceVersion"))
            metadata, spec = {"resourceVersion": version}, {"claimRef": _no_such_pvc()}
            api.patch(f"{kube.VOLUMES}/{name}", {"metadata": metadata, "spec": spec})
            say(f"note: the volume {name} holds an earlier PVC's data, and is now Released")
    _track_pvcs([volume for volume in ours if kube.is_bound(volume)])


def has_data(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def move_aside(folders: list[Path]) -> Path:
    """Moves the folders into a new folder that no volume uses, and returns its path."""
    aside = paths.VOLUMES / time.strftime("before-%Y%m%d-%H%M%S")
    aside.mkdir(mode=0o700, exist_ok=True)
    for folder in folders:
        folder.replace(aside / folder.name)
    return aside


def _no_such_pvc() -> dict[str, str]:
    """A reference to a PVC that does not exist. It makes a volume Released, so nothing binds it."""
    return {"namespace": "okd-infra", "name": "earlier-data", "uid": str(uuid.uuid4())}


def _track_pvcs(bound: list[Any]) -> None:
    """Records each volume's PVCs. Moves the data aside if a restore brings an earlier PVC back."""
    history: dict[str, list[list[str]]] = notes.read("volume-claims") or {}
    for volume in bound:
        folder, pvc = _folder(volume), [kube.pvc_name(volume), volume["spec"]["claimRef"]["uid"]]
        earlier = history.setdefault(folder.name, [])
        if earlier[-1:] == [pvc]:
            continue
        if pvc in earlier and (latest := earlier[-1][0]) != pvc[0] and has_data(folder):
            aside = move_aside([folder])
            _make_folder(folder)
            say(f"note: {pvc[0]} is empty; the data of {latest} is in {aside} on the helper")
        earlier.append(pvc)
    notes.write("volume-claims", history)


def _report_loss(volumes: list[Any]) -> None:
    """Fails once for volumes whose data is gone. Their PVCs stay Bound, which hides the loss."""
    lines = []
    for volume in volumes:
        _make_folder(_folder(volume))
        lines.append(f"  {kube.pvc_name(volume)} is now the empty folder {_folder(volume)}")
    advice = "Restore their data there or delete them, and restart their pods. Then run pulumi up."
    raise Failure("\n".join(["The data of these PVCs was lost with the helper:", *lines, advice]))


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir()
        folder.chmod(0o777)  # pods run as arbitrary users


def pvcs(api: kube.Api) -> list[str]:
    return [kube.pvc_name(volume) for volume in _ours(api) if kube.is_bound(volume)]


def refuse_if_bound(api: kube.Api) -> None:
    if names := ", ".join(pvcs(api)):
        raise Failure(f"finish.nfs is off, but these PVCs use it: {names}. Delete them first.")


def _ours(api: kube.Api) -> list[Any]:
    """The volumes that we created. A user's own volume may name our storage class too."""
    return [
        volume
        for volume in api.items(kube.VOLUMES)
        if volume["spec"].get("storageClassName") == CLASS
        and re.fullmatch(rf"{CLASS}-\d+", volume["metadata"]["name"])
    ]


def _folder(volume: Any) -> Path:
    return paths.VOLUMES / str(volume["metadata"]["name"])
