"""Sets up administrators who log in with a password, and removes kubeadmin."""

from __future__ import annotations

import base64
from collections.abc import Collection

from ..host.system import Failure, say
from ..protocol import ADMINS_PROVIDER, Lab
from . import kube, login, users

_NAME = ADMINS_PROVIDER  # also of its Secret and its role binding
_REVOKED = "okd-infra/sessions-to-end"  # an annotation, so that an interrupted update resumes
_SECRETS = "/api/v1/namespaces/openshift-config/secrets"
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
_KUBEADMIN = "/api/v1/namespaces/kube-system/secrets/kubeadmin"


def reconcile(api: kube.Api, lab: Lab, hashes: dict[str, str], passwords: dict[str, str]) -> None:
    """Sets the administrators, tests each login, and ends the sessions of earlier passwords."""
    for name in hashes:
        _reserve_name(api, name)
    stored, revoked = _load(api)
    changed = {name for name, hashed in stored.items() if hashes.get(name) != hashed}
    revoked |= changed
    if hashes or revoked:
        _store(api, hashes, revoked)
    _set_binding_and_provider(api, hashes)
    login.end_sessions(api, revoked)
    if changed:
        login.await_start_of_rollout(api)
    for name in hashes:
        login.verify_password(api, lab, name, passwords[name])
    if hashes or revoked:
        login.await_rollout(api)
    login.end_sessions(api, revoked)  # an old replica may have accepted an old password meanwhile
    if not hashes:
        api.delete(f"{_SECRETS}/{_NAME}")
    elif revoked:
        _store(api, hashes, set())


def has_kubeadmin(api: kube.Api) -> bool:
    return bool(api.find(_KUBEADMIN))


def remove_kubeadmin(api: kube.Api) -> None:
    api.delete(_KUBEADMIN)
    say("kubeadmin is removed")


def _reserve_name(api: kube.Api, name: str) -> None:
    """Reserves a user name. The OAuth server refuses a User and an Identity that do not match."""
    ours, user = f"{_NAME}:{name}", api.find(f"{users.USERS}/{name}") or {}
    identities = user.get("identities") or []
    if identities and ours not in identities:
        # Our ClusterRoleBinding would make that other person an administrator.
        raise Failure(
            f"finish.admins: the cluster's user {name} already logs in as {', '.join(identities)}. "
            "Choose another name."
        )
    # `oc delete user` leaves the identity behind. The next login makes it again.
    identity = api.find(f"{users.IDENTITIES}/{ours}")
    if identity and not (identities and identity["user"].get("uid") == user["metadata"]["uid"]):
        api.delete(f"{users.IDENTITIES}/{ours}")
    if not identities:
        users.reserve(api, name, ours, user)  # before the binding gives the name its rights


def _load(api: kube.Api) -> tuple[dict[str, str], set[str]]:
    """The password hashes in the cluster, and the admins whose sessions must still be ended."""
    if not (secret := api.find(f"{_SECRETS}/{_NAME}")):
        return {}, set()
    text = base64.b64decode(secret.get("data", {}).get("htpasswd", "")).decode(errors="replace")
    hashes = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
    return hashes, set(secret["metadata"].get("annotations", {}).get(_REVOKED, "").split())


def _store(api: kube.Api, hashes: dict[str, str], revoked: set[str]) -> None:
    htpasswd = "".join(f"{name}:{hashed}\n" for name, hashed in hashes.items())
    annotations = {_REVOKED: " ".join(sorted(revoked))} if revoked else {}
    metadata = {"name": _NAME, "annotations": annotations}
    data = {"htpasswd": base64.b64encode(htpasswd.encode()).decode()}
    api.apply(_SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})


def _set_binding_and_provider(api: kube.Api, names: Collection[str]) -> None:
    if not names:
        login.set_providers(api, [_NAME], [])
        api.delete(f"{_BINDINGS}/{_NAME}")
        return
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "apiVersion": f"{rbac}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": _NAME},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": name} for name in names],
    }
    api.apply(_BINDINGS, binding)
    source = {"type": "HTPasswd", "htpasswd": {"fileData": {"name": _NAME}}}
    login.set_providers(api, [_NAME], [{"name": _NAME, "mappingMethod": "claim", **source}])
