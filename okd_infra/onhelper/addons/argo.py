"""Configures Argo CD's SSH host keys and administrators.

Its operator creates both ConfigMaps and fills them once. We add entries, and remove only those.
"""

from __future__ import annotations

import csv
import io
from typing import Any

from ..cluster import kube, users
from ..host.system import Failure, wait_for
from ..protocol import Addon, Argo

_CONFIG_MAPS = "/api/v1/namespaces/openshift-gitops/configmaps"
_HOSTS, _RBAC = f"{_CONFIG_MAPS}/argocd-ssh-known-hosts-cm", f"{_CONFIG_MAPS}/argocd-rbac-cm"
_ROOT = "/apis/argoproj.io/v1alpha1/namespaces/openshift-gitops/applications/root"
_OUR_HOSTS = "okd-infra/known-hosts"  # an annotation: the lines that we added
_POLICY = "policy.okd-infra.csv"  # beside policy.csv, which the operator resets
_ADMINS = "okd-infra-finish-admins"  # a group, because Argo CD checks only a user's groups
_OPERATOR_SECONDS = 600


def must_be_installed_first(api: kube.Api, wanted: Argo | None) -> bool:
    """Whether Argo CD must exist before the root Application, whose first sync needs host keys."""
    return bool(wanted and wanted["known_hosts"] and not (api.find(_HOSTS) or api.find(_ROOT)))


def without_root(addon: Addon) -> Addon:
    if addon["name"] != "gitops":
        return addon
    rest = [each for each in addon["objects"] if each["kind"] != "Application"]
    return {**addon, "objects": rest}


def set_host_keys(api: kube.Api, wanted: Argo | None) -> None:
    keys = wanted["known_hosts"] if wanted else []
    if not (config_map := _await(api, _HOSTS) if keys else api.find(_HOSTS)):
        return
    earlier = config_map["metadata"].get("annotations", {}).get(_OUR_HOSTS, "").splitlines()
    lines = config_map.get("data", {}).get("ssh_known_hosts", "").splitlines()
    others = [line for line in lines if line not in earlier]
    ours = [line for line in keys if line not in others]
    if ours != earlier or not set(ours) <= set(lines):
        metadata = {
            "resourceVersion": config_map["metadata"]["resourceVersion"],
            "annotations": {_OUR_HOSTS: "\n".join(ours) or None},
        }
        text = "".join(f"{line}\n" for line in others + ours)
        api.patch(_HOSTS, {"metadata": metadata, "data": {"ssh_known_hosts": text}})


def set_admins(api: kube.Api, wanted: Argo | None) -> None:
    admins, group = (wanted["admins"], wanted["admin_group"]) if wanted else ([], None)
    text = io.StringIO()
    rules = [("g", name, "role:admin") for name in (_ADMINS if admins else None, group) if name]
    csv.writer(text, lineterminator="\n").writerows(rules)
    config_map = _await(api, _RBAC) if rules else api.find(_RBAC)
    earlier = (config_map or {}).get("data", {}).get(_POLICY, "")
    path = users.path(users.GROUPS, _ADMINS)
    if not admins and earlier.startswith(f"g,{_ADMINS},"):
        api.delete(path)
    if text.getvalue() != earlier:
        api.patch(_RBAC, {"data": {_POLICY: text.getvalue() or None}})
    if admins:
        admins_group: Any = api.find(path) or {"metadata": {"name": _ADMINS}}
        if admins_group.get("users") != admins:
            users.save_group(api, admins_group | {"users": admins})


def _await(api: kube.Api, path: str) -> Any:
    if config_map := wait_for(lambda: api.find(path), _OPERATOR_SECONDS):
        return config_map
    raise Failure(
        f"gitops: its operator has not made ConfigMap {path.rpartition('/')[2]} in "
        f"{_OPERATOR_SECONDS} s. See oc get argocd --namespace openshift-gitops --output yaml."
    )
