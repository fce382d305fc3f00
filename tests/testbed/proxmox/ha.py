"""The HA manager. Rules: pve-ha-manager, src/PVE/HA/Manager.pm, LRM.pm and Config.pm.

It has the basic scheduler and negative resource affinity. It stores other rules and ignores them.
"""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from .errors import Refusal

HAS_RULES, PURGES_RULES = (9, 0), (9, 1)  # pve-ha-manager 5.0.0 and 5.0.7
MOST_RELOCATIONS = 1


@dataclass
class Service:
    """What the manager knows of one resource."""

    state: str
    command: tuple | None = None  # ("stop", timeout) or ("migrate", host)
    target: str | None = None  # of its last migration
    work: Future | None = None  # what its host is doing for it
    failed_on: list = field(default_factory=list)


class Ha:
    """`resources` and `rules` are the configuration, by VM id and by name.

    A round takes 10 s in Proxmox, and fencing about two minutes. While `is_paused`, requests wait.
    """

    def __init__(self, proxmox):
        self._proxmox = proxmox
        self.resources, self.rules, self.services = {}, {}, {}
        self.known_hosts = []  # empty until a first resource has made a manager active
        self.round_seconds, self.fence_seconds, self.is_paused = 0.5, 3, False
        self.lock = threading.RLock()
        self._commands, self._lost_at, self._rebooting = [], {}, set()
        self._closed, self._workers = threading.Event(), ThreadPoolExecutor(32)
        self._manager = threading.Thread(target=self._run, daemon=True)

    def close(self):
        with self.lock:
            self._closed.set()
        self._workers.shutdown(cancel_futures=True)

    def add(self, vm, state="started", **options):
        """Also what a test calls to register a VM by hand."""
        with self.lock:
            if vm.id in self.resources:
                raise Refusal(f"create resource failed: resource ID 'vm:{vm.id}' already defined")
            self.resources[vm.id] = {"state": state, **options}
            if not self._manager.ident:
                self._manager.start()

    def remove(self, vm_id, *, purge=True):
        with self.lock:
            del self.resources[vm_id]
            if purge and self._proxmox.release >= PURGES_RULES:
                for name, rule in list(self.rules.items()):
                    rule["resources"].discard(vm_id)
                    if not rule["resources"]:
                        del self.rules[name]

    def manages(self, vm_id):
        return self.resources.get(vm_id, {"state": "ignored"})["state"] != "ignored"

    def state_of(self, vm_id):
        """The manager's state of the service, which is None until its first round."""
        service = self.services.get(vm_id)
        return service and service.state

    def request_state(self, vm_id, state):
        if state != "disabled":
            self._refuse_in_error(vm_id)
        self.resources[vm_id]["state"] = state

    def request_stop(self, vm_id, timeout):
        with self.lock:
            self._commands.append((vm_id, ("stop", timeout)))

    def request_migration(self, vm_id, host):
        """Returns the VMs that block it. The request is queued even so, and then dropped."""
        self._refuse_in_error(vm_id)
        with self.lock:
            self._commands.append((vm_id, ("migrate", host)))
        return self.blockers(vm_id, host)

    def blockers(self, vm_id, host):
        """Unlike the manager's own choice of a host, a migration is blocked by a stopped VM too."""
        return [other.id for other in self._kept_apart_from(vm_id) if other.host == host]

    def rule_errors(self, rule):
        if rule["type"] != "resource-affinity" or rule.get("disable"):
            return []
        errors, members = [], rule["resources"]
        if len(members) < 2:
            errors.append("rule is ineffective as there are less than two resources")
        if rule["affinity"] == "negative" and len(members) > len(self.known_hosts):
            errors.append("rule defines more resources than available nodes")
        opposite = "positive" if rule["affinity"] == "negative" else "negative"
        for other in list(self.rules.values()):
            is_opposite = other.get("affinity") == opposite and not other.get("disable")
            if is_opposite and len(members & other["resources"]) > 1:
                errors.append(
                    f"rule shares two or more resources with a {opposite} resource affinity rule"
                )
        return errors

    @contextlib.contextmanager
    def host_going_down(self, host, *, is_reboot):
        """The default shutdown policy: guests are shut down, and wait only for a reboot."""
        with self.lock:
            self._rebooting.add(host)
            guests = [vm for vm in self._guests_on(host) if self.manages(vm.id)]
        try:
            wait([self._workers.submit(_power_off, vm) for vm in guests])
            yield
        finally:
            if not is_reboot:
                self._rebooting.discard(host)

    def host_is_back(self, host):
        self._rebooting.discard(host)

    def _refuse_in_error(self, vm_id):
        if self.state_of(vm_id) == "error":
            raise Refusal(f"service 'vm:{vm_id}' in error state, must be disabled and fixed first")

    def _run(self):
        while not self._closed.wait(self.round_seconds):
            with self.lock:
                if not (self.is_paused or self._closed.is_set()):
                    self._watch_hosts()
                    if self._proxmox.quorate:
                        self._manage()

    def _watch_hosts(self):
        """A host that has lost the quorum while it ran an HA guest is reset by its watchdog."""
        for name, host in self._proxmox.hosts.items():
            if host.online and self._proxmox.quorate:
                self._lost_at.pop(name, None)
                continue
            self._lost_at.setdefault(name, time.monotonic())
            guests = self._guests_on(name)
            if self._is_fenced(name) and any(vm.running and self.manages(vm.id) for vm in guests):
                for vm in guests:
                    vm.cut_power()

    def _is_fenced(self, host):
        return host in self._lost_at and time.monotonic() - self._lost_at[host] > self.fence_seconds

    def _manage(self):
        self.known_hosts = list(self._proxmox.hosts)
        vms = dict(self._proxmox.vms)
        wanted = {i: each["state"] for i, each in self.resources.items() if self.manages(i)}
        self.services = {
            vm_id: self.services.get(vm_id) or Service(_first_state(wanted[vm_id]))
            for vm_id in sorted(wanted.keys() & vms.keys())
        }
        while self._commands:
            vm_id, command = self._commands.pop(0)
            is_blocked = command[0] == "migrate" and self.blockers(vm_id, command[1])
            if vm_id in self.services and not is_blocked:
                self.services[vm_id].command = command
        for vm_id, service in self.services.items():
            if not service.work or service.work.done():
                self._advance(vms[vm_id], service, wanted[vm_id])

    def _advance(self, vm, service, wanted):
        has_failed = bool(service.work and service.work.exception())
        command, service.command, service.work = service.command, None, None
        if vm.host in self._rebooting:
            service.state = "freeze"
        elif service.state == "error":
            if wanted == "disabled":
                service.state, service.failed_on = "stopped", []
        elif service.state == "recovery":
            self._recover(vm, service, wanted)
        elif not self._proxmox.hosts[vm.host].online:
            is_left_alone = (service.state, wanted) == ("stopped", "disabled")
            if self._is_fenced(vm.host) and not is_left_alone:
                service.state = "recovery"
        elif service.state in ("freeze", "migrate"):
            service.state = _first_state(wanted)
        elif service.state == "request_stop":
            if has_failed or not vm.running:
                service.state = "error" if has_failed else "stopped"
            else:
                service.work = self._workers.submit(_power_off, vm)
        elif command and command[0] == "migrate":
            self._migrate(vm, service, command[1])
        elif service.state == "stopped":  # a stop is dropped here, even if a start was requested
            if wanted == "started":
                service.state = "started"
            elif vm.running:
                service.work = self._workers.submit(_power_off, vm)
        elif wanted != "started":
            service.state = "request_stop"
        elif command:
            service.state, self.resources[vm.id]["state"] = "request_stop", "stopped"
            service.work = self._workers.submit(_power_off, vm, command[1])
        else:
            self._keep_running(vm, service, has_failed)

    def _keep_running(self, vm, service, has_failed):
        if has_failed:
            service.failed_on.append(vm.host)
        elif vm.running:
            service.failed_on = []
        hosts = [host for host in self._allowed_hosts(vm) if host not in service.failed_on]
        if len(service.failed_on) > MOST_RELOCATIONS:
            service.state = "error"
        elif hosts and vm.host not in hosts and (has_failed or not service.failed_on):
            self._migrate(vm, service, hosts[0])
        elif not vm.running:
            service.work = self._workers.submit(_start, vm)

    def _migrate(self, vm, service, host):
        if host != vm.host and self._proxmox.hosts[host].online:
            service.state, service.target = "migrate", host
            service.work = self._workers.submit(vm.migrate, host)

    def _recover(self, vm, service, wanted):
        """Nothing checks that the new host has the VM's storage, bridge or memory."""
        if hosts := self._allowed_hosts(vm):
            vm.lock = None
            if hosts[0] != vm.host:
                vm.recover_on(hosts[0])
            service.state = _first_state(wanted)
        elif wanted == "disabled":
            service.state = "stopped"

    def _allowed_hosts(self, vm):
        """The hosts that the rules leave, that with the fewest active services first."""
        apart = self._kept_apart_from(vm.id)
        taken = {other.host for other in apart if self.state_of(other.id) != "stopped"}
        taken |= {self.services[o.id].target for o in apart if self.state_of(o.id) == "migrate"}
        vms = list(self._proxmox.vms.values())
        load = Counter(each.host for each in vms if self.state_of(each.id) not in (None, "stopped"))
        online = (name for name, host in self._proxmox.hosts.items() if host.online)
        return sorted(set(online) - taken, key=lambda name: (load[name], name))

    def _kept_apart_from(self, vm_id):
        ids = {
            other
            for rule in list(self.rules.values())
            if rule.get("affinity") == "negative" and vm_id in rule["resources"]
            if not (rule.get("disable") or self.rule_errors(rule))
            for other in rule["resources"] - {vm_id}
        }
        return [vm for vm in list(self._proxmox.vms.values()) if vm.id in ids & set(self.services)]

    def _guests_on(self, host):
        return [vm for vm in list(self._proxmox.vms.values()) if vm.host == host]


def _first_state(wanted):
    return "started" if wanted == "started" else "request_stop"


def _start(vm):
    vm.check_lock()
    vm.start()


def _power_off(vm, timeout=60):
    if vm.running:
        vm.check_lock()
    if timeout:
        with contextlib.suppress(Refusal):
            vm.shut_down(timeout)
    vm.cut_power()
