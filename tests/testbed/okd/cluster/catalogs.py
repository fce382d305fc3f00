"""OLM and Argo CD, as far as their objects show them.

Rules: operator-lifecycle-manager's pkg/controller/operators/olm/operatorgroup.go and
pkg/controller/registry/resolver/resolver.go, and argo-cd's controller/appcontroller.go.
"""

import re
from dataclasses import dataclass

from ...site import quay
from ..installer.pki import decoded
from . import definitions
from .api import ignoring, resource, timestamp

MARKETPLACE, ARGO = "openshift-marketplace", "openshift-gitops"
OWN, ALL = "OwnNamespace", "AllNamespaces"
# argocd-operator's controllers/argocd/configmap.go makes them, with gitops-operator's defaults.
KNOWN_HOSTS = "argocd-ssh-known-hosts-cm"
ARGO_CONFIG = {
    KNOWN_HOSTS: {"ssh_known_hosts": "github.com ssh-ed25519 AAAA\n"},
    "argocd-rbac-cm": {
        "policy.csv": "g, system:cluster-admins, role:admin\ng, cluster-admins, role:admin\n",
        "scopes": "[groups]",
    },
}


@dataclass(frozen=True)
class Package:
    channel: str
    modes: tuple
    kinds: tuple = ()


GITOPS = Package("latest", (ALL,), ("Application",))
CATALOGS = {
    "redhat-operators": {
        "local-storage-operator": Package("stable", (OWN,), ("LocalVolumeSet",)),
        "odf-operator": Package("stable-4.20", (OWN,), ("StorageCluster",)),
        "nfd": Package("stable", (OWN, ALL), ("NodeFeatureDiscovery",)),
        "redhat-oadp-operator": Package("stable", (OWN,)),
        "openshift-gitops-operator": GITOPS,
    },
    "certified-operators": {
        "gpu-operator-certified": Package("stable", (OWN,), ("ClusterPolicy",))
    },
    "community-operators": {"cert-manager": Package("stable", (ALL,))},
    "okderators": {"gitops-operator": Package("alpha", (ALL,), ("Application",))},
}


class Catalogs:
    """`repositories` holds each Git repository's `USER:TOKEN` or key by its URL; None if public.

    `can_pull` says whether the nodes can get an image.
    """

    def __init__(self, cluster, repositories, can_pull=lambda _image: True):
        self._can_pull = can_pull
        self._cluster, self._api, self._repositories = cluster, cluster.api, repositories
        self._api.create(resource("Namespace", MARKETPLACE))
        definitions.install(self._api, definitions.OLM)
        for name in CATALOGS.keys() - {"okderators"}:
            if name == "community-operators" or not cluster.assets.release["okd"]:
                spec = {"sourceType": "grpc", "image": name}
                self._api.create(resource("CatalogSource", name, MARKETPLACE, spec=spec))
        cluster.follow("CatalogSource", "Subscription", "OperatorGroup", "OperatorHub")

    def reconcile(self):
        judges = {
            "CatalogSource": self._serve,
            "Subscription": self._install,
            "Application": self._sync,
        }
        for kind, judge in judges.items():
            for item in self._cluster.all(kind):
                with ignoring(404, 409):
                    judge(item, item["metadata"]["name"], item["metadata"]["namespace"])

    def _serve(self, catalog, name, namespace):
        if not self._is_enabled(catalog):
            return
        state = "TRANSIENT_FAILURE" if self._cannot_be_pulled(catalog) else "READY"
        if catalog.get("status", {}).get("connectionState", {}).get("lastObservedState") == state:
            return
        for package, offer in _packages(catalog).items():
            modes = [{"type": mode, "supported": mode in offer.modes} for mode in (OWN, ALL)]
            status = {
                "catalogSource": name,
                "catalogSourceNamespace": namespace,
                "defaultChannel": offer.channel,
                "channels": [{"name": offer.channel, "currentCSVDesc": {"installModes": modes}}],
            }
            self._api.apply(resource("PackageManifest", package, namespace))
            self._api.set_status("PackageManifest", package, status, namespace)
        status = {"connectionState": {"lastObservedState": state}}
        self._api.set_status("CatalogSource", name, status, namespace)

    def _install(self, subscription, name, namespace):
        spec, version = subscription["spec"], f"{name}.v1.0.0"
        groups = self._api.list("OperatorGroup", namespace)
        if "status" in subscription or len(groups) != 1:
            return
        enabled = filter(self._is_enabled, self._cluster.all("CatalogSource"))
        if any(map(self._cannot_be_pulled, enabled)):
            return  # the resolver asks every catalog, whichever the subscription names
        offer = _packages(self._api.get("CatalogSource", spec["source"], MARKETPLACE))[spec["name"]]
        mode = OWN if groups[0].get("spec", {}).get("targetNamespaces") else ALL
        status = {"phase": "Failed", "message": f"{mode} InstallModeType not supported"}
        if mode in offer.modes:
            status = {"phase": "Succeeded"}
            definitions.install(self._api, offer.kinds)
        if "Application" in offer.kinds:
            self._api.apply(resource("Namespace", ARGO))
            for each, data in ARGO_CONFIG.items():
                with ignoring(409):
                    self._api.create(resource("ConfigMap", each, ARGO, data=data))
            self._cluster.follow("Application")
        self._api.apply(resource("ClusterServiceVersion", version, namespace))
        self._api.set_status("ClusterServiceVersion", version, status, namespace)
        installed = {"installedCSV": version, "lastUpdated": timestamp()}
        self._api.set_status("Subscription", name, installed, namespace)

    def _is_enabled(self, catalog):
        """The marketplace operator deletes a default source that OperatorHub turns off."""
        hub, name = self._cluster.spec("OperatorHub", "cluster"), catalog["metadata"]["name"]
        disabled = {each["name"]: each["disabled"] for each in hub.get("sources") or ()}
        is_default = catalog["spec"].get("image") == name
        return not (is_default and disabled.get(name, hub.get("disableAllDefaultSources")))

    def _cannot_be_pulled(self, catalog):
        image = catalog["spec"].get("image", "")
        _, is_okderators, tag = image.partition(quay.OKDERATORS)
        lacks_tag = is_okderators and tag[1:] not in quay.OKDERATORS_TAGS
        return bool(lacks_tag) or not self._can_pull(image)

    def _sync(self, application, name, namespace):
        source = application["spec"]["source"]
        error = self._objection(source["repoURL"])
        compared = {"source": source, "destination": application["spec"]["destination"]}
        status = {"sync": {"status": "Unknown" if error else "Synced", "comparedTo": compared}}
        if error:
            status["conditions"] = [{"type": "ComparisonError", "message": error}]
        if application.get("status") != status:
            self._api.set_status("Application", name, status, namespace)

    def _objection(self, url):
        if url not in self._repositories:
            return "Failed to load target state: repository not found"
        if over_ssh := re.match(r"[\w.-]+@([\w.-]+):", url):
            known = self._api.get("ConfigMap", KNOWN_HOSTS, ARGO)["data"]["ssh_known_hosts"]
            if f"\n{over_ssh[1]} " not in f"\n{known}":
                return "Failed to load target state: knownhosts: key is unknown"
        logins = [
            decoded(data["sshPrivateKey"])
            if over_ssh
            else f"{decoded(data['username'])}:{decoded(data['password'])}"
            for secret in self._cluster.all("Secret")
            if secret["metadata"]["namespace"] == ARGO
            and secret["metadata"].get("labels", {}).get("argocd.argoproj.io/secret-type")
            and decoded((data := secret["data"])["url"]) == url
        ]
        if self._repositories[url] not in (None, *logins):
            return "Failed to load target state: authentication required"
        return None


def _packages(catalog):
    if index := re.search(r"/redhat/(\w+)-operator-index:", catalog["spec"].get("image", "")):
        return CATALOGS[f"{index[1]}-operators"]
    return CATALOGS[catalog["metadata"]["name"]]
