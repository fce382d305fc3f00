"""Plays every command of an acceptance run, and Proxmox's lists. It opens no connection."""

import copy
import json
import re

from okd_infra.acceptance.terminal import Failed, Terminal

TOKEN = "sha256~the-logins-token"
EARLIER = "local-lvm:vm-1000-pvc-earlier"


class World(Terminal):
    """A terminal and a datacenter in one. With no `faults`, all works."""

    def __init__(self, plan, config_file="copy.yaml", faults=()):
        super().__init__("lab", config_file)
        self.plan, self.faults, self.commands = plan, set(faults), []
        self.names, self.disks, self.password, self.noise = set(), {EARLIER}, None, ""
        self._edits, self._uuid, self._file, self._job_works = {}, 1, None, False
        self._objects = {"ConfigMap": {}, "PersistentVolume": {}}

    def vms(self):
        return set(self.names)

    def volumes(self):
        return set() if "disks are hidden" in self.faults else set(self.disks)

    def versions(self):
        return "9.2.11 on pve"

    def run(self, command, stdin=""):
        self.say(self.read(command, stdin) + self.noise)

    def read(self, command, stdin=""):
        line = re.sub(r" --(stack|config-file) \S+", "", " ".join(command))
        self.commands.append(line)
        if f"Ctrl-C in {line}" in self.faults:
            raise KeyboardInterrupt
        if any(line.startswith(fault) for fault in self.faults):
            raise Failed(f"{line} exited with 1{self.noise}")
        answer = self._answer(line.split()[1:], stdin)
        return json.dumps(answer) if isinstance(answer, dict) else answer or ""

    def _unless(self, fault):
        return fault not in self.faults

    def _answer(self, words, stdin):
        match words:
            case ["config", "set", "--secret", *_]:
                self.password = stdin
            case ["config", "set", "--path", key, value]:
                self._edits[key] = value
            case ["up", *_]:
                self.names = {self.plan.vm_name(vm) for vm in self.plan.vms} - self.faults
                self.disks.add("local-lvm:vm-1010-disk-0")
                if "okd-infra:bootstrap" in self._edits and self._unless("bootstrap stays"):
                    self.names.discard("okd-bootstrap")
            case ["destroy", *_]:
                self.names = set() if self._unless("a VM stays") else {"okd-helper"}
                if self._unless("a disk stays"):
                    self.disks.discard("local-lvm:vm-1010-disk-0")
            case ["replace", *_]:
                self._uuid += self._unless("the Node stays")
                self._file = self._file if self._unless("replace loses data") else None
            case ["backup", *_]:
                self._backup = copy.deepcopy(self._objects["ConfigMap"])
            case ["restore", *_] if self._unless("restore does nothing"):
                later = {} if self._unless("restore merges") else self._objects["ConfigMap"]
                self._objects["ConfigMap"] = later | self._backup
            case ["ssh", _, "--", "curl", *_]:
                is_right = f":{self.password}" in stdin and self._unless("no password works")
                is_right = is_right or "any password works" in self.faults
                return f"302 https://oauth/#access_token={TOKEN}&x=1" if is_right else "401 "
            case ["oc", *rest]:
                return self._oc(rest, stdin)
        return None

    def _oc(self, words, stdin):
        volumes = self._objects["PersistentVolume"]
        match words:
            case ["create", "-f", *_]:
                return self._create(json.loads(stdin))
            case ["wait", "--for=condition=Complete", *_] if not self._job_works:
                raise Failed("timed out")
            case ["delete", "configmap/before-backup", *_]:
                del self._objects["ConfigMap"]["before-backup"]
            case ["delete", "namespace", *_] if self._unless("the driver deletes nothing"):
                volumes.pop("pvc-1", None)
            case ["get", "configmaps", *_]:
                return {"items": list(self._objects["ConfigMap"].values())}
            case ["get", "persistentvolumes", *_]:
                return {"items": list(volumes.values())}
            case ["get", *_]:  # one object that has the fields of each other kind
                pod = {"spec": {"containers": [{"image": "daemon"}]}}
                return {
                    "spec": {"host": "oauth", "template": pod},
                    "data": {"ca-bundle.crt": ""},
                    "status": {"nodeInfo": {"systemUUID": self._uuid}},
                }
        return None

    def add_volume(self, name, storage_class, namespace):
        spec = {"storageClassName": storage_class, "claimRef": {"namespace": namespace}}
        self._objects["PersistentVolume"][name] = {"metadata": {"name": name}, "spec": spec}

    def _create(self, manifest):
        match manifest["kind"]:
            case "ConfigMap":
                self._objects["ConfigMap"][manifest["metadata"]["name"]] = manifest
            case "PersistentVolumeClaim":
                self.add_volume("pvc-1", manifest["spec"]["storageClassName"], "acceptance")
            case "TokenReview":
                is_known = manifest["spec"]["token"] == TOKEN and self._unless("the token is void")
                return "acceptance" if is_known else ""
            case "Job":
                pod = manifest["spec"]["template"]["spec"]
                program, *_, text, _ = pod["containers"][0]["command"]
                if program == "sh" and self._unless("writes are lost"):
                    self._file = text
                is_cut_off = pod["nodeSelector"] and "the worker cannot mount" in self.faults
                self._job_works = program == "sh" or (self._file == text and not is_cut_off)
        return "job.batch/a"
