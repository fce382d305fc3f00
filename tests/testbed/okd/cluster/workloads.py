"""What the scheduler, the node controller and the kubelets' pod workers would do."""

import time

from .api import condition, ignoring, timestamp
from .resources import ROUTERS

MASTER, WORKER = "node-role.kubernetes.io/master", "node-role.kubernetes.io/worker"


class Workloads:
    def __init__(self, cluster):
        self._cluster, self._api = cluster, cluster.api
        self.silent_since = {}  # nodes that are still Ready, although their kubelet is gone
        self.ending_routers = {}  # by node, since when

    def reconcile(self):
        cluster = self._cluster
        nodes = {node["metadata"]["name"]: node for node in cluster.all("Node")}
        self.silent_since = {
            name: self.silent_since.get(name, time.monotonic())
            for name, node in nodes.items()
            if condition(node, "Ready") and name not in cluster.kubelets
        }
        # An object may go or change while this works; its event brings the next round.
        for node in nodes.values():
            with ignoring(404, 409):
                self._tend_node(node)
        pods = cluster.all("Pod")
        for pod in pods:
            with ignoring(404, 409):
                if pod["spec"].get("nodeName"):
                    self._run(pod, nodes)
                else:
                    self._schedule(pod, nodes, pods)

    def _tend_node(self, node):
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
        now = time.monotonic()
        if now - self.silent_since.get(name, now) > self._cluster.node_grace_seconds:
            silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
            silent["message"] = "Kubelet stopped posting node status."
            change = {"metadata": unchanged, "status": {"conditions": [silent]}}
            self._api.patch("Node", name, change, subresource="status")
        schedulable = self._cluster.spec("Scheduler", "cluster").get("mastersSchedulable", False)
        if MASTER in labels and (WORKER in labels) != schedulable:
            taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != MASTER]
            taints += [] if schedulable else [{"key": MASTER, "effect": "NoSchedule"}]
            metadata = unchanged | {"labels": {WORKER: "" if schedulable else None}}
            self._api.patch("Node", name, {"metadata": metadata, "spec": {"taints": taints}})

    def _run(self, pod, nodes):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        host = pod["spec"]["nodeName"]
        is_up = bool(guest := self._cluster.kubelets.get(host))
        if host not in nodes:
            if not self._api.get("Node", host):
                self._api.delete("Pod", name, namespace, gracePeriodSeconds=0)
        elif is_up and guest.has_real_kubelet:
            return
        elif is_up and "deletionTimestamp" in pod["metadata"]:
            if namespace != ROUTERS or self._has_ended_gracefully(host):
                self._api.delete("Pod", name, namespace, gracePeriodSeconds=0)
        elif pod["spec"]["restartPolicy"] == "Never":
            return  # see jobs.py
        elif is_up != condition(pod, "Ready"):
            ready = {"type": "Ready", "status": str(is_up), "lastTransitionTime": timestamp()}
            status = {"phase": "Running", "conditions": [ready]}
            self._api.patch("Pod", name, {"status": status}, namespace, "status")

    def _has_ended_gracefully(self, host):
        since = self.ending_routers.setdefault(host, time.monotonic())
        if has_ended := time.monotonic() - since >= self._cluster.router_grace_seconds:
            del self.ending_routers[host]
        return has_ended

    def _schedule(self, pod, nodes, pods):
        def residents(name):
            return [other for other in pods if other["spec"].get("nodeName") == name]

        fitting = [name for name, node in nodes.items() if _fits(pod, node, residents(name))]
        if fitting:
            chosen = min(fitting, key=lambda name: (len(residents(name)), name))
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": chosen}}
            self._api.post("Pod", name, namespace, "binding", binding)
            # Until the event arrives, later decisions must know of this one.
            pod["spec"]["nodeName"] = chosen


def _fits(pod, node, residents):
    spec = pod["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    pinned = [
        name
        for term in terms.get("nodeSelectorTerms", [])
        for field in term.get("matchFields", [])
        for name in field["values"]
    ]
    if pinned:
        return node["metadata"]["name"] in pinned
    taints = [t for t in node["spec"].get("taints", []) if t["effect"] != "PreferNoSchedule"]
    return (
        condition(node, "Ready")
        and not node["spec"].get("unschedulable")
        and spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
        and all(any(_tolerates(t, taint) for t in spec.get("tolerations", [])) for taint in taints)
        and not any(_host_ports(pod) & _host_ports(other) for other in residents)
    )


def _tolerates(toleration, taint):
    any_value = toleration.get("operator") == "Exists"
    return all(toleration.get(key) in (None, taint[key]) for key in ("key", "effect")) and (
        any_value or toleration.get("value", "") == taint.get("value", "")
    )


def _host_ports(pod):
    ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", []))
    return {port["hostPort"] for port in ports if "hostPort" in port}
