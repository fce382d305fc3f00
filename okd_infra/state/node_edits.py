"""Finds the edits of the nodes' settings, and refuses those that a running cluster cannot take."""

from collections.abc import Iterator
from dataclasses import replace

from okd_infra.config.models import Secrets
from okd_infra.errors import Problem, quoted
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import MANIFESTS
from okd_infra.plan import Plan, manifest_rules
from okd_infra.state import digests, facts, node_manifests
from okd_infra.state.node_manifests import ManifestDigests
from okd_infra.state.record import Record

IMAGE_CACHE, OFFLINE = "helper.imageCache", "cluster.offline"
_PARTS = (
    *(protocol.SSH_KEYS, protocol.PULL_SECRET, protocol.TRUST_BUNDLE),
    *(protocol.MIRRORS, protocol.PROXY, MANIFESTS),
)
PARTS_OF = {part: [part] for part in _PARTS} | {
    IMAGE_CACHE: [protocol.TRUST_BUNDLE, protocol.MIRRORS],
    OFFLINE: [protocol.MIRRORS, MANIFESTS],  # its ImageTagMirrorSet is one of the manifests
}


def edited(record: Record, plan: Plan, secrets: Secrets | None) -> list[str]:
    """The settings of the nodes that differ from those of the last update."""
    old, new = dict(record.install_only), facts.install_only(plan, "")
    if secrets and record.keys and record.secret_digests is not None:
        key = protocol.PULL_SECRET
        old[key] = record.secret_digests.get(key, "")
        new[key] = digests.of_secrets(secrets, record.keys.seed).get(key, "")
    return [key for key in PARTS_OF if key in old and old[key] != new[key]]


def named(record: Record | None, plan: Plan, secrets: Secrets) -> list[str] | None:
    """The only parts that the first comparison with the cluster may apply. None for no limit.

    Earlier releases recorded edits that they did not apply, so their records can hide some.
    """
    if not record:
        return None
    parts = {part for key in edited(record, plan, secrets) for part in PARTS_OF[key]}
    if record.has_other_servers(plan):
        parts.add(protocol.SERVERS)
    if record.nodes:
        return None if parts else record.nodes["named"]
    return sorted(parts)


def recorded_manifests(record: Record) -> dict[str, ManifestDigests] | None:
    """The objects of the last update. None if an earlier release did not record them."""
    if record.nodes:
        return record.nodes["manifests"]
    return {} if record.install_only.get(MANIFESTS) == facts.digest([]) else None


def problems(plan: Plan, record: Record, secrets: Secrets | None) -> Iterator[Problem]:
    keys, replaced = edited(record, plan, secrets), node_manifests.replaced_settings(plan)
    for key in keys:
        for _, kind, name, _ in (replaced[part] for part in PARTS_OF[key] if part in replaced):
            yield Problem(
                key,
                f"has changed, but {MANIFESTS} replaces the {kind} {name} that holds it",
                "revert it, and change that object with okd-infra oc",
            )
    if MANIFESTS in keys and record.keys:
        yield from _manifest_problems(plan, record, record.keys.seed)


def _manifest_problems(plan: Plan, record: Record, seed: str) -> Iterator[Problem]:
    if (old := recorded_manifests(record)) is None:
        yield Problem(
            MANIFESTS,
            "has changed, and this version of okd-infra has not yet seen the old files",
            "set them back and run pulumi up; then change them",
        )
        return
    # The folder must stay fit for a reinstall.
    as_new = replace(plan, history=replace(plan.history, is_installed=False))
    yield from (each for each in manifest_rules.problems(as_new) if not each.is_warning)
    if record.nodes and record.nodes["waiting"]:
        return  # the cluster may lack the recorded objects, so only the helper can compare
    new = node_manifests.digests_of(plan, seed)
    for key in old | new:
        if refusal := refusal_of(key, old.get(key), new.get(key)):
            yield Problem(MANIFESTS, *refusal)


def refusal_of(
    key: str, old: ManifestDigests | None, new: ManifestDigests | None
) -> tuple[str, str] | None:
    """Why this edit of an object is refused, and the fix. None if it is not refused."""
    identity = digests.identity_of(key)
    title = f"{quoted(identity.kind)} {quoted(identity.name)}"
    if old == new:
        return None
    if node_manifests.holds_setting(identity) or (new and node_manifests.is_installers(identity)):
        return (
            f"{title} is one of the installer's own objects, which only an install can replace",
            "revert that edit; use the object's setting if it has one, or else okd-infra oc",
        )
    was, now = (_fixed_by_pool(each) for each in (old, new))
    if sections := sorted({name for _, name, _ in was ^ now}):
        return (
            f"{title} changes {', '.join(sections)}, which a running node cannot do",
            "revert that edit, or run okd-infra reinstall, which deletes the cluster",
        )
    return None


def _fixed_by_pool(item: ManifestDigests | None) -> set[tuple[str, str, str]]:
    if not item:
        return set()
    return {(pool, *section) for pool in item["pools"] for section in item["fixed"].items()}
