"""The cluster operators: what each waits for, and the status that they all report."""

import time
from dataclasses import dataclass

from .api import condition, ignoring, resource, timestamp
from .resources import INGRESS_OPERATOR, REGISTRY, ROUTERS, pod_template
from .workloads import MASTER, WORKER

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
        self._version = cluster.assets.release["version"]
        self._reported = {}
        self._router_spec = None
        self._started_at = None
        self.faults = {}
        self.is_rolling_out = True

    def reconcile(self):
        self._deploy_routers()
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
            versions = [{"name": "operator", "version": self._version}] * health.available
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
        elif name == "image-registry":
            return self._registry()
        elif name == "ingress":
            ready, wanted = len(cluster.router_nodes), self._router_spec["replicas"]
            if ready != wanted:
                message = f"{ready} of {wanted} router replicas are available"
                return Health(bool(ready), progressing=True, degraded=not ready, message=message)
        elif name in ("authentication", "console") and cluster.route_problem:
            message = f"RouteHealthAvailable: {cluster.route_problem}"
            return Health(available=False, degraded=True, message=message)
        elif name == "authentication" and cluster.oauth.is_rolling_out:
            return Health(progressing=True, message="OAuthServerDeploymentProgressing")
        return Health()

    def _registry(self):
        spec = self._cluster.spec("Config", "cluster")
        storage = {key: spec.get("storage", {}).get(key) for key in ("emptyDir", "pvc")}
        kinds = [key for key, value in storage.items() if value is not None]
        if spec.get("managementState") != "Managed" or kinds == ["emptyDir"]:
            return Health()
        if kinds != ["pvc"]:
            message = f"exactly one storage type should be configured at the same time, got {kinds}"
            return Health(available=False, degraded=True, message=message)
        if not (name := storage["pvc"].get("claim")):
            name, size = "image-registry-storage", {"requests": {"storage": "100Gi"}}
            wanted = {"accessModes": ["ReadWriteMany"], "resources": size}
            with ignoring(409):
                self._api.create(resource("PersistentVolumeClaim", name, REGISTRY, spec=wanted))
            self._api.patch("Config", "cluster", {"spec": {"storage": {"pvc": {"claim": name}}}})
        claim = self._cluster.find("PersistentVolumeClaim", name, REGISTRY)
        if not claim or claim["status"].get("phase") != "Bound":
            return Health(available=False, progressing=True, message=f"claim {name} is not bound")
        is_alone = spec.get("replicas") == 1 and spec.get("rolloutStrategy") == "Recreate"
        if "ReadWriteMany" not in claim["spec"]["accessModes"] and not is_alone:
            message = "ReadWriteOnce needs one replica and the Recreate rollout strategy"
            return Health(available=False, degraded=True, message=message)
        return Health()

    def _deploy_routers(self):
        controller = self._cluster.spec("IngressController", "default", INGRESS_OPERATOR)
        placement = controller.get("nodePlacement", {})
        spec = pod_template(
            "router",
            ports=[{"containerPort": port, "hostPort": port} for port in (80, 443, 1936)],
            nodeSelector=placement.get("nodeSelector", {}).get("matchLabels") or {WORKER: ""},
            tolerations=placement.get("tolerations", []),
        )
        spec["replicas"] = controller.get("replicas", 2)
        spec["strategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        if spec != self._router_spec:
            deployment = resource("Deployment", "router-default", ROUTERS, spec=spec)
            if self._router_spec:
                path = f"/apis/apps/v1/namespaces/{ROUTERS}/deployments/router-default"
                self._api.request("PUT", path, deployment)
            else:
                self._api.create(deployment)
            self._router_spec = spec

    def _nodes(self, pool):
        nodes = self._cluster.all("Node")
        return [n for n in nodes if (MASTER in n["metadata"]["labels"]) == (pool == "master")]

    def _report_pools(self):
        for pool in ("master", "worker"):
            nodes = self._nodes(pool)
            # To the machine config operator, a cordoned node is not ready.
            ready = sum(condition(n, "Ready") and not n["spec"].get("unschedulable") for n in nodes)
            updated = ready == len(nodes)
            self._report(
                "MachineConfigPool",
                pool,
                {"Updated": updated, "Updating": not updated, "Degraded": False},
                machineCount=len(nodes),
                updatedMachineCount=len(nodes),
                readyMachineCount=ready,
                unavailableMachineCount=len(nodes) - ready,
                degradedMachineCount=0,
            )

    def _report_version(self, healths):
        failing = [name for name, h in healths.items() if h.degraded or not h.available]
        if not failing:
            self._cluster.reach("installed")
        installed = self._cluster.is_installed
        if installed:
            message = f"Cluster operators {', '.join(failing)} are not healthy" if failing else ""
        else:
            done = len(NAMES) - len(failing)
            message = f"Working towards {self._version}: {done} of {len(NAMES)} done"
        flags = {"Available": installed, "Progressing": not installed}
        self._report(
            "ClusterVersion",
            "version",
            flags | {"Failing": installed and bool(failing)},
            message,
            desired={"version": self._version, "image": self._cluster.assets.release["image"]},
            history=[{"state": "Completed" if installed else "Partial", "version": self._version}],
        )

    def _report(self, kind, name, flags, message="", **fields):
        previous = self._reported.get((kind, name))
        if previous == (flags, message, fields):
            return
        shared = {"message": message, "lastTransitionTime": timestamp()}
        conditions = [{"type": key, "status": str(flag)} | shared for key, flag in flags.items()]
        status = {"conditions": conditions, **fields}
        if kind == "ClusterOperator" and not previous:
            self._api.create(resource(kind, name, spec={}, status=status))
        else:
            self._api.patch(kind, name, {"status": status})
        self._reported[kind, name] = flags, message, fields
