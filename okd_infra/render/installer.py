"""The input files of openshift-install."""

from typing import Any

from okd_infra.plan import Machine, Plan
from okd_infra.plan.mirrors import by_source
from okd_infra.render import boot, image_cache, manifests, mirrors
from okd_infra.render.credentials import Credentials
from okd_infra.render.files import File, as_yaml

_NIC = "enp6s18"  # The agent installer finds the NIC by its MAC, whatever its real name.
_MANIFESTS = "openshift/"


def files(plan: Plan, credentials: Credentials) -> tuple[File, ...]:
    """The installer's input files, with paths relative to its folder."""
    documents = {"install-config.yaml": _install_config(plan, credentials)}
    if plan.is_agent:
        documents["agent-config.yaml"] = _agent_config(plan)
    return (
        *(File(name, as_yaml(document), 0o600) for name, document in documents.items()),
        *(File(_MANIFESTS + name, text, 0o600) for name, text in manifests.texts(plan).items()),
    )


def with_manifests_of(saved: dict[str, str], inputs: dict[str, str]) -> dict[str, str]:
    """The input files by path, with the manifests of an earlier request in place of their own."""
    configs = {path: text for path, text in inputs.items() if not path.startswith(_MANIFESTS)}
    return configs | {path: text for path, text in saved.items() if path.startswith(_MANIFESTS)}


def no_proxy(plan: Plan) -> str:
    settings = plan.settings.cluster.proxy
    given = settings.no_proxy if settings else ()
    return (
        "*" if "*" in given else ",".join(dict.fromkeys([f".{plan.zone}", str(plan.cidr), *given]))
    )


def proxy(plan: Plan, credentials: Credentials) -> dict[str, str]:
    if not (given := credentials.proxy):
        return {}
    urls = {"httpProxy": given.http, "httpsProxy": given.https, "noProxy": no_proxy(plan)}
    return {key: value for key, value in urls.items() if value}


def trust_bundle(plan: Plan, credentials: Credentials) -> str:
    given = plan.settings.cluster.trust_bundle or ""
    return image_cache.ca_certificate(plan, credentials) + given


def capabilities(plan: Plan) -> dict[str, Any] | None:
    if not (given := plan.settings.cluster.capabilities):
        return None
    added = {"additionalEnabledCapabilities": sorted(set(given.add))} if given.add else {}
    return {"baselineCapabilitySet": given.baseline, **added}


def _install_config(plan: Plan, credentials: Credentials) -> dict[str, Any]:
    cluster = plan.settings.cluster
    config: dict[str, Any] = {
        "apiVersion": "v1",
        "baseDomain": cluster.base_domain,
        "metadata": {"name": cluster.name},
        "controlPlane": {"name": "master", "replicas": len(plan.control_plane)},
        # Only the agent installer counts workers; with upi they join by themselves.
        "compute": [{"name": "worker", "replicas": len(plan.workers) if plan.is_agent else 0}],
        "networking": {
            "networkType": "OVNKubernetes",
            "machineNetwork": [{"cidr": str(plan.cidr)}],
            "clusterNetwork": [
                {"cidr": str(cluster.pod_network), "hostPrefix": cluster.host_prefix}
            ],
            "serviceNetwork": [str(cluster.service_network)],
        },
        "platform": _platform(plan),
        "pullSecret": mirrors.pull_secret(plan, credentials),
        "sshKey": "\n".join([credentials.public_key, *cluster.ssh_keys]),
    }
    if wanted := capabilities(plan):
        config["capabilities"] = wanted
    if urls := proxy(plan, credentials):
        config["proxy"] = urls
    if bundle := trust_bundle(plan, credentials):
        config["additionalTrustBundle"] = bundle
    if cluster.trust_bundle:
        config["additionalTrustBundlePolicy"] = "Always"
    if sources := by_source(plan):
        config["imageDigestSources"] = [
            {"source": source, "mirrors": names} for source, names in sources.items()
        ]
    return config


def _platform(plan: Plan) -> dict[str, Any]:
    if plan.entry_mode != "cluster":
        return {"none": {}}
    return {
        "baremetal": {
            "apiVIPs": [str(address) for address in plan.api_addresses],
            "ingressVIPs": [str(address) for address in plan.ingress_addresses],
        }
    }


def _agent_config(plan: Plan) -> dict[str, Any]:
    config = {
        "apiVersion": "v1beta1",
        "kind": "AgentConfig",
        "metadata": {"name": plan.settings.cluster.name},
        "rendezvousIP": str(plan.control_plane[0].ip),
        "additionalNTPSources": [str(server) for server in plan.time_servers],
        "hosts": [_agent_host(plan, node) for node in plan.nodes],
    }
    if plan.settings.cluster.boot == "pxe":
        config["bootArtifactsBaseURL"] = f"{plan.boot_url}/agent"
    return config


def _agent_host(plan: Plan, node: Machine) -> dict[str, Any]:
    host = {
        "hostname": node.name,
        "role": "worker" if node.role == "worker" else "master",
        "interfaces": [{"name": _NIC, "macAddress": node.mac.lower()}],
        "rootDeviceHints": {"deviceName": boot.install_disk(plan, node)},
    }
    is_static = plan.settings.network.addressing == "static"
    return host | {"networkConfig": _nmstate(plan, node)} if is_static else host


def _nmstate(plan: Plan, node: Machine) -> dict[str, Any]:
    address = {"ip": str(node.ip), "prefix-length": plan.cidr.prefixlen}
    interface = {
        "name": _NIC,
        "type": "ethernet",
        "state": "up",
        "mac-address": node.mac.lower(),
        "mtu": plan.settings.network.mtu,
        "ipv4": {"enabled": True, "dhcp": False, "address": [address]},
        "ipv6": {"enabled": False},
    }
    route = {
        "destination": "0.0.0.0/0",
        "next-hop-address": str(plan.gateway),
        "next-hop-interface": _NIC,
    }
    return {
        "interfaces": [interface],
        "dns-resolver": {"config": {"server": [str(resolver) for resolver in plan.resolvers]}},
        "routes": {"config": [route]},
    }
