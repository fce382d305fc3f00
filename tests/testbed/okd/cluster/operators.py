"""The cluster operators: what each waits for, and the status that they all report."""

import time
from dataclasses import dataclass

from .api import condition, ignoring, resource, timestamp
from .machine_config import POOLS
from .resources import REGISTRY
from .routers import Routers
from .workloads import MASTER

# In the order in which they come up.
NAMES = """
    cloud-controller-manager network config-operator service-ca dns etcd kube-apiserver
    kube-controller-manager kube-scheduler machine-approver cloud-credential cluster-autoscaler
    control-plane-machine-set baremetal machine-api machine-config node-tuning storage
    csi-snapshot-controller kube-storage-version-migrator marketplace olm
    operator-lifecycle-manager operator-lifecycle-manager-catalog
    operator-lifecycle-manager-packageserver openshift-apiserver openshift-controller-manager
    openshift-samples insights image-registry ingress monitoring authentication console
""".split()  # noqa: SIM905
STATIC_POD_OPERATORS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
AVAILABLE_WHILE_HELD = 27
SECONDS_EACH = 0.08
REQUIRED_POOL_SECONDS = 20  # for which machine-config awaits the master pool; the real one, 600


@dataclass(frozen=True)
class Health:
    available: bool = True
    progressing: bool = False
    degraded: bool = False
    message: str = ""


STARTING = Health(available=False, progressing=True, message="Waiting for the first rollout")


class Operators:
    """`faults` holds the `Health` that a test has forced on an operator."""

    def __init__(self, cluster):
        self._cluster, self._api = cluster, cluster.api
        self._reported = {}
        self._routers = Routers(cluster)
        self._started_at = self._cordoned_at = None
        self.faults = {}
        self.is_rolling_out = True

    def start_over(self):
        self._reported.clear()
        self._routers = Routers(self._cluster)

    def reconcile(self):
        self._routers.reconcile()
        self._report_pools()
        started = self._started()
        self.is_rolling_out = started != NAMES
        healths = {name: self._health(name) if name in started else STARTING for name in NAMES}
        for name, health in (healths := healths | self.faults).items():
            flags = {
                "Available": health.available,
                "Progressing": health.progressing,
                "Degraded": health.degraded,
            }
            versions = [
                {"name": "operator", "version": self._cluster.versions.desired["version"]}
            ] * health.available
            self._report("ClusterOperator", name, flags, health.message, versions=versions)
        self._report_version(healths)

    def _started(self):
        if not self._cluster.is_bootstrapped:
            return []
        self._started_at = self._started_at or time.monotonic()
        count = int((time.monotonic() - self._started_at) / SECONDS_EACH)
        is_last_part = self.is_rolling_out and count > AVAILABLE_WHILE_HELD
        if is_last_part and not self._cluster.holds.allow("operators"):
            count = AVAILABLE_WHILE_HELD
        return NAMES[:count]

    def _health(self, name):
        cluster = self._cluster
        if name in STATIC_POD_OPERATORS:
            masters = self._nodes("master")
            if down := [
                node["metadata"]["name"] for node in masters if not condition(node, "Ready")
            ]:
                return Health(degraded=True, message=f"The master nodes not ready: {down}")
            if name == "etcd" and cluster.etcd and not cluster.etcd.is_whole:
                message = f"{len(cluster.etcd.healthy)} members are available"
                return Health(degraded=True, message=f"EtcdMembersDegraded: {message}")
        elif name == "machine-config":
            return self._machine_config()
        elif name == "network" and cluster.machine_config.proxy_problem:
            return Health(degraded=True, message=cluster.machine_config.proxy_problem)
        elif name == "image-registry":
            return self._registry()
        elif name == "ingress":
            ready, wanted = len(cluster.router_nodes), self._routers.replicas
            if ready != wanted:
                message = f"{ready} of {wanted} router replicas are available"
                return Health(bool(ready), progressing=True, degraded=not ready, message=message)
        elif name in ("authentication", "console") and cluster.route_problem:
            message = f"RouteHealthAvailable: {cluster.route_problem}"
            return Health(available=False, degraded=True, message=message)
        elif name == "authentication" and cluster.oauth.is_rolling_out:
            return Health(progressing=True, message="OAuthServerDeploymentProgressing")
        return Health()

    def _machine_config(self):
        """After machine-config-operator's syncRequiredMachineConfigPools."""
        if not any(node["spec"].get("unschedulable") for node in self._nodes("master")):
            self._cordoned_at = None
            return Health()
        self._cordoned_at = self._cordoned_at or time.monotonic()
        if time.monotonic() - self._cordoned_at < REQUIRED_POOL_SECONDS:
            return Health()
        return Health(degraded=True, message="required MachineConfigPool master is not ready")

    def _registry(self):
        """After cluster-image-registry-operator's pkg/storage."""
        spec = self._cluster.spec("Config", "cluster")
        storage = dict(spec.get("storage", {}))
        ownership = storage.pop("managementState", None)
        name = storage.get("pvc", {}).get("claim")
        if spec.get("managementState") != "Managed":
            if spec.get("managementState") == "Removed" and ownership == "Managed" and name:
                with ignoring(404):
                    self._api.delete("PersistentVolumeClaim", name, REGISTRY)
            return Health()
        if len(storage) != 1:
            message = f"exactly one storage type should be configured, got {list(storage)}"
            return Health(available=False, degraded=True, message=message)
        if not ownership:
            self._note_storage(managementState="Unmanaged" if name else "Managed")
        if "pvc" not in storage:
            return Health()
        if not name:
            name, size = "image-registry-storage", {"requests": {"storage": "100Gi"}}
            wanted = {"accessModes": ["ReadWriteMany"], "resources": size}
            with ignoring(409):
                self._api.create(resource("PersistentVolumeClaim", name, REGISTRY, spec=wanted))
            self._note_storage(pvc={"claim": name})
        claim = self._cluster.find("PersistentVolumeClaim", name, REGISTRY)
        if not claim or claim["status"].get("phase") != "Bound":
            return Health(available=False, progressing=True, message=f"claim {name} is not bound")
        is_alone = spec.get("replicas") == 1 and spec.get("rolloutStrategy") == "Recreate"
        if "ReadWriteMany" not in claim["spec"]["accessModes"] and not is_alone:
            message = "ReadWriteOnce needs one replica and the Recreate rollout strategy"
            return Health(available=False, degraded=True, message=message)
        return Health()

    def _note_storage(self, **fields):
        self._api.patch("Config", "cluster", {"spec": {"storage": fields}})

    def _nodes(self, pool):
        nodes = self._cluster.all("Node")
        return [n for n in nodes if (MASTER in n["metadata"]["labels"]) == (pool == "master")]

    def _report_pools(self):
        for pool in POOLS:
            self._report_each("MachineConfigPool", pool, *self._cluster.machine_config.status(pool))

    def _report_version(self, healths):
        failing = [name for name, h in healths.items() if h.degraded or not h.available]
        if not failing:
            self._cluster.reach("installed")
        conditions, fields = self._cluster.versions.status(failing, len(NAMES))
        self._report_each("ClusterVersion", "version", conditions, fields)

    def _report(self, kind, name, flags, message="", **fields):
        self._report_each(kind, name, {key: (flag, message) for key, flag in flags.items()}, fields)

    def _report_each(self, kind, name, conditions, fields):
        previous = self._reported.get((kind, name))
        if previous == (conditions, fields):
            return
        listed = [
            {"type": key, "status": str(flag), "message": text, "lastTransitionTime": timestamp()}
            for key, (flag, text) in conditions.items()
        ]
        if kind == "ClusterOperator" and not previous:
            with ignoring(409):
                self._api.create(resource(kind, name, spec={}))
        self._api.set_status(kind, name, {"conditions": listed, **fields})
        self._reported[kind, name] = conditions, fields
