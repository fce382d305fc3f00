"""The files that a real worker boots with."""

import hashlib
import io
import json
import tarfile

from ....tools import SOAK
from ...installer import pki

# What a kubelet sets on its machine unless it finds them set, after pkg/kubelet/cm.
SYSCTLS = {
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}
# All are one busybox that sleeps. The last three are the pods that every cluster here has.
IMAGES = "pause", "busybox", "machine-config-daemon", "prometheus", "router"
KUBELET = {
    "kind": "KubeletConfiguration",
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    # As in machine-config-operator's kubelet.conf.
    "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/kubelet-ca.crt"}},
    "failSwapOn": False,
    "protectKernelDefaults": True,
    "rotateCertificates": True,
    "serverTLSBootstrap": True,
    # It shares its kernel, memory and disk with the tests, so it must manage none of them.
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
}
CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
sandbox_image = "docker.io/library/pause:latest"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d"}
"""
POD_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.128.2.0/23"}}],
}


def files(guest, cluster):
    """Text or bytes, by path. boot.sh mounts those under shown/ over /proc/sys and /sys/class."""
    plane = cluster.control_plane
    server, login = f"https://api-int.{cluster.assets.zone}:6443", plane.bootstrapper_token
    bootstrap = pki.kubeconfig("local", server, plane.authority, {"token": login})
    return {
        "etc/hostname": guest.hostname,
        "etc/hosts": "127.0.0.1 localhost\n",
        "etc/machine-id": guest.hardware.uuid.replace("-", ""),
        "etc/resolv.conf": "".join(f"nameserver {ip}\n" for ip in guest.addressing.resolvers),
        "etc/cni/net.d/pods.conflist": json.dumps(POD_NETWORK),
        "etc/containerd/config.toml": CONTAINERD,
        "etc/kubernetes/kubeconfig": json.dumps(bootstrap),
        "etc/kubernetes/kubelet-ca.crt": plane.tls["admin-kubeconfig-signer.crt"],
        "etc/kubernetes/kubelet.conf": json.dumps(KUBELET),
        "images.tar": _images(),
        "shown/class/dmi/id/product_uuid": guest.hardware.uuid,
        "shown/proc/sys/kernel/random/boot_id": guest.boot_id,
        **{f"shown/proc/sys/{name}": str(value) for name, value in SYSCTLS.items()},
    }


def _images():
    """In the form of `docker save`."""
    layer = _tar({"busybox": (SOAK / "node/usr/bin/busybox").read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["/busybox", "sh", "-c", "trap exit TERM; sleep 99999 & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    tags = [f"{name}:latest" for name in IMAGES]
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
    described = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in described.items()})


def _tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
