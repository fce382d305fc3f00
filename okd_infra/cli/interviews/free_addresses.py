"""Chooses addresses for a new lab's machines that no other guest uses."""

from collections.abc import Iterator, Mapping, Set
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from okd_infra.errors import UserError
from okd_infra.plan import Plan

_GROWTH = 10  # addresses left free on each side, for more workers of this lab and of its neighbour


def placed(settings: Mapping[str, Any], plan: Plan, taken: Set[IPv4Address]) -> dict[str, Any]:
    """Returns `settings`, with explicit free addresses if an address in their `plan` is taken."""
    if taken.isdisjoint(machine.ip for machine in plan.machines):
        return dict(settings)
    count = len(plan.machines)
    first = next(_free_ranges(plan.cidr, {*taken, plan.gateway}, count), None)
    if first is None:
        raise UserError(
            f"{plan.cidr} has no {count} free addresses in a row\n"
            "  choose another --network, --vlan or --bridge, or a smaller --shape"
        )
    result: dict[str, Any] = dict(settings)
    # A pool's first node sets firstIp, so it is written last.
    for offset, machine in reversed(list(enumerate(plan.machines))):
        result = _with_setting(result, machine.keys["ip"], str(first + offset))
    return result


def _free_ranges(cidr: IPv4Network, taken: Set[IPv4Address], count: int) -> Iterator[IPv4Address]:
    """Yields the start of each range of free addresses, first those with room to grow."""
    for margin, step in ((_GROWTH, _GROWTH), (0, 1)):
        for start in range(margin + step, cidr.num_addresses - count - margin, step):
            if taken.isdisjoint(cidr[n] for n in range(start - margin, start + count + margin)):
                yield cidr[start]


def _with_setting(settings: Mapping[str, Any], key: str, value: str) -> dict[str, Any]:
    """Returns a copy of `settings` in which the dotted `key` has this value."""
    head, _, rest = key.partition(".")
    return {**settings, head: _with_setting(settings.get(head, {}), rest, value) if rest else value}
