"""Compares the machines of two plans: which are added, removed or changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from okd_infra.config.declarations import declaration
from okd_infra.config.models import HelperSettings, Node
from okd_infra.config.on_change import FROZEN, MACHINE_REINSTALLS, RESTART, OnChange, Rule
from okd_infra.plan import Machine, Plan
from okd_infra.plan.machine import Disk, Nic
from okd_infra.state.change_list import Change, Impact, enumerated
from okd_infra.state.facts import replaced_helpers
from okd_infra.state.setting_changes import described

_API_BACKENDS, _INGRESS_BACKENDS = "api and machine-config", "ingress-http and ingress-https"


class _Edit(NamedTuple):
    """A change of one machine. Machines with equal edits share an entry of the list."""

    key: str
    old: str | None
    new: str | None
    on_change: OnChange


class MachineChanges:
    def __init__(self, before: Plan, now: Plan) -> None:
        self._before, self._now = before, now
        # A helper that is renamed is still the first or the second.
        self._kept = list(zip(before.helpers, now.helpers, strict=False))
        self._kept += [(was, node) for node in now.nodes if (was := before.machine(node.name))]

    def __iter__(self) -> Iterator[Change]:
        yield from self._added_and_removed()
        yield from self._edited()
        yield from self._routers()
        yield from self._service_addresses()

    def _added_and_removed(self) -> Iterator[Change]:
        kept_now, kept_before = {m.name for _, m in self._kept}, {m.name for m, _ in self._kept}
        added = _by_pool([m for m in self._now.machines if m.name not in kept_now])
        removed = _by_pool([m for m in self._before.machines if m.name not in kept_before])
        for pool in removed | added:
            new_machines, old_machines = added.get(pool, []), removed.get(pool, [])
            if (new_machines or old_machines)[0].role == "control-plane":
                yield self._control_plane_change()
                continue
            effects, impact = self._removal(old_machines) if old_machines else ([], Impact.NONE)
            if new_machines:
                effects += self._creation(new_machines)
            if erasures(new_machines):
                impact = max(impact, Impact.DATA_LOSS)
            heading = self._heading((new_machines or old_machines)[0])
            names = tuple(machine.name for machine in old_machines + new_machines)
            yield replace(heading, effects=tuple(effects), impact=impact, machines=names)

    def _control_plane_change(self) -> Change:
        old, new = self._before.control_plane, self._now.control_plane
        if len(old) != len(new):
            return described("controlPlane.count", str(len(old)), str(len(new)), FROZEN)
        return described("controlPlane.nodes", _names(old), _names(new), FROZEN)

    def _heading(self, machine: Machine) -> Change:
        """The setting that adds or removes this machine, with its old and new value."""
        plans = self._before, self._now
        if machine.role == "helper":
            return Change("helper.count", *_old_and_new(len(plan.helpers) for plan in plans))
        if machine.role == "bootstrap":
            if self._before.bootstrap and self._now.bootstrap:
                names = self._before.bootstrap.name, self._now.bootstrap.name
                return Change("bootstrapNode.name", *names)
            return Change("bootstrap", *_old_and_new(bool(plan.bootstrap) for plan in plans))
        key = f"workers.{machine.pool}"
        pools = [plan.settings.workers.get(machine.pool) for plan in plans]
        members = [[w.name for w in plan.workers if w.pool == machine.pool] for plan in plans]
        if all(pool and pool.nodes is None for pool in pools):
            return Change(f"{key}.count", *_old_and_new(map(len, members)))
        old, new = (enumerated(names) or None for names in members)
        return Change(f"{key}.nodes" if all(pools) else key, old, new)

    def _creation(self, machines: list[Machine]) -> list[str]:
        effects = []
        if vms := [machine for machine in machines if not machine.is_existing]:
            effects.append(f"Creates {_vms(vms)}.")
        effects += erasures(machines)
        return [*effects, *self._services(self._now, machines, "Add", "to")]

    def _removal(self, machines: list[Machine]) -> tuple[list[str], Impact]:
        effects, impact = [], Impact.DELETION
        is_worker = machines[0].role == "worker"
        if is_worker:
            effects.append(f"Drains {_names(machines)}.")
        if vms := [machine for machine in machines if not machine.is_existing]:
            effects.append(f"Deletes {_vms(vms)}.")
        if own := [machine for machine in machines if machine.is_existing]:
            effects.append(f"Takes {_names(own)} out of the cluster.")
        effects += self._services(self._before, machines, "Remove", "from")
        # A pool that was removed from the stack file keeps its last deleteData.
        pools = self._before.settings.workers | self._now.settings.workers
        pool = pools.get(machines[0].pool) if is_worker else None
        with_disks = [machine for machine in machines if machine.disks[1:]]
        if pool and pool.delete_data:
            impact = Impact.DATA_LOSS
            disks = f"the extra disks of {_names(with_disks)}, and " if with_disks else ""
            effects.append(f"deleteData deletes {disks}any volume that no other node can reach.")
        elif with_disks:
            impact = Impact.REFUSED
            effects.append(f"Deleting the extra disks of {_names(with_disks)} needs deleteData.")
        return effects, impact

    def _services(
        self, plan: Plan, machines: list[Machine], action: str, preposition: str
    ) -> Iterator[str]:
        """Describes what happens to these machines' DNS records and HAProxy backends."""
        if plan.settings.dns.mode == "helper":
            yield f"DNS: {action.lower()}s the records of {_names(machines)}."
        else:
            yield f"{action} the records of {_names(machines)} on your DNS servers."
        for backends, members in (
            (_API_BACKENDS, plan.api_servers),
            (_INGRESS_BACKENDS, plan.ingress_backends),
        ):
            names = {member.name for member in members}
            if served := _names([machine for machine in machines if machine.name in names]):
                if plan.entry_mode == "helper":
                    yield f"HAProxy: {action.lower()}s {served} {preposition} {backends}."
                elif plan.entry_mode == "external":
                    yield f"{action} {served} {preposition} {backends} on your load balancer."

    def _edited(self) -> Iterator[Change]:
        groups: dict[_Edit, list[str]] = defaultdict(list)
        first_refused: dict[str, _Edit] = {}
        for was, now in self._kept:
            for edit in self._edits(was, now):
                if edit.on_change.rule is Rule.FROZEN:  # one example for a whole pool is enough
                    edit = first_refused.setdefault(edit.key, edit)
                groups[edit].append(now.name)
        for edit, names in groups.items():
            yield described(*edit, tuple(names))

    def _edits(self, was: Machine, now: Machine) -> Iterator[_Edit]:
        old_values, new_values = _values(was), _values(now)
        for name, new in new_values.items():
            old = old_values.get(name, new)
            if old != new and not self._follows_from_another(name, was, now):
                key = now.keys.get(name) or was.keys[name]
                yield _Edit(key, old, new, self._on_change(name, was, now))

    def _follows_from_another(self, name: str, was: Machine, now: Machine) -> bool:
        """Whether the list names this difference already, under the setting that causes it."""
        old, new = self._before, self._now
        if name == "storage":
            defaults = old.hardware.storage, new.hardware.storage
            return (was.disks[0].storage, now.disks[0].storage) == defaults
        if name not in was.derived & now.derived:
            return False
        is_other_lab = (old.lab_id, old.gateway) != (new.lab_id, new.gateway)
        causes = {
            "ip": is_other_lab,
            "mac": is_other_lab or was.name != now.name,
            "vmId": is_other_lab or was.ip != now.ip,
            "host": old.hardware.section != new.hardware.section,
        }
        return causes[name]

    def _on_change(self, name: str, was: Machine, now: Machine) -> OnChange:
        """How this setting may change for this machine, which can differ from its declaration."""
        declared = declaration(HelperSettings if now.role == "helper" else Node, name)
        if name == "mac" and now.install_disk:
            return MACHINE_REINSTALLS
        if name == "host" and now.moved_to == now.host:
            return OnChange(Rule.UPDATE, "Follows the migration of {machines}. No VM changes.")
        if name == "nics" and self._now.hardware.section == "libvirt":
            return RESTART
        if declared.rule is Rule.NEW_HELPER:
            is_replaced = was in replaced_helpers(self._before, self._now)
            return declared if is_replaced else OnChange(Rule.UPDATE, "No VM changes.")
        if declared.rule is Rule.GROW_ONLY:
            disks = slice(0, 1) if name == "disk" else slice(1, None)
            return _disk_change(was.disks[disks], now.disks[disks], declared)
        return declared

    def _routers(self) -> Iterator[Change]:
        """Reports that the routers move, which an edit of another pool can cause."""
        old, new = ({node.name for node in plan.routers} for plan in (self._before, self._now))
        if not any((now.name in old) != (now.name in new) for _, now in self._kept):
            return
        effects = ["The routers roll out to these nodes."]
        served = {node.name for node in self._before.ingress_backends}
        joining = [now for _, now in self._kept if now.name in new - served]
        if joining and self._now.entry_mode == "helper":
            effects.append(f"HAProxy: adds {_names(joining)} to {_INGRESS_BACKENDS}.")
        if self._now.masters_schedulable and not self._before.masters_schedulable:
            effects.append("The control plane becomes schedulable, and stays so.")
        values = _names(self._before.routers), _names(self._now.routers)
        yield Change("router nodes", *values, tuple(effects), is_consequence=True)

    def _service_addresses(self) -> Iterator[Change]:
        before, now = self._before, self._now
        is_ours = now.settings.dns.mode == "helper"
        effect = "Updates the helper's DNS server." if is_ours else "Change it on your DNS servers."
        for names, old, new in (
            ("api and api-int", before.api_addresses, now.api_addresses),
            ("*.apps", before.ingress_addresses, now.ingress_addresses),
        ):
            if set(old) != set(new):
                values = enumerated(map(str, old)), enumerated(map(str, new))
                yield Change(f"DNS for {names}", *values, (effect,), is_consequence=True)


def erasures(machines: Sequence[Machine]) -> list[str]:
    """Says which disks of the user's existing machines an install of `machines` erases."""
    disks = [f"{m.install_disk} of {m.name}" for m in machines if m.install_disk]
    return [f"The install erases {enumerated(disks)}."] if disks else []


def _disk_change(old: Sequence[Disk], new: Sequence[Disk], declared: OnChange) -> OnChange:
    pairs = list(zip(old, new, strict=False))
    if len(new) < len(old) or any(now.size_gib < was.size_gib for was, now in pairs):
        return OnChange(Rule.FROZEN, "A disk of {machines} cannot shrink or be removed.")
    if len(new) == len(old) and all(now.size_gib == was.size_gib for was, now in pairs):
        return declaration(Node, "storage")
    return declared


def _values(machine: Machine) -> dict[str, str | None]:
    """A machine's settings as they are in effect, by their names in the stack file."""
    values = {
        "existing": str(machine.is_existing).lower(),
        "ip": str(machine.ip),
        "mac": machine.mac,
        "labels": _list(f"{key}={value}" for key, value in sorted(machine.labels.items())),
        "taints": _list(sorted(map(str, machine.taints))),
    }
    if machine.is_existing:
        return values | {"installDisk": machine.install_disk}
    first, *extra = machine.disks
    memory = machine.memory_mib
    return values | {
        "vmId": str(machine.vm_id),
        "host": machine.host,
        "cores": str(machine.cores),
        "memory": f"{memory}MiB" if memory % 1024 else f"{memory // 1024}GiB",
        "disk": f"{first.size_gib}GiB",
        "storage": first.storage,
        "extraDisks": _list(_disk_text(disk, first) for disk in extra),
        "pci": _list(machine.pci),
        "nics": _list(map(_nic_text, machine.nics)),
    }


def _disk_text(disk: Disk, first: Disk) -> str:
    size = f"{disk.size_gib}GiB"
    return size if disk.storage == first.storage else f"{size} on {disk.storage}"


def _nic_text(nic: Nic) -> str:
    parts = nic.bridge, nic.vlan and f"VLAN {nic.vlan}", f"MTU {nic.mtu}", nic.address
    return " ".join(str(part) for part in parts if part)


def _list(items: Iterable[str]) -> str | None:
    text = ", ".join(items)
    return f"[{text}]" if text else None


def _old_and_new(values: Iterable[object]) -> tuple[str, str]:
    old, new = (str(value).lower() for value in values)
    return old, new


def _by_pool(machines: list[Machine]) -> dict[tuple[str, str], list[Machine]]:
    pools: dict[tuple[str, str], list[Machine]] = defaultdict(list)
    for machine in machines:
        pools[machine.role, machine.pool].append(machine)
    return pools


def _names(machines: Sequence[Machine]) -> str:
    return enumerated(machine.name for machine in machines)


def _vms(machines: Sequence[Machine]) -> str:
    return f"the {'VMs' if machines[1:] else 'VM'} of {_names(machines)}"
