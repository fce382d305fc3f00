"""Refuses an edit of `network.range` that would move a machine, and says how to keep it."""

from collections.abc import Iterator
from ipaddress import IPv4Address

from okd_infra.errors import Problem
from okd_infra.plan import Machine, Plan
from okd_infra.plan.range_rules import KEY
from okd_infra.state.change_list import enumerated
from okd_infra.state.facts import frozen_settings
from okd_infra.state.record import Record


def problems(plan: Plan, record: Record) -> Iterator[Problem]:
    before = record.applied_plan()
    if (before.settings.network.range if before else None) == plan.settings.network.range:
        return
    frozen = frozen_settings(plan)
    del frozen["loadBalancer"]  # it holds the VIPs, which may follow from the range
    if any(record.frozen.get(key, value) != value for key, value in frozen.items()):
        return  # that edit has its own error, and moves machines too
    had = {name: IPv4Address(made["ip"]) for name, made in record.machines.items()}
    moved = [m for m in plan.machines if "ip" in m.derived and had.get(m.name, m.ip) != m.ip]
    names = [machine.name for machine in moved]
    pins = [_pin(plan, key, had) for key in dict.fromkeys(m.keys["ip"] for m in moved)]
    for name, address in plan.derived_vips.items():
        if before and before.vips[name] not in (None, address):
            names.append(f"loadBalancer.{name}")
            pins.append(f"loadBalancer.{name}: {before.vips[name]}")
    if names:
        fix = f"revert it, or keep their addresses with {'; '.join(pins)}"
        yield Problem(KEY, f"this edit would move {enumerated(names)}", fix)


def _pin(plan: Plan, key: str, had: dict[str, IPv4Address]) -> str:
    """The setting, with its value, that keeps the addresses of the machines that `key` places."""
    placed: list[Machine] = [m for m in plan.machines if m.keys["ip"] == key and m.name in had]
    first = had[placed[0].name]
    if placed[0].role == "helper" or all(had[m.name] == first + n for n, m in enumerate(placed)):
        return f"{key}: {first}"
    nodes = ", ".join(f"{{name: {m.name}, ip: {had[m.name]}}}" for m in placed)
    return f"{placed[0].keys['name']}.nodes: [{nodes}] in place of count"
