"""`okd_infra.testing` with this project's secrets, and with questions about the resource graph."""

import base64
import json
import os
from contextlib import nullcontext
from unittest import mock

from okd_infra import testing
from okd_infra.config.keys import new_private_key
from okd_infra.config.stackfile import read_stack_file
from okd_infra.engine.internals import is_secret
from okd_infra.engine.steps import Steps
from okd_infra.hypervisors.owner_tags import Guest
from okd_infra.testing.providers import IDENTITY as IDENTITY
from okd_infra.testing.providers import OWNER
from tests.stacks import EXAMPLES, settings

VM = "proxmoxve:index/vmLegacy:VmLegacy"
IMAGE = "proxmoxve:download/file:File"
LOCAL, REMOTE = "command:local:Command", "command:remote:Command"
RECORD = "okdInfra:cluster"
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


class Update(testing.Update):
    def __getitem__(self, name):
        return self.resources[name]

    def of(self, *types):
        return [resource for resource in self.resources.values() if resource.type in types]

    def node(self, name):
        return self[f"cluster-node-{name}-vm"]

    def phase(self, name):
        return self[f"cluster-{name}"].request["phase"]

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
        return {name for name in both if _differs(self[name], earlier[name])}


def _differs(resource, earlier):
    keys = (resource.sent.keys() | earlier.sent.keys()) - {*resource.options.ignoreChanges}
    return any(resource.sent.get(key) != earlier.sent.get(key) for key in keys)


def id_of(name):
    return name + OWNER


def plain_text(value):
    """What the state would show of it."""
    return json.dumps(_masked(value))


def _masked(value):
    if is_secret(value):
        return "[secret]"
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    return [_masked(item) for item in value] if isinstance(value, list) else value


def example(name):
    values = dict(read_stack_file(EXAMPLES[0].with_stem(name)).values)
    for addon in (each for each in values.get("addons", {}).values() if "manifests" in each):
        addon["manifests"] = os.path.relpath(EXAMPLES[0].parent / addon["manifests"])
    return values


def attempt(values, *, after=None, answers=None, asks_the_lab=True, **options):
    """`answers` are to the program's questions to the lab, by their functions' names."""
    unasked = dict.fromkeys(("ensure_dns", "volumes_of_nodes", "excess_rights", "of_ids"))
    answers = {"_find_guests": _domains_made_by(after), **unasked, **(answers or {})}

    async def ask(_steps, question, *_given):
        return answers[question.__name__]

    with mock.patch.object(Steps, "ask", ask) if asks_the_lab else nullcontext():
        return Update(**vars(testing.attempt(SECRETS | values, after=after, **options)))


def _domains_made_by(update):
    steps = update.of(LOCAL) if update else ()
    requests = (step.request for step in steps if step.inputs.get("create") == "make-vm")
    return {
        create_spec["vm_id"]: Guest(
            create_spec["vm_id"],
            create_spec["name"],
            tags=[create_spec["tag"]],
            description=request["description"],
            create_spec=create_spec,
        )
        for request in requests
        if (create_spec := request["birth"])
    }


def up(changes=None, **options):
    """The minimal stack with these changes. It must succeed."""
    return succeeded(attempt(settings(changes), **options))


def succeeded(update):
    if update.error:
        raise update.error
    return update
