"""The OpenShift objects that a new cluster starts with."""

import json

from .. import update_services
from ..installer import assets as installer_assets
from ..installer import ignition
from ..installer.pki import encoded
from . import definitions, monitoring
from .api import API_VERSIONS, ignoring, resource, timestamp
from .control_plane import MCO

INGRESS_OPERATOR = "openshift-ingress-operator"
ROUTERS = "openshift-ingress"
REGISTRY = "openshift-image-registry"
SIGNER = "kube-apiserver-to-kubelet-signer", "openshift-kube-apiserver-operator"
NOT_AFTER = "auth.openshift.io/certificate-not-after"
CAPABILITY_SETS = {"marketplace": 11, "ImageRegistry": 14}  # the first set v4.N that has each
NAMESPACES = (
    *(INGRESS_OPERATOR, ROUTERS, REGISTRY, SIGNER[1]),
    *("openshift-config", "openshift-config-managed", "openshift-console", "openshift-machine-api"),
    *("openshift-authentication", "openshift-monitoring", "openshift-etcd"),
)


def install(api, assets, router_authority):
    definitions.install(api, definitions.OPENSHIFT)
    for name in NAMESPACES:
        api.create(resource("Namespace", name))
    # Manifests of kinds that this API lacks stay in `assets.manifests`, for tests to read.
    known = [m for m in assets.manifests if API_VERSIONS.get(m["kind"]) == m["apiVersion"]]
    known.sort(key=lambda manifest: manifest["kind"] != "Namespace")
    for manifest in known:
        with ignoring(409):
            _create_with_status(api, manifest)
    for item in _defaults(assets, router_authority):
        with ignoring(409):
            api.create(item)
    asked = assets.install_config.get("capabilities")
    for item in of_capabilities(assets, capabilities(asked)):
        with ignoring(409):
            api.create(item)
    spec = update_services.installers_choice(assets.release)
    api.patch("ClusterVersion", "version", {"spec": spec | {"capabilities": asked}})


def capabilities(asked):
    """Those that ClusterVersion's spec lists, and those of its baseline that make objects here."""
    baseline = (asked or {}).get("baselineCapabilitySet", "vCurrent")
    level = {"None": 0, "vCurrent": 99}.get(baseline)
    level = int(baseline.partition(".")[2]) if level is None else level
    in_baseline = {name for name, since in CAPABILITY_SETS.items() if since <= level}
    return in_baseline | set((asked or {}).get("additionalEnabledCapabilities", ()))


def of_capabilities(assets, names):
    if "marketplace" in names:
        community = [{"name": "community-operators", "disabled": False}]
        of_okd = {"disableAllDefaultSources": True, "sources": community}
        yield resource("OperatorHub", "cluster", spec=of_okd if assets.release["okd"] else {})
    if "ImageRegistry" in names:
        registry = {"managementState": "Removed", "replicas": 1, "rolloutStrategy": "RollingUpdate"}
        yield resource("Config", "cluster", spec=registry | {"storage": {}})


def _create_with_status(api, manifest):
    made = api.create(manifest, validation="Ignore", manager="cluster-bootstrap")
    if status := manifest.get("status"):
        name, namespace = made["metadata"]["name"], made["metadata"].get("namespace")
        api.set_status(made["kind"], name, status, namespace)


def pod_template(app, **spec):
    container = {"name": app, "image": app, "ports": spec.pop("ports", [])}
    container["imagePullPolicy"] = "IfNotPresent"  # a real worker has it, and no registry
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}
    return {"selector": {"matchLabels": {"app": app}}, "template": template}


def _defaults(assets, router_authority):
    apps = f"apps.{assets.zone}"
    yield resource("OAuth", "cluster", spec={})
    yield resource("APIServer", "cluster", spec={})
    for kind in ("Etcd", "KubeAPIServer", "KubeControllerManager", "KubeScheduler"):
        yield resource(kind, "cluster", spec={"managementState": "Managed"})
    for name, namespace, host in (
        ("console", "openshift-console", "console-openshift-console"),
        ("oauth-openshift", "openshift-authentication", "oauth-openshift"),
    ):
        spec = {"host": f"{host}.{apps}", "to": {"kind": "Service", "name": name}}
        yield resource("Route", name, namespace, spec=spec)

    bundle = {"ca-bundle.crt": router_authority}
    for name in ("default-ingress-cert", "oauth-serving-cert"):
        yield resource("ConfigMap", name, "openshift-config-managed", data=bundle)
    images = {
        "releaseVersion": assets.release["version"],
        "stream": json.dumps(assets.release["stream"]),
    }
    yield resource("ConfigMap", "coreos-bootimages", MCO, data=images)
    host = installer_assets.config_server_host(assets.install_config)
    for role in ("master", "worker"):
        pointer = json.dumps(ignition.pointer(host, role, assets.tls["root-ca.crt"]))
        data = {"userData": encoded(pointer), "disableTemplating": encoded("true\n")}
        yield resource("Secret", f"{role}-user-data-managed", "openshift-machine-api", data=data)
        yield resource("MachineConfigPool", role, spec={})
    validity = {
        "auth.openshift.io/certificate-not-before": timestamp(),
        NOT_AFTER: timestamp(365 * 86400),
    }
    yield resource("Secret", *SIGNER, metadata={"annotations": validity})
    yield monitoring.default_secret()

    # What a drain meets on every real node: a DaemonSet's pod, local storage and a budget.
    everywhere = pod_template("machine-config-daemon", tolerations=[{"operator": "Exists"}])
    yield resource("DaemonSet", "machine-config-daemon", MCO, spec=everywhere)
    scratch = pod_template("prometheus", volumes=[{"name": "data", "emptyDir": {}}])
    scratch["replicas"] = min(assets.workers or assets.masters, 2)
    yield resource("Deployment", "prometheus", "openshift-monitoring", spec=scratch)
