"""Add-ons that only set fields of the cluster's own objects. Removing one unsets them again."""

from collections.abc import Iterator

from okd_infra.config.models import Secrets
from okd_infra.onhelper.protocol import CERTIFICATE_SECRET, Addon
from okd_infra.plan import Plan
from okd_infra.render import installer, serving
from okd_infra.render.addons import parts

_CONFIG = "config.openshift.io/v1"


def capabilities(plan: Plan, _: Secrets) -> Iterator[Addon]:
    if wanted := installer.capabilities(plan):
        version = parts.kubernetes_object(
            _CONFIG, "ClusterVersion", "version", spec={"capabilities": wanted}
        )
        yield parts.addon("capabilities", "cluster.capabilities", "default") | {
            "objects": [version]
        }


def certificates(plan: Plan, secrets: Secrets) -> Iterator[Addon]:
    if not (names := serving.names(plan, secrets)):
        return
    secret, api = {"name": CERTIFICATE_SECRET}, f"api.{plan.zone}"
    routers = {"defaultCertificate": secret}
    objects = [
        parts.kubernetes_object(
            "operator.openshift.io/v1", "IngressController", "default", spec=routers
        )
    ]
    if api in names:
        named = {"namedCertificates": [{"names": [api], "servingCertificate": secret}]}
        objects.append(
            parts.kubernetes_object(_CONFIG, "APIServer", "cluster", spec={"servingCerts": named})
        )
    yield parts.addon("certificates", "certificates", "openshift-ingress-operator") | {
        "objects": objects
    }
