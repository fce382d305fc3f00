"""A real libvirtd, and the steps of an update without Pulumi."""

from contextlib import closing, contextmanager

import yaml

from okd_infra.live import steps
from okd_infra.remote.access import Access
from tests.components import engine
from tests.stacks import plan_of
from tests.testbed import netns
from tests.testbed.kvm.host import KvmHost
from tests.testbed.tools import require


@contextmanager
def host(directory):
    require("ip", root=True)
    with (
        closing(netns.Namespace(f"{netns.unique_prefix()}kvm")) as namespace,
        closing(KvmHost(namespace, directory)) as made,
    ):
        made.shell("ip link add br0 up type bridge")
        yield made


def changes(host, more=""):
    given = {"proxmox": None, "libvirt": {"uri": host.uri, "bridge": "br0"}}
    return given | yaml.safe_load(f"{{{more}}}")


def access(host, more=""):
    return Access(plan_of(changes(host, more)), "", "no key")


def requests(access):
    """By the names of their resources, as the program gives them."""
    values = access.plan.settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    update = engine.succeeded(engine.attempt(values | {"bootstrap": True}))
    return {r.name: r.request for r in update.of(engine.LOCAL) if "stdin" in r.inputs}


def make_vms(access):
    given = requests(access)
    for node in access.plan.node_vms:
        steps.run("make-vm", given[f"cluster-node-{node.name}-vm"])
