"""Builds the request that gives a running cluster its keys, logins, CAs, mirrors and proxy.

The request that was last applied is `ClusterState.requests.get("node-settings")`. Commands use that
one, because it holds no waiting edit. It is None until an update of this release has finished.
"""

import json

from okd_infra.config.manifest_objects import Manifest, split
from okd_infra.config.manifests import objects
from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.plan.mirrors import RELEASE_REGISTRY, by_source, cache_address
from okd_infra.render import facts, installer, manifests, mirrors, node_servers
from okd_infra.render.credentials import Credentials
from okd_infra.state import node_manifests
from okd_infra.state.digests import object_key


def request(
    plan: Plan,
    credentials: Credentials,
    named: list[str] | None = None,
    *,
    have_servers_changed: bool = False,
) -> protocol.NodeSettings:
    cluster, replaced = plan.settings.cluster, node_manifests.replaced_settings(plan)
    parts = {
        protocol.SSH_KEYS: list(cluster.ssh_keys),
        protocol.PULL_SECRET: json.loads(mirrors.pull_secret(plan, credentials))["auths"],
        protocol.TRUST_BUNDLE: protocol.TrustBundle(
            pem=installer.trust_bundle(plan, credentials), is_for_pods=bool(cluster.trust_bundle)
        ),
        protocol.MIRRORS: by_source(plan),
        protocol.PROXY: installer.proxy(plan, credentials),
        protocol.SERVERS: _servers(plan, have_changed=have_servers_changed),
    }
    ours = [item for name, text in manifests.ours(plan).items() for item in split(name, text)]
    trial = protocol.NodeTrial(
        web=facts.internet_access(plan), source=RELEASE_REGISTRY, cache=cache_address(plan)
    )
    return protocol.NodeSettings(
        lab=facts.lab(plan),
        parts={setting: part for setting, part in parts.items() if setting not in replaced},
        manifests={key: _manifest(item) for key, item in node_manifests.by_key(plan).items()},
        defaults={object_key(item.identity, ""): _manifest(item) for item in ours},
        in_addons=sorted(node_manifests.in_addons(plan)),
        own_key=credentials.public_key,
        named=named,
        trial=None if "registry" in plan.settings.preflight.skip else trial,
        timeout=cluster.install_timeout,
        drain_timeout=cluster.drain_timeout,
    )


def as_deployed(
    saved: protocol.NodeSettings, plan: Plan, credentials: Credentials
) -> protocol.NodeSettings:
    """The settings of a saved request, for the machines of a command's update."""
    return {
        **request(plan, credentials, saved["named"]),
        "parts": saved["parts"],
        "manifests": saved["manifests"],
        "in_addons": saved["in_addons"],
    }


def _servers(plan: Plan, *, have_changed: bool) -> protocol.NodeServers:
    given = {
        item.identity.name
        for item in objects(plan.manifests)
        if item.identity.kind == "MachineConfig"
    }
    time = (node_servers.time_config(plan, role) for role in node_servers.ROLES)
    return protocol.NodeServers(
        dns=[node_servers.dns_config(plan, role) for role in node_servers.ROLES],
        time=[config for config in time if config["metadata"]["name"] not in given],
        network=str(plan.cidr),
        have_changed=have_changed,
    )


def _manifest(item: Manifest) -> protocol.NodeManifest:
    return protocol.NodeManifest(
        text=item.text,
        pools=node_manifests.pools_of(item),
        may_delete=not node_manifests.reason_to_keep(item.identity),
        is_compared=node_manifests.is_compared(item.identity),
    )
