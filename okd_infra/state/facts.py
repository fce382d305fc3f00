"""The values of a plan that are fixed for a cluster's or a VM's life, in their stored form."""

import hashlib
import json

from pydantic_core import to_jsonable_python

from okd_infra.config.declarations import declaration, settings_with
from okd_infra.config.models import HelperSettings, Node
from okd_infra.config.on_change import Rule
from okd_infra.plan import Machine, Plan

ID_LABELS = {"ip": "address", "mac": "MAC", "vmId": "VM id"}


def helper_seed(plan: Plan, helper: Machine, serial_key: str) -> str:
    """A digest of a helper's first-boot settings. If it changes, the helper needs a new VM."""
    settings = plan.settings.helper
    network = helper.ip, plan.cidr, plan.gateway, helper.mac
    host = origin(plan, helper)
    return digest(*network, helper.vm_id, host, settings.os, settings.user, serial_key)


def origin(plan: Plan, helper: Machine) -> str:
    """The host in a helper's seed. It stays if the helper is planned where its VM already is."""
    last = plan.history.hosts.get(helper.name, helper.host)
    if helper.host not in (last, helper.moved_to):
        return helper.host
    return plan.history.origins.get(str(helper.vm_id), last)


def origins(plan: Plan) -> dict[str, str]:
    """The value of `History.origins` once this plan is applied."""
    found = {helper: origin(plan, helper) for helper in plan.helpers}
    return {str(helper.vm_id): host for helper, host in found.items() if host != helper.host}


def replaced_helpers(before: Plan, now: Plan) -> list[Machine]:
    """The helpers of `before` whose VMs must be replaced to get to `now`."""
    return [
        was
        for was, helper in zip(before.helpers, now.helpers, strict=False)
        if not was.is_existing and helper_seed(before, was, "") != helper_seed(now, helper, "")
    ]


def frozen_facts(plan: Plan) -> dict[str, str]:
    """The frozen settings and addresses, for the helper to check while there is no record."""
    return frozen_settings(plan) | {
        f"the {what} of {machine.name}": str(machine.places[key])
        for machine in plan.machines
        for key, what in ID_LABELS.items()
        if is_frozen(machine, key)
    }


def frozen_settings(plan: Plan) -> dict[str, str]:
    """The settings that cannot change after the install. Records store these exact texts."""
    declared = {key: value for key, value, _ in settings_with(plan.settings, Rule.FROZEN)}
    vips = (*plan.api_addresses, *plan.ingress_addresses) if plan.entry_mode == "cluster" else ()
    derived = {
        "network.gateway": plan.gateway,
        "loadBalancer": f"in the cluster, at {vips[0]} and {vips[1]}" if vips else "outside it",
        "controlPlane.count": len(plan.control_plane),
        "controlPlane.nodes": ", ".join(sorted(node.name for node in plan.control_plane)),
    }
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (declared | derived).items()
    }


def is_frozen(machine: Machine, key: str) -> bool:
    """Whether this machine's ip, mac or vmId must stay as it is."""
    if machine.is_existing and key == "mac":
        return False  # a machine that has died is replaced by one with another MAC
    model = HelperSettings if machine.role == "helper" else Node
    return declaration(model, key).rule is Rule.FROZEN


def resolver_key(plan: Plan) -> str:
    return "loadBalancer.vip" if plan.resolvers[0] == plan.shared_address else "dns"


def install_only(plan: Plan, public_key: str) -> dict[str, str]:
    """Digests of the settings that the installer gives the nodes. Records store them."""
    declared = settings_with(plan.settings, Rule.NODES, Rule.UPGRADE)
    values = {key: to_jsonable_python(value, by_alias=False) for key, value, _ in declared}
    values |= {"cluster.manifests": sorted(plan.manifests.items()), "sshPrivateKey": public_key}
    return {key: digest(value) for key, value in values.items()}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]
