"""The rules of agent-config.yaml.

From openshift/installer: pkg/asset/agent/agentconfig/{agent_config,agenthosts}.go and
pkg/asset/agent/manifests/nmstateconfig.go.
"""

import re

from . import fields
from .fields import forbidden, invalid, one_of, required
from .install_config import in_machine_network, replicas, with_defaults

TEXT_HINTS = ("deviceName", "hctl", "model", "vendor", "serialNumber", "wwn")
FORBIDDEN_HINTS = ("wwnWithExtension", "wwnVendorExtension")
HINTS = dict.fromkeys(TEXT_HINTS + FORBIDDEN_HINTS, str)
SHAPE = {
    "apiVersion": str,
    "kind": str,
    "metadata": {"name": str, "namespace": str},
    "rendezvousIP": str,
    "additionalNTPSources": [str],
    "bootArtifactsBaseURL": str,
    "minimalISO": bool,
    "hosts": [
        {
            "hostname": str,
            "role": str,
            "interfaces": [{"name": str, "macAddress": str}],
            "rootDeviceHints": HINTS | {"minSizeGigabytes": int, "rotational": bool},
            "networkConfig": dict,
        }
    ],
}


def validate_agent_config(config, install_config):
    """Every reason for which the installer would refuse `config` beside a valid install-config."""
    if errors := list(fields.misshapen(config, SHAPE)):
        return errors
    config, install_config = fields.without_nulls(config), with_defaults(install_config)
    return [
        *_settings(config),
        *_rendezvous(config, install_config),
        *_hosts(config),
        *_counts(config, install_config),
    ]


def static_addresses(host):
    return [
        address.get("ip")
        for interface in host.get("networkConfig", {}).get("interfaces", [])
        for address in interface.get("ipv4", {}).get("address", [])
    ]


def rendezvous_address(config):
    candidates = [host for host in config.get("hosts", []) if host.get("role") != "worker"]
    static = (address for host in candidates for address in static_addresses(host))
    return config.get("rendezvousIP") or next(static, None)


def _settings(config):
    yield from one_of("apiVersion", config.get("apiVersion"), ["v1beta1", "v1alpha1"])
    yield from one_of("kind", config.get("kind"), [None, "AgentConfig"])
    for index, source in enumerate(config.get("additionalNTPSources", [])):
        if not (fields.is_domain(source) or fields.address(source)):
            why = "NTP source is not a valid domain name nor a valid IP"
            yield invalid(f"additionalNTPSources[{index}]", source, why)
    if (url := config.get("bootArtifactsBaseURL")) and not fields.is_url(url):
        yield invalid("bootArtifactsBaseURL", url, "invalid URI (no scheme)")


def _rendezvous(config, install_config):
    if not (address := rendezvous_address(config)):
        why = "missing rendezvousIP in agent-config or at least one NMStateConfig manifest"
        yield required("rendezvousIP", why)
    elif not fields.address(address):
        yield invalid("rendezvousIP", address, f'"{address}" is not a valid IP')
    elif not in_machine_network(install_config, address):
        yield invalid("rendezvousIP", address, "is not in any of the machine networks")
    for index, host in enumerate(config.get("hosts", [])):
        if host.get("role") == "worker" and address in static_addresses(host):
            why = "a worker has the rendezvousIP, which must be assigned to a control plane host"
            yield forbidden(f"hosts[{index}].role", why)


def _hosts(config):
    seen = set()
    for index, host in enumerate(config.get("hosts", [])):
        path = f"hosts[{index}]"
        yield from one_of(f"{path}.role", host.get("role"), [None, "master", "worker"])
        if not host.get("interfaces"):
            why = "at least one interface must be defined for each node"
            yield required(f"{path}.interfaces", why)
        for position, interface in enumerate(host.get("interfaces", [])):
            field = f"{path}.interfaces[{position}].macAddress"
            mac = interface.get("macAddress", "").lower()
            if not re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", mac):
                yield invalid(field, mac, "invalid MAC address")
            elif int(mac[:2], 16) & 1:
                yield invalid(field, mac, "expected unicast mac address")
            elif mac in seen:
                yield invalid(field, mac, "duplicate MAC address found")
            seen.add(mac)
        hints = host.get("rootDeviceHints", {})
        device = hints.get("deviceName")
        if device and not re.fullmatch(r"/dev/(disk/by-path/)?[^/]+", device):
            why = "Device Name of root device hint must be path in /dev/ or /dev/disk/by-path/"
            yield invalid(f"{path}.rootDeviceHints.deviceName", device, why)
        for hint in FORBIDDEN_HINTS:
            if hint in hints:
                why = "WWN extensions are not supported in root device hints"
                yield forbidden(f"{path}.rootDeviceHints.{hint}", why)


def _counts(config, install_config):
    roles = [host.get("role") for host in config.get("hosts", [])]
    masters, workers = replicas(install_config)
    for kind, defined, allowed in (
        ("master hosts", roles.count("master"), masters),
        ("worker hosts", roles.count("worker"), workers),
        ("hosts", len(roles), masters + workers),
    ):
        if defined > allowed:
            why = f"the number of {kind} defined ({defined}) exceeds the replicas ({allowed})"
            yield forbidden("hosts", why)
            return
