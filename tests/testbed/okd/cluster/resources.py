"""The OpenShift objects that a new cluster starts with."""

import json

from ...waiting import wait_until
from ..installer import assets as installer_assets
from ..installer import ignition
from ..installer.pki import encoded
from .api import API_VERSIONS, condition, ignoring, plural, resource, timestamp
from .control_plane import MCO

INGRESS_OPERATOR = "openshift-ingress-operator"
ROUTERS = "openshift-ingress"
REGISTRY = "openshift-image-registry"
SIGNER = "kube-apiserver-to-kubelet-signer", "openshift-kube-apiserver-operator"
NOT_AFTER = "auth.openshift.io/certificate-not-after"
NAMESPACES = (
    *(INGRESS_OPERATOR, ROUTERS, REGISTRY, SIGNER[1]),
    *("openshift-config", "openshift-config-managed", "openshift-console", "openshift-machine-api"),
    *("openshift-authentication", "openshift-monitoring"),
)
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def _object(**properties):
    return {"type": "object", "properties": properties}


def _list(items):
    return {"type": "array", "items": items}


def _one_of(*choices):
    return TEXT | {"enum": list(choices)}


# The parts of openshift/api's schemas that an administrator sets. The server drops other keys.
SPECS = {
    "Config": _object(
        managementState=_one_of("Managed", "Unmanaged", "Force", "Removed"),
        replicas=NUMBER,
        rolloutStrategy=_one_of("RollingUpdate", "Recreate"),
        defaultRoute=FLAG,
        nodeSelector=ANYTHING,
        tolerations=_list(ANYTHING),
        storage=_object(emptyDir=_object(), pvc=_object(claim=TEXT), managementState=TEXT),
    ),
    "IngressController": _object(
        replicas=NUMBER,
        nodePlacement=_object(
            nodeSelector=_object(matchLabels=ANYTHING), tolerations=_list(ANYTHING)
        ),
    ),
    "OAuth": _object(
        identityProviders=_list(
            ANYTHING
            | _object(
                name=TEXT,
                type=TEXT,
                mappingMethod=TEXT,
                htpasswd=_object(fileData=_object(name=TEXT) | {"required": ["name"]}),
            )
        )
    ),
    "OperatorHub": _object(
        disableAllDefaultSources=FLAG, sources=_list(_object(name=TEXT, disabled=FLAG))
    ),
}


def install(api, assets, router_authority):
    kinds = [kind for kind, version in API_VERSIONS.items() if "openshift.io" in version]
    for item in (*map(_definition, kinds), *(resource("Namespace", name) for name in NAMESPACES)):
        api.create(item)
    wait_until(
        lambda: all(condition(d, "Established") for d in api.list("CustomResourceDefinition")),
        "the OpenShift kinds",
    )
    # Manifests of kinds that this API lacks stay in `assets.manifests`, for tests to read.
    known = [m for m in assets.manifests if API_VERSIONS.get(m["kind"]) == m["apiVersion"]]
    known.sort(key=lambda manifest: manifest["kind"] != "Namespace")
    for item in (*known, *_defaults(assets, router_authority)):
        with ignoring(409):
            api.create(item)


def pod_template(app, **spec):
    container = {"name": app, "image": app, "ports": spec.pop("ports", [])}
    template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}
    return {"selector": {"matchLabels": {"app": app}}, "template": template}


def _definition(kind):
    group, version = API_VERSIONS[kind].split("/")
    schema = _object(spec=SPECS.get(kind, ANYTHING), status=ANYTHING)
    short_names = {"ClusterOperator": ["co"], "MachineConfigPool": ["mcp"], "MachineConfig": ["mc"]}
    served = {"name": version, "served": True, "storage": True}
    spec = {
        "group": group,
        "scope": "Namespaced" if kind in ("IngressController", "Route") else "Cluster",
        "names": {"kind": kind, "plural": plural(kind), "shortNames": short_names.get(kind, [])},
        "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
    }
    return resource("CustomResourceDefinition", f"{plural(kind)}.{group}", spec=spec)


def _defaults(assets, router_authority):
    apps = f"apps.{assets.zone}"
    yield resource("OAuth", "cluster", spec={})
    yield resource("Ingress", "cluster", spec={"domain": apps})
    community = [{"name": "community-operators", "disabled": False}]
    hub = {"disableAllDefaultSources": True, "sources": community} if assets.release["okd"] else {}
    yield resource("OperatorHub", "cluster", spec=hub)
    registry = {"managementState": "Removed", "replicas": 1, "rolloutStrategy": "RollingUpdate"}
    yield resource("Config", "cluster", spec=registry | {"storage": {}})
    is_single = (assets.workers or assets.masters) == 1
    routers = {"replicas": 1 if is_single else 2}
    yield resource("IngressController", "default", INGRESS_OPERATOR, spec=routers)
    for name, namespace, host in (
        ("console", "openshift-console", "console-openshift-console"),
        ("oauth-openshift", "openshift-authentication", "oauth-openshift"),
    ):
        yield resource("Route", name, namespace, spec={"host": f"{host}.{apps}"})

    bundle = {"ca-bundle.crt": router_authority}
    yield resource("ConfigMap", "default-ingress-cert", "openshift-config-managed", data=bundle)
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

    # What a drain meets on every real node: a DaemonSet's pod, local storage and a budget.
    everywhere = pod_template("machine-config-daemon", tolerations=[{"operator": "Exists"}])
    yield resource("DaemonSet", "machine-config-daemon", MCO, spec=everywhere)
    scratch = pod_template("prometheus", volumes=[{"name": "data", "emptyDir": {}}])
    yield resource("Deployment", "prometheus", "openshift-monitoring", spec=scratch | routers)
    if not is_single:
        budget = {"maxUnavailable": "50%", "selector": {"matchLabels": {"app": "router"}}}
        yield resource("PodDisruptionBudget", "router-default", ROUTERS, spec=budget)
