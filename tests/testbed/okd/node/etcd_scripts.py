"""The backup and restore scripts, after cluster-etcd-operator's bindata/etcd of 4.14 to 5.0."""

import shutil
import tarfile
import time
from contextlib import suppress

from ..cluster import etcd
from ..cluster.api import condition
from .containers import NAME
from .refusal import Refused, output_of

STOPPED = "home/core/assets/manifests-stopped"
MOVES_EXTRA_FILES = (5, 0)
RESOURCES = "static-pod-resources"
DATABASE_MARK = bytes.fromhex("edda0ced")  # bbolt's, after the first page's header
SIDECARS = "etcdctl", "etcd-metrics", "etcd-readyz"


def back_up(guest, cluster, folder):
    if etcd.has_restore_pod(guest):
        raise _refusal("error finding static-pod-resources for the etcd pod.")
    for name in etcd.STATIC_PODS:
        if cluster.etcd and not etcd.manifest(guest, name).exists():
            raise _refusal(f"the {name} pod has no manifest")
        if not cluster.has_quorum:
            raise _refusal(f"Could not find the status of the {name}.")
        if condition(cluster.api.get("ClusterOperator", name), "Progressing"):
            raise _refusal(f"Currently the {name} operator is progressing. Aborting!")
    folder.mkdir(parents=True, exist_ok=True)
    now = time.strftime("%Y-%m-%d_%H%M%S")
    if cluster.etcd:
        output_of(cluster.etcd.snapshot(guest, folder / f"snapshot_{now}.db"))
    else:
        cluster.control_plane.save_snapshot(folder / f"snapshot_{now}.db")
    with tarfile.open(folder / f"static_kuberesources_{now}.tar.gz", "w:gz") as archive:
        archive.add(cluster.control_plane.directory / "serving.pem", f"{RESOURCES}/pem")
        for pod in etcd.STATIC_PODS:
            archive.addfile(tarfile.TarInfo(saved_manifest(pod)))
    return b"snapshot db and kube resources are successfully saved\n"


def saved_manifest(pod):
    return f"{RESOURCES}/{pod}-pod-1/{pod}-pod.yaml"


def disable(guest, containers):
    _stop(guest, containers, ["etcd"])
    return b""


def restore(guest, release, containers, folder, environment):
    """Only prepares the restore. The pod that it leaves does the rest."""
    is_old = release < etcd.SELF_HEALING
    data, aside = guest.root / etcd.DATA, guest.root / etcd.ASIDE
    if not (snapshots := sorted(folder.glob("snapshot*.db"))):
        raise _refusal("etcd snapshot  does not exist")
    with snapshots[-1].open("rb") as snapshot:
        if snapshot.read(20)[16:] != DATABASE_MARK:
            raise _refusal("the snapshot is no database")
    pods = etcd.STATIC_PODS if is_old else ["etcd"]
    _stop(guest, containers, pods)
    aside.mkdir(parents=True, exist_ok=True)
    if (data / "member").exists():
        shutil.rmtree(aside / "member", ignore_errors=True)
        (data / "member").rename(aside / "member")
    if not (saved := _saved_resources(folder)):
        raise Refused("tar: Error is not recoverable: exiting now", 2)
    shutil.copyfile(snapshots[-1], aside / "snapshot.db")
    for extra in list(data.iterdir()):
        if release >= MOVES_EXTRA_FILES or (extra.name == etcd.REVISION and not is_old):
            extra.replace(aside / extra.name)
    if any(data.iterdir()) and not is_old:  # an older one leaves a pod that crashes
        raise _refusal("folder /var/lib/etcd is not empty, please review and remove all files")
    bumps = not is_old or environment.get("ETCD_ETCDCTL_RESTORE_ENABLE_BUMP")
    etcd.manifest(guest, "etcd").write_text(etcd.BUMPING_RESTORE_POD if bumps else etcd.RESTORE_POD)
    for pod in pods[1:]:
        if saved_manifest(pod) not in saved:
            raise _refusal(f"the backup has no manifest of {pod}")
        etcd.manifest(guest, pod).touch()
    return b"starting restore-etcd static pod\n"


def _saved_resources(folder):
    for file in folder.glob("static_kuberesources*.tar.gz"):
        with suppress(tarfile.TarError), tarfile.open(file, "r:gz") as archive:
            return [name for name in archive.getnames() if name.startswith(RESOURCES)]
    return []


def _stop(guest, containers, pods):
    (stopped := guest.root / STOPPED).mkdir(parents=True, exist_ok=True)
    for file in (etcd.manifest(guest, pod) for pod in pods):
        if file.exists():
            file.replace(stopped / file.name)
    for name in (*pods, *SIDECARS):
        if containers.ps(f"{NAME}={name}"):  # in any namespace
            raise Refused(f"the real script would wait for ever for the container {name} to stop")


def _refusal(text):
    """The scripts say why they fail on standard output."""
    return Refused("", output=f"{text}\n".encode())
