"""A small Kubernetes client. Objects are plain dicts, and are addressed by kind."""

import contextlib
import json
import threading
import time

from .. import wire

CONFIG = "config.openshift.io/v1"
MACHINE_CONFIG = "machineconfiguration.openshift.io/v1"
RBAC = "rbac.authorization.k8s.io/v1"
API_VERSIONS = {
    kind: version
    for version, kinds in {
        "v1": "ConfigMap Event Namespace Node PersistentVolume PersistentVolumeClaim Pod Secret "
        "Service ServiceAccount",
        "apiextensions.k8s.io/v1": "CustomResourceDefinition",
        "apiregistration.k8s.io/v1": "APIService",
        "apps/v1": "DaemonSet Deployment",
        "batch/v1": "Job",
        "certificates.k8s.io/v1": "CertificateSigningRequest",
        "coordination.k8s.io/v1": "Lease",
        "policy/v1": "PodDisruptionBudget",
        "storage.k8s.io/v1": "StorageClass",
        RBAC: "ClusterRoleBinding",
        CONFIG: "APIServer ClusterOperator ClusterVersion Image ImageDigestMirrorSet "
        "ImageTagMirrorSet Ingress OAuth OperatorHub Proxy Scheduler",
        MACHINE_CONFIG: "MachineConfig MachineConfigPool",
        "imageregistry.operator.openshift.io/v1": "Config",
        "operator.openshift.io/v1": "Etcd IngressController KubeAPIServer KubeControllerManager "
        "KubeScheduler",
        "route.openshift.io/v1": "Route",
        "operators.coreos.com/v1": "OperatorGroup",
        "operators.coreos.com/v1alpha1": "CatalogSource ClusterServiceVersion Subscription",
        "packages.operators.coreos.com/v1": "PackageManifest",
        "argoproj.io/v1alpha1": "Application",
        "local.storage.openshift.io/v1alpha1": "LocalVolumeSet",
        "ocs.openshift.io/v1": "StorageCluster",
        "nfd.openshift.io/v1": "NodeFeatureDiscovery",
        "nvidia.com/v1": "ClusterPolicy",
    }.items()
    for kind in kinds.split()
}


class ApiError(OSError):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


def plural(kind):
    name = kind.lower()
    return name[:-1] + "ies" if name.endswith("y") else name + ("es" if name[-1] == "s" else "s")


def resource(kind, name, namespace=None, *, metadata=None, **body):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata, **body}


def timestamp(seconds_from_now=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds_from_now))


def condition(item, kind):
    """Whether an object has this condition with the status True."""
    conditions = item.get("status", {}).get("conditions") or []
    return any(entry["type"] == kind and entry["status"] == "True" for entry in conditions)


@contextlib.contextmanager
def ignoring(*statuses):
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class Api:
    def __init__(self, connect, server, tls, token=None):
        self._connect, self._server, self._tls = connect, server, tls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.is_closed = False

    def request(self, method, path, body=None, form="json"):
        headers = self._headers | {"Content-Type": f"application/{form}"}
        data = None if body is None else json.dumps(body).encode()
        reply = wire.request(self._connect, self._server + path, method, data, headers, self._tls)
        if reply.status >= 300:
            raise ApiError(reply.status, f"{method} {path}: {reply.body.decode()}")
        is_json = "json" in reply.headers["Content-Type"]
        return json.loads(reply.body) if is_json else reply.body.decode()

    def get(self, kind, name, namespace=None):
        """The object, or None."""
        with ignoring(404):
            return self.request("GET", _path(kind, namespace, name))
        return None

    def list(self, kind, namespace=None):
        return self.request("GET", _path(kind, namespace))["items"]

    def create(self, item, validation="Strict", manager="testbed"):
        path = _path(item["kind"], item["metadata"].get("namespace"))
        return self.request(
            "POST", f"{path}?fieldValidation={validation}&fieldManager={manager}", item
        )

    def apply(self, item):
        path = _path(item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"])
        query = "fieldManager=operator&force=true"
        return self.request("PATCH", f"{path}?{query}", item, "apply-patch+yaml")

    def post(self, kind, name, namespace, subresource, body):
        return self.request("POST", _path(kind, namespace, name, subresource), body)

    def patch(self, kind, name, change, namespace=None, subresource=None):
        path = _path(kind, namespace, name, subresource)
        return self.request("PATCH", f"{path}?fieldValidation=Strict", change, "merge-patch+json")

    def set_status(self, kind, name, status, namespace=None):
        """Whole, and with its nulls, which a merge would drop."""
        path = _path(kind, namespace, name, "status")
        change = [{"op": "add", "path": "/status", "value": status}]
        return self.request("PATCH", f"{path}?fieldValidation=Strict", change, "json-patch+json")

    def delete(self, kind, name, namespace=None, **options):
        return self.request("DELETE", _path(kind, namespace, name), options)

    def follow(self, kind, on_change):
        """A dict by (namespace, name) that stays current, also through the server's restarts."""
        items = {}

        def keep_current(version):
            while not self.is_closed:
                with contextlib.suppress(*wire.FAILURES, ValueError):
                    self._watch(kind, version or self._list_into(items, kind), items, on_change)
                version = None
                time.sleep(0.2)

        first = self._list_into(items, kind)
        threading.Thread(target=keep_current, args=[first], daemon=True).start()
        return items

    def _list_into(self, items, kind):
        listing = self.request("GET", _path(kind))
        found = {_key(item): item for item in listing["items"]}
        items.update(found)
        for gone in items.keys() - found.keys():
            del items[gone]
        return listing["metadata"]["resourceVersion"]

    def _watch(self, kind, version, items, on_change):
        url = f"{self._server}{_path(kind)}?watch=1&resourceVersion={version}"
        options = {"headers": self._headers, "tls": self._tls, "timeout": None}
        with wire.opened(self._connect, url, **options) as stream:
            for event in map(json.loads, stream):
                if event.get("type", "ERROR") == "ERROR" or "object" not in event:
                    return
                item = event["object"]
                if event["type"] == "DELETED":
                    items.pop(_key(item), None)
                else:
                    items[_key(item)] = item
                on_change(item)


def _key(item):
    return item["metadata"].get("namespace"), item["metadata"]["name"]


def _path(kind, namespace=None, *rest):
    version = API_VERSIONS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return "/".join([f"{root}{scope}/{plural(kind)}", *filter(None, rest)])
