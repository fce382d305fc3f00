"""What the record keeps of the nodes' settings, beside the settings themselves."""

from typing import TypedDict

from okd_infra.onhelper.protocol import NodeDifference, NodeOutcome
from okd_infra.plan import Plan, mirrors
from okd_infra.state import node_manifests
from okd_infra.state.digests import keyed


class NodeRecord(TypedDict):
    # The request's `named`. It is repeated until an edit, so that the request stays the same.
    named: list[str] | None
    waiting: list[NodeDifference]  # found in a cluster that an earlier release had updated
    mirrors: list[str]  # a digest of each source with each of its mirrors
    manifests: dict[str, node_manifests.ManifestDigests]


def after_update(
    plan: Plan, seed: str, named: list[str] | None, outcome: NodeOutcome
) -> NodeRecord:
    return NodeRecord(
        named=None if outcome["waiting"] else named,
        waiting=outcome["waiting"],
        mirrors=mirror_digests(plan, seed),
        manifests=node_manifests.digests_of(plan, seed),
    )


def after_command(earlier: NodeRecord | None, now: NodeRecord | None) -> NodeRecord | None:
    """A command applies no edit, but a restore can bring back a cluster that lacks some."""
    if earlier and now and now["waiting"]:
        return {**earlier, "named": None, "waiting": now["waiting"]}
    return earlier


def mirror_digests(plan: Plan, seed: str) -> list[str]:
    by_source = mirrors.by_source(plan)
    return sorted(keyed(seed, source, name) for source in by_source for name in by_source[source])
