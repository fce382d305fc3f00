"""The machine config operator: its render, node and drain controllers, and each node's daemon.

It has the pools master and worker, and each updates one node at a time.
"""

import time

from . import rendering
from .api import condition, ignoring, resource
from .workloads import MASTER

POOLS = "master", "worker"
ANNOTATION = "machineconfiguration.openshift.io/"
RENDER_SECONDS = 1  # the real one waits 5 s for more changes
API_GRACE_SECONDS = 1  # from an API server's SIGTERM to its end; the real one has 70 and more
GUARD_SECONDS = 4  # until a rebooted master's guard pods are Ready; real ones take a minute


class MachineConfigOperator:
    """events         (node, "drain" or "reboot"), in order
    faults         by node, why its daemon fails
    drain_seconds  after which a drain that has not ended degrades its node
    """

    def __init__(self, cluster):
        self._cluster, self._api = cluster, cluster.api
        self.events, self.faults, self.drain_seconds = [], {}, 3600
        self.is_busy, self.proxy_problem = False, ""
        self._specs, self._on_disk = {}, {}  # by a configuration's name; by node
        self._targets, self._currents, self._objections = {}, {}, {}  # by pool
        self._seen_at, self._draining_since, self._rebooting, self._turns = {}, {}, {}, {}
        self._proxy, self._master_back_at = {}, 0
        self._render()

    def spec_on(self, node):
        return self._specs[self._on_disk[node]]

    def text_on(self, node, path):
        return rendering.text_of(self.spec_on(node), path)

    def files_on(self, node):
        files = self.spec_on(node)["config"]["storage"]["files"]
        return {f["path"]: self.text_on(node, f["path"]) for f in files if "contents" in f}

    def for_new_node(self, pool):
        """After pkg/server: the newest configuration, once one node has taken it."""
        target = self._targets[pool]
        is_proven = any(_is_at(node, target) for node in self._nodes(pool))
        name = target if is_proven else self._currents[pool]
        return name, self._specs[name]

    def note_first_boot(self, node, name):
        """A new machine may take the name of one that was lost in the middle of an update."""
        self._on_disk[node] = name
        self._end_turn(node)

    def reconcile(self):
        self.is_busy = False
        self._render()
        for pool in POOLS:
            # A Node may go or change while this works; its event brings the next round.
            for node in self._nodes(pool):
                with ignoring(404, 409):
                    self._run_daemon(pool, node)
            with ignoring(404, 409):
                self._select(pool)

    def status(self, pool):
        """The conditions, each as a flag and a message, and the other fields."""
        nodes, target = self._nodes(pool), self._targets[pool]
        updated = [node for node in nodes if _is_at(node, target)]
        ready = sum(map(_is_ready, updated))
        reasons = [
            f'Node {_name(node)} is reporting: "{_noted(node, "reason")}"'
            for node in nodes
            if _noted(node, "state") == "Degraded"
        ]
        if is_updated := ready == len(nodes):
            self._currents[pool] = target
        objection, live = self._objections.get(pool), self._cluster.find("MachineConfigPool", pool)
        conditions = {
            "Updated": (is_updated, ""),
            "Updating": (not (is_updated or live["spec"].get("paused")), ""),
            "RenderDegraded": (bool(objection), objection or ""),
            "NodeDegraded": (bool(reasons), ", ".join(reasons)),
            "Degraded": (bool(objection or reasons), ""),
        }
        return conditions, {
            "observedGeneration": live["metadata"]["generation"],
            "configuration": {"name": self._currents[pool]},
            "machineCount": len(nodes),
            "updatedMachineCount": len(updated),
            "readyMachineCount": ready,
            "unavailableMachineCount": sum(map(_is_unavailable, nodes)),
            "degradedMachineCount": len(reasons),
        }

    def _nodes(self, pool):
        nodes = sorted(self._cluster.all("Node"), key=_name)
        return [n for n in nodes if (MASTER in n["metadata"]["labels"]) == (pool == "master")]

    # The render controller.

    def _render(self):
        cluster = self._cluster
        if not cluster.find("Secret", "pull-secret", "openshift-config"):
            return  # the template controller fails, and nothing is rendered
        files = rendering.generated_files(cluster, self._accepted_proxy())
        for pool in POOLS:
            configs = [
                item
                for item in cluster.all("MachineConfig")
                if item["metadata"].get("labels", {}).get(rendering.ROLE) == pool
            ]
            name = rendering.name_of(pool, spec := rendering.merged(files, configs))
            if pool not in self._targets:
                self._specs[name], self._targets[pool], self._currents[pool] = spec, name, name
            elif name == self._targets[pool]:
                self._objections.pop(pool, None)
                self._seen_at.pop(pool, None)
            elif (
                time.monotonic() - self._seen_at.setdefault(pool, time.monotonic()) < RENDER_SECONDS
            ):
                self.is_busy = True
            elif objection := rendering.objection(self._specs[self._targets[pool]], spec):
                self._objections[pool] = (
                    f"Failed to render configuration for pool {pool}: {objection}"
                )
            else:
                self._specs[name], self._targets[pool] = spec, name
                self.is_busy = True
            self._publish(pool, self._targets[pool])

    def _accepted_proxy(self):
        """The network operator passes no Proxy on whose trustedCA has no certificate."""
        spec = self._cluster.spec("Proxy", "cluster")
        name = spec.get("trustedCA", {}).get("name")
        is_valid = not name or "BEGIN" in rendering.bundle_in(self._cluster, name)
        self.proxy_problem = "" if is_valid else f"failed to validate trustedCA {name}"
        self._proxy = spec if is_valid else self._proxy
        return self._proxy

    def _publish(self, pool, name):
        live = self._cluster.find("MachineConfigPool", pool)
        if live["spec"].get("configuration", {}).get("name") != name:
            with ignoring(409):
                self._api.create(resource("MachineConfig", name, spec=self._specs[name]))
            change = {"spec": {"configuration": {"name": name}}}
            live.update(self._api.patch("MachineConfigPool", pool, change))

    # The node controller.

    def _select(self, pool):
        """After getAllCandidateMachines: any unavailable or failing node uses up maxUnavailable."""
        nodes, target = self._nodes(pool), self._targets[pool]
        targeted = [node for node in nodes if _noted(node, "desiredConfig") == target]
        is_failing = any(_noted(node, "state") == "Degraded" for node in targeted)
        is_paused = self._cluster.spec("MachineConfigPool", pool).get("paused")
        if not (is_paused or is_failing or any(map(_is_unavailable, nodes))):
            for node in [node for node in nodes if node not in targeted][:1]:
                self._annotate(node, desiredConfig=target)

    # The daemon, which is a pod and so needs the kubelet.

    def _run_daemon(self, pool, node):
        name, desired = _name(node), _noted(node, "desiredConfig")
        if not (guest := self._cluster.kubelets.get(name)):
            return
        on_disk = self._on_disk.setdefault(name, self._currents[pool])
        if not desired:
            self._annotate(node, currentConfig=on_disk, desiredConfig=on_disk, state="Done")
        elif name in self._rebooting:
            self._reboot(pool, name, guest)
        elif on_disk != desired:
            self.is_busy = True
            self._update(pool, node, guest, desired)
        elif not _is_at(node, desired):
            self._complete(node, desired)

    def _update(self, pool, node, guest, desired):
        name = _name(node)
        old, new = self.spec_on(name), self._specs[desired]
        if name in self.faults:
            self._annotate(node, state="Degraded", reason=self.faults[name])
            return
        if name not in self._draining_since:
            self._annotate(node, state="Working", reason="")
        keys = rendering.keys_of(new)
        if keys != rendering.keys_of(old) and not self._cluster.holds.allow("keys"):
            return
        if disruption := rendering.disruption(old, new, self._cluster.release):
            # After a restore, real daemons may all go back at once. These take turns.
            others = {_name(other) for other in self._nodes(pool)} - {name}
            if self._turns.get(pool) in others:
                return
            self._turns[pool] = name
            if self._cluster.assets.masters > 1 and not self._drain(pool, node, desired):
                return
        guest.write_keys(keys)
        self._on_disk[name] = desired
        if disruption == "reboot":
            self.events.append((name, "reboot"))
            self._rebooting[name] = guest.boot_id, time.monotonic()
            # A real API server fails /readyz instead. Here all nodes share one server.
            guest.stop_accepting(6443)

    def _drain(self, pool, node, desired):
        """Whether the node is drained. It tries for ever, also once the node is degraded."""
        name, etcd = _name(node), self._cluster.etcd
        if name not in self._draining_since:
            self._annotate(node, {"unschedulable": True}, desiredDrain=f"drain-{desired}")
            self._draining_since[name] = time.monotonic()
            self.events.append((name, "drain"))
            return False
        pods = [
            pod["metadata"]
            for pod in self._cluster.all("Pod")
            if pod["spec"].get("nodeName") == name
            if all(o["kind"] != "DaemonSet" for o in pod["metadata"].get("ownerReferences", []))
        ]
        for pod in (pod for pod in pods if "deletionTimestamp" not in pod):
            body = {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": pod["name"]},
            }
            with ignoring(404, 409, 429):
                self._api.post("Pod", pod["name"], pod["namespace"], "eviction", body)
        # The budgets of the guard pods keep a master until the others serve etcd and the API.
        is_early = time.monotonic() - self._master_back_at < GUARD_SECONDS
        is_guarded = pool == "master" and (is_early or (etcd and not etcd.is_whole))
        if not (pods or is_guarded):
            self._annotate(node, lastAppliedDrain=_noted(node, "desiredDrain"))
            return True
        if time.monotonic() - self._draining_since[name] > self.drain_seconds:
            self._annotate(node, state="Degraded", reason=f"failed to drain node: {name}")
        return False

    def _reboot(self, pool, name, guest):
        boot_id, since = self._rebooting[name]
        self.is_busy = True
        if guest.boot_id != boot_id:
            del self._rebooting[name]
            if pool == "master":
                self._master_back_at = time.monotonic()
        elif since and time.monotonic() - since > API_GRACE_SECONDS:
            self._rebooting[name] = boot_id, None
            guest.obey("reboot")

    def _complete(self, node, desired):
        name, request = _name(node), f"uncordon-{desired}"
        was_drained = (_noted(node, "desiredDrain") or "").startswith("drain-")
        self._annotate(
            node,
            {"unschedulable": None} if was_drained else {},
            currentConfig=desired,
            state="Done",
            reason="",
            desiredDrain=request,
            lastAppliedDrain=request,
        )
        self._end_turn(name)

    def _end_turn(self, name):
        self._draining_since.pop(name, None)
        self._turns = {pool: node for pool, node in self._turns.items() if node != name}

    def _annotate(self, node, spec=None, **values):
        if spec or any(_noted(node, key) != value for key, value in values.items()):
            metadata = {
                "resourceVersion": node["metadata"]["resourceVersion"],
                "annotations": {ANNOTATION + key: value for key, value in values.items()},
            }
            # Until the event arrives, later decisions must know of this one.
            change = {"metadata": metadata, "spec": spec or {}}
            node.update(self._api.patch("Node", _name(node), change))


def _name(node):
    return node["metadata"]["name"]


def _noted(node, key):
    return node["metadata"].get("annotations", {}).get(ANNOTATION + key)


def _is_at(node, config):
    noted = (_noted(node, key) for key in ("currentConfig", "desiredConfig", "state"))
    return tuple(noted) == (config, config, "Done")


def _is_ready(node):
    """To the machine config operator, a cordoned node is not ready."""
    return condition(node, "Ready") and not node["spec"].get("unschedulable")


def _is_unavailable(node):
    """After IsUnavailableForUpdate: a failing node may be given another configuration."""
    is_idle = _is_at(node, _noted(node, "desiredConfig")) or _noted(node, "state") == "Degraded"
    return not (_is_ready(node) and is_idle)
