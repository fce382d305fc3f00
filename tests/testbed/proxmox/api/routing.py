"""From a request to the function that answers it."""

import inspect
import re

from ..errors import Refusal, bad_parameter, unknown_parameter
from ..tasks import Task
from ..vm import lock_timeout
from . import schema

_routes = []


def route(pattern, *, task=False):
    """The function takes a `Call`, and the API's parameters by keyword, with `_` for `-`."""

    def add(function):
        expression = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)
        _routes.append((re.compile(expression), function, task))
        return function

    return add


def answer(proxmox, request, parameters):
    schema.check(proxmox, request, parameters)
    for expression, function, starts_task in _routes:
        if match := expression.fullmatch(request):
            call = Call(proxmox, match.groupdict(), proxmox.take_fault(request))
            if call.fault and (call.fault.kind == "500" or not starts_task):
                call.suffer_fault(lambda _line: None)
            return function(call, **_arguments(function, _beside(call.path, parameters)))
    raise Refusal(f"Method '{request}' not implemented", 501)


class Call:
    def __init__(self, proxmox, path, fault):
        self.proxmox, self.token, self.path, self.fault = proxmox, proxmox.token, path, fault
        self.host = None
        if name := path.get("node"):
            if name not in proxmox.hosts:
                raise Refusal(f"hostname lookup '{name}' failed - failed to get address info")
            self.host = proxmox.hosts[name]
            if not self.host.online:
                raise Refusal("No route to host", 595)

    def vm(self, *any_privilege):
        vm_id = self.path["vmid"]
        if any_privilege:
            self.token.require(f"/vms/{vm_id}", *any_privilege)
        vm = self.proxmox.vms.get(int(vm_id))
        if not vm or vm.host != self.host.name:
            file = f"nodes/{self.host.name}/qemu-server/{vm_id}.conf"
            raise Refusal(f"Configuration file '{file}' does not exist")
        return vm

    def task_on(self, vm, kind, work):
        """A task that writes the config, so a locked VM refuses it."""

        def run(log):
            vm.check_lock()
            self.proxmox.require_writable(vm.config_file)
            work(log)

        return self.task(kind, vm.id, run)

    def power_task(self, kind, work, ask_ha):
        """A task that `work`s on the VM. Only the task finds out that the VM is not here.

        For an HA guest, the task only hands its id to `ask_ha`.
        """
        vm_id = self.path["vmid"]
        self.token.require(f"/vms/{vm_id}", "VM.PowerMgmt")
        if self.proxmox.ha.manages(int(vm_id)):
            return self.ha_task("hastart" if kind == "qmstart" else "hastop", ask_ha)

        def run(_log):
            vm = self.vm()
            vm.check_lock()
            work(vm)

        return self.task(kind, vm_id, run)

    def ha_task(self, kind, ask):
        """A task that runs ha-manager, whose reason for a failure is only in the log."""

        def run(log):
            try:
                self.proxmox.require_writable("ha/crm_commands")
                ask(int(self.path["vmid"]))
            except Refusal as refusal:
                log(refusal.message)
                raise Refusal("command 'ha-manager' failed: exit code 255") from None

        return self.task(kind, self.path["vmid"], run)

    def storage(self, *any_privilege):
        self.token.require(f"/storage/{self.path['storage']}", *any_privilege)
        return self.proxmox.storage_on(self.host.name, self.path["storage"])

    def task(self, kind, subject, work, undo=lambda: None):
        def run(log):
            try:
                if self.fault:
                    self.suffer_fault(log)
                self.proxmox.wait_if_held(kind, self.host.name)
                work(log)
            except Refusal:
                undo()
                raise

        task = Task(self.host.name, kind, subject, self.token.id, run)
        self.proxmox.tasks[task.upid] = task
        return task.upid

    def suffer_fault(self, log):
        if self.fault.kind == "500":
            raise Refusal("Internal Server Error")
        if self.fault.kind == "lock":
            log("trying to acquire lock...")
            raise lock_timeout(self.path.get("vmid", "storage"))
        for line in self.fault.log[:-1]:
            log(line)
        raise Refusal(self.fault.log[-1])


def _beside(path, parameters):
    """A parameter may repeat a part of the path."""
    for name in path.keys() & parameters.keys():
        if path[name] != parameters[name]:
            raise bad_parameter(name, "duplicate parameter (already defined in URI)")
    return {name: value for name, value in parameters.items() if name not in path}


def _arguments(function, parameters):
    _call, *declared = inspect.signature(function).parameters.values()
    named = {p.name.replace("_", "-"): p for p in declared if p.kind is p.KEYWORD_ONLY}
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in parameters:
            raise bad_parameter(name, "property is missing and it is not optional")
    if len(named) == len(declared) and (unknown := parameters.keys() - named.keys()):
        raise unknown_parameter(min(unknown))
    return {named[k].name if k in named else k: value for k, value in parameters.items()}
