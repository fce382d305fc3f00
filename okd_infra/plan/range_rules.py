"""Checks that `network.range` can hold the stack, and finds free addresses in it for a fix."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address

from okd_infra.config.address_range import ends_of
from okd_infra.errors import Problem
from okd_infra.plan import Machine, Plan
from okd_infra.plan.range_layout import RangeLayout, as_setting, host_numbers, longest_gap

KEY = "network.range"
_LAYOUT_KEYS = "network.cidr", "network.gateway", "controlPlane.count", "controlPlane.nodes"


def unusable(plan: Plan) -> Problem | None:
    """Why the range cannot hold the derived addresses. Their clashes are then only consequences."""
    layout, given = plan.range_layout, plan.settings.network.range
    if not (layout and given):
        return None
    hosts = host_numbers(plan.cidr)
    if not (hosts and all(end in plan.cidr for end in ends_of(given))):
        fix = f"use a part of {as_setting(hosts)}" if hosts else "use a larger network"
        message = f"{given} is not inside network.cidr {plan.cidr}"
        return Problem(KEY, message, fix, rests_on=("network.cidr",))
    needed = _needed(plan, layout)
    if needed <= layout.size:
        return None
    spare = ", one of them for a second helper" if len(plan.helpers) == 1 else ""
    message = f"{given} has {layout.size} of the {needed} addresses that this stack needs{spare}"
    if needed >= len(hosts):
        return Problem(KEY, message, "use a larger network.cidr", rests_on=_LAYOUT_KEYS)
    last = min(int(layout.address(needed - 1)), hosts[-1])
    first = last - needed + 1
    first -= 1 if first <= layout.gateway <= last else 0
    example = as_setting(range(first, last + 1))
    fix = f"widen it to addresses that nothing else uses, such as {example}"
    return Problem(KEY, message, fix, rests_on=_LAYOUT_KEYS)


def _needed(plan: Plan, layout: RangeLayout) -> int:
    derived = [machine for machine in plan.machines if "ip" in machine.derived]
    roles = [machine.role for machine in derived]
    ends = {
        "helper": len(plan.helpers),
        "control-plane": layout.bootstrap,
        "bootstrap": layout.bootstrap + 1,
        "worker": layout.workers + roles.count("worker"),
    }
    return max((ends[role] for role in roles), default=0) + len(plan.derived_vips)


def overflows(plan: Plan) -> Iterator[Problem]:
    """Finds a `firstIp` in the range whose later machines are past the range's end."""
    if not (layout := plan.range_layout):
        return
    firsts: dict[str, Machine] = {}
    for machine in (m for m in plan.machines if "ip" not in m.derived):
        first = firsts.setdefault(key := machine.keys["ip"], machine)
        if first.ip in layout and machine.ip not in layout and machine.ip in plan.cidr:
            last = max(other.ip for other in plan.machines if other.keys["ip"] == key)
            yield Problem(
                key,
                f"{machine.ip}, for {machine.name}, is past the end of {KEY}",
                f"if nothing else uses those addresses, let {KEY} end at {last}",
                rests_on=(KEY,),
            )
            del firsts[key]


class FreeAddresses:
    """Suggests a fix for each clash of addresses. No two fixes name the same address."""

    def __init__(self, plan: Plan, layout: RangeLayout, taken: Iterable[IPv4Address]) -> None:
        self._plan, self._taken = plan, set(taken)
        self._within = range(int(layout.address(layout.workers)), layout.last + 1)
        self._fixes: dict[str, str] = {}

    def fix(self, key: str) -> str:
        """How to move the machines or the VIP that this setting places, but no deployed machine."""
        if key not in self._fixes:
            self._fixes[key] = self._new_fix(key)
        return self._fixes[key]

    def _new_fix(self, key: str) -> str:
        history = self._plan.history
        placed = [machine for machine in self._plan.machines if machine.keys["ip"] == key]
        new = [machine for machine in placed if machine.name not in history.hosts]
        if placed and not new:
            return "revert the edit that moves it, or set it to the address that it has now"
        if new != placed and new[0].role == "helper":
            return "a second helper needs the address after the first's; set helper.count: 1"
        address = self._take(max(len(new), 1), new)
        where = str(address) if address else f"a free address outside {KEY}, which has no room"
        if new != placed and new[0].role == "worker":
            return f"put the new nodes in another pool, and set its firstIp to {where}"
        unsure = "; if that would move an installed node, okd-infra diff names another fix"
        return f"set it to {where}{'' if history.is_installed else unsure}"

    def _take(self, count: int, moving: list[Machine]) -> IPv4Address | None:
        """Takes the middle of the longest gap, so that the pools on both sides can grow."""
        staying = {machine.ip for machine in self._plan.machines if machine not in moving}
        gap = longest_gap(self._within, self._taken | staying)
        if len(gap) < count:
            return None
        first = IPv4Address(gap.start + (len(gap) - count) // 2)
        self._taken.update(first + step for step in range(count))
        return first
