"""A deployed stack for the commands' unit tests, with no Pulumi and no SSH.

Its state is what the program made against mocks, and its VMs are in the Proxmox stand-in.
"""

import copy
import json
import os
import subprocess
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from unittest import mock

import yaml

from okd_infra.engine import handover, state_file
from okd_infra.engine.internals import revealed
from okd_infra.errors import UserError
from okd_infra.hypervisors.proxmox import api
from okd_infra.operations import pulumi_up
from okd_infra.remote import operation_lock, ssh
from okd_infra.state import deployed
from tests.components import engine
from tests.stacks import settings
from tests.testbed.providers.proxmoxve import vm_config
from tests.testbed.proxmox import options

ROOT = "urn:pulumi:lab::okd-infra::pulumi:pulumi:Stack::okd-infra-lab"
SETTINGS = {
    "proxmox.insecure": True,
    "workers.data": {"count": 2, "extraDisks": [{"size": "8GiB"}]},
}


class OfflineLab:
    def __init__(self, proxmox, folder, monkeypatch):
        self.proxmox, self._file = proxmox, folder / "Pulumi.lab.yaml"
        saved = json.dumps(_installed(proxmox.token.text))
        self.state = json.loads(saved.replace(settings()["proxmox"]["endpoint"], proxmox.endpoint))
        self.pulumi_calls, self.updates, self.helper = [], [], Helper(self)
        self.token = proxmox.token.text
        self._make_vms()
        (folder / "Pulumi.yaml").write_text("name: okd-infra\nruntime: python\n")
        self.edit({})
        monkeypatch.chdir(folder)
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.setattr(api, "RETRY_PAUSES", ())
        monkeypatch.setattr(state_file, "shutil", SimpleNamespace(which=str))
        monkeypatch.setattr(state_file, "subprocess", SimpleNamespace(run=self._pulumi))
        monkeypatch.setattr(pulumi_up, "preview", lambda *_: ["a target"])
        receipt = {"steps": [], "diagnostics": [{"message": deployed.RECEIPT}]}
        monkeypatch.setattr(pulumi_up, "_preview_report", lambda *_: receipt)
        monkeypatch.setattr(
            pulumi_up, "run_targeted", lambda _, given, __: self.updates.append(given)
        )
        monkeypatch.setattr(ssh, "shell", self.helper.shell)
        monkeypatch.setattr(operation_lock._Session, "_acquire", lambda _: None)

    def edit(self, changes):
        """Edits the stack file. Earlier edits are dropped."""
        values = settings(SETTINGS | {"proxmox.endpoint": self.proxmox.endpoint} | changes)
        values = engine.SECRETS | {"proxmoxToken": self.token} | values
        self._config = {f"okd-infra:{key}": value for key, value in values.items()}
        self._file.write_text(yaml.safe_dump({"config": self._config}))

    def resource(self, name):
        return next((r for r in self.state["resources"] if r["urn"].endswith(f"::{name}")), None)

    def interrupt_creation(self, machine):
        """Leaves the state as if Pulumi had been killed just after Proxmox made that VM."""
        vm = self.resource(f"cluster-node-{machine}-vm")
        self.state["resources"] = [
            r for r in self.state["resources"] if r.get("parent") != vm["parent"]
        ]
        begun = {key: value for key, value in vm.items() if key not in ("id", "outputs")}
        self.state["pending_operations"] = [{"type": "creating", "resource": begun}]

    def give_to(self, stack):
        for vm in self.proxmox.vms.values():
            text = vm.config["description"].replace(engine.OWNER, "99999999")
            vm.config["description"] = text.replace("okd-infra/lab", f"okd-infra/{stack}")

    @contextmanager
    def unchanged(self):
        before = copy.deepcopy(self.state), list(self.proxmox.journal), list(self.updates)
        calls, changes = len(self.pulumi_calls), list(self.helper.changes)
        yield
        assert (self.state, self.proxmox.journal, self.updates) == before
        assert self.helper.changes == changes
        assert {words[-1] for words in self.pulumi_calls[calls:]} <= {"--show-secrets"}

    def _make_vms(self):
        for saved in (r for r in self.state["resources"] if r["type"] == engine.VM):
            made = saved["outputs"]
            vm = self.proxmox.add_foreign_vm(
                int(saved["id"]),
                smbios1=f"uuid={made['smbios']['uuid']}",
                **plain_options(made),
            )
            disks = [{**disk, "size": 1, "importFrom": None} for disk in made["disks"]]
            vm.configure({disk["interface"]: vm_config.disk_text(disk) for disk in disks})
        self.proxmox.journal.clear()

    def _pulumi(self, argv, input, env, **_):
        words, printed = argv[2:-2], ""
        self.pulumi_calls.append(words)
        if words[:2] == ["stack", "export"]:
            printed = json.dumps({"version": 3, "deployment": self.state})
        elif words[:2] == ["stack", "import"]:
            self.state = json.loads(input)["deployment"]
        elif words[0] == "config":
            texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self._config.items()}
            printed = json.dumps({key: {"value": text} for key, text in texts.items()})
        elif words[0] == "up":
            self._save_record(env)
        elif words[0] == "refresh":
            self._drop_lost_vms(words)
        return subprocess.CompletedProcess(argv, 0, printed, "")

    def _save_record(self, environment):
        with mock.patch.dict(os.environ, environment):
            new = deployed.parse_handover(handover.received())
        outputs = self.state["resources"][0]["outputs"]
        outputs[f"okdInfra:{new.component}"] = state_file.secret(new.record)

    def _drop_lost_vms(self, words):
        targeted = [r for r in self.state["resources"] if f"--target={r['urn']}" in words]
        for vm in targeted:
            if int(vm["id"]) not in self.proxmox.vms:
                self.state["resources"].remove(vm)


def plain_options(inputs):
    """The options that the provider gives a new VM, without those that need a volume."""
    without = "disks", "efiDisk", "cdrom", "initialization", "smbios"
    inputs = json.loads(json.dumps(inputs), parse_float=lambda text: int(float(text)))
    config = vm_config.options({key: value for key, value in inputs.items() if key not in without})
    texts = {k: str(int(v) if isinstance(v, bool) else v) for k, v in config.items()}
    return {option: options.as_stored(option, text) for option, text in texts.items()}


class Helper:
    """Stands for `ssh.Shell`. Its `answers` are by RPC name, and an error among them is raised."""

    def __init__(self, lab):
        self._lab, self.is_up, self.changes, self.files = lab, True, [], {}
        membership = {"has_api": True, "about": None, "blank": [], "joining": []}
        self.answers = {
            "membership": membership | {"unguarded_for": None},
            "node-volumes": {"claims": {}, "reachable": []},
            "drift": {"edited": [], "stopped": []},
            "addon-drift": {"differences": [], "unknown": []},
            "node-settings-drift": {"changed": [], "waiting": []},
        }

    @contextmanager
    def shell(self, login, *_):
        self.login = login
        yield self

    def run(self, words, *, tolerates=0, stdin="", **_):
        self._connect()
        if "tee" in words:
            self.files[words[-1]] = stdin
        elif "cat" in words and not (tolerates or words[-1] in self.files):
            raise UserError("No such file or directory")
        return self.files.get(words[-1], "")

    def call(self, rpc, request):
        self._connect()
        if rpc.name not in self.answers:
            self.changes.append(rpc.name)
            return self.answers["drift"]
        if isinstance(answer := self.answers[rpc.name], Exception):
            raise answer
        return answer

    follow = call

    def reaches(self, node):
        vm = self._lab.proxmox.vms.get(node.vm_id)
        return bool(vm and vm.running)

    def _connect(self):
        if not self.is_up:
            raise ssh.Unreachable("no SSH to helper")


@cache
def _installed(token):
    values = settings(SETTINGS) | {"proxmoxToken": token}
    first = engine.succeeded(engine.attempt(values))
    update = engine.succeeded(engine.attempt(values | {"bootstrap": False}, after=first))
    root = {"urn": ROOT, "type": "pulumi:pulumi:Stack", "outputs": _saved(update.sent_outputs)}
    return {"resources": [root, *map(_as_saved, update.resources.values())]}


def _as_saved(made):
    inputs = _saved(made.sent)
    saved = {"urn": made.urn, "type": made.type, "parent": made.options.parent or ROOT}
    if not made.options.custom:
        return saved | {"outputs": made.outputs}
    saved |= {"custom": True, "id": engine.id_of(made.name), "inputs": inputs}
    if made.type != engine.VM:
        return saved | {"outputs": copy.deepcopy(inputs)}
    smbios = inputs["smbios"] | {"uuid": f"{made.name}-uuid-1"}
    return saved | {"id": str(int(inputs["vmId"])), "outputs": inputs | {"smbios": smbios}}


def _saved(values):
    return {
        key: state_file.secret(revealed(value)) if engine.is_secret(value) else value
        for key, value in values.items()
    }
