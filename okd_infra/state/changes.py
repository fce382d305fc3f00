"""Lists what the next update changes, and which setting causes each change."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import IPv4Address

from okd_infra.config.declarations import declaration, settings_with
from okd_infra.config.keys import public_half
from okd_infra.config.models import Secrets
from okd_infra.config.on_change import FROZEN, Rule, hidden
from okd_infra.errors import counted, lineage
from okd_infra.plan import Machine, Plan
from okd_infra.plan.machine import Disk, Role
from okd_infra.state import addon_changes, digests, facts, node_changes, removals
from okd_infra.state.change_list import HIDDEN, Change, Impact, enumerated, format_changes
from okd_infra.state.machine_changes import MachineChanges, erasures
from okd_infra.state.record import Record, RecordedMachine
from okd_infra.state.setting_changes import SettingChanges, described

__all__ = ["Change", "Impact", "between", "changes", "format_changes"]


def changes(
    record: Record | None,
    plan: Plan,
    secrets: Secrets | None = None,
    encrypted: Collection[str] = (),
) -> list[Change]:
    """Every difference between what was deployed and `plan`, which has the record's history.

    Secrets are compared if they are given. The values of the `encrypted` settings are not shown.
    """
    if not record:
        return [_first_install(plan)]
    found = [
        *(() if record.settings else _changed_facts(record, plan)),
        *_compare_plans(_deployed(record, plan), plan),
        *_changed_files(record, plan),
        *(_changed_secrets(record, secrets) if secrets else ()),
        *_not_recorded(record, plan, secrets),
    ]
    return [
        _without_values(addon_changes.with_effect_on_data(change, plan), encrypted)
        for change in node_changes.with_disruption(_merged(found), record, plan)
    ]


def between(before: Plan, now: Plan) -> list[Change]:
    """Compares two plans. Unlike `changes`, it needs no record, no secret and no folder."""
    return _merged(_compare_plans(before, now))


def _compare_plans(before: Plan, now: Plan) -> Iterator[Change]:
    yield from SettingChanges(before, now)
    yield from MachineChanges(before, now)
    # The load balancer may change, but not into or out of the cluster.
    old, new = (facts.frozen_settings(plan)["loadBalancer"] for plan in (before, now))
    if old != new:
        yield replace(described("loadBalancer", old, new, FROZEN), is_consequence=True)


def _first_install(plan: Plan) -> Change:
    cluster, given = plan.settings.cluster, plan.settings
    roles = [vm.role for vm in plan.vms]
    numbers = [f"{roles.count(role)} {role}" for role in dict.fromkeys(roles)]
    effects = [f"Creates {counted(len(roles), 'VM')}: {', '.join(numbers)}."] if roles else []
    effects += erasures(plan.machines)
    sections = "storage", "certificates", "login", "gitops"
    if addons := [*(name for name in sections if getattr(given, name)), *given.addons]:
        effects.append(f"Then sets up {enumerated(addons)}.")
    impact = Impact.DATA_LOSS if plan.existing_nodes else Impact.NONE
    names = tuple(machine.name for machine in plan.machines)
    return Change("cluster", None, f"{plan.zone}, {cluster.version}", tuple(effects), impact, names)


@dataclass(frozen=True)
class _RecordedPlan(Plan):
    """A plan whose machines are those that the record lists."""

    recorded: tuple[Machine, ...] = ()

    @cached_property
    def machines(self) -> tuple[Machine, ...]:
        return self.recorded


def _deployed(record: Record, plan: Plan) -> Plan:
    """The plan of the last update. If the record has no settings, the current ones are used."""
    known = record.applied_plan() or plan
    names = dict.fromkeys([*(m.name for m in known.machines), *record.machines])
    machines = tuple(
        _as_recorded(known.machine(name) or _unplanned(name, recorded, plan), recorded)
        for name in names
        if (recorded := record.machines.get(name))
    )
    return _RecordedPlan(known.settings, history=record.history, recorded=machines)


def _as_recorded(machine: Machine, recorded: RecordedMachine) -> Machine:
    return replace(
        machine,
        ip=IPv4Address(recorded["ip"]),
        mac=recorded["mac"],
        vm_id=recorded["vmId"],
        host=recorded["host"],
        disks=tuple(map(Disk, recorded["disks"], recorded["storages"])),
    )


def _unplanned(name: str, recorded: RecordedMachine, plan: Plan) -> Machine:
    """Rebuilds a machine that is only in a record without settings. Its role must be inferred."""
    for same in plan.helpers + plan.control_plane:  # a renamed one still has its address
        if str(same.ip) == recorded["ip"]:
            return replace(same, name=name)
    role: Role = "worker"
    if name == plan.settings.bootstrap_node.name:
        role = "bootstrap"
    elif name == f"{plan.helpers[0].name}-2":
        role = "helper"
    pool = removals.pool_of(plan, name, recorded["mac"]) or name.rpartition("-")[0] or name
    return replace(plan.control_plane[0], name=name, role=role, pool=pool, is_existing=False)


def _changed_facts(record: Record, plan: Plan) -> Iterator[Change]:
    """Compares a record without settings, by its frozen settings and its digests."""
    for key, value in facts.frozen_settings(plan).items():
        if record.frozen.get(key, value) != value:
            yield described(key, record.frozen[key], value, FROZEN)
    now = facts.install_only(plan, "")
    for key, _, on_change in settings_with(plan.settings, Rule.NODES, Rule.UPGRADE):
        if record.install_only.get(key, now[key]) != now[key]:
            yield described(key, HIDDEN, HIDDEN, on_change)


def _changed_files(record: Record, plan: Plan) -> Iterator[Change]:
    yield from node_changes.file_changes(record, plan)
    if record.keys and record.addon_digests is not None:
        now = digests.of_addons(plan, record.keys.seed)
        yield from addon_changes.file_changes(record.addon_digests, now, plan)


def _changed_secrets(record: Record, secrets: Secrets) -> Iterator[Change]:
    old: dict[str, str] = {}
    new: dict[str, str] = {}
    if record.keys and record.secret_digests is not None:
        old, new = record.secret_digests, digests.of_secrets(secrets, record.keys.seed)
    for key in old | new:
        if old.get(key) != new.get(key):
            on_change = declaration(Secrets, key.partition(".")[0])
            yield described(key, old.get(key), new.get(key), hidden(on_change))
    if secrets.ssh_private_key and not record.has_key(public_half(secrets.ssh_private_key)):
        yield described("sshPrivateKey", HIDDEN, HIDDEN, declaration(Secrets, "sshPrivateKey"))


def _not_recorded(record: Record, plan: Plan, secrets: Secrets | None) -> Iterator[Change]:
    """Says what cannot be compared, because an earlier release did not record it."""
    unknown = []
    if not record.settings:
        unknown.append("most settings")
    if secrets and record.secret_digests is None:
        unknown.append("the secrets other than sshPrivateKey")
    if plan.settings.addons and record.addon_digests is None:
        unknown.append("the add-ons' files")
    if unknown:
        effect = (
            f"The last update did not record {enumerated(unknown)}. "
            "Edits of them are applied, but not listed. The next update records them."
        )
        yield Change("Not compared", effects=(effect,), impact=Impact.UNKNOWN)
    if not record.nodes:
        effect = (
            "The nodes may lack edits of their keys, pull secret, CAs, mirrors, proxy, manifests, "
            "or DNS and time servers. If this update finds one that is not listed here, it applies "
            "none of these settings, and the next preview names them."
        )
        yield Change("Not compared", effects=(effect,), impact=Impact.UNKNOWN)


def _merged(found: Iterable[Change]) -> list[Change]:
    """Joins the entries of one setting, unless they are for different machines."""
    merged: list[Change] = []
    indexes: dict[str, int] = {}
    for change in found:
        index = indexes.setdefault(change.setting, len(merged))
        if index == len(merged) or merged[index].machines:
            merged.append(change)
            continue
        first = merged[index]
        merged[index] = replace(
            first,
            effects=tuple(dict.fromkeys(first.effects + change.effects)),
            impact=max(first.impact, change.impact),
            machines=change.machines,
        )
    return [
        change if change.effects else replace(change, effects=("No machine is added or removed.",))
        for change in merged
    ]


def _without_values(change: Change, encrypted: Collection[str]) -> Change:
    setting = change.setting.lower()
    if any(setting in lineage(key) or key.lower() in lineage(setting) for key in encrypted):
        return replace(change, old=change.old and HIDDEN, new=change.new and HIDDEN)
    return change
