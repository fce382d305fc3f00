"""The settings that each of the workstation's steps is not given, so that no edit of them runs it.

A setting that is not listed here reaches every step.
"""

_POOLS = "helper", "bootstrapNode", "controlPlane", "controlPlane.nodes", "workers.*"
_SIZES = tuple(
    f"{pool}.{key}" for pool in _POOLS for key in ("cores", "memory", "disk", "extraDisks")
)
_FOR_THE_HELPER_ALONE = (
    *("protect", "backup", "addons", "certificates", "gitops", "login", "publish"),
    *("dns.records", "cluster.capabilities", "cluster.okderatorsTag"),
    *(f"{pool}.labels" for pool in _POOLS),
    "workers.*.deleteData",
    *("finish.registry", "finish.nfsVolumes", "finish.defaultCatalogs"),
    *("finish.admins", "finish.removeKubeadmin"),
    *("cluster.sshKeys", "cluster.manifests", "cluster.downloadMirror", "cluster.*Timeout"),
    *("helper.timezone", "helper.packages", "helper.packageMirror"),
    "network.ntpServers",
)
_WAY_OUT = "dns", "cluster.proxy", "cluster.trustBundle", "cluster.imageMirrors"

UNREAD = {
    "check-hosts": (*_FOR_THE_HELPER_ALONE, *_WAY_OUT),
    "check-lab": (*_FOR_THE_HELPER_ALONE, *_SIZES, "finish", "storage"),
    **dict.fromkeys(
        ("contact", "upload-isos", "insert-isos", "remove-isos", "snapshot", "leave-helper"),
        (*_FOR_THE_HELPER_ALONE, *_SIZES, *_WAY_OUT, "finish", "preflight", "storage"),
    ),
}
