"""The question of `init` about `network.range`: which addresses are free for the new lab."""

from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Any

from okd_infra.cli.interviews.questions import Questions
from okd_infra.config.address_range import address_range
from okd_infra.config.parsing import parse_settings
from okd_infra.errors import Invalid
from okd_infra.plan import Plan, range_rules
from okd_infra.plan.range_layout import as_setting, host_numbers, longest_gap

# Three labs fit from .10 to .99, below where most routers start their DHCP pool.
_FIRST, _SIZE = 10, 30
_QUESTION = "Addresses for this cluster, outside your router's DHCP pool"


def ask_range(
    user: Questions, settings: Mapping[str, Any], holders: Mapping[IPv4Address, str]
) -> str:
    """`holders` says who has each address that the hypervisor knows to be in use."""

    def free_range(answer: str) -> str:
        given = address_range(answer)
        plan = _plan({**settings, "network": {**settings["network"], "range": given}})
        if problem := range_rules.unusable(plan):
            raise Invalid(problem.message, problem.fix)
        users = {machine.ip: machine.name for machine in plan.machines}
        users |= {vip: f"loadBalancer.{name}" for name, vip in plan.derived_vips.items()}
        for address in (each for each in users if each in holders):
            raise Invalid(
                f"{users[address]} would get {address}, which {holders[address]} has",
                "choose addresses that nothing else uses",
            )
        return given

    default = _proposal(_plan(settings), holders)
    chosen = user.ask("range", _QUESTION, free_range, default)
    if not (user.can_ask or user.flags["range"]):
        print(f"network.range is {chosen}. Change it if your router's DHCP pool overlaps it.")
    return chosen


def _plan(settings: Mapping[str, Any]) -> Plan:
    return Plan(parse_settings(settings)[0])


def _proposal(plan: Plan, holders: Mapping[IPv4Address, str]) -> str | None:
    """A whole block that is free, and so not another lab's room to grow; else the longest gap."""
    hosts, taken = host_numbers(plan.cidr), [*holders, plan.gateway]
    starts = hosts[_FIRST - 1 : 1 - _SIZE : _SIZE]
    blocks = (range(start, start + _SIZE) for start in starts)
    free = (block for block in blocks if longest_gap(block, taken) == block)
    numbers = next(free, None) or longest_gap(hosts, taken)[:_SIZE]
    return as_setting(numbers) if numbers else None
