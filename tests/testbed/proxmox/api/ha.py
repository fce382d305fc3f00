"""HA resources, rules and status. Rules: pve-ha-manager, src/PVE/API2/HA/."""

import re

from ..errors import Refusal, flag, unknown_parameter
from ..ha import HAS_RULES, PURGES_RULES
from .routing import route

RESOURCES, RULES = "/cluster/ha/resources", "/cluster/ha/rules"


@route(f"GET {RESOURCES}")
def resources(call, *, type=None):
    configured = dict(_reading(call).resources) if type != "ct" else {}
    return [{"sid": f"vm:{vm_id}", "type": "vm", **each} for vm_id, each in configured.items()]


@route(f"POST {RESOURCES}")
def add_resource(call, *, sid, state="started", **options):
    ha = _writing(call)
    if not (vm := call.proxmox.vms.get(_vm_id(sid))):
        raise Refusal(f"resource 'vm:{_vm_id(sid)}' does not exist in cluster")
    ha.add(vm, state, **options)


@route(f"PUT {RESOURCES}/{{sid}}")
def change_resource(call, *, state=None, **options):
    ha, vm_id = _writing(call), _vm_id(call.path["sid"])
    if vm_id not in ha.resources:
        raise Refusal(f"update resources config failed: no such resource 'vm:{vm_id}'")
    ha.request_state(vm_id, state or ha.resources[vm_id]["state"])
    ha.resources[vm_id] |= options


@route(f"DELETE {RESOURCES}/{{sid}}")
def remove_resource(call, *, purge=None):
    ha, vm_id = _writing(call), _vm_id(call.path["sid"])
    if purge and call.proxmox.release < PURGES_RULES:
        raise unknown_parameter("purge")
    if vm_id not in ha.resources:
        raise Refusal(f"cannot delete service 'vm:{vm_id}', not HA managed!")
    ha.remove(vm_id, purge=flag("purge", purge or "1"))


@route(f"POST {RESOURCES}/{{sid}}/migrate")
def migrate(call, *, node):
    ha, vm_id = _writing(call), _vm_id(call.path["sid"])
    if not ha.manages(vm_id):
        raise Refusal(f"resource 'vm:{vm_id}' is not HA managed")
    blocking = as_blocking(ha.request_migration(vm_id, node))
    if call.proxmox.release < HAS_RULES:
        return None
    answer = {"sid": f"vm:{vm_id}", "requested-node": node}
    return answer | ({"blocking-resources": blocking} if blocking else {})


@route(f"GET {RULES}")
def rules(call):
    ha = _with_rules(call, _reading)
    return [
        {**rule, "rule": name, "resources": ",".join(sorted(f"vm:{i}" for i in rule["resources"]))}
        | ({"errors": {"resources": errors}} if (errors := ha.rule_errors(rule)) else {})
        for name, rule in list(ha.rules.items())
    ]


@route(f"POST {RULES}")
def add_rule(call, *, rule, type, resources, **options):
    ha = _with_rules(call, _writing)
    if rule in ha.rules:
        raise Refusal(f"create ha rule failed: HA rule '{rule}' already defined")
    _store(ha, rule, {"type": type, **options}, resources)


@route(f"PUT {RULES}/{{rule}}")
def change_rule(call, *, type, resources=None, delete="", **options):
    ha, name = _with_rules(call, _writing), call.path["rule"]
    if name not in ha.rules:
        raise Refusal(f"update HA rules failed: HA rule '{name}' does not exist")
    kept = {key: value for key, value in ha.rules[name].items() if key not in delete.split(",")}
    _store(ha, name, kept | options, resources)


@route(f"DELETE {RULES}/{{rule}}")
def remove_rule(call):
    _with_rules(call, _writing).rules.pop(call.path["rule"], None)


@route("GET /cluster/ha/status/current")
def status(call):
    ha, vms = _reading(call), dict(call.proxmox.vms)
    entries = [{"id": "quorum", "type": "quorum", "quorate": int(call.proxmox.quorate)}]
    entries += [{"id": f"lrm:{host}", "type": "lrm", "node": host} for host in ha.known_hosts]
    for vm_id, resource in list(ha.resources.items()):
        entry = {"id": f"service:vm:{vm_id}", "type": "service", "sid": f"vm:{vm_id}"}
        entry |= {"request_state": resource["state"], "state": ha.state_of(vm_id) or "queued"}
        entry |= {"node": vms[vm_id].host} if vm_id in vms else {}
        entries.append(entry | ({"crm_state": entry["state"]} if ha.state_of(vm_id) else {}))
    return entries


def as_blocking(vm_ids):
    return [{"sid": f"vm:{vm_id}", "cause": "resource-affinity"} for vm_id in vm_ids]


def _store(ha, name, rule, resources):
    if resources is not None:
        rule["resources"] = {_vm_id(sid) for sid in re.findall(r"[^,; ]+", resources)}
        if unmanaged := ", ".join(f"vm:{i}" for i in rule["resources"] - ha.resources.keys()):
            raise Refusal(f"create ha rule failed: cannot use unmanaged resource(s) {unmanaged}.")
    if errors := ha.rule_errors(rule):
        raise Refusal(f"Rule '{name}' is invalid.", 400, {"resources": ", ".join(errors)})
    ha.rules[name] = rule


def _reading(call):
    call.token.require("/", "Sys.Audit")
    return call.proxmox.ha


def _writing(call):
    call.token.require("/", "Sys.Console")
    call.proxmox.require_quorum()
    return call.proxmox.ha


def _with_rules(call, access):
    if call.proxmox.release < HAS_RULES:
        raise Refusal(f"Method '{RULES}' not implemented", 501)
    return access(call)


def _vm_id(sid):
    return int(sid.removeprefix("vm:"))
