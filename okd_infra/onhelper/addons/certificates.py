"""Renews the certificates. They are stored in Secrets, so a new helper need not request them."""

from __future__ import annotations

import base64
import time
from typing import Any

from cryptography import x509

from ..cluster import kube, served
from ..host import published
from ..host.system import Failure, Progress, digest, say, wait_for
from ..protocol import CERTIFICATE_SECRET, Certificates, InternetAccess, Lab
from . import for_timers, inventory, issuing, roots
from .issuing import Pair

_ISSUED_FOR = "okd-infra/issued-for"
_PUBLISHED = "published"
_PUBLISHED_PATH = f"/api/v1/namespaces/{inventory.NAMESPACE}/secrets/{_PUBLISHED}"
_NAMESPACES = {served.ROUTERS: "openshift-ingress", served.API: "openshift-config"}
_SERVED_SECONDS = 1800  # the API servers restart one after the other


def renew(api: kube.Api, lab: Lab, request: Certificates, web: InternetAccess) -> dict[str, Pair]:
    """Renews the certificates that are due. Returns what the routers and the API should serve."""
    inventory.ensure_namespace(api)
    pairs = {}
    if servers := _servers(lab, request["names"]):
        namespace = _NAMESPACES[servers[0]]
        pair = _ensure(api, request, request["names"], namespace, CERTIFICATE_SECRET, web)
        for server in servers[1:]:
            _store(api, _NAMESPACES[server], CERTIFICATE_SECRET, pair, "")
        pairs = dict.fromkeys(servers, pair)
    if published_names := request["published"]:
        pair = _ensure(api, request, published_names, inventory.NAMESPACE, _PUBLISHED, web)
        published.serve(pair.chain + pair.key)
    return pairs


def serve_published(api: kube.Api) -> None:
    """Gives HAProxy the published names' certificate as the cluster has it."""
    wanted = (request := for_timers.load()) and request["certificates"]
    if wanted and wanted["published"] and (stored := api.find(_PUBLISHED_PATH)):
        published.serve("".join(_pair_in(stored)))


def await_served(lab: Lab, pairs: dict[str, Pair]) -> None:
    progress = Progress()

    def stale() -> list[str]:
        current = served.certificates(lab)
        return [name for name in pairs if _leaf(current.get(name)) != _leaf(pairs[name].chain)]

    def are_served() -> bool:
        if servers := stale():
            progress.report(f"waiting for {' and '.join(servers)} to show the new certificate")
        return not servers

    if pairs and not wait_for(are_served, _SERVED_SECONDS, interval=1):
        raise Failure(
            f"certificates: after {_SERVED_SECONDS} s, {' and '.join(stale())} still serve "
            "another certificate. See the operators ingress and kube-apiserver in okd-infra status."
        )


def remove_unused(api: kube.Api, lab: Lab, request: Certificates | None) -> None:
    in_use = _servers(lab, request["names"] if request else [])
    for server, namespace in _NAMESPACES.items():
        if server not in in_use:
            api.delete(_path(namespace, CERTIFICATE_SECRET))
    if not (request and request["published"]):
        api.delete(_PUBLISHED_PATH)


def _servers(lab: Lab, names: list[str]) -> list[str]:
    """Which of the routers and the API get a certificate that has these names."""
    hosts = {served.ROUTERS: f"*.apps.{lab['zone']}", served.API: f"api.{lab['zone']}"}
    return [server for server, host in hosts.items() if host in names]


def _ensure(
    api: kube.Api,
    request: Certificates,
    names: list[str],
    namespace: str,
    secret: str,
    web: InternetAccess,
) -> Pair:
    """Returns the Secret's certificate, after replacing it if it is missing, wrong or expiring."""
    acme = request["acme"]
    signer = acme["server"] if acme else (request["given"] or request["authority"] or [""])[0]
    issued_for = digest([names, signer])
    present = None
    if stored := api.find(_path(namespace, secret)):
        present = _pair_in(stored)
        is_the_same = kube.annotation(stored, _ISSUED_FOR) == issued_for
        if is_the_same and not issuing.is_due(present):
            return present
    pair = issuing.obtain(request, names, web)
    if _has_expired(pair) and not (present and _has_expired(present)):
        raise Failure("tlsCertificate has expired, so it was not applied. Set a new one.")
    if secret == CERTIFICATE_SECRET:  # no operator checks the published names' certificate
        pair = _acceptable(pair, present, request, web)
    _store(api, namespace, secret, pair, issued_for)
    return pair


def _acceptable(
    pair: Pair, present: Pair | None, request: Certificates, web: InternetAccess
) -> Pair:
    """The certificate to store. Refuses one that would degrade a cluster that is still healthy."""
    if fault := request.get("fault"):
        if not (present and _leaf(present.chain) == _leaf(pair.chain)):
            raise Failure(f"tlsCertificate {fault}, so it was not applied. Set another.")
        return present  # its chain may be more complete than the new one
    if not (acme := request["acme"]):
        return pair
    if chain := roots.with_root(pair.chain, web["trust_bundle"]):
        return Pair(chain, pair.key)
    fault = f"certificates: the root of {acme['server']} is not public or in cluster.trustBundle"
    if not present or roots.with_root(present.chain, web["trust_bundle"]):
        raise Failure(f"{fault}, so logins would fail. Use another server, or mode given.")
    say(f"note: {fault}")
    return pair


def _pair_in(secret: Any) -> Pair:
    return Pair(*(base64.b64decode(secret["data"][key]).decode() for key in ("tls.crt", "tls.key")))


def _has_expired(pair: Pair) -> bool:
    return served.validity(pair.chain)[1] < time.time()


def _store(api: kube.Api, namespace: str, name: str, pair: Pair, issued_for: str) -> None:
    texts = {"tls.crt": pair.chain, "tls.key": pair.key}
    api.apply(
        _path(namespace, name).rpartition("/")[0],
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "annotations": {_ISSUED_FOR: issued_for}},
            "type": "kubernetes.io/tls",
            "data": {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()},
        },
    )


def _path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets/{name}"


def _leaf(chain: str | None) -> x509.Certificate | None:
    return x509.load_pem_x509_certificate(chain.encode()) if chain else None
