"""The steps of an acceptance run. Each acts, checks the result, and returns what it has proved."""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from okd_infra.acceptance import workload
from okd_infra.acceptance.datacenter import Datacenter
from okd_infra.acceptance.scenario import NAME, Edit, Scenario
from okd_infra.acceptance.terminal import Failed, Terminal
from okd_infra.errors import counted
from okd_infra.findings import listed

# For what needs only time: a roll-out of operators, a volume's attachment, Proxmox's lists.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 900, 10
_TIMEOUT = f"--timeout={_PATIENCE_SECONDS}s"
_AUTHORIZE = "/oauth/authorize?client_id=openshift-challenging-client&response_type=token"
_CA_FILE = "acceptance-ca.pem"  # in the helper's home folder
_UNPROTECT = "state", "unprotect", "--all", "--yes"
_DELETE_NAMESPACE = "delete", "namespace", NAME, "--ignore-not-found", _TIMEOUT
_OWN_VOLUME_LABEL = f"okd-infra/{NAME}"
_AWAIT_VOLUMES = "wait", "--for=delete", "persistentvolumes", "-l", _OWN_VOLUME_LABEL, _TIMEOUT


@dataclass(frozen=True)
class Step:
    name: str
    description: str  # what it does or, if it has no `act`, why it is skipped
    act: Callable[[], str] | None = None


class Steps:
    def __init__(
        self, scenario: Scenario, terminal: Terminal, datacenter: Datacenter, backup: Path
    ) -> None:
        self._scenario, self._plan = scenario, scenario.plan
        self._terminal, self._datacenter, self._backup = terminal, datacenter, backup
        self._data = secrets.token_hex(16)  # no earlier run can have written it
        self._earlier_volumes: set[str] = set()
        self.secrets: list[str] = []  # that the run has made itself

    def in_order(self) -> list[Step]:
        scenario, worker, replaced = self._scenario, self._scenario.worker, self._scenario.replaced
        classes = listed(scenario.storage_classes)
        return [
            Step("doctor", "checks the hosts", self.doctor),
            Step("install", "creates the machines and installs the cluster", self.install),
            Step("bootstrap", "sets bootstrap: false, which deletes that node", self.bootstrap)
            if self._plan.bootstrap
            else Step("bootstrap", "the agent installer has no bootstrap node"),
            Step("pvc", f"has pods write to and read from a PVC of {classes}", self.pvc),
            Step("login", f"adds {NAME} to finish.admins, and logs in", self.login),
            Step(
                "grow",
                f"adds {worker.name} at {worker.ip} on {worker.host}: {worker.cores} cores, "
                f"{worker.memory_mib // 1024} GiB of memory, {worker.disk_gib} GiB of disk",
                self.grow,
            )
            if worker
            else Step("grow", scenario.why_no_worker),
            Step("replace", f"gives {replaced.name} a blank VM", self.replace)
            if replaced
            else Step("replace", "the only node cannot be replaced"),
            Step("restore", "makes a backup, deletes an object, and restores it", self.restore),
            Step("repeat", "runs pulumi up, which must change nothing", self.repeat),
            Step("destroy", "deletes all that the run has made", self.destroy),
        ]

    def commands_to_destroy(self) -> list[list[str]]:
        """What the user types to remove a cluster that a failed run has left."""
        terminal, settings = self._terminal, self._plan.settings
        in_cluster = (_DELETE_NAMESPACE, _AWAIT_VOLUMES) if settings.storage else ()
        return [
            *(terminal.okd_infra("oc", *words) for words in in_cluster),
            *([terminal.pulumi(*_UNPROTECT)] if settings.finish.nfs else []),
            terminal.pulumi("destroy"),
        ]

    def doctor(self) -> str:
        self._okd_infra("doctor")
        self._earlier_volumes = self._datacenter.volumes()
        return "no check finds an error"

    def install(self) -> str:
        self._update()
        planned = {self._plan.vm_name(vm) for vm in self._plan.vms}
        self._eventually(
            lambda: _expect("the VMs", listed(self._datacenter.vms()), listed(planned))
        )
        if not self._new_volumes():  # the check after the destroy could then not fail
            raise Failed("Proxmox shows this token none of the VMs' disks")
        return f"{counted(len(planned), 'VM')} exist, and nodes and operators are healthy"

    def bootstrap(self) -> str:
        self._update(Edit("bootstrap", "false"))
        staying = listed(self._plan.vm_name(m) for m in self._plan.vms if m.role != "bootstrap")
        self._eventually(lambda: _expect("the VMs", listed(self._datacenter.vms()), staying))
        return "its VM is gone, and the cluster is healthy without it"

    def pvc(self) -> str:
        classes = self._scenario.storage_classes
        self._oc("create", "namespace", NAME)
        for name in classes:
            self._create(workload.pvc(name), "name")
        try:
            self._run_jobs(workload.writing(self._data), classes)
        finally:  # a volume that no pod could mount must be deleted too
            self._mark_own_volumes()
        self._run_jobs(workload.reading(self._data), classes)
        return f"a second pod reads what the first wrote, on {listed(classes)}"

    def login(self) -> str:
        self.secrets.append(password := secrets.token_hex(16))
        key = "--secret", "--path", f"okd-infra:adminPasswords.{NAME}"
        self._terminal.run(self._terminal.pulumi("config", "set", *key), stdin=password)
        admins = dict.fromkeys([*self._plan.settings.finish.admins, NAME])
        self._update(Edit("finish.admins", ",".join(admins)))

        bundle = self._get("configmap/default-ingress-cert", "openshift-config-managed")
        self._on_helper("tee", _CA_FILE, stdin=bundle["data"]["ca-bundle.crt"])
        host = self._get("route/oauth-openshift", "openshift-authentication")["spec"]["host"]
        _expect("the answer to a wrong password", self._authorize(host, "wrong")[0], "401")
        status, token = self._authorize(host, password)
        if not token:
            raise Failed(f"the OAuth server answers {status} to the right password, with no token")
        self.secrets.append(token)
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
        user = self._create(review | {"spec": {"token": token}}, "jsonpath={.status.user.username}")
        _expect("the token's user", user, NAME)
        self._oc("auth", "can-i", "*", "*", "--all-namespaces", f"--as={NAME}")
        return "the password gives an administrator's token, and a wrong one is refused"

    def grow(self) -> str:
        worker, storage = self._scenario.worker, self._plan.settings.storage
        assert worker
        self._update(Edit(f"workers.{worker.pool}.count", "1"))
        self._oc("wait", "--for=condition=Ready", f"node/{worker.name}", _TIMEOUT)
        # A Proxmox disk may be on another host's own storage.
        on_nfs = [c for c in self._scenario.storage_classes if c not in storage or storage[c].nfs]
        self._run_jobs(workload.reading(self._data), on_nfs, worker.name)
        return f"{worker.name} is Ready" + (", and a pod there reads the data" if on_nfs else "")

    def replace(self) -> str:
        node = self._scenario.replaced
        assert node

        def machine_uuid() -> Any:
            return self._get(f"node/{node.name}")["status"]["nodeInfo"]["systemUUID"]

        before = machine_uuid()
        self._okd_infra("replace", node.name, "--yes")
        self._await_health()
        if machine_uuid() == before:
            raise Failed(f"the Node {node.name} is still that of the old VM, {before}")
        self._run_jobs(workload.reading(self._data), self._scenario.storage_classes)
        return f"{node.name} runs on a new VM, and the PVCs have their data"

    def restore(self) -> str:
        def config_map(name: str) -> dict[str, Any]:
            metadata, data = {"name": name, "namespace": NAME}, {"data": self._data}
            return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

        self._create(config_map("before-backup"), "name")
        self._okd_infra("backup", "--out", str(self._backup))
        self._oc("delete", "configmap/before-backup", "-n", NAME)
        self._create(config_map("after-backup"), "name")
        self._okd_infra("restore", str(self._backup), "--yes")
        self._await_health()
        found = {c["metadata"]["name"]: c.get("data") for c in self._get("configmaps")["items"]}
        _expect("the deleted ConfigMap", found.get("before-backup"), {"data": self._data})
        if "after-backup" in found:
            raise Failed("a ConfigMap that is newer than the backup is still there")
        self._run_jobs(workload.reading(self._data), self._scenario.storage_classes)
        return "the deleted object is back, a later one is gone, and the PVCs have their data"

    def repeat(self) -> str:
        self._pulumi("up", "--yes", "--expect-no-changes")
        return "nothing changes"

    def destroy(self) -> str:
        vms, volumes = self._datacenter.vms(), self._new_volumes()
        kept = self._delete_own_volumes()
        if self._plan.settings.finish.nfs:
            self._pulumi(*_UNPROTECT)
        self._pulumi("destroy", "--yes")

        def nothing_is_left() -> None:
            left = {v for v in self._new_volumes() if not any(name in v for name in kept)}
            if left := left | self._datacenter.vms():
                raise Failed(f"Proxmox still has {listed(left)}")

        self._eventually(nothing_is_left)
        gone = f"the VMs ({len(vms)}) and their volumes ({len(volumes - self._new_volumes())})"
        note = f"; the add-ons' volumes stay, as after any destroy: {listed(kept)}" if kept else ""
        return f"Proxmox shows that {gone} are gone{note}"

    def _provisioned_volumes(self) -> dict[str, bool]:
        """The names of the CSI drivers' volumes, and whether each is the run's own."""
        return {
            each["metadata"]["name"]: each["spec"].get("claimRef", {}).get("namespace") == NAME
            for each in self._get("persistentvolumes")["items"]
            if each["spec"].get("storageClassName") in self._plan.settings.storage
        }

    def _mark_own_volumes(self) -> None:
        """Makes the run's volumes go with its namespace, even where their class says Retain."""
        patch = {
            "metadata": {"labels": {_OWN_VOLUME_LABEL: ""}},
            "spec": {"persistentVolumeReclaimPolicy": "Delete"},
        }
        for name, is_own in self._provisioned_volumes().items():
            if is_own:
                self._oc("patch", f"persistentvolume/{name}", "--patch", json.dumps(patch))

    def _delete_own_volumes(self) -> set[str]:
        """Has the CSI drivers delete the run's volumes. Returns the names of their other ones."""
        self._oc(*_DELETE_NAMESPACE)
        with suppress(Failed):  # the check below names what is left
            self._oc(*_AWAIT_VOLUMES)
        volumes = self._provisioned_volumes()
        if left := [name for name, is_own in volumes.items() if is_own]:
            raise Failed(f"the CSI driver has not deleted {listed(left)}")
        return set(volumes)

    def _new_volumes(self) -> set[str]:
        return self._datacenter.volumes() - self._earlier_volumes

    def _update(self, *edits: Edit) -> None:
        for edit in edits:
            self._pulumi(*edit.command)
        self._pulumi("up", "--yes")
        self._await_health()

    def _await_health(self) -> None:
        self._eventually(lambda: self._okd_infra("status", "--check"))

    def _run_jobs(
        self, command: Sequence[str], pvcs: Iterable[str], node: str | None = None
    ) -> None:
        # Every node has this image, which has a shell. So no registry is needed.
        daemons = self._get("daemonset/machine-config-daemon", "openshift-machine-config-operator")
        image = daemons["spec"]["template"]["spec"]["containers"][0]["image"]
        for pvc in pvcs:
            job = self._create(workload.job(pvc, image, command, node), "name")
            try:
                self._oc("wait", "--for=condition=Complete", job, "-n", NAME, _TIMEOUT)
            except Failed:
                with suppress(Failed):
                    self._oc("describe", "jobs,pods,persistentvolumeclaims", "-n", NAME)
                raise Failed(f"{job} did not complete on the PVC {pvc}") from None

    def _authorize(self, host: str, password: str) -> tuple[str, str | None]:
        """Asks for a token as `oc login` does, by DNS and ingress. Returns the status too."""
        options = {
            "url": f"https://{host}{_AUTHORIZE}",
            "user": f"{NAME}:{password}",
            "header": "X-CSRF-Token: 1",
            "cacert": _CA_FILE,
            "noproxy": "*",
            "max-time": "60",
            "output": "/dev/null",
            "write-out": "%{http_code} %{redirect_url}",
        }
        config = "".join(f'{name} = "{value}"\n' for name, value in options.items())
        answer = self._on_helper("curl", "--silent", "--show-error", "--config", "-", stdin=config)
        token = re.search(r"access_token=([^&]+)", answer)
        return answer.partition(" ")[0], unquote(token[1]) if token else None

    def _eventually(self, check: Callable[[], None]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return check()
            except Failed as failure:
                if time.monotonic() > deadline:
                    raise
                self._terminal.say(f"{failure}; trying again")
            time.sleep(_PAUSE_SECONDS)

    def _pulumi(self, *words: str) -> None:
        self._terminal.run(self._terminal.pulumi(*words))

    def _okd_infra(self, *words: str) -> None:
        self._terminal.run(self._terminal.okd_infra(*words))

    def _oc(self, *words: str) -> None:
        self._okd_infra("oc", *words)

    def _get(self, what: str, namespace: str = NAME) -> Any:
        command = self._terminal.okd_infra("oc", "get", what, "-n", namespace, "-o", "json")
        return json.loads(self._terminal.read(command))

    def _create(self, manifest: dict[str, Any], output: str) -> str:
        command = self._terminal.okd_infra("oc", "create", "-f", "-", "-o", output)
        return self._terminal.read(command, stdin=json.dumps(manifest)).strip()

    def _on_helper(self, *words: str, stdin: str) -> str:
        command = self._terminal.okd_infra("ssh", self._plan.helpers[0].name, "--", *words)
        return self._terminal.read(command, stdin)


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: expected {wanted}, found {found or 'nothing'}")
