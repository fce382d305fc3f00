"""Decides which CSRs come from a planned node. Approving all of them would let anyone join."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from cryptography import x509

from ..protocol import Lab, Node, planned
from . import health, kube

CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING = "kubernetes.io/kubelet-serving"
_NAMESPACE = "openshift-machine-config-operator"
_BOOTSTRAPPER = f"system:serviceaccount:{_NAMESPACE}:node-bootstrapper"
_BOOTSTRAPPER_GROUPS = {
    "system:serviceaccounts",
    f"system:serviceaccounts:{_NAMESPACE}",
    "system:authenticated",
}
_NODE_PREFIX = "system:node:"
_SECOND_REQUEST_SECONDS = 600
_MICROSOFT_EXTENSIONS = x509.ObjectIdentifier("1.3.6.1.4.1.311.2.1.14")
_MALFORMED = (
    ValueError,
    TypeError,
    KeyError,  # an unknown string type in the subject
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)
# A node's full name may be longer than the 64 characters that X.509 allows in a common name.
warnings.filterwarnings("ignore", "Attribute's length must be")


class Verdict(NamedTuple):
    node: str
    objection: str | None


class _Names(NamedTuple):
    """The subject of a CSR, and its alternative names."""

    common: str
    organisations: list[str | bytes]
    hosts: set[str]
    addresses: set[str]
    has_other_kinds: bool


def is_pending(request: Any) -> bool:
    is_from_kubelet = request["spec"]["signerName"] in (CLIENT, SERVING)
    return is_from_kubelet and not request.get("status", {}).get("conditions")


def uncertified(lab: Lab, nodes: Mapping[str, Any], requests: list[Any], now: float) -> list[str]:
    """The new nodes with no approved serving CSR yet. An older node's CSR may have been deleted."""
    new = {n["name"]: kube.created_at(nodes[n["name"]]) for n in planned(lab) if n["name"] in nodes}
    for request in requests:
        is_approved = not health.problem(request, {"Approved": True})
        if is_approved and request["spec"]["signerName"] == SERVING:
            name = review(request, lab, ready=()).node
            # A CSR that is older than the Node came from an earlier VM with the same name.
            if name in new and kube.created_at(request) >= new[name]:
                del new[name]
    return [name for name, since in new.items() if now - since < _SECOND_REQUEST_SECONDS]


def awaiting_serving_csr(lab: Lab, requests: list[Any]) -> set[str]:
    """The nodes whose last approved CSR is a client CSR, so that a serving CSR will follow."""
    approved = sorted(
        (kube.created_at(request), signer == SERVING, review(request, lab, ready=()).node)
        for request in requests
        if (signer := request["spec"]["signerName"]) in (CLIENT, SERVING)
        and not health.problem(request, {"Approved": True})
    )
    is_served = {name: is_serving for _, is_serving, name in approved}
    return {name for name in is_served if not is_served[name]}


def review(request: Any, lab: Lab, ready: Collection[str]) -> Verdict:
    """Says which node a CSR is for, and why it must not be approved, if there is a reason."""
    spec = request["spec"]
    try:
        names = _names_in(base64.b64decode(spec["request"]))
    except _MALFORMED:
        return Verdict("?", "it is not a well-formed request for one name")
    name = names.common.removeprefix(_NODE_PREFIX).removesuffix(f".{lab['zone']}")
    node = next((node for node in planned(lab) if node["name"] == name), None)
    if name.split(".")[0] == "localhost":
        return Verdict(name, "a node got no name from its boot settings, DHCP or its PTR record")
    if not node or not names.common.startswith(_NODE_PREFIX):
        return Verdict(ascii(name)[1:-1], "no planned node has that name")
    if names.organisations != ["system:nodes"]:
        return Verdict(name, "its organisation is not system:nodes alone")
    purpose = "client auth" if spec["signerName"] == CLIENT else "server auth"
    if set(spec.get("usages", [])) - {"key encipherment"} != {"digital signature", purpose}:
        return Verdict(name, "it asks for usages that a kubelet does not")
    if spec["signerName"] == CLIENT:
        return Verdict(name, _client_objection(spec, names, name in ready))
    return Verdict(name, _serving_objection(spec, names, node, lab["zone"]))


def _names_in(pem: bytes) -> _Names:
    """Reads a CSR. The API server has already verified its signature."""
    if pem.count(b"-----BEGIN") != 1:  # the signer might read another block than we do
        raise ValueError("not one PEM block")
    request = x509.load_pem_x509_csr(pem)
    if any(attribute.oid == _MICROSOFT_EXTENSIONS for attribute in request.attributes):
        raise ValueError("cryptography would read extensions that the signer ignores")
    [common] = request.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    organisations = request.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)
    alt_names = [
        name
        for extension in request.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    ]
    return _Names(
        common=str(common.value),
        organisations=[attribute.value for attribute in organisations],
        hosts={name.value.lower() for name in alt_names if isinstance(name, x509.DNSName)},
        addresses={str(name.value) for name in alt_names if isinstance(name, x509.IPAddress)},
        has_other_kinds=not all(isinstance(n, (x509.DNSName, x509.IPAddress)) for n in alt_names),
    )


def _client_objection(spec: Any, names: _Names, is_ready: bool) -> str | None:
    if spec["username"] != _BOOTSTRAPPER or set(spec.get("groups", [])) != _BOOTSTRAPPER_GROUPS:
        return f"it comes from {spec['username']}, not from the node bootstrapper"
    if names.hosts or names.addresses or names.has_other_kinds:
        return "a client certificate needs no alternative names"
    # Anyone with the bootstrapper's token can ask for any name, so refuse a Ready node's.
    return "that node is already Ready" if is_ready else None


def _serving_objection(spec: Any, names: _Names, node: Node, zone: str) -> str | None:
    is_a_node = {"system:nodes", "system:authenticated"} <= set(spec.get("groups", []))
    if spec["username"] != names.common or not is_a_node:
        return f"it comes from {spec['username']}, not from that node"
    own = {node["name"], f"{node['name']}.{zone}"}
    if foreign := [*names.hosts - own, *names.addresses - {node["ip"]}]:
        return f"it asks for {ascii(sorted(foreign))[1:-1]}, which is not that node's"
    if names.has_other_kinds or not (names.hosts or names.addresses):
        return "its alternative names are not host names and addresses"
    return None
