"""Runs a program against Pulumi's mocks, and keeps all that the engine would have been told."""

import asyncio
import base64
import contextvars
import json
import logging
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from unittest import mock

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import SETTINGS, set_root_resource
from pulumi.runtime.stack import run_pulumi_func

from okd_infra import Cluster
from okd_infra.config.keys import new_private_key
from okd_infra.config.stackfile import read_stack_file
from okd_infra.engine.steps import Steps
from okd_infra.hypervisors.marks import Guest
from okd_infra.state.key_material import KeyMaterial
from tests.stacks import EXAMPLES, settings

VM = "proxmoxve:index/vmLegacy:VmLegacy"
IMAGE = "proxmoxve:download/file:File"
LOCAL, REMOTE = "command:local:Command", "command:remote:Command"
READ_OUTPUTS = "pulumi:pulumi:readStackOutputs"
RECORD = "okdInfra:cluster"
RUNNING = "4.21.0-okd-scos.11"
OWNER = "0a1b2c3d"


def id_of(name):
    return name + OWNER


REGISTRY_LOGIN = base64.b64encode(b"robot:registry-password").decode()
SECRETS = {
    "proxmoxToken": "okd@pve!infra=the-token-value",
    "storageToken": "storage@pve!csi=the-drivers-token",
    "acmeCredentials": "CF_DNS_API_TOKEN=the-dns-token",
    "ldapBindPassword": "the-bind-password",
    "adminPasswords": {"admin": "the-admins-password"},
    "sshPrivateKey": new_private_key(),
    "pullSecret": json.dumps({"auths": {"quay.io": {"auth": REGISTRY_LOGIN}}}),
}
KEYS = KeyMaterial.generate(SECRETS["sshPrivateKey"])
IDENTITY = {
    "token": "install-token",
    "kubeconfig": "{clusters: [{cluster: {}}], users: [the-admin-kubeconfig]}",
    "kubeadmin_password": "the-kubeadmin-password",
}


@dataclass
class Resource:
    type: str
    name: str
    urn: str
    sent: dict  # the inputs, with Pulumi's marks around secrets
    options: object
    outputs: dict = field(default_factory=dict)  # of a component

    @property
    def inputs(self):
        return revealed(self.sent)

    def differs_from(self, earlier):
        keys = (self.sent.keys() | earlier.sent.keys()) - {*self.options.ignoreChanges}
        return any(self.sent.get(key) != earlier.sent.get(key) for key in keys)

    @property
    def request(self):
        return json.loads(self.inputs["stdin"])


@dataclass
class Update:
    resources: dict = field(default_factory=dict)
    sent_outputs: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    error: Exception | None = None

    def __getitem__(self, name):
        return self.resources[name]

    @property
    def outputs(self):
        return revealed(self.sent_outputs)

    def of(self, *types):
        return [resource for resource in self.resources.values() if resource.type in types]

    def node(self, name):
        return self[f"cluster-node-{name}-vm"]

    def before(self, name):
        """The names of all that a resource waits for, at any remove."""
        found, todo = set(), [name]
        while todo:
            direct = {urn.rpartition("::")[2] for urn in self[todo.pop()].options.dependencies}
            todo += direct - found
            found |= direct
        return found

    def changed_since(self, earlier):
        both = self.resources.keys() & earlier.resources.keys()
        return {name for name in both if self[name].differs_from(earlier[name])}


def is_secret(value):
    return isinstance(value, dict) and value.get(rpc._special_sig_key) == rpc._special_secret_sig


def revealed(value):
    return _with_secrets(value, revealed)


def plain_text(value):
    """What the state would show of it."""
    return json.dumps(_with_secrets(value, lambda _: "[secret]"))


def _with_secrets(value, replace):
    if is_secret(value):
        return replace(value["value"])
    if isinstance(value, dict):
        return {key: _with_secrets(item, replace) for key, item in value.items()}
    return [_with_secrets(item, replace) for item in value] if isinstance(value, list) else value


def example(name):
    values = dict(read_stack_file(EXAMPLES[0].with_stem(name)).values)
    for addon in (each for each in values.get("addons", {}).values() if "manifests" in each):
        addon["manifests"] = os.path.relpath(EXAMPLES[0].parent / addon["manifests"])
    return values


def whole_cluster():
    Cluster("cluster").export()


def attempt(
    values,
    *,
    after=None,
    program=whole_cluster,
    helper_instance=1,
    preview=False,
    answers=None,
    asks_the_lab=True,
):
    """One run of the program. It reads the outputs of the update `after` as its stack's last.

    `answers` are to the questions that it asks of the lab, by their functions' names.
    """
    update = Update()
    config = {
        f"okd-infra:{key}": value if isinstance(value, str) else json.dumps(value)
        for key, value in (SECRETS | values).items()
    }
    unasked = dict.fromkeys(("ensure_dns", "volumes_of_nodes", "excess_rights"))
    answers = {"_find_guests": _domains_made_by(after), **unasked, **(answers or {})}
    mocks = _Providers(after.sent_outputs if after else {}, helper_instance)
    logger = logging.Logger("engine", logging.WARNING)
    logger.handle = lambda entry: update.warnings.append(entry.getMessage())

    async def ask(_steps, question, *_given):
        return answers[question.__name__]

    async def run():
        monitor = _Monitor(mocks, update)
        pulumi.runtime.set_all_config(config)
        pulumi.runtime.set_mocks(mocks, "okd-infra", "lab", preview, logger, monitor, "home")
        set_root_resource(None)
        SETTINGS.outputs = set()  # a program that failed has left some unsettled
        # As in a real run, the stack's outputs are registered even if the program fails.
        await run_pulumi_func(lambda: pulumi.runtime.stack.Stack(program) and None)

    try:
        with mock.patch.object(Steps, "ask", ask) if asks_the_lab else nullcontext():
            contextvars.Context().run(asyncio.run, run())
    except Exception as error:
        update.error = error
    return update


def _domains_made_by(update):
    steps = update.of(LOCAL) if update else ()
    requests = (step.request for step in steps if step.inputs.get("create") == "make-vm")
    return {
        birth["vm_id"]: Guest(
            birth["vm_id"],
            birth["name"],
            tags=[birth["tag"]],
            description=request["description"],
            birth=birth,
        )
        for request in requests
        if (birth := request["birth"])
    }


def up(changes=None, **options):
    """The minimal stack with these changes. It must succeed."""
    return succeeded(attempt(settings(changes), **options))


def succeeded(update):
    if update.error:
        raise update.error
    return update


class _Providers(pulumi.runtime.Mocks):
    def __init__(self, last_outputs, helper_instance):
        self._last_outputs, self._helper_instance = last_outputs, helper_instance

    def call(self, args):
        assert (args.token, args.args) == (READ_OUTPUTS, {"name": "home/okd-infra/lab"})
        secret = [key for key, value in self._last_outputs.items() if is_secret(value)]
        return {"outputs": self._last_outputs, "secretOutputNames": secret}

    def new_resource(self, args):
        outputs = dict(args.inputs)
        if args.typ == VM:
            instance = self._helper_instance if "helper" in args.inputs["tags"] else 1
            outputs["smbios"] = {**outputs["smbios"], "uuid": f"{args.name}-uuid-{instance}"}
        elif args.typ in (LOCAL, REMOTE):
            outputs["stdout"] = pulumi.Output.secret(self._stdout(revealed(args.inputs)))
        return id_of(args.name), outputs

    def _stdout(self, inputs):
        verb = inputs.get("create", "-").split()[-1]
        if verb == "-" or not isinstance(inputs["stdin"], str):  # unknown in a preview
            return ""
        request, result = json.loads(inputs["stdin"]), {}
        if verb == "check-hosts":
            result = {"keys": asdict(KEYS)}
        elif verb == "authorize-key":
            result = {"keys": [request["private_key"]]}
        elif verb == "contact":
            result = {"host_key": f"ssh-ed25519 key-of-{request['argument']}"}
        elif verb == "prepare":
            on_iso = request["lab"]["nodes"] if request["lab"]["boot"] == "iso" else []
            result = {"token": IDENTITY["token"], "isos": {n["name"]: "agent" for n in on_iso}}
        elif verb == "upload-isos":
            result = dict.fromkeys(request["argument"]["isos"], "local:iso/agent.iso")
        elif verb == "make-vm":
            birth = request["birth"]
            result = {"vm_id": birth["vm_id"], "uuid": birth["nonce"], "token": birth["token"]}
        elif verb in ("fit-disks", "fit-vms"):
            result = {"vms": request["vms"]}
        elif verb == "install":
            result = IDENTITY
        elif verb == "conclude":
            about = {"cluster_id": "the-cluster", "version": RUNNING}
            result = {"stamp": request["stamp"], "about": about, "finished": {"catalogs": "1"}}
        return json.dumps(result)


class _Monitor(MockMonitor):
    def __init__(self, mocks, update):
        super().__init__(mocks)
        self._update = update

    def make_urn(self, parent, type_, name):
        """The engine's own rule: the types of all ancestors but the stack."""
        above = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
        lineage = type_ if above == "pulumi:pulumi:Stack" else f"{above}${type_}"
        return f"urn:pulumi:lab::okd-infra::{lineage}::{name}"

    def RegisterResource(self, request):
        response = super().RegisterResource(request)
        if request.type != "pulumi:pulumi:Stack":
            assert request.name not in self._update.resources, f"{request.name} is there twice"
            self._update.resources[request.name] = Resource(
                request.type, request.name, response.urn, MessageToDict(request.object), request
            )
        return response

    def RegisterResourceOutputs(self, request):
        if "::pulumi:pulumi:Stack::" in request.urn:
            self._update.sent_outputs |= MessageToDict(request.outputs)
        else:
            self._update[request.urn.rpartition("::")[2]].outputs = MessageToDict(request.outputs)
        return super().RegisterResourceOutputs(request)
