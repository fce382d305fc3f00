"""How today's settings differ from those that were applied."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from okd_infra.config.models import SECRET_KEYS, Settings
from okd_infra.config.parsing import EXAMPLES, parse
from okd_infra.config.yamlfile import walk
from okd_infra.errors import dotted
from okd_infra.plan import Machine, Plan
from okd_infra.state.resolve import StoredPlan, resolve, spelt

# These say how to reach the cluster and how long to wait for it, so they hold at once.
_IMMEDIATE = {
    "proxmox": ("endpoint", "insecure"),
    "libvirt": ("uri",),
    "helper": ("jumpHost",),
    "cluster": ("installTimeout", "drainTimeout"),
}
# What `okd-infra replace` takes from today's settings, for the machine that it replaces.
_OF_VM = "host", "storage"
_OF_EXISTING_NODE = "mac", "installDisk", "eraseOtherDisks"


def compare(applied: StoredPlan, given: Mapping[str, Any]) -> tuple[StoredPlan, list[str]]:
    """`applied` with the edits that need no update, and the keys of those that wait for one."""
    settings, problems, _ = parse(
        Settings, {k: v for k, v in given.items() if k not in SECRET_KEYS}
    )
    if problems:  # a typo must not keep anybody from a cluster that runs
        return applied, [problem.key for problem in problems]
    was, now = spelt(resolve(applied).settings), spelt(settings)
    for section, keys in _IMMEDIATE.items():
        if section in EXAMPLES and not (section in was and section in now):
            continue  # a hypervisor that comes or goes
        kept = {key: value for key, value in was.get(section, {}).items() if key not in keys}
        was[section] = kept | {key: v for key, v in now.get(section, {}).items() if key in keys}
    return replace(applied, settings=was), sorted({key for key, _ in _leaves(was) ^ _leaves(now)})


def with_placement(
    settings: dict[str, Any], plan: Plan, name: str, given: Mapping[str, Any]
) -> dict[str, Any]:
    """`settings`, which are the plan's, with what `given` says of where that one machine is."""
    today, problems, _ = parse(Settings, {k: v for k, v in given.items() if k not in SECRET_KEYS})
    was = plan.machine(name)
    now = None if problems else Plan(today, history=plan.history).machine(name)
    if not (was and now):
        return settings
    result = copy.deepcopy(settings)
    own, todays = _own_section(result, was), _own_section(spelt(today), now)
    if own is not None and todays is not None:
        for key in _OF_EXISTING_NODE if was.is_existing else _OF_VM:
            own.pop(key, None)
            own |= {key: todays[key]} if key in todays else {}
    return result


def _own_section(settings: dict[str, Any], machine: Machine) -> dict[str, Any] | None:
    """None if it shares its settings with other machines."""
    if machine.role == "helper":
        helper: dict[str, Any] = settings.setdefault("helper", {})
        return helper if machine.name == helper.get("name", "helper") else None
    is_worker = machine.role == "worker"
    pool = settings["workers"][machine.pool] if is_worker else settings.get("controlPlane", {})
    return next((node for node in pool.get("nodes") or () if node["name"] == machine.name), None)


def _leaves(settings: dict[str, Any]) -> set[tuple[str, object]]:
    return {(dotted(at), v) for at, v in walk(settings) if not isinstance(v, dict | list)}
