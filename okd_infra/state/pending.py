"""Tells the okd-infra commands which edits of the stack file they use, and which must wait."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from okd_infra.config.declarations import declaration, settings_with
from okd_infra.config.models import Node
from okd_infra.config.on_change import Rule
from okd_infra.config.parsing import parse_settings
from okd_infra.plan import Machine, Plan
from okd_infra.state.changes import between
from okd_infra.state.resolve import StoredPlan, as_written, resolve


def compare(applied: StoredPlan, given: Mapping[str, Any]) -> tuple[StoredPlan, list[str]]:
    """Returns `applied` with the edits that apply at once, and the keys of the pending edits."""
    settings, problems, _ = parse_settings(given)
    if problems:  # a typo must not block commands on a running cluster
        return applied, [problem.key for problem in problems]
    before = resolve(applied).settings
    was, now = as_written(before), as_written(settings)
    # The two sets differ if the edit adds or removes a hypervisor's section.
    in_both = {key for key, _, _ in settings_with(before, Rule.AT_ONCE)}
    in_both &= {key for key, _, _ in settings_with(settings, Rule.AT_ONCE)}
    for section, name in (key.split(".") for key in sorted(in_both)):
        _copy(name, now.get(section, {}), was.setdefault(section, {}))
    applied = replace(applied, settings=was)
    waiting = between(resolve(applied), Plan(settings, history=applied.history))
    return applied, sorted({each.setting for each in waiting if not each.is_consequence})


def with_placement(
    settings: dict[str, Any], plan: Plan, name: str, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The plan's `settings`, with the host, storage, MAC or disk that `given` has for `name`."""
    edited, problems, _ = parse_settings(given)
    was = plan.machine(name)
    now = None if problems else Plan(edited, history=plan.history).machine(name)
    if not (was and now):
        return settings
    result = copy.deepcopy(settings)
    own, edited_own = _own_section(result, was), _own_section(as_written(edited), now)
    if own is not None and edited_own is not None:
        for key in _applied_by_replace(was):
            _copy(key, edited_own, own)
    return result


def _applied_by_replace(machine: Machine) -> list[str]:
    """The settings that `okd-infra replace` applies to the machine that it replaces."""
    fields = Node.model_fields.values()
    keys = [str(f.alias) for f in fields if declaration(Node, str(f.alias)).rule is Rule.REPLACE]
    return [*keys, "mac"] if machine.is_existing else keys


def _copy(key: str, source: Mapping[str, Any], target: dict[str, Any]) -> None:
    if key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _own_section(settings: dict[str, Any], machine: Machine) -> dict[str, Any] | None:
    """The section of this one machine, or None if it shares its settings with others."""
    if machine.role == "helper":
        helper: dict[str, Any] = settings.setdefault("helper", {})
        return helper if machine.name == helper.get("name", "helper") else None
    is_worker = machine.role == "worker"
    pool = settings["workers"][machine.pool] if is_worker else settings.get("controlPlane", {})
    return next((node for node in pool.get("nodes") or () if node["name"] == machine.name), None)
