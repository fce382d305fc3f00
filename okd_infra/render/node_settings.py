"""Builds the request that gives a running cluster its keys, logins, CAs, mirrors and proxy.

The request that was last applied is `ClusterState.requests.get("node-settings")`. Commands use that
one, because it holds no waiting edit. It is None until an update of this release has finished.
An empty result of NODE_SETTINGS_DRIFT arrives as {}, like every empty result of the helper.
"""

import json

from okd_infra.onhelper import protocol
from okd_infra.plan import Plan
from okd_infra.render import facts, image_cache, manifests, mirrors
from okd_infra.render.credentials import Credentials


def request(plan: Plan, secrets: Credentials) -> protocol.NodeSettings:
    cluster = plan.settings.cluster
    wanted = protocol.NodeValues(
        ssh_keys=list(cluster.ssh_keys),
        auths=json.loads(mirrors.pull_secret(plan, secrets))["auths"],
        trust_bundle=image_cache.ca_certificate(plan, secrets) + (cluster.trust_bundle or ""),
        mirrors=mirrors.by_source(plan),
        proxy={},
        manifests=list(manifests.texts(plan).values()),
    )
    return protocol.NodeSettings(
        lab=facts.lab(plan), wanted=wanted, timeout=cluster.install_timeout
    )
