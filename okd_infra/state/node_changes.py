"""Adds to the list of changes which nodes drain or reboot, and the edits that still wait."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from okd_infra.errors import quoted
from okd_infra.onhelper import protocol
from okd_infra.onhelper.protocol import EVERY_POOL, MANIFESTS, SERVERS
from okd_infra.plan import Plan
from okd_infra.state import node_edits, node_manifests, node_record
from okd_infra.state.change_list import Change, Impact, enumerated
from okd_infra.state.digests import identity_of
from okd_infra.state.node_manifests import ManifestDigests
from okd_infra.state.record import Record

_NO_REBOOT_FOR_CA_SINCE = 4, 15  # from this release on, a new CA only restarts CRI-O
_IMPACTS = {"": Impact.NONE, "drain": Impact.DRAIN, "reboot": Impact.REBOOT}
_HAS_WAITED = "An edit has been waiting. This update applies it."
_OUR_MACHINE_CONFIGS = "99-master-chrony", "99-worker-chrony"


def with_disruption(found: list[Change], record: Record, plan: Plan) -> list[Change]:
    """Completes the entries of the nodes' settings, and adds those that only the record shows."""
    loses_mirror = _loses_mirror(record, plan)
    result = [_completed(change, record, plan, loses_mirror=loses_mirror) for change in found]
    is_listed = any(protocol.MIRRORS in _parts(change) for change in found)
    if record.nodes and loses_mirror and not is_listed:
        effects = ("Gives the nodes the cache's mirror for the new release's repository.",)
        change = Change(node_edits.IMAGE_CACHE, effects=effects, is_consequence=True)
        result.append(_disrupting(change, plan, Impact.DRAIN))
    if record.has_other_servers(plan):
        change = Change(SERVERS, effects=_servers_of(plan), is_consequence=True)
        result.append(_disrupting(change, plan, Impact.REBOOT))
    return [*result, *_waiting(record, plan)]


def file_changes(record: Record, plan: Plan) -> Iterator[Change]:
    """Compares the objects of cluster.manifests with the record."""
    if MANIFESTS not in node_edits.edited(record, plan, None):
        return
    change, old = Change(MANIFESTS, "files", "files"), node_edits.recorded_manifests(record)
    if old is None or not record.keys:
        effect = "An earlier release applied the old files, so this edit needs a later update."
        yield replace(change, effects=(effect,), impact=Impact.REFUSED)
        return
    new, in_addons = (
        node_manifests.digests_of(plan, record.keys.seed),
        node_manifests.in_addons(plan),
    )
    effects, impact = [], Impact.NONE
    pools: dict[Impact, set[str]] = {Impact.REBOOT: set(), Impact.DRAIN: set()}
    for key in sorted(old | new):
        if (was := old.get(key)) != (now := new.get(key)):
            effect, its_impact, is_written = _effect(key, was, now, is_in_addon=key in in_addons)
            effects.append(effect)
            impact = max(impact, its_impact)
            if is_written and node_manifests.is_mirror_set(identity_of(key)):
                pools[Impact.DRAIN].add(EVERY_POOL)
            elif is_written:
                pools[Impact.REBOOT].update(pool for pool, _ in _rebooting(was) ^ _rebooting(now))
    change = replace(change, effects=tuple(effects), impact=impact)
    # These sentences come first, because a long list is cut.
    for disruption in sorted(each for each in pools if pools[each]) or [Impact.NONE]:
        change = _disrupting(change, plan, disruption, pools.get(disruption, ()), comes_first=True)
    yield change


def _effect(
    key: str, old: ManifestDigests | None, new: ManifestDigests | None, *, is_in_addon: bool
) -> tuple[str, Impact, bool]:
    """What happens to one object, the impact on it, and whether the cluster is changed."""
    identity = identity_of(key)
    place = "/".join(filter(None, (identity.namespace, identity.name)))
    title = f"{quoted(identity.kind)} {quoted(place)}"
    if refusal := node_edits.refusal_of(key, old, new):
        return f"{refusal[0]}.", Impact.REFUSED, False
    if new:
        return f"{'Updates' if old else 'Applies'} {title}.", Impact.NONE, True
    if identity.kind == "MachineConfig" and identity.name in _OUR_MACHINE_CONFIGS:
        return f"Puts okd-infra's own {title} back.", Impact.NONE, True
    if is_in_addon:
        return f"Leaves {title} to an add-on.", Impact.NONE, False
    if reason := node_manifests.reason_to_keep(identity):
        return f"Keeps {title}: {reason}.", Impact.NONE, False
    return f"Deletes {title}.", Impact.DELETION, True


def _rebooting(item: ManifestDigests | None) -> set[tuple[str, str]]:
    if not (item and item["rebooting"]):
        return set()
    return {(pool, item["rebooting"]) for pool in item["pools"]}


def _parts(change: Change) -> list[str]:
    return node_edits.PARTS_OF.get(".".join(change.setting.split(".")[:2]), [])


def _completed(change: Change, record: Record, plan: Plan, *, loses_mirror: bool) -> Change:
    if (parts := _parts(change)) in ([], [MANIFESTS]):
        return change
    disruption = Impact.NONE
    if protocol.PROXY in parts or (protocol.TRUST_BUNDLE in parts and _new_ca_reboots(plan)):
        disruption = Impact.REBOOT
    elif protocol.MIRRORS in parts and (loses_mirror or MANIFESTS in parts):
        disruption = Impact.DRAIN
    if not record.nodes:
        effect = f"Also applies any edit of {enumerated(parts)} that an earlier release left out."
        change = replace(change, effects=(*change.effects, effect))
    return _disrupting(change, plan, disruption)


def _new_ca_reboots(plan: Plan) -> bool:
    return plan.settings.cluster.release < _NO_REBOOT_FOR_CA_SINCE


def _servers_of(plan: Plan) -> tuple[str, ...]:
    return (
        f"The nodes ask {enumerated(map(str, plan.resolvers))} for names.",
        f"They ask {enumerated(map(str, plan.time_servers))} for the time.",
    )


def _loses_mirror(record: Record, plan: Plan) -> bool:
    if not (record.nodes and record.keys):
        return True  # the nodes may have any mirror
    return bool(
        set(record.nodes["mirrors"]) - set(node_record.mirror_digests(plan, record.keys.seed))
    )


def _waiting(record: Record, plan: Plan) -> Iterator[Change]:
    waiting = record.nodes["waiting"] if record.nodes else []
    for setting in dict.fromkeys(each["setting"] for each in waiting):
        found = [each for each in waiting if each["setting"] == setting]
        disruption = max(_IMPACTS[each["disruption"]] for each in found)
        if setting == protocol.TRUST_BUNDLE and _new_ca_reboots(plan):
            disruption = Impact.REBOOT
        effects = _servers_of(plan) if setting == SERVERS else ()
        lead = Change(setting, effects=(_HAS_WAITED, *effects))
        change = _disrupting(lead, plan, disruption)
        yield replace(change, effects=(*change.effects, *(f"{each['text']}." for each in found)))


def _disrupting(
    change: Change,
    plan: Plan,
    disruption: Impact,
    pools: Collection[str] = (EVERY_POOL,),
    *,
    comes_first: bool = False,
) -> Change:
    """Adds the sentence that says what happens to the nodes of these pools."""
    names = tuple(_nodes_of(plan, pools)) if disruption > Impact.NONE else ()
    is_alone = len(plan.control_plane) == 1
    # The operator drains no node where the control plane is a single node.
    if not names or (is_alone and disruption is Impact.DRAIN):
        effect, disruption, names = "No node drains or reboots.", Impact.NONE, ()
    elif disruption is Impact.DRAIN:
        effect = (
            f"Drains {enumerated(names)}, one at a time in each pool. No node reboots for that."
        )
    elif is_alone:
        effect = f"Reboots {enumerated(names)}, with no drain."
        if plan.control_plane[0].name in names:
            effect += " The API is down meanwhile."
    else:
        effect = f"Drains and reboots {enumerated(names)}, one at a time in each pool."
    return replace(
        change,
        effects=(effect, *change.effects) if comes_first else (*change.effects, effect),
        impact=max(change.impact, disruption),
        machines=tuple(dict.fromkeys(change.machines + names)),
    )


def _nodes_of(plan: Plan, pools: Collection[str]) -> Iterable[str]:
    """A custom pool selects workers by labels that we do not know, so all of them are named."""
    has_masters = not {EVERY_POOL, "master"}.isdisjoint(pools)
    has_workers = bool(set(pools) - {"master"})
    nodes = (plan.control_plane if has_masters else ()) + (plan.workers if has_workers else ())
    return (node.name for node in nodes)
