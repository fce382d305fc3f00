"""The two certificate requests of a kubelet, and how long each waits for approval."""

import secrets
import time
from dataclasses import dataclass

from .. import certificates
from ..installer.pki import encoded
from .api import condition, resource

KIND = "CertificateSigningRequest"
CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING = "kubernetes.io/kubelet-serving"
USAGES = {
    CLIENT: ["digital signature", "client auth"],
    SERVING: ["digital signature", "server auth"],
}


def build(
    node,
    signer=CLIENT,
    *,
    names=(),
    common_name=None,
    organizations=("system:nodes",),
    usages=None,
    key=None,
    pem=None,
):
    """What the kubelet of `node` would file. The options make it wrong in one way or another."""
    key, common_name = key or certificates.new_key(), common_name or f"system:node:{node}"
    pem = pem or certificates.signing_request(key, common_name, organizations, names)
    spec = {"request": encoded(pem), "signerName": signer, "usages": usages or USAGES[signer]}
    return resource(KIND, f"csr-{secrets.token_hex(4)}", spec=spec)


def is_pending(request):
    return not request.get("status", {}).get("conditions")


def approve(api, name, reason):
    status = {"conditions": [{"type": "Approved", "status": "True", "reason": reason}]}
    api.patch(KIND, name, {"status": status}, subresource="approval")


@dataclass
class Filed:
    username: str
    signer: str
    filed_at: float
    seconds_to_approval: float | None = None
    reason: str | None = None


class History(dict):
    """A `Filed` by name for every request that the API server has seen."""

    def observe(self, request):
        now, spec = time.monotonic(), request["spec"]
        name = request["metadata"]["name"]
        filed = self.setdefault(name, Filed(spec["username"], spec["signerName"], now))
        if filed.seconds_to_approval is None and condition(request, "Approved"):
            filed.seconds_to_approval = now - filed.filed_at
            filed.reason = request["status"]["conditions"][0].get("reason")
