"""What a plan fixes for good or for a VM's life, in forms that can be stored and compared."""

import hashlib
import json

from okd_infra.plan import Machine, Plan

PLACE_NAMES = {"ip": "address", "mac": "MAC", "vmId": "VM id"}


def helper_seed(plan: Plan, helper: Machine, serial_key: str) -> str:
    """Stands for all that a helper gets at its first boot. Any other value needs a new VM."""
    settings = plan.settings.helper
    network = helper.ip, plan.cidr, plan.gateway, helper.mac
    return digest(*network, helper.vm_id, helper.host, settings.os, settings.user, serial_key)


def frozen_facts(plan: Plan) -> dict[str, str]:
    """For the helper, which guards them while the stack has no record yet."""
    return frozen_settings(plan) | {
        f"the {what} of {machine.name}": str(machine.places[key])
        for machine in plan.machines
        for key, what in PLACE_NAMES.items()
        if is_frozen(machine, key)
    }


def frozen_settings(plan: Plan) -> dict[str, str]:
    settings, cluster, network = plan.settings, plan.settings.cluster, plan.settings.network
    hardware = plan.hardware
    vips = (*plan.api_addresses, *plan.ingress_addresses) if plan.entry_mode == "cluster" else ()
    frozen = {
        "cluster.name": cluster.name,
        "cluster.baseDomain": cluster.base_domain,
        "cluster.distribution": cluster.distribution,
        "cluster.installer": cluster.installer,
        "cluster.boot": cluster.boot,
        "cluster.podNetwork": cluster.pod_network,
        "cluster.hostPrefix": cluster.host_prefix,
        "cluster.serviceNetwork": cluster.service_network,
        "network.cidr": network.cidr,
        "network.gateway": plan.gateway,
        "network.addressing": network.addressing,
        "network.mtu": network.mtu,
        **({f"{hardware.section}.firmware": hardware.firmware} if hardware.section else {}),
        "helper.existing": str(settings.helper.existing).lower(),
        "loadBalancer": f"in the cluster, at {vips[0]} and {vips[1]}" if vips else "outside it",
        "controlPlane.count": len(plan.control_plane),
        "controlPlane.nodes": ", ".join(sorted(node.name for node in plan.control_plane)),
    }
    return {key: str(value) for key, value in frozen.items()}


def is_frozen(machine: Machine, key: str) -> bool:
    """An existing node that has died is replaced by a machine with another MAC."""
    return key == "ip" or not (machine.role == "helper" or (machine.is_existing and key == "mac"))


def resolver_key(plan: Plan) -> str:
    return "loadBalancer.vip" if plan.resolvers[0] == plan.shared_address else "dns"


def install_only(plan: Plan, public_key: str) -> dict[str, str]:
    cluster = plan.settings.cluster
    settings = {
        "cluster.version": cluster.version,
        "cluster.proxy": cluster.proxy and cluster.proxy.model_dump(),
        "cluster.trustBundle": cluster.trust_bundle,
        "cluster.imageMirrors": [mirror.model_dump() for mirror in cluster.image_mirrors],
        "cluster.manifests": sorted(plan.manifests.items()),
        "cluster.sshKeys": cluster.ssh_keys,
        "helper.imageCache": plan.settings.helper.image_cache,
        "sshPrivateKey": public_key,
    }
    return {key: digest(value) for key, value in settings.items()}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]
