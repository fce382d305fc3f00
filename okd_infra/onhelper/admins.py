"""Administrators who log in with a password, and the end of kubeadmin."""

from __future__ import annotations

import base64
import http.client
from contextlib import closing, suppress

from . import kube
from .install import ROUTER_AUTHORITY
from .messages import Lab
from .system import Failure, Progress, say, wait_for

_NAME = "okd-infra-admins"
_SECRETS = "/api/v1/namespaces/openshift-config/secrets"
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
_OAUTH = f"{kube.CONFIG}/oauths/cluster"
_KUBEADMIN = "/api/v1/namespaces/kube-system/secrets/kubeadmin"
_LOGIN = "/oauth/authorize?client_id=openshift-challenging-client&response_type=token"
_ROLLOUT_SECONDS = 900


def provide(api: kube.Api, hashes: dict[str, str]) -> None:
    listed = api.get(_OAUTH).get("spec", {}).get("identityProviders") or []
    providers = [provider for provider in listed if provider["name"] != _NAME]
    if hashes:
        _store(api, hashes)
        source = {"type": "HTPasswd", "htpasswd": {"fileData": {"name": _NAME}}}
        providers.append({"name": _NAME, "mappingMethod": "claim", **source})
    api.patch(_OAUTH, {"spec": {"identityProviders": providers}})
    if not hashes:
        api.delete(f"{_BINDINGS}/{_NAME}")
        api.delete(f"{_SECRETS}/{_NAME}")


def _store(api: kube.Api, hashes: dict[str, str]) -> None:
    htpasswd = "".join(f"{name}:{hashed}\n" for name, hashed in hashes.items())
    named, rbac = {"metadata": {"name": _NAME}}, "rbac.authorization.k8s.io"
    data = {"htpasswd": _base64(htpasswd)}
    api.apply(_SECRETS, {"apiVersion": "v1", "kind": "Secret", **named, "data": data})
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": name} for name in hashes],
    }
    api.apply(
        _BINDINGS, {"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", **named, **binding}
    )


def remove_kubeadmin(api: kube.Api, lab: Lab, name: str, password: str) -> None:
    """This cannot be undone, so another administrator logs in first."""
    if not api.find(_KUBEADMIN):
        return
    progress = Progress()

    def logs_in() -> bool:
        progress.tell(f"waiting for {name} to be able to log in")
        with suppress(OSError, http.client.HTTPException, kube.ApiError):
            return _gets_token(api, lab, name, password)
        return False

    if not wait_for(logs_in, _ROLLOUT_SECONDS, interval=1):
        raise Failure(f"{name} cannot log in, so kubeadmin stays. See okd-infra status.")
    api.delete(_KUBEADMIN)
    say(f"{name} has logged in; kubeadmin is removed")


def _gets_token(api: kube.Api, lab: Lab, name: str, password: str) -> bool:
    # The routers' own certificate, or one from an authority that the helper trusts.
    tls = kube.trusting(api.get(ROUTER_AUTHORITY)["data"]["ca-bundle.crt"])
    tls.load_default_certs()
    host = f"oauth-openshift.apps.{lab['zone']}"
    headers = {"Authorization": f"Basic {_base64(f'{name}:{password}')}", "X-CSRF-Token": "1"}
    with closing(kube.connect(lab["ingress"][-1], 443, host, tls)) as connection:
        connection.request("GET", _LOGIN, headers={"Host": host, **headers})
        return "access_token=" in connection.getresponse().getheader("Location", "")


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
